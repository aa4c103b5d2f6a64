"""``fibseg convert``."""

from pathlib import Path

import click

from fibseg.cli._terminal import progress_bar


@click.command("convert", short_help="Carry fibers from one file format to another.")
@click.argument("source", metavar="IN", type=click.Path(path_type=Path))
@click.argument("target", metavar="OUT", type=click.Path(path_type=Path))
@click.option(
    "--reference",
    metavar="NIFTI",
    type=click.Path(path_type=Path),
    help="The image that the fibers were tracked on. It places a trk or TT file whose "
    "header does not, and gives OUT its grid.",
)
@click.option(
    "--space",
    type=click.Choice(["ras", "lps", "unknown"], case_sensitive=False),
    help="The axes of IN, if it is a VTK file that does not state them. "
    "'unknown' opens any file that does not say where it lies, without sides.",
)
@click.option(
    "--out-space",
    type=click.Choice(["ras", "lps"], case_sensitive=False),
    help="The axes of OUT, if it is a VTK file. The default is ras; MITK needs lps.",
)
@click.option(
    "--sample",
    metavar="N",
    type=click.IntRange(min=1),
    help="Take N fibers at random, and always the same.",
)
def command(
    source: Path,
    target: Path,
    reference: Path | None,
    space: str | None,
    out_space: str | None,
    sample: int | None,
) -> None:
    """Carry fibers between .trk, .trk.gz, .tck, .trx, .vtk and .vtp, keeping their place.

    IN may also be a .tt.gz file of DSI Studio.
    """
    from fibseg.io.tractograms import convert

    with progress_bar():
        count = convert(
            source, target, space=space, reference=reference, sample=sample, out_space=out_space
        )
    click.echo(f"Wrote {count:,} fiber{'s' * (count != 1)} to {click.format_filename(target)}")
