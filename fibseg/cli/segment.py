"""``fibseg segment``."""

from pathlib import Path
from typing import Any

import click

from fibseg.cli import _segment_options as shared
from fibseg.cli._terminal import progress_bar


@click.command("segment", short_help="Divide a tractogram into bundles, and measure them.")
@click.argument(
    "sources", metavar="FIBERS...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@shared.out_option
@shared.segment_options
@shared.case_options
@shared.tractogram_options
def command(sources: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Divide FIBERS into bundles, and write labels, measures, a report and a case file.

    FIBERS is one or more tractograms, or a .fibseg case whose results are to be written again.
    """
    with progress_bar():
        from fibseg.commands import split_options
        from fibseg.results.running import run_fibers

        chosen = shared.pop_segment(options) | shared.pop_case(options)
        source = sources[0] if len(sources) == 1 else list(sources)
        segmentation = run_fibers(source, out, *split_options(chosen | options))
    click.echo(shared.summary(segmentation, out))
