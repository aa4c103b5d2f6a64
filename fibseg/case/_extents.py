"""A tract's possible extent as it stands after the user's links and edits.

Its near misses are fibers of the case that belong to no bundle, so links can name them. Which of
them still count follows from the state, so removing a link brings them back.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np
from scipy.spatial import KDTree

from fibseg.case import _tract_links as tract_links
from fibseg.case._state import State
from fibseg.data.fibers import Fibers
from fibseg.tracts.bundles import NearMisses, Tract
from fibseg.tracts.extent import Extent
from fibseg.tracts.growth import NEAR_LESION, lesion_distances
from fibseg.tracts.mcpd import resample

_OFF_TRACT_MM = 3.0  # nearer than this to the drawn fibers, a point is still on the tract
_SAME_BRANCH_MM = 5.0
_POINTS = 40
_ENOUGH_FIBERS = 500


class Extents(Mapping[int, Extent]):
    def __init__(self, state: State) -> None:
        self._state = state
        self._tracts = {b.label: b.tract for b in state.bundles if b.tract and b.tract.near_misses}

    def __getitem__(self, label: int) -> Extent:
        numbers, support, leeway = standing(self._state, self._tracts[label])
        return Extent(self._state.fibers.take(numbers), support, leeway)

    def __iter__(self) -> Iterator[int]:
        return iter(self._tracts)

    def __len__(self) -> int:
        return len(self._tracts)


def standing(state: State, tract: Tract) -> NearMisses:
    """Return the near misses that have neither joined the tract nor been ruled out.

    A fiber that the user rejects rules out the near misses that leave the tract the same way.
    """
    assert tract.near_misses is not None
    numbers, support, leeway = tract.near_misses
    strays = tract_links.verdicts_of(state, tract, tract.fibers).strays
    rejected = np.union1d(tract.taken_out, strays)
    kept = ~np.isin(numbers, tract.fibers) & ~np.isin(numbers, rejected)
    if len(rejected) and kept.any():
        drawn = KDTree(_points(state.fibers, _sample(tract.fibers)).reshape(-1, 3))
        away = _points(state.fibers, _sample(rejected)).reshape(-1, 3)
        away = away[drawn.query(away)[0] > _OFF_TRACT_MM]
        if len(away):
            farthest, offsets = _farthest_off(_points(state.fibers, numbers), drawn)
            reach = np.maximum(_SAME_BRANCH_MM, offsets / 2)
            kept &= (offsets <= _OFF_TRACT_MM) | (KDTree(away).query(farthest)[0] > reach)
    return NearMisses(numbers[kept], support[kept], leeway)


def questions(state: State, tract: Tract, others: Iterator[int]) -> Iterator[int]:
    """Mix the near misses in among the ``others`` to ask about.

    Those that come nearer to a lesion than the drawn tract go first, the nearest first. The rest
    follow by how many members back them, and by how much they would add.
    """
    if tract.near_misses is None:
        return others
    numbers, support, _ = standing(state, tract)
    is_open = tract_links.open_to(state, tract)[numbers]
    numbers, support = numbers[is_open], support[is_open]
    curves, drawn = _points(state.fibers, numbers), _points(state.fibers, _sample(tract.fibers))
    lesions = state.lesion_shapes
    gaps = lesion_distances(curves, lesions) if len(numbers) else np.empty(0)
    urgent = gaps < min(lesion_distances(drawn, lesions).min(), 2 * NEAR_LESION)
    worth = (support + 0.1) * _farthest_off(curves, KDTree(drawn.reshape(-1, 3)))[1]
    first = numbers[urgent][np.argsort(gaps[urgent], kind="stable")].tolist()
    later = numbers[~urgent][np.argsort(-worth[~urgent], kind="stable")].tolist()
    own = set(tract.near_misses.numbers.tolist()) - set(tract.fibers.tolist())
    mixed = chain.from_iterable(zip_longest((n for n in others if n not in own), later))
    return chain(first, (number for number in mixed if number is not None))


def keeping_near_misses_out(before: State, state: State) -> State:
    """A near miss is in no bundle, unless it has joined a tract or must be linked to a fiber."""
    if state.tracts == before.tracts:
        return state
    held = [t.near_misses.numbers for t in (*before.tracts, *state.tracts) if t.near_misses]
    if not held:
        return state
    is_out = np.zeros(len(state.fibers), bool)
    is_out[state.decisions.discarded] = True
    was_out = is_out.copy()
    numbers = np.concatenate(held)
    is_out[numbers] = ~state.in_tract[numbers]
    is_out[state.links.pairs[state.links.is_must]] = False
    if np.array_equal(is_out, was_out):
        return state
    return state.but(discarded=np.flatnonzero(is_out).astype(np.int32))


def joined(tract: Tract, others: list[Tract]) -> Tract:
    """Give a tract the near misses of those that merge with it."""
    parts = [other.near_misses for other in others if other.near_misses]
    if tract.near_misses is None or len(parts) < 2:
        return tract
    numbers, support = (np.concatenate([part[n] for part in parts]) for n in range(2))
    return replace(tract, near_misses=NearMisses(numbers, support, tract.near_misses.leeway))


def _sample(numbers: np.ndarray) -> np.ndarray:
    return numbers[:: len(numbers) // _ENOUGH_FIBERS + 1]


def _points(fibers: Fibers, numbers: np.ndarray) -> np.ndarray:
    if not len(numbers):
        return np.empty((0, _POINTS, 3), np.float32)
    return resample(fibers.take(numbers), _POINTS)


def _farthest_off(curves: np.ndarray, drawn: KDTree) -> tuple[np.ndarray, np.ndarray]:
    """Return each curve's point that lies farthest from the drawn tract, and how far."""
    offsets = drawn.query(curves)[0]
    rows, columns = np.arange(len(curves)), offsets.argmax(axis=1)
    return curves[rows, columns], offsets[rows, columns]
