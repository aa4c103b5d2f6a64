"""Whether two grids share their voxels, in whichever order each stores its axes."""

from itertools import product

import numpy as np

from fibseg.data.volume import Grid

_SAME_MM = 0.02  # headers store single precision


def is_part_of(part: Grid, whole: Grid) -> bool:
    """Tell whether one grid is the other, or a box cut from it."""
    steps = np.linalg.solve(whole.affine, part.affine)[:3, :3]
    corners = part.to_world(np.array(list(product(*((0, size - 1) for size in part.shape)))))
    voxels = whole.to_voxels(corners)
    return bool(
        np.allclose(np.sort(np.abs(steps), axis=0), [[0], [0], [1]], atol=1e-3)
        and (np.abs(voxels - np.rint(voxels)) * whole.voxel_size < _SAME_MM).all()
        and whole.contains(corners).all()
    )


def is_same_place(first: Grid, second: Grid) -> bool:
    return is_part_of(first, second) and is_part_of(second, first)
