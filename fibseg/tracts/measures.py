"""Each bundle's figures: size, scalar maps, profiles, lesions, and left against right."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind, Note
from fibseg._base.threads import thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.lesion_kinds import OEDEMA, TUMOUR
from fibseg.data.regions import Region
from fibseg.data.volume import Grid, Volume
from fibseg.tracts.bundles import OUTLIERS_NAME, Bundle
from fibseg.tracts.extent import Extent
from fibseg.tracts.lesion import Approach, Lesion, flag_of
from fibseg.tracts.positions import head_axes
from fibseg.tracts.profiles import Profile, profile
from fibseg.tracts.sampling import Sampler, mean_and_sd
from fibseg.tracts.sides import midline_of, named_pairs, side_warnings
from fibseg.tracts.voxels import volume_mm3

OUTLIERS = -1

_STRAY_MM = 60  # a lesion this far from every fiber is likely in another space
_LEAST_COVERED = 0.95  # of a bundle's length; a mean over less would be another bundle's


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
    candidate: str = ""  # the name of a doubtful tract, whose own is empty
    status: str = ""
    number: int = OUTLIERS  # the steady one that people see
    code: str = ""
    reason: str = ""
    edited: bool = False


@dataclass(frozen=True, eq=False)
class Pair:
    name: str
    left: BundleMeasures
    right: BundleMeasures

    def figures(self) -> Iterator[tuple[str, float, float, float]]:
        """Yield each figure's name, both values and the asymmetry (L − R) / (L + R).

        The number of fibers follows the seeding and not the patient, so it has none.
        """
        for column, left in self.left.figures.items():
            if not column.endswith(("_sd", "_covered")):
                right = self.right.figures[column]
                comparable = column != "fibers" and min(left, right) >= 0 and left + right > 0
                yield column, left, right, (left - right) / (left + right) if comparable else np.nan


@dataclass(frozen=True, eq=False)
class Measures:
    """``bundles`` ends with the outliers, if there are any. Volumes count voxels of ``grid``."""

    bundles: tuple[BundleMeasures, ...]
    maps: tuple[str, ...]
    lesions: tuple[Lesion, ...]
    pairs: tuple[Pair, ...]
    grid: Grid
    warnings: tuple[Note, ...]
    margin: float = 0.0

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of bundles.csv. A lesion's flags are the same whatever its kind."""
        kinds = [kind for kind in (TUMOUR, OEDEMA) if any(one.kind == kind for one in self.lesions)]
        rows = []
        for bundle in self.bundles:
            row = {"bundle": bundle.label, "name": bundle.name, **bundle.figures}
            for number, near in enumerate(bundle.approaches, 1):
                lesion = f"lesion{number if len(self.lesions) > 1 else ''}"
                least, possible = (near.distance, near.possible_distance) if near else [np.nan] * 2
                row[f"{lesion}_distance_mm"] = least
                row[f"{lesion}_nearest_fiber"] = near.fiber if near else None
                row[f"{lesion}_fibers_through"] = len(near.through) if near else 0
                row[f"{lesion}_robust_distance_mm"] = near.robust_distance if near else np.nan
                row[f"{lesion}_flag"] = flag_of(least, self.margin)
                row[f"{lesion}_possible_distance_mm"] = possible
                row[f"{lesion}_possible_flag"] = flag_of(possible, self.margin)
                if self.margin:
                    row[f"{lesion}_fibers_in_margin"] = len(near.in_margin) if near else 0
                if kinds:
                    row[f"{lesion}_kind"] = self.lesions[number - 1].kind
            for kind in kinds:
                nears = [near for near in bundle.approaches if near and near.kind == kind]
                for figure in ("distance", "possible_distance"):
                    figures = (getattr(near, figure) for near in nears)
                    row[f"{kind}_{figure}_mm"] = min(figures, default=np.nan)
            if self.margin and self.lesions:
                row["margin_mm"] = self.margin
            verdict = {"candidate": bundle.candidate, "status": bundle.status}
            rows.append(row | verdict | {"edited": int(bundle.edited)})
        return rows


def measure_bundles(
    fibers: Fibers,
    bundles: Sequence[Bundle],
    regions: Sequence[Region],
    maps: Mapping[str, Volume],
    margin: float = 0.0,
    extents: Mapping[int, Extent] = {},
    near_misses: Sequence[int] = (),
) -> Measures:
    """Measure these bundles, and the fibers in none as the outliers. ``extents`` is by label.

    The tracts' ``near_misses`` count among the outliers, but not toward their distance to a lesion.
    """
    for name, volume in maps.items():
        if volume.data.ndim != 3:
            raise InputError(
                "a map is one 3D volume", about=name, way_out="choose a scalar image such as FA"
            )
    sampler = Sampler(maps)
    integrals = sampler.integrals(fibers)
    lesions = tuple(Lesion(fibers, region, margin) for region in regions if region.role == "lesion")
    grid, usable, left_over = counting_grid(fibers, maps), fibers.usable, np.ones(len(fibers), bool)

    def figures_of(numbers: np.ndarray) -> dict[str, float]:
        curves = numbers[usable[numbers]]
        length = fibers.lengths[curves].sum() or np.nan
        figures = {
            "fibers": len(numbers),
            "length_mm": float(length / max(len(curves), 1)),
            "volume_mm3": volume_mm3(fibers, curves, grid),
        }
        for key, total in zip(maps, integrals[curves].sum(axis=0).T, strict=True):
            covered = round(float(total[0] / length), 4)
            mean, sd = mean_and_sd(total) if covered >= _LEAST_COVERED else (np.nan, np.nan)
            figures |= {
                f"{key}_mean": float(mean),
                f"{key}_sd": float(sd),
                f"{key}_covered": covered,
            }
        return figures

    axes = head_axes(fibers)

    def measured(bundle: Bundle) -> BundleMeasures:
        extent = extents.get(bundle.label) if lesions else None
        return BundleMeasures(
            bundle.label,
            bundle.name,
            bundle.title,
            bundle.color,
            figures_of(bundle.fibers),
            profile(fibers, bundle, sampler, axes),
            tuple(lesion.approach(bundle.fibers, extent) for lesion in lesions),
            bundle.candidate,
            bundle.status,
            bundle.number,
            bundle.tract.code if bundle.tract else "",
            bundle.tract.reason if bundle.tract else "",
            bool(bundle.tract and bundle.tract.edited),
        )

    def measured_outliers(outliers: np.ndarray) -> BundleMeasures:
        real = np.setdiff1d(outliers, near_misses)
        near, figures = tuple(lesion.approach(real) for lesion in lesions), figures_of(outliers)
        return BundleMeasures(OUTLIERS, OUTLIERS_NAME, "Outliers", "#8a8f98", figures, None, near)

    for bundle in bundles:
        left_over[bundle.fibers] = False
    # The outliers are often the most, so they start first.
    first = [partial(measured_outliers, np.flatnonzero(left_over))] if left_over.any() else []
    tasks = [*first, *(partial(measured, bundle) for bundle in bundles)]
    done = thread_map(operator.call, tasks, "Measuring the bundles")
    rows = done[len(first) :]
    pairs = tuple(
        Pair(name, rows[left], rows[right])
        for name, left, right in named_pairs({place: row.name for place, row in enumerate(rows)})
    )
    rows += done[: len(first)]
    warnings = (
        *_coverage_warnings(maps, rows),
        *_lesion_warnings(lesions, maps.get("fa"), rows),
        *side_warnings(fibers, [b.tract for b in bundles if b.tract], midline_of(maps.get("fa"))),
    )
    return Measures(tuple(rows), tuple(maps), lesions, pairs, grid, warnings, margin)


def _coverage_warnings(maps: Mapping[str, Volume], rows: list[BundleMeasures]) -> Iterator[Note]:
    """Maps that leave as many bundles bare, as those of one scan do, share a warning."""
    names: dict[int, list[str]] = {}
    for name in maps:
        if bare := sum(row.figures[f"{name}_covered"] < _LEAST_COVERED for row in rows):
            names.setdefault(bare, []).append(name)
    for bare, group in names.items():
        which = "the map" if len(group) == 1 else "each of the maps"
        yield Note(
            Kind.OUTSIDE_IMAGE,
            f"{which} {', '.join(map(repr, group))} covers under {_LEAST_COVERED:.0%} of the "
            f"length of {bare} bundle{'s' * (bare > 1)}, whose figures for it are empty",
            way_out="check that it is of this scan",
            images=group,
        )


def counting_grid(fibers: Fibers, maps: Mapping[str, Volume]) -> Grid:
    """Return the grid of FA, else the tractogram's, else the first map's, else one of 1 mm."""
    if "fa" in maps:
        return maps["fa"].grid
    others = [volume.grid for volume in maps.values()]
    return fibers.grid or next(iter(others), Grid((1, 1, 1), np.eye(4)))


def _lesion_warnings(
    lesions: tuple[Lesion, ...], fa: Volume | None, bundles: list[BundleMeasures]
) -> Iterator[Note]:
    for number, lesion in enumerate(lesions):
        nears = [near for bundle in bundles if (near := bundle.approaches[number])]
        gap = min((near.distance for near in nears), default=0.0)
        outside = fa is not None and not fa.grid.contains(lesion.center)
        if outside or gap > _STRAY_MM:
            yield Note(
                Kind.OUTSIDE_IMAGE,
                f"the lesion {lesion.name!r} lies {'outside the scan, ' * outside}{gap:.0f} mm "
                "from the nearest fiber",
                way_out="check that it is aligned to the scan",
            )
