"""``fibseg segment``."""

from pathlib import Path
from typing import Any

import click

from fibseg.cli._options import CASE_OPTIONS, PATH, flags, given, out_option
from fibseg.cli._summary import summary
from fibseg.cli._terminal import progress_bar
from fibseg.pipeline.recipe import options_of


@click.command("segment", short_help="Divide a tractogram into bundles, and measure them.")
@click.argument("sources", metavar="FIBERS...", nargs=-1, required=True, type=PATH)
@out_option
@flags(CASE_OPTIONS | options_of("load"))
def command(sources: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Divide FIBERS into bundles, and write labels, measures, a report and a case file.

    FIBERS is one or more tractograms, or a .fibseg case whose results are to be written again.
    """
    with progress_bar():
        from fibseg.commands import recipe_and_writing
        from fibseg.results.running import run_fibers

        source = sources[0] if len(sources) == 1 else list(sources)
        segmentation = run_fibers(source, out, *recipe_and_writing(given(options)))
    click.echo(summary(segmentation, out))
