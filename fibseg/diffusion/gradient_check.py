"""Finding a flipped or swapped axis in the gradient table, from how well fibers hang together.

Flipping or swapping the table's axes leaves FA as it is and turns each main direction alike, so
all 24 tables can be tried on one fit. Under the true one, directions lead to their like.
"""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from fibseg._base.progress import report
from fibseg.diffusion.tensors import Tensors

_LEAST_FA = 0.25
_SEEDS, _FEWEST_SEEDS = 2000, 200
_STEPS = 15
_LEAST_COSINE = np.cos(np.radians(30))
_LEAST_GAIN = 1.05
_LEAST_STANDARD_ERRORS = 5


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


def table_changes() -> list[np.ndarray]:
    """Return all flips and swaps, no change first. Two flips equal the third, to a tensor."""
    signs = [(1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1)]
    return [
        np.eye(3)[list(order)] * np.array(sign)[:, None]
        for order, sign in product(permutations(range(3)), signs)
    ]


def check_table(tensors: Tensors, table_axes: np.ndarray) -> TableFix | None:
    """Return the change of the table that gives clearly longer fibers, if there is one."""
    reach = reach_by_table(tensors, table_axes)
    if reach.shape[1] < _FEWEST_SEEDS:
        return None
    best = int(reach.mean(axis=1).argmax())
    lead = reach[best] - reach[0]
    gain = reach[best].mean() / max(reach[0].mean(), 1e-9)
    chance = _LEAST_STANDARD_ERRORS * lead.std() / np.sqrt(len(lead))
    # In noise alone no table leads anywhere, and then a ratio means nothing.
    if gain < _LEAST_GAIN or lead.mean() < chance or reach[best].mean() < 2:
        return None
    return TableFix(table_changes()[best], float(gain))


def reach_by_table(tensors: Tensors, table_axes: np.ndarray) -> np.ndarray:
    """Return for each change of the table, and each seed, how many steps its fiber runs."""
    grid = tensors.inside.grid
    white = tensors.fa > _LEAST_FA
    directions = tensors.image(tensors.main_direction * white[:, None]).data
    voxels = np.argwhere(tensors.inside.data)[white]
    seeds = np.random.default_rng(0).permutation(voxels)[:_SEEDS]
    # A step leaves its voxel whichever way it goes, so that no axis is favoured.
    world_to_step = np.linalg.inv(grid.affine[:3, :3]) * grid.voxel_size.max()
    reach = []
    for number, change in enumerate(changes := table_changes()):
        report("Checking the gradient table", number / len(changes))
        to_step = world_to_step @ table_axes @ change @ table_axes.T
        reach.append(_steps(directions, seeds, to_step) + _steps(directions, seeds, -to_step))
    return np.array(reach)


def _steps(directions: np.ndarray, seeds: np.ndarray, to_step: np.ndarray) -> np.ndarray:
    """Walk from voxel to voxel, until the direction turns too much or the white matter ends."""
    steps, alive = np.zeros(len(seeds)), np.arange(len(seeds))
    places, heading = seeds.astype(float), directions[tuple(seeds.T)]
    for _ in range(_STEPS):
        places = places + heading @ to_step.T
        voxels = np.rint(places).astype(int)
        within = voxels.clip(0, np.array(directions.shape[:3]) - 1)
        met = directions[tuple(within.T)]
        cosine = np.einsum("ij,ij->i", met, heading)
        goes_on = (np.abs(cosine) > _LEAST_COSINE) & (voxels == within).all(axis=1)
        alive, places = alive[goes_on], places[goes_on]
        heading = (met * np.sign(cosine)[:, None])[goes_on]
        steps[alive] += 1
    return steps
