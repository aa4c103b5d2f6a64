"""The plot of a bundle's profile, or of a left and a right one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fibseg.results.columns import Column
from fibseg.results.report.figures import curves_of, ends_of
from fibseg.tracts.measures import BundleMeasures

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_profiles(
    axes: "Axes", bundles: Sequence[BundleMeasures], column: Column, *, ink: str
) -> None:
    """Plot each mean in a band of one standard deviation, at positions from 0 to 100."""
    for mean, sd, color, dashed in curves_of(bundles, column):
        x = np.linspace(0, 100, len(mean))
        axes.fill_between(x, mean - sd, mean + sd, color=color, alpha=0.16, linewidth=0)
        axes.plot(x, mean, "--" if dashed else "-", color=color, linewidth=1.4)
    axes.set_xlim(0, 100)
    axes.set_xticks((0, 100), ends_of(bundles))
    first, last = axes.get_xticklabels()
    first.set_horizontalalignment("left")
    last.set_horizontalalignment("right")
    axes.locator_params(axis="y", nbins=4)
    axes.tick_params(colors=ink, labelsize=7.5, length=2)
    axes.grid(axis="y", color=ink, alpha=0.15, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(ink)
