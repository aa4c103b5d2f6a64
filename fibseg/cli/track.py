"""``fibseg track``."""

from pathlib import Path
from typing import Any

import click

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.cli._segment_options import study_options
from fibseg.cli._terminal import progress_bar
from fibseg.cli._tracking_options import pop_tracking, scan_options, tracking_options


@click.command("track")
@click.argument("dwi", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Folder for the maps and tracks.trx.",
)
@study_options
@scan_options
@tracking_options
def command(dwi: Path, out: Path, **options: Any) -> None:
    """Fit tensors to a diffusion scan, and track its fibers."""
    with progress_bar():
        from fibseg.commands import track

        tracking = track(dwi, out, **pop_tracking(options), **options)
    if not len(tracking.fibers):
        raise InputError(
            f"no fibers, for the cause above; only the maps are in {out}",
            about=dwi,
            kind=Kind.FEW_FIBERS,
        )
    click.echo(f"Scan quality: {tracking.quality.text}")
    click.echo(f"{len(tracking.fibers):,} fibers and {len(tracking.maps)} maps are in {out}")
