"""Each bundle's figures: size, scalar maps, profiles, lesions, and left against right."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.lesion import Approach, Lesion
from fibseg.tracts.profiles import Profile, profile
from fibseg.tracts.sampling import Sampler, mean_and_sd
from fibseg.tracts.sides import midline_of, named_pairs, side_warnings
from fibseg.tracts.voxels import volume_mm3

if TYPE_CHECKING:
    from fibseg.tracts.segmentation import Segmentation

OUTLIERS = -1

_STRAY_MM = 60  # a lesion this far from every fiber is likely in another space
_MISSED_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class BundleMeasures:
    """A bundle, or the outliers. ``figures`` has the names of the columns of bundles.csv."""

    label: int
    name: str
    title: str
    color: str
    figures: dict[str, float]
    profile: Profile | None
    approaches: tuple[Approach | None, ...]  # one for each lesion


@dataclass(frozen=True, eq=False)
class Pair:
    name: str
    left: BundleMeasures
    right: BundleMeasures

    def figures(self) -> Iterator[tuple[str, float, float, float]]:
        """Yield each figure's name, both values and the asymmetry (L − R) / (L + R)."""
        for column, left in self.left.figures.items():
            if not column.endswith("_sd"):
                right = self.right.figures[column]
                comparable = min(left, right) >= 0 and left + right > 0
                yield column, left, right, (left - right) / (left + right) if comparable else np.nan


@dataclass(frozen=True, eq=False)
class Measures:
    """``bundles`` ends with the outliers, if there are any. Volumes count voxels of ``grid``."""

    bundles: tuple[BundleMeasures, ...]
    maps: tuple[str, ...]
    lesions: tuple[Lesion, ...]
    pairs: tuple[Pair, ...]
    grid: Grid
    warnings: tuple[str, ...]

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of bundles.csv."""
        rows = []
        for bundle in self.bundles:
            row = {"bundle": bundle.label, "name": bundle.name, **bundle.figures}
            for number, near in enumerate(bundle.approaches, 1):
                lesion = f"lesion{number if len(self.lesions) > 1 else ''}"
                row[f"{lesion}_distance_mm"] = near.distance if near else np.nan
                row[f"{lesion}_nearest_fiber"] = near.fiber if near else None
                row[f"{lesion}_fibers_through"] = len(near.through) if near else 0
            rows.append(row)
        return rows


def measure_bundles(segmentation: Segmentation, maps: Mapping[str, Volume]) -> Measures:
    fibers = segmentation.fibers
    for name, volume in maps.items():
        if volume.data.ndim != 3:
            raise InputError(f"{name}: a map is one 3D volume; choose a scalar image such as FA")
    samplers = {name: Sampler(volume) for name, volume in maps.items()}
    integrals = {name: sampler.integrals(fibers) for name, sampler in samplers.items()}
    lesions = tuple(Lesion(fibers, r) for r in segmentation.regions if r.role == "lesion")
    grid = counting_grid(segmentation, maps)

    groups = [(b.label, b.name, b.title, b.color, b.fibers) for b in segmentation.bundles]
    if len(outliers := np.flatnonzero(segmentation.labels == OUTLIERS)):
        groups.append((OUTLIERS, "outliers", "Outliers", "#8a8f98", outliers))
    bundles, usable = [], fibers.usable
    for done, (label, name, title, color, numbers) in enumerate(groups):
        report("Measuring the bundles", done / len(groups))
        curves = numbers[usable[numbers]]
        figures = {
            "fibers": len(numbers),
            "length_mm": float(fibers.lengths[curves].mean()) if len(curves) else np.nan,
            "volume_mm3": volume_mm3(fibers, curves, grid),
        }
        for key, sums in integrals.items():
            mean, sd = mean_and_sd(sums[curves].sum(axis=0))
            figures |= {f"{key}_mean": float(mean), f"{key}_sd": float(sd)}
        along = profile(fibers, curves, samplers) if label != OUTLIERS else None
        near = tuple(lesion.approach(numbers) for lesion in lesions)
        bundles.append(BundleMeasures(label, name, title, color, figures, along, near))

    names = {row: bundle.name for row, bundle in enumerate(bundles)}
    pairs = tuple(Pair(name, bundles[a], bundles[b]) for name, a, b in named_pairs(names))
    total = fibers.lengths[usable].sum()
    warnings = [
        f"{1 - known / total:.0%} of the fibers' length has no value in the map {name!r} and is "
        "left out of its figures; check that the map belongs to these fibers"
        for name, sums in integrals.items()
        if (known := sums[usable, 0].sum()) < (1 - _MISSED_SHARE) * total
    ]
    warnings += _lesion_warnings(lesions, maps.get("fa"), bundles)
    warnings += side_warnings(segmentation, midline_of(maps.get("fa")))
    return Measures(tuple(bundles), tuple(maps), lesions, pairs, grid, tuple(warnings))


def counting_grid(segmentation: Segmentation, maps: Mapping[str, Volume]) -> Grid:
    """Return the grid of FA, else the tractogram's, else the first map's, else one of 1 mm."""
    if "fa" in maps:
        return maps["fa"].grid
    others = [volume.grid for volume in maps.values()]
    return segmentation.fibers.grid or next(iter(others), Grid((1, 1, 1), np.eye(4)))


def _lesion_warnings(
    lesions: tuple[Lesion, ...], fa: Volume | None, bundles: list[BundleMeasures]
) -> Iterator[str]:
    for number, lesion in enumerate(lesions):
        nears = [near for bundle in bundles if (near := bundle.approaches[number])]
        gap = min((near.distance for near in nears), default=0.0)
        outside = fa is not None and not fa.grid.contains(lesion.center)
        if outside or gap > _STRAY_MM:
            yield (
                f"the lesion {lesion.name!r} lies {'outside the scan, ' * outside}{gap:.0f} mm "
                "from the nearest fiber; check that it is aligned to the scan"
            )
