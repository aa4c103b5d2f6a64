"""``fibseg series``."""

from itertools import groupby
from pathlib import Path

import click

from fibseg.cli._terminal import progress_bar


@click.command("series", short_help="List the series of a DICOM folder or zip.")
@click.argument("path", metavar="STUDY", type=click.Path(path_type=Path))
@click.option("--anonymous", is_flag=True, help="Leave out the patients' names, ids and dates.")
def command(path: Path, anonymous: bool) -> None:
    """List the series of a DICOM folder, zip or DICOMDIR, and propose what to use each for.

    The first column is the N that --series, --reverse and --anatomy take.
    """
    from fibseg.io.dicom import open_study

    with progress_bar(), open_study(path) as study:
        roles = {}
        if choice := study.propose():
            roles = {choice.anatomy: "anatomy"} | dict.fromkeys(choice.parts, "scan")
            roles |= dict.fromkeys(choice.reverse_parts, "reverse")
        rows = {
            one: (
                one.key,
                one.kind,
                one.size,
                one.voxels,
                one.b_values,
                one.phase,
                roles.get(one, ""),
                one.description,
            )
            for one in study.series
        }
    heading = ("Series", "Kind", "Size", "Voxel, mm", "b", "Phase", "Proposed as", "Description")
    widths = [max(map(len, column)) for column in zip(heading, *rows.values(), strict=True)]
    visits = groupby(rows, key=lambda one: (one.patient, one.study_uid))
    for count, (_, group) in enumerate(visits, 1):
        series = list(group)
        title = f"Study {count}" if anonymous else str(series[0].identity)
        click.echo(f"\n{title}" if count > 1 else title)
        for row in (heading, *(rows[one] for one in series)):
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
