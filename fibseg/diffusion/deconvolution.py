"""Constrained spherical deconvolution of many voxels at once.

It is the iteration of dipy's `csdeconv`, which fits one voxel a call, and the tests compare them.
"""

import numpy as np

from fibseg._base.jit import kernel
from fibseg._base.threads import spans, thread_map

_SMALL = 0.1  # of the mean amplitude; directions below it are pressed toward 0
_SMOOTH_HARMONICS = 15  # those up to order 4 decide the first round
_MOST_ROUNDS = 12  # a few voxels swing between two nearly equal solutions
_CHUNK = 512  # voxels; their equations stay in the cache


def deconvolved(
    signals: np.ndarray, design: np.ndarray, normal: np.ndarray, constraint: np.ndarray
) -> np.ndarray:
    """Return the harmonics that explain each row of signals, with few negative amplitudes.

    ``design`` leads from harmonics to signals, and ``normal`` is its square with any ridge.
    ``constraint`` leads to the amplitudes that should not be negative, times their weight.
    """
    rows, columns = np.tril_indices(len(normal))
    products = (constraint[:, rows] * constraint[:, columns]).T
    # With a last column for the data's own term, one product gives each voxel's equations.
    products = np.ascontiguousarray(np.c_[products, normal[rows, columns]], np.float32)
    inverse, probes = np.linalg.inv(normal), constraint.astype(np.float32)

    def fit(span: slice) -> np.ndarray:
        targets = design.T @ signals[span].T
        fitted, targets = (inverse @ targets).astype(np.float32), targets.astype(np.float32)
        limits = _SMALL * probes[0, 0] * fitted[0]
        small = probes[:, :_SMOOTH_HARMONICS] @ fitted[:_SMOOTH_HARMONICS] < limits
        small = np.where(small.any(axis=0), small, probes @ fitted < limits)
        unsettled = np.arange(len(limits))
        for _ in range(_MOST_ROUNDS):
            terms = np.ones((len(small) + 1, len(unsettled)), np.float32)
            terms[:-1] = small
            solved = np.ascontiguousarray(targets[:, unsettled])
            _solve(products @ terms, solved)
            fitted[:, unsettled] = solved
            now = probes @ solved < limits[unsettled]
            changed = (now != small).any(axis=0)
            unsettled, small = unsettled[changed], now[:, changed]
            if not len(unsettled):
                break
        return fitted.T

    parts = thread_map(fit, spans(len(signals), _CHUNK), "Fitting fiber orientations")
    return np.concatenate([np.empty((0, len(normal)), np.float32), *parts])


@kernel(fastmath=True, error_model="numpy")
def _solve(lower: np.ndarray, values: np.ndarray) -> None:
    """Solve in place by Cholesky's method. Each column is a voxel, so the loops vectorize."""
    size, count = values.shape
    total = np.empty(count, np.float32)
    for row in range(size):
        start = row * (row + 1) // 2
        for column in range(row + 1):
            other = column * (column + 1) // 2
            for voxel in range(count):
                total[voxel] = lower[start + column, voxel]
            for earlier in range(column):
                first, second = lower[start + earlier], lower[other + earlier]
                for voxel in range(count):
                    total[voxel] -= first[voxel] * second[voxel]
            entry, diagonal = lower[start + column], lower[other + column]
            if column < row:
                for voxel in range(count):
                    entry[voxel] = total[voxel] / diagonal[voxel]
            else:
                for voxel in range(count):
                    entry[voxel] = np.sqrt(total[voxel])
        for column in range(row):
            _subtract(values[row], lower[start + column], values[column])
        for voxel in range(count):
            values[row, voxel] /= lower[start + row, voxel]
    for row in range(size - 1, -1, -1):
        start = row * (row + 1) // 2
        for voxel in range(count):
            values[row, voxel] /= lower[start + row, voxel]
        for column in range(row):
            _subtract(values[column], lower[start + column], values[row])


@kernel(fastmath=True, inline="always")
def _subtract(values: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for voxel in range(len(values)):
        values[voxel] -= first[voxel] * second[voxel]
