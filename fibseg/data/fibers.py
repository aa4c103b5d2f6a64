"""A tractogram in memory: one flat array of points, and where each fiber starts in it."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fibseg._base.errors import InputError
from fibseg._base.threads import spans, thread_map
from fibseg.data.volume import Grid

_ABSURD_MM = 1e9  # only a corrupt point makes a fiber so long, and distances to it overflow
_CHUNK = 2_000  # fibers; their temporary arrays stay in the cache


class Fibers:
    """A tractogram: a sequence of fibers, each an (n, 3) array of points in RAS+ millimetres.

    A number gives that fiber's points, which you should treat as read-only. A slice, a list of
    numbers or a mask gives new `Fibers`, with their data and groups.

    Parameters
    ----------
    lines : iterable of array-like
        The points of each fiber, with shape (n, 3). To open a file, use `load_fibers`.

    Attributes
    ----------
    points : ndarray of shape (total, 3)
        The points of all fibers, end to end.
    offsets : ndarray of shape (len(fibers) + 1,)
        The row of ``points`` at which each fiber starts, and then the total.
    per_point, per_fiber : dict of ndarray
        Data by name, with one row for each point or for each fiber.
    groups : dict of ndarray
        The numbers of the fibers in each named group.
    grid : Grid or None
        The grid of the image that the fibers belong to, if it is known.
    sides_known : bool
        False where the source does not say which side is the left.
    sources : tuple of Path
        The files that they were loaded from. A saved copy is no more readable than these.

    Examples
    --------
    >>> import fibseg
    >>> fibers = fibseg.Fibers([[[0, 0, 0], [0, length, 0]] for length in (10, 20, 30)])
    >>> fibers[1].tolist()
    [[0.0, 0.0, 0.0], [0.0, 20.0, 0.0]]
    >>> fibers[:2]
    <Fibers: 2 fibers, 4 points>
    >>> fibers[fibers.lengths > 15].lengths.tolist()
    [20.0, 30.0]
    """

    points: np.ndarray
    offsets: np.ndarray
    per_point: dict[str, np.ndarray]
    per_fiber: dict[str, np.ndarray]
    groups: dict[str, np.ndarray]
    grid: Grid | None
    sides_known: bool
    sources: tuple[Path, ...]
    _room: dict[str, np.ndarray]

    def __init__(self, lines: Iterable[ArrayLike]) -> None:
        arrays = [np.asarray(line, np.float32) for line in lines]
        for number, array in enumerate(arrays):
            if array.ndim != 2 or array.shape[1] != 3:
                raise InputError(f"fiber {number} has shape {array.shape}, not (n, 3)")
        points = np.concatenate(arrays) if arrays else np.empty((0, 3), np.float32)
        vars(self).update(vars(self.from_flat(points, offsets_of([len(a) for a in arrays]))))
        if isinstance(lines, Fibers):
            self.sides_known, self.sources = lines.sides_known, lines.sources

    @classmethod
    def from_flat(
        cls,
        points: np.ndarray,
        offsets: np.ndarray,
        *,
        per_point: Mapping[str, np.ndarray] | None = None,
        per_fiber: Mapping[str, np.ndarray] | None = None,
        groups: Mapping[str, np.ndarray] | None = None,
        grid: Grid | None = None,
        sides_known: bool = True,
        sources: Iterable[Path] = (),
    ) -> "Fibers":
        """Wrap flat arrays: fiber i is ``points[offsets[i]:offsets[i + 1]]``.

        ``groups`` holds fiber numbers by name, and ``grid`` is that of the image they belong to.
        ``sides_known`` is false where the source does not say which side is left.
        """
        fibers = cls.__new__(cls)
        fibers.points = np.ascontiguousarray(points, np.float32)
        fibers.offsets = np.ascontiguousarray(offsets, np.int64)
        fibers.per_point = dict(per_point or {})
        fibers.per_fiber = dict(per_fiber or {})
        fibers.groups = dict(groups or {})
        fibers.grid = grid
        fibers.sides_known = sides_known
        fibers.sources = tuple(sources)
        fibers._room = {}
        return fibers

    @classmethod
    def joined(cls, parts: Sequence["Fibers"]) -> "Fibers":
        """Return the parts end to end. Values that a part lacks are NaN, or 0 if whole numbers."""
        return cls._joined(parts, np.concatenate([part.points for part in parts]))

    @classmethod
    def _joined(cls, parts: Sequence["Fibers"], points: np.ndarray) -> "Fibers":
        groups: dict[str, np.ndarray] = {}
        for part, first in zip(parts, offsets_of([len(part) for part in parts]), strict=False):
            for name, members in part.groups.items():
                earlier = groups.get(name, np.empty(0, np.int64))
                groups[name] = np.append(earlier, np.asarray(members, np.int64) + first)
        return cls.from_flat(
            points,
            offsets_of(np.concatenate([part.counts for part in parts])),
            per_point=_stacked([(part.per_point, len(part.points)) for part in parts]),
            per_fiber=_stacked([(part.per_fiber, len(part)) for part in parts]),
            groups=groups,
            grid=next((part.grid for part in parts if part.grid), None),
            sides_known=all(part.sides_known for part in parts),
            sources=dict.fromkeys(source for part in parts for source in part.sources),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Fibers": ...
    def __getitem__(self, index: Any) -> "np.ndarray | Fibers":
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        if isinstance(index, tuple):
            raise IndexError("fibers take one index; for a point of a fiber, write fibers[i][j]")
        if not isinstance(index, int) and np.ndim(index):
            return self.take(index)
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"there is no fiber {number} among {len(self):,} fibers")
        number %= len(self)
        return self.points[self.offsets[number] : self.offsets[number + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Fibers: {len(self):,} fibers, {len(self.points):,} points>"

    @property
    def counts(self) -> np.ndarray:
        """The number of points of each fiber."""
        return np.diff(self.offsets)

    @cached_property
    def lengths(self) -> np.ndarray:
        """The length of each fiber in millimetres; NaN where a point is not finite."""
        lengths = np.zeros(len(self))

        def measure(span: slice) -> None:
            offsets = self.offsets[span.start : span.stop + 1]
            points, starts = self.points[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
            filled = np.diff(offsets) > 0
            steps = np.zeros(len(points), np.float32)  # to each point from the one before
            with np.errstate(invalid="ignore", over="ignore"):
                squares = np.square(points[1:] - points[:-1])
                np.sqrt(squares[:, 0] + squares[:, 1] + squares[:, 2], out=steps[1:])
            steps[starts[filled]] = 0
            lengths[span][filled] = np.add.reduceat(steps, starts[filled], dtype=float)

        thread_map(measure, spans(len(self), _CHUNK))
        return np.where(np.isfinite(lengths), lengths, np.nan)

    @property
    def usable(self) -> np.ndarray:
        """Which fibers are curves: all points finite, not all in one place, none absurdly far."""
        return (self.lengths > 0) & (self.lengths < _ABSURD_MM)

    def take(self, numbers: ArrayLike) -> "Fibers":
        """Return the fibers with these numbers, in this order, or those that a mask marks."""
        index = np.asarray(numbers)
        if index.ndim != 1:
            raise IndexError(f"fibers are chosen by a flat list or mask, not shape {index.shape}")
        # numpy refuses a mask of another length, fractions, and numbers out of range.
        chosen = np.arange(len(self))[index if index.size or index.dtype == bool else []]
        counts = self.counts[chosen]
        offsets = offsets_of(counts)
        starts = self.offsets[chosen]

        def taken(values: np.ndarray) -> np.ndarray:
            result = np.empty((offsets[-1], *values.shape[1:]), values.dtype)
            for span in spans(len(chosen), _CHUNK):
                rows = run_indices(starts[span], counts[span])
                # "clip" only spares a buffer: all rows are in range.
                values.take(rows, 0, result[offsets[span.start] : offsets[span.stop]], "clip")
            return result

        groups = {name: np.flatnonzero(np.isin(chosen, old)) for name, old in self.groups.items()}
        return Fibers.from_flat(
            taken(self.points),
            offsets,
            per_point={name: taken(values) for name, values in self.per_point.items()},
            per_fiber={name: values[chosen] for name, values in self.per_fiber.items()},
            groups={name: members for name, members in groups.items() if len(members)},
            grid=self.grid,
            sides_known=self.sides_known,
            sources=self.sources,
        )

    def extended(self, more: "Fibers") -> "Fibers":
        """Return these fibers followed by more.

        The result's points have room behind them, which its first extension takes. So a history of
        many additions holds the old points once.
        """
        old, total = len(self.points), len(self.points) + len(more.points)
        store = self._room.pop("store", None)
        if store is None or self.points.base is not store or len(store) < total:
            store = np.zeros((total + total // 2, 3), np.float32)  # unused pages cost nothing
            store[:old] = self.points
        store[old:total] = more.points
        result = Fibers._joined([self, more], store[:total])
        result._room["store"] = store
        return result


def offsets_of(counts: ArrayLike) -> np.ndarray:
    """Return the offsets of fibers that have these numbers of points."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def run_indices(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the indices of all the runs ``start, ..., start + size - 1``, end to end."""
    offsets = offsets_of(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])


def _stacked(tables: list[tuple[dict[str, np.ndarray], int]]) -> dict[str, np.ndarray]:
    """Stack tables, each given with its number of rows, and fill what one of them lacks."""
    models: dict[str, np.ndarray] = {}
    for columns, _ in tables:
        models |= {name: values for name, values in columns.items() if name not in models}

    def rows_of(name: str, columns: dict[str, np.ndarray], rows: int) -> np.ndarray:
        model = models[name]
        if name in columns and columns[name].shape[1:] == model.shape[1:]:
            return columns[name]
        blank = np.nan if model.dtype.kind == "f" else 0
        return np.full((rows, *model.shape[1:]), blank, model.dtype)

    return {name: np.concatenate([rows_of(name, *table) for table in tables]) for name in models}
