"""``fibseg track``."""

from pathlib import Path
from typing import Any

import click

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.cli._options import PATH, flags, given, out_option
from fibseg.cli._terminal import progress_bar
from fibseg.pipeline.recipe import TRACK_OPTIONS


@click.command("track")
@click.argument("dwi", type=PATH)
@out_option
@flags(TRACK_OPTIONS)
def command(dwi: Path, out: Path, **options: Any) -> None:
    """Fit tensors to a diffusion scan, and track its fibers."""
    with progress_bar():
        from fibseg.commands import track

        tracking = track(dwi, out, **given(options))
    if not len(tracking.fibers):
        raise InputError(
            f"no fibers, for the cause above; only the maps are in {out}",
            about=dwi,
            kind=Kind.FEW_FIBERS,
        )
    click.echo(f"Scan quality: {tracking.quality.text}. {tracking.quality.limits}")
    click.echo(f"{len(tracking.fibers):,} fibers and {len(tracking.maps)} maps are in {out}")
