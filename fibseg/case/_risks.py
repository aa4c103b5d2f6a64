"""Which tracts are at risk from a lesion or a path. The app and all results ask here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fibseg._base.threads import thread_map
from fibseg.case._extents import Extents
from fibseg.case._state import State
from fibseg.data.fibers import Fibers
from fibseg.data.lesion_kinds import OEDEMA
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING, Bundle, Tract
from fibseg.tracts.extent import Extent
from fibseg.tracts.lesion import Lesion, rounded_down
from fibseg.tracts.path_distances import nearest_to_path, path_distance

UNSURE = (MISSING, INTERRUPTED, DOUBTFUL)

_NEAR_MM = 10.0


@dataclass(frozen=True, eq=False)
class Risk:
    """Why a tract is at risk: one of these distances is within the case's `risk_distance`.

    Each is in millimetres to the nearest lesion or path, and infinite where it does not apply.

    Attributes
    ----------
    tract
        The tract, which may be missing.
    drawn, possible
        That of its fibers, and of its possible extent.
    expected
        That of the atlas's tract, for one that was not found for sure.
    removed
        That of the fibers that someone took out of it.
    """

    tract: Tract
    drawn: float
    possible: float
    expected: float
    removed: float

    @property
    def least(self) -> float:
        """The least of the four distances."""
        return min(self.drawn, self.possible, self.expected, self.removed)


def risk_distance(state: State) -> float:
    return max(_NEAR_MM, state.decisions.margin)


def risks(state: State, overlay: Fibers | None) -> tuple[Risk, ...]:
    """Return what may be destroyed first, and then by distance and by the share in a lesion.

    Those that are near only to oedema come last.
    """
    if not (state.lesions or state.decisions.paths):
        return ()
    margin = state.decisions.margin  # as in the measures, which then find the distances known
    bundles, reach = {bundle.id: bundle for bundle in state.bundles}, risk_distance(state)
    extents, ranked = Extents(state), []

    @cache
    def beside(fibers: Fibers) -> list[Lesion]:
        return [Lesion(fibers, region, margin) for region in state.lesions]

    def distance_of(fibers: Fibers, numbers: np.ndarray) -> float:
        if not len(numbers):
            return np.inf
        nears = (lesion.approach(numbers) for lesion in beside(fibers))
        own = fibers.take(numbers)
        to_paths = [nearest_to_path(own, path)[0] for path in state.decisions.paths]
        return _least([*(near.distance for near in nears if near), *to_paths])

    def nears_of(tract: Tract) -> list[_Near]:
        bundle = bundles.get(tract.id)
        return list(_nears(state, lesions, bundle, extents.get(bundle.label))) if bundle else []

    lesions = beside(state.fibers) if state.tracts else []
    measured = thread_map(nears_of, state.tracts, "Measuring distances")
    for tract, nears in zip(state.tracts, measured, strict=True):
        risk = Risk(
            tract,
            _least([near.drawn for near in nears]),
            _least([near.possible for near in nears]),
            distance_of(*_usual_course(tract, overlay)),
            distance_of(state.fibers, tract.taken_out),
        )
        if risk.least <= reach:
            rank = 0 if not nears else 1 if tract.status == INTERRUPTED else 2
            ranks = [(rounded_down(n.drawn) + reach * n.is_oedema, -n.share) for n in nears]
            distance, share = min([*ranks, (risk.removed if nears else risk.expected, 0)])
            ranked.append(((rank, distance, share, risk.possible), risk))
    return tuple(risk for _, risk in sorted(ranked, key=lambda pair: pair[0]))


class _Near(NamedTuple):
    drawn: float
    possible: float
    share: float = 0  # of the fibers, which enter the lesion
    is_oedema: bool = False


def _nears(
    state: State, lesions: list[Lesion], bundle: Bundle, extent: Extent | None
) -> Iterator[_Near]:
    for lesion in lesions:
        if near := lesion.approach(bundle.fibers, extent):
            share = len(near.through) / len(bundle.fibers)
            yield _Near(near.distance, near.possible_distance, share, lesion.kind == OEDEMA)
    for path in state.decisions.paths:
        beside = path_distance(state.fibers, bundle, path, extent)
        yield _Near(beside.distance, beside.possible_distance)


def _usual_course(tract: Tract, overlay: Fibers | None) -> tuple[Fibers, np.ndarray]:
    """Return some fibers, and the numbers of those that show where an unsure tract would run."""
    is_unsure = tract.status in UNSURE
    if is_unsure and overlay is not None and len(overlay.groups.get(tract.code, ())):
        return overlay, overlay.groups[tract.code]
    course = Fibers([tract.course] if is_unsure and tract.course is not None else [])
    return course, np.arange(len(course))


def _least(distances: list[float]) -> float:
    return min((rounded_down(d) for d in distances if np.isfinite(d)), default=np.inf)
