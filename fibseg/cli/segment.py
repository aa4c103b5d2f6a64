"""``fibseg segment``."""

from pathlib import Path
from typing import Any

import click

from fibseg.cli import _segment_options as shared
from fibseg.cli._terminal import progress_bar


@click.command("segment", short_help="Divide a tractogram into bundles, and measure them.")
@click.argument("source", metavar="FIBERS", type=click.Path(path_type=Path))
@shared.out_option
@shared.segment_options
@shared.case_options
@click.option(
    "--reference",
    type=click.Path(path_type=Path),
    metavar="NIFTI",
    help="The image that FIBERS belongs to. Masks and density maps lie on its grid.",
)
@click.option(
    "--space",
    type=click.Choice(["ras", "lps", "unknown"], case_sensitive=False),
    help="The axes of FIBERS, if it is a VTK file that does not state them.",
)
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Use N fibers at random.")
def command(source: Path, out: Path, **options: Any) -> None:
    """Divide FIBERS into bundles, and write labels, measures, a report and a case file.

    FIBERS is a tractogram, or a .fibseg case whose results are to be written again.
    """
    with progress_bar():
        from fibseg.workflow.commands import segment

        chosen = shared.pop_segment(options) | shared.pop_case(options)
        segmentation = segment(source, out, **chosen, **options)
    click.echo(shared.summary(segmentation, out))
