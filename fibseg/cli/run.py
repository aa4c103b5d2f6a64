"""``fibseg run``."""

from pathlib import Path
from typing import Any

import click

from fibseg.cli._options import CASE_OPTIONS, PATH, flags, given, out_option
from fibseg.cli._summary import summary
from fibseg.cli._terminal import progress_bar
from fibseg.pipeline.recipe import SCAN_STAGES, options_of


@click.command("run", short_help="Track a diffusion scan, then segment its fibers.")
@click.argument("dwi", required=False, type=PATH)
@click.option("--sample", is_flag=True, help="Use a generated phantom with a lesion as the scan.")
@out_option
@flags(options_of(*SCAN_STAGES) | CASE_OPTIONS)
def command(dwi: Path | None, sample: bool, out: Path, **options: Any) -> None:
    """Track the fibers of DWI and divide them into bundles: track, then segment."""
    if (dwi is not None) == sample:
        raise click.UsageError("give either a diffusion scan or --sample")
    with progress_bar():
        from fibseg.commands import recipe_and_writing
        from fibseg.results.running import run_scan

        segmentation = run_scan(dwi, out, *recipe_and_writing(given(options)))
    click.echo(summary(segmentation, out))
