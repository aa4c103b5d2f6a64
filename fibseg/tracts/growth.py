"""How a tract grows and shrinks with what the user says of single fibers."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.mcpd import distance_matrix, resample

_REACH_MM = 16.0
_POINTS = 20
_SAMPLE = 100


class Verdicts(NamedTuple):
    """The fibers said to belong to a tract, those said not to, and where each was clicked."""

    belongs: np.ndarray
    strays: np.ndarray
    places: Mapping[int, np.ndarray]


class Growth:
    """Works on one set of fibers. All numbers are those of that set, and results are sorted."""

    def __init__(self, engine: Engine) -> None:
        self._usable = engine.fibers.usable
        self._curves = np.nan_to_num(resample(engine.fibers, _POINTS))

    def start(self, fiber: int) -> np.ndarray:
        """Return the fibers like this one."""
        return np.flatnonzero(self._nearest_of(np.array([fiber])) < _REACH_MM)

    def members(self, origin: np.ndarray, verdicts: Verdicts) -> np.ndarray:
        """Return what becomes of a tract that was made of the fibers ``origin``."""
        belongs, strays = self._nearest_of(verdicts.belongs), self._nearest_of(verdicts.strays)
        inside = belongs < _REACH_MM
        inside[origin] = True
        return np.flatnonzero(inside & ~(strays < np.minimum(belongs, _REACH_MM)))

    def near_misses(self, members: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
        """Return the fibers of the mask ``allowed`` that are most like the tract, nearest first."""
        gaps = np.where(allowed, self._nearest_of(members[:: len(members) // _SAMPLE + 1]), np.inf)
        gaps[members] = np.inf
        nearest = np.argsort(gaps, kind="stable")[:count]
        return nearest[gaps[nearest] < 2 * _REACH_MM]

    def questions(
        self,
        origin: np.ndarray,
        verdicts: Verdicts,
        members: np.ndarray,
        allowed: np.ndarray,
        lesion_distance: np.ndarray | None = None,
    ) -> Iterator[int]:
        """Yield the fibers of the mask ``allowed`` that are most worth asking about."""
        yield from self.near_misses(members, allowed, _SAMPLE).tolist()

    def strayness(self, members: np.ndarray) -> np.ndarray:
        """Return for each member how far it strays from the others."""
        sample = members[:: len(members) // _SAMPLE + 1]
        gaps = distance_matrix(self._curves[members], self._curves[sample], distance="max")
        return np.sort(gaps, axis=1)[:, :5].mean(axis=1)

    def like(self, members: np.ndarray, new_fibers: Fibers) -> np.ndarray:
        """Tell for each new fiber whether it is like the tract."""
        sample = self._curves[members[:: len(members) // _SAMPLE + 1]]
        gaps = distance_matrix(resample(new_fibers, _POINTS), sample, distance="max")
        return gaps.min(axis=1) < _REACH_MM / 3

    def _nearest_of(self, fibers: np.ndarray) -> np.ndarray:
        nearest = np.full(len(self._curves), np.inf)
        for curve in self._curves[fibers]:
            gaps = distance_matrix(curve[None], self._curves, distance="max")[0]
            ways = [np.linalg.norm(self._curves - c, axis=2).mean(1) for c in (curve, curve[::-1])]
            nearest = np.minimum(nearest, gaps + np.minimum(*ways) / 2)
        return np.where(self._usable, nearest, np.inf)
