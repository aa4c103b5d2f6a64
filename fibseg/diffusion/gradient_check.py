"""Finding a flipped or swapped axis in the gradient table, from how well fibers hang together.

Flipping or swapping the table's axes leaves FA as it is and turns each main direction alike, so
all 24 tables can be tried on one fit. Under the true one, directions lead to their like.
"""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy import ndimage

from fibseg._base.progress import report
from fibseg.diffusion.tensors import Tensors

_LEAST_FA = 0.25
_SEEDS, _FEWEST_SEEDS = 2000, 1000
_FEWEST_BREAKS = 200
_STEPS = 15
_LEAST_COSINE = np.cos(np.radians(30))
_LEAST_GAIN = 1.1
_LEAST_STANDARD_ERRORS = 5
_BROKEN_RATE = 1 / 3  # breaks a step; a sound scan has about a quarter


@dataclass(frozen=True, eq=False)
class TableFix:
    """``matrix`` takes the table's vectors to ones whose fibers run ``gain`` times as far."""

    matrix: np.ndarray
    gain: float

    def __str__(self) -> str:
        source = np.abs(self.matrix).argmax(axis=1)
        moved = ["xyz"[axis] for axis in range(3) if source[axis] != axis]
        order = ", ".join("xyz"[axis] for axis in source)
        steps = {0: [], 2: [f"swap {' and '.join(moved)}"], 3: [f"reorder as {order}"]}[len(moved)]
        steps += [f"flip {'xyz'[axis]}" for axis in range(3) if self.matrix[axis].sum() < 0]
        return ", then ".join(steps)


class Incoherent:
    """The verdict that fibers break up under every flip and swap alike."""


def table_changes() -> list[np.ndarray]:
    """Return all flips and swaps, no change first. Two flips equal the third, to a tensor."""
    signs = [(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)]
    return [
        np.eye(3)[list(order)] * np.array(sign)[:, None]
        for order, sign in product(permutations(range(3)), signs)
    ]


def check_table(tensors: Tensors, table_axes: np.ndarray) -> TableFix | Incoherent | None:
    """Return the change of the table that gives clearly longer fibers; None if nothing is amiss."""
    steps, breaks = _walk_each_table(tensors, table_axes)
    if steps.shape[1] < _FEWEST_SEEDS or breaks[0].sum() < _FEWEST_BREAKS:
        return None
    rates = (breaks.sum(axis=1) + 1) / (steps.sum(axis=1) + 1)
    best, second = rates.argsort()[:2]
    if rates[best] > _BROKEN_RATE and rates[second] < _LEAST_GAIN * rates[best]:
        return Incoherent()
    gain = rates[0] / rates[best]
    # Each seed's share in the error of a rate, so that the tables are compared seed by seed.
    errors = (breaks - rates[:, None] * steps) / np.maximum(steps.sum(axis=1, keepdims=True), 1)
    chance = _LEAST_STANDARD_ERRORS * np.linalg.norm(errors[0] - errors[best])
    if gain < _LEAST_GAIN or rates[0] - rates[best] < chance:
        return None
    return TableFix(table_changes()[best], float(gain))


def _walk_each_table(tensors: Tensors, table_axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return for each change of the table, and each seed, its fiber's steps and broken ends."""
    grid = tensors.inside.grid
    white = tensors.fa > _LEAST_FA
    directions = tensors.image(tensors.main_direction * white[:, None]).data
    # At the brain's rim FA comes from noise and motion, not from fibers.
    inside = ndimage.binary_erosion(tensors.inside.data, iterations=2, border_value=1)
    seeds = np.random.default_rng(0).permutation(np.argwhere(inside & directions.any(axis=-1)))
    seeds = seeds[:_SEEDS]
    # A step is as long as a voxel's longest side, whichever way it goes.
    world_to_step = np.linalg.inv(grid.affine[:3, :3]) * grid.voxel_size.max()
    counts = []
    for number, change in enumerate(changes := table_changes()):
        report("Checking the gradient table", number / len(changes))
        to_step = world_to_step @ table_axes @ change @ table_axes.T
        counts.append(sum(_walk(directions, inside, seeds, way * to_step) for way in (1, -1)))
    steps, breaks = np.stack(counts, axis=1)
    return steps, breaks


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
