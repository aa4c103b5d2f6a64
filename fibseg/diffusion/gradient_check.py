"""Judging the gradient table by how well the fibers that it gives hang together.

Flipping, swapping or turning the table's axes leaves FA as it is and turns each main direction
alike, so all such tables can be tried on one fit. Under the true one, directions lead on to
their like.
"""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fibseg._base.progress import report
from fibseg.diffusion.tensors import Tensors

_LEAST_FA = 0.25
_SEEDS, _FEWEST_SEEDS = 2000, 1000
_FEWEST_BREAKS = 200
_STEPS = 15
_LEAST_COSINE = np.cos(np.radians(30))
_LEAST_GAIN = 1.1
_LEAST_STANDARD_ERRORS = 5
_TRIED_TURN, _LEAST_TILT = 20, 8  # degrees
# The slices' tilt is one known turn, so with more seeds a smaller gain is evidence for it.
_SEEDS_FOR_TILT, _LEAST_GAIN_OF_TILT = 10_000, 1.03
_BROKEN_RATE = 1 / 3  # breaks a step; a sound scan has about a quarter


@dataclass(frozen=True, eq=False)
class TableFix:
    """``matrix`` takes the table's vectors to ones whose fibers run ``gain`` times as far."""

    matrix: np.ndarray
    gain: float

    @property
    def flipped_axis(self) -> int | None:
        """The axis, if the fix is the flip of one and nothing else."""
        signs = np.diag(self.matrix)
        return int(signs.argmin()) if np.abs(signs).all() else None

    @property
    def is_swap(self) -> bool:
        return bool((self.matrix >= 0).all() and self.matrix.trace() == 1)

    def in_world(self, table_axes: np.ndarray) -> np.ndarray:
        """Return the fix as a matrix for vectors in RAS+ axes."""
        return table_axes @ self.matrix @ table_axes.T

    def __str__(self) -> str:
        source = np.abs(self.matrix).argmax(axis=1)
        moved = ["xyz"[axis] for axis in range(3) if source[axis] != axis]
        order = ", ".join("xyz"[axis] for axis in source)
        steps = {0: [], 2: [f"swap {' and '.join(moved)}"], 3: [f"reorder as {order}"]}[len(moved)]
        steps += [f"flip {'xyz'[axis]}" for axis in range(3) if self.matrix[axis].sum() < 0]
        return ", then ".join(steps)


@dataclass(frozen=True)
class Turned:
    """The verdict that fibers run ``gain`` times as far once the table is turned by ``degrees``."""

    degrees: float
    gain: float


@dataclass(frozen=True)
class Incoherent:
    """The verdict that fibers break up under every flip and swap alike."""

    beaten: bool  # another table does clearly better, which noise alone would not bring about


@dataclass(frozen=True)
class Unchecked:
    """The verdict that the scan shows too little white matter to judge its table."""


TableVerdict = TableFix | Turned | Incoherent | Unchecked | None


def table_changes() -> list[np.ndarray]:
    """Return all flips and swaps, no change first. Two flips equal the third, to a tensor."""
    signs = [(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)]
    return [
        np.eye(3)[list(order)] * np.array(sign)[:, None]
        for order, sign in product(permutations(range(3)), signs)
    ]


def check_table(tensors: Tensors, table_axes: np.ndarray) -> TableVerdict:
    """Return what is amiss with the table, or None if no change of it does clearly better."""
    walks = _Walks(tensors, table_axes)
    if not walks.can_tell:
        return Unchecked()
    changes = table_changes()
    rates = np.array([walks.rate(change) for change in changes])
    best, second = rates.argsort()[:2]
    tilts = _tilts(table_axes)
    turn = min([*tilts, *_turns_uphill(walks)], key=walks.rate)
    if (gain := walks.sure_gain(turn, changes[best])) >= _LEAST_GAIN:
        return Turned(_degrees(turn), float(gain * rates[0] / rates[best]))
    if tilts and best == 0:
        more = _Walks(tensors, table_axes, _SEEDS_FOR_TILT)
        tilt = min(tilts, key=more.rate)
        if (gain := more.sure_gain(tilt, changes[0])) >= _LEAST_GAIN_OF_TILT:
            return Turned(_degrees(tilt), gain)
    gain = walks.sure_gain(changes[best], changes[0])
    if rates[best] > _BROKEN_RATE and rates[second] < _LEAST_GAIN * rates[best]:
        return Incoherent(beaten=gain > 1)
    return TableFix(changes[best], gain) if gain >= _LEAST_GAIN else None


def _degrees(turn: np.ndarray) -> float:
    return float(np.degrees(Rotation.from_matrix(turn).magnitude()))


def _tilts(table_axes: np.ndarray) -> list[np.ndarray]:
    """Return the tilt of oblique slices, both ways."""
    nearest = max(table_changes(), key=lambda change: np.abs(table_axes * change).sum())
    upright = np.abs(nearest) * np.sign(table_axes)
    tilt = table_axes.T @ upright
    return [tilt, tilt.T] if _degrees(tilt) >= _LEAST_TILT else []


def _turns_uphill(walks: "_Walks") -> list[np.ndarray]:
    """Return turns of three sizes, about the axis that makes fibers grow longer fastest."""

    def matrix(turn: np.ndarray) -> np.ndarray:
        return Rotation.from_rotvec(turn, degrees=True).as_matrix()

    tried = _TRIED_TURN * np.eye(3)
    slope = np.array([walks.rate(matrix(-turn)) - walks.rate(matrix(turn)) for turn in tried])
    return [matrix(degrees * slope / (np.linalg.norm(slope) or 1)) for degrees in (20, 35, 50)]


class _Walks:
    """Short fibers from the same seeds, under changes of the table."""

    def __init__(self, tensors: Tensors, table_axes: np.ndarray, count: int = _SEEDS) -> None:
        white = tensors.fa > _LEAST_FA
        image = tensors.image(tensors.main_direction * white[:, None]).stored_as_ras()
        self._directions, self._axes = np.ascontiguousarray(image.data), table_axes
        # At the brain's rim FA comes from noise and motion, not from fibers.
        inside = tensors.inside.stored_as_ras().data
        self._inside = ndimage.binary_erosion(inside, iterations=2, border_value=1)
        seeds = np.argwhere(self._inside & self._directions.any(axis=-1))
        self._seeds = seeds[np.random.default_rng(0).permutation(len(seeds))[:count]]
        # A step is as long as a voxel's longest side, whichever way it goes.
        self._to_step = np.linalg.inv(image.affine[:3, :3]) * image.grid.voxel_size.max()
        self.can_tell = (
            len(self._seeds) >= _FEWEST_SEEDS and self._count(np.eye(3))[1].sum() >= _FEWEST_BREAKS
        )

    def rate(self, change: np.ndarray) -> float:
        """Return how often a fiber breaks in a step."""
        steps, breaks = self._count(change).sum(axis=1)
        return float((breaks + 1) / (steps + 1))

    def sure_gain(self, change: np.ndarray, other: np.ndarray) -> float:
        """Return how many times as far fibers run under one change; 1 if that could be chance."""
        rates, errors = [], []
        for steps, breaks in map(self._count, (change, other)):
            rates.append((breaks.sum() + 1) / (steps.sum() + 1))
            # Each seed's share in the error of a rate, so that tables are compared seed by seed.
            errors.append((breaks - rates[-1] * steps) / max(steps.sum(), 1))
        chance = _LEAST_STANDARD_ERRORS * np.linalg.norm(errors[0] - errors[1])
        return float(rates[1] / rates[0]) if rates[1] - rates[0] > chance else 1.0

    def _count(self, change: np.ndarray) -> np.ndarray:
        """Return the steps and the broken ends of each seed's fiber."""
        report("Checking the gradient table")
        to_step = self._to_step @ self._axes @ change @ self._axes.T
        ends = (
            _walk(self._directions, self._inside, self._seeds, way * to_step) for way in (1, -1)
        )
        return np.add(*ends)


def _walk(
    directions: np.ndarray, inside: np.ndarray, seeds: np.ndarray, to_step: np.ndarray
) -> np.ndarray:
    """Go from voxel to voxel until the fiber breaks: it turns too much, or the white matter ends.

    Leaving the mask is no break, or a thin slab would favour the tables that keep within it.
    """
    steps, breaks = counts = np.zeros((2, len(seeds)))
    alive, places, heading = np.arange(len(seeds)), seeds.astype(float), directions[tuple(seeds.T)]
    for _ in range(_STEPS):
        places = places + heading @ to_step.T
        voxels = np.rint(places).astype(int)
        within = voxels.clip(0, np.array(inside.shape) - 1)
        stays = inside[tuple(within.T)] & (voxels == within).all(axis=1)
        met = directions[tuple(within.T)]
        cosine = np.einsum("ij,ij->i", met, heading)
        goes_on = stays & (np.abs(cosine) > _LEAST_COSINE)
        steps[alive[stays]] += 1
        breaks[alive[stays & ~goes_on]] += 1
        alive, places = alive[goes_on], places[goes_on]
        heading = (met * np.sign(cosine)[:, None])[goes_on]
    return counts
