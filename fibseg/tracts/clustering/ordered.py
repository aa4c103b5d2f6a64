"""The usable fibers, resampled and in the order in which the methods see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fibseg._base.errors import InputError
from fibseg.data.fibers import Fibers
from fibseg.tracts.clustering.keys import keys_of
from fibseg.tracts.mcpd import as_fibers, resample


@dataclass(frozen=True, eq=False)
class OrderedFibers:
    """The first ``settled`` come in the order of their keys, and added ones as they were added.

    A fiber's *place* counts in this order, and its *number* in the case, which has ``total``.
    """

    numbers: np.ndarray
    keys: np.ndarray
    curves: Fibers
    settled: int
    total: int

    @classmethod
    def of(cls, fibers: Fibers, n_points: int | None, settled: int) -> "OrderedFibers":
        numbers, keys = np.flatnonzero(fibers.usable), keys_of(fibers)
        first = numbers[: np.searchsorted(numbers, settled)]
        if not len(first):
            raise InputError("no fiber is a curve: each needs two different points, all finite")
        first[:] = first[np.argsort(keys[first], kind="stable")]
        curves = _curves(fibers, numbers, n_points)
        return cls(numbers, keys[numbers], curves, len(first), len(fibers))

    def resized(self, fibers: Fibers, n_points: int | None) -> "OrderedFibers":
        """Return the order of these fibers with more added, or with some added ones dropped."""
        kept = np.count_nonzero(self.numbers < len(fibers))
        numbers, keys, curves = self.numbers[:kept], self.keys[:kept], self.curves
        if kept < len(curves):
            offsets = curves.offsets[: kept + 1]
            curves = Fibers.from_flat(curves.points[: offsets[-1]], offsets)
        if len(fibers) > self.total:
            more = fibers[self.total :]
            usable = np.flatnonzero(more.usable)
            numbers = np.append(numbers, self.total + usable)
            keys = np.append(keys, keys_of(more)[usable])
            curves = curves.extended(_curves(more, usable, n_points))
        return OrderedFibers(numbers, keys, curves, self.settled, len(fibers))

    @cached_property
    def places(self) -> np.ndarray:
        """The place of each fiber of the case; -1 for an unusable one."""
        return self.by_number(np.arange(len(self.numbers)), -1)

    def by_number(self, values: np.ndarray, unusable: float) -> np.ndarray:
        """Take a value for each place, and return one for each fiber of the case."""
        result = np.full(self.total, unusable, values.dtype)
        result[self.numbers] = values
        return result

    def sample(self, places: np.ndarray, count: int) -> np.ndarray:
        """Return up to ``count`` of these places, drawn by their fibers' keys."""
        return places[np.argsort(self.keys[places], kind="stable")[:count]]


def _curves(fibers: Fibers, numbers: np.ndarray, n_points: int | None) -> Fibers:
    if n_points is None:
        return Fibers.from_flat(fibers.points, fibers.offsets).take(numbers)
    return as_fibers(resample(fibers, n_points).take(numbers, axis=0))
