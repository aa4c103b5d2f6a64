"""``fibseg tracts``."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from fibseg.cli._options import CASE_OPTIONS, PATH, flags, given, out_option
from fibseg.cli._summary import summary
from fibseg.cli._terminal import progress_bar
from fibseg.pipeline.recipe import SCAN_STAGES, options_of


@click.command("tracts", short_help="Find a patient's named tracts in a scan or a tractogram.")
@click.argument("source", metavar="SCAN|FIBERS", type=PATH)
@out_option
@flags(options_of("name", *SCAN_STAGES) | CASE_OPTIONS | options_of("load"))
def command(source: Path, out: Path, **options: Any) -> None:
    """Find the atlas's tracts in a diffusion scan, or name the fibers of a tractogram or a case.

    It writes what run or segment writes, and tracts.csv with the status of every tract sought.
    """
    with progress_bar():
        from fibseg.commands import recipe_and_writing
        from fibseg.results.running import holds_fibers, run_fibers, run_scan

        route = run_fibers if holds_fibers(source) else run_scan
        case = route(source, out, *recipe_and_writing(given(options) | {"tracts": True}))
    counts = Counter(tract.status for tract in case.tracts if tract.status)
    click.echo("Tracts: " + ", ".join(f"{count} {status}" for status, count in counts.items()))
    click.echo(summary(case, out))
