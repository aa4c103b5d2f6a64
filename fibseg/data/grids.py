"""Whether two images share their voxels, in whichever order each stores its axes."""

from itertools import product

import numpy as np

from fibseg.data.volume import Grid, Volume

_SAME_MM = 0.02  # headers store single precision
_SAMPLES, _SEARCHED = 30_000, 1_000_000  # voxels
_LEAST_LIKENESS = 0.8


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


def is_same_image(copy: Volume, original: Volume) -> bool:
    """Tell whether two images on one lattice show the head in one place. A grid does not.

    Their edges must agree, and better than one voxel further on. So the copy may be scaled,
    cropped, evened out, or masked to the brain.
    """
    if copy.data.ndim != 3 or original.data.ndim != 3:
        return False
    stride = max(1, round((copy.data.size / _SEARCHED) ** (1 / 3)))
    shown = stride * np.argwhere(copy.data[::stride, ::stride, ::stride])
    voxels = np.random.default_rng(0).choice(shown, min(len(shown), _SAMPLES), replace=False)
    steps = np.eye(3, dtype=int)
    to_original = np.linalg.solve(original.affine, copy.affine)

    def rises(image: Volume, matrix: np.ndarray, shift: np.ndarray) -> np.ndarray:
        ends = voxels + shift + np.vstack([0 * steps[0], steps])[:, None]
        places = np.rint(ends @ matrix[:3, :3].T + matrix[:3, 3]).astype(int)
        inside = ((places >= 0) & (places < image.grid.shape)).all(axis=-1)
        values = image.data[tuple(np.moveaxis(places * inside[..., None], -1, 0))].astype(float)
        values[~inside | ((values == 0) & (image is copy))] = np.nan
        return values[1:] - values[0]

    own = rises(copy, np.eye(4), 0 * steps[0])

    def likeness(shift: np.ndarray) -> float:
        theirs = rises(original, to_original, shift)
        a, b = (each[np.isfinite(own + theirs)] for each in (own, theirs))
        return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or np.inf))

    here = likeness(0 * steps[0])
    return here > _LEAST_LIKENESS and all(likeness(s) < here + 1e-3 for s in (*steps, *-steps))
