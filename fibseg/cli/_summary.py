"""What a command says of the case that it made."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from fibseg.case import Segmentation


def summary(segmentation: "Segmentation", out: Path) -> str:
    bundles, outliers = len(segmentation.bundles), int((segmentation.labels < 0).sum())
    outliers -= len(segmentation.discarded)
    return (
        f"{len(segmentation.fibers):,} fibers: {bundles:,} bundle{'s' * (bundles != 1)} and "
        f"{outliers:,} outlier{'s' * (outliers != 1)} ({segmentation.method}, "
        f"T = {segmentation.threshold:g} mm)\n"
        f"Read {click.format_filename(out / 'report.html')}, or correct the bundles by opening "
        f"{click.format_filename(out / 'case.fibseg')} with fibseg view"
    )
