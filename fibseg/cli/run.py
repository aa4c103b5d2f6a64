"""``fibseg run``."""

from pathlib import Path
from typing import Any

import click

from fibseg.cli import _segment_options as shared
from fibseg.cli._terminal import progress_bar
from fibseg.cli._tracking_options import pop_tracking, scan_options, tracking_options


@click.command("run", short_help="Track a diffusion scan, then segment its fibers.")
@click.argument("dwi", required=False, type=click.Path(path_type=Path))
@click.option("--sample", is_flag=True, help="Use a generated phantom with a lesion as the scan.")
@shared.out_option
@shared.study_options
@scan_options
@tracking_options
@shared.segment_options
@shared.case_options
def command(dwi: Path | None, sample: bool, out: Path, **options: Any) -> None:
    """Track the fibers of DWI and divide them into bundles: track, then segment."""
    if (dwi is not None) == sample:
        raise click.UsageError("give either a diffusion scan or --sample")
    with progress_bar():
        from fibseg.commands import split_options
        from fibseg.results.running import run_scan

        chosen = shared.pop_segment(options) | shared.pop_case(options) | pop_tracking(options)
        segmentation = run_scan(dwi, out, *split_options(chosen | options))
    click.echo(shared.summary(segmentation, out))
