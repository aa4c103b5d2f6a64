"""``fibseg tracts``."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from fibseg.cli import _segment_options as shared
from fibseg.cli._terminal import progress_bar
from fibseg.cli._tracking_options import pop_tracking, scan_options, tracking_options


@click.command("tracts", short_help="Find a patient's named tracts in a scan or a tractogram.")
@click.argument("source", metavar="SCAN|FIBERS", type=click.Path(path_type=Path))
@shared.out_option
@click.option(
    "--atlas",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="An atlas, a named case or a labelled tractogram.  [default: the installed atlas]",
)
@click.option("--only", metavar="CODE,...", help="Seek only these; fibseg atlas lists the codes.")
@shared.study_options
@scan_options
@tracking_options
@shared.segment_options
@shared.case_options
@shared.tractogram_options
def command(source: Path, out: Path, **options: Any) -> None:
    """Find the atlas's tracts in a diffusion scan, or name the fibers of a tractogram or a case.

    It writes what run or segment writes, and tracts.csv with the status of every tract sought.
    """
    with progress_bar():
        from fibseg.commands import split_options
        from fibseg.results.running import holds_fibers, run_fibers, run_scan

        chosen = shared.pop_segment(options) | shared.pop_case(options) | pop_tracking(options)
        route = run_fibers if holds_fibers(source) else run_scan
        case = route(source, out, *split_options(chosen | options | {"tracts": True}))
    counts = Counter(tract.status for tract in case.tracts if tract.status)
    click.echo("Tracts: " + ", ".join(f"{count} {status}" for status, count in counts.items()))
    click.echo(shared.summary(case, out))
