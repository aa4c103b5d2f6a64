"""Plots of profiles, for the report and the app. They hold no text of the user's."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from fibseg.tracts.lesion import TOUCHES
from fibseg.tracts.measures import BundleMeasures
from fibseg.workflow.columns import RISK_COLORS, Column
from fibseg.workflow.report.document import Label, Picture

if TYPE_CHECKING:
    from fibseg.tracts.bands import Band

_INK = "#4a5361"
_INCHES, _DPI = (2.2, 1.15), 200


def draw_profiles(
    axes: Axes,
    bundles: Sequence[BundleMeasures],
    column: Column,
    *,
    ink: str,
    shade: float = 1,
    band: "Band | None" = None,
) -> None:
    """Plot one bundle, or a left and its dashed right: the mean, in a band of one SD.

    With the controls' ``band`` for the first bundle, that is shaded instead, and the stretches that
    leave it are marked. No colour is brighter than ``shade``.
    """
    first = bundles[0].profile
    for bundle, style in zip(bundles, ("-", "--"), strict=False):
        if first is None or bundle.profile is None:
            continue
        along = first if bundle is bundles[0] else bundle.profile.mirroring(first)
        mean, sd = (part[column.map] * column.scale for part in (along.mean, along.sd))
        x, color = np.linspace(0, 100, len(mean)), np.array(to_rgb(bundle.color))
        color = tuple(color * min(1, shade / (color.max() or 1)))
        if band is None:
            axes.fill_between(x, mean - sd, mean + sd, color=color, alpha=0.16, linewidth=0)
        axes.plot(x, mean, style, color=color, linewidth=1.4)
    if band is not None:
        _draw_band(axes, band, column.scale, ink)
    start, end = first.ends if first else ("", "")
    if len(bundles) > 1 and start == "left":  # the left bundle's left end is its lateral one
        start, end = "lateral", "medial"
    axes.set_xlim(0, 100)
    axes.set_xticks((0, 100), (start, end))
    for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
        label.set_horizontalalignment(side)  # type: ignore[arg-type]
    axes.locator_params(axis="y", nbins=4)
    axes.tick_params(colors=ink, labelsize=7.5, length=2)
    axes.grid(axis="y", color=ink, alpha=0.15, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(ink)


def profile_picture(
    bundles: Sequence[BundleMeasures],
    column: Column,
    *,
    band: "Band | None" = None,
    point: np.ndarray | None = None,
    titled: bool = True,
) -> Picture:
    """Plot one map. A dotted line marks the position that is nearest to ``point``."""
    figure, stream = Figure(_INCHES, _DPI), io.BytesIO()
    axes = figure.add_axes((0.16, 0.17, 0.8, 0.78))
    draw_profiles(axes, bundles, column, ink=_INK, shade=0.72, band=band)
    if point is not None and (along := bundles[0].profile):
        gaps = np.nan_to_num(np.linalg.norm(along.path - point, axis=1), nan=np.inf)
        axes.axvline(100 * gaps.argmin() / (len(gaps) - 1), color=_INK, linestyle=":", linewidth=1)
    figure.savefig(stream, format="png", dpi=_DPI, metadata={"Software": None})
    title = [Label(bundle.title, bundle.color) for bundle in bundles if titled]
    title.append(Label(f"{column.heading}: {band.text}" if band else column.heading))
    size = round(_INCHES[0] * _DPI), round(_INCHES[1] * _DPI)
    return Picture(stream.getvalue(), "png", size, f"Profile of {column.title}", title)


def _draw_band(axes: Axes, band: "Band", scale: float, ink: str) -> None:
    x = np.linspace(0, 100, len(band.mean))
    axes.fill_between(x, band.low * scale, band.high * scale, color=ink, alpha=0.2, linewidth=0)
    axes.plot(x, band.mean * scale, color=ink, alpha=0.6, linewidth=0.6)
    for stretch in band.stretches:
        span = x[stretch.first] - 0.5, x[stretch.last] + 0.5
        axes.axvspan(*span, color=RISK_COLORS[TOUCHES], alpha=0.25, linewidth=0)
