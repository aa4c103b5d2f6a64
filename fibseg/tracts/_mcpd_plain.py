"""The MCPD kernels in plain numba, one pair of fibers at a time.

Fibers come as their points and offsets. ``mode`` is the place of the distance in `DISTANCES`.
"""

import numpy as np

from fibseg._base.jit import kernel, subroutine


@subroutine()
def _distance(a: np.ndarray, b: np.ndarray, mode: int) -> float:
    to_a = np.full(len(b), np.inf, np.float32)  # squared, from each point of b
    there = 0.0
    for i in range(len(a)):
        to_b = np.float32(np.inf)
        for j in range(len(b)):
            square = (a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2 + (a[i, 2] - b[j, 2]) ** 2
            to_b, to_a[j] = min(to_b, square), min(to_a[j], square)
        there += np.sqrt(to_b) / len(a)
    back = np.sqrt(to_a).mean()
    return ((there + back) / 2, min(there, back), max(there, back))[mode]


@kernel()
def fill_columns(
    a_points: np.ndarray,
    a_offsets: np.ndarray,
    b_points: np.ndarray,
    b_offsets: np.ndarray,
    start: int,
    stop: int,
    mode: int,
    matrix: np.ndarray,
) -> None:
    """Fill ``matrix[:, start:stop]`` with the distances of a's fibers to those of b."""
    for i in range(len(matrix)):
        a = a_points[a_offsets[i] : a_offsets[i + 1]]
        for j in range(start, stop):
            matrix[i, j] = _distance(a, b_points[b_offsets[j] : b_offsets[j + 1]], mode)


@kernel()
def fill_listed(
    a_points: np.ndarray,
    a_offsets: np.ndarray,
    b_points: np.ndarray,
    b_offsets: np.ndarray,
    listed: np.ndarray,
    mode: int,
    result: np.ndarray,
) -> None:
    """Fill ``result[i, k]`` with the distance of a's fiber i to b's fiber ``listed[i, k]``."""
    for i in range(len(listed)):
        a = a_points[a_offsets[i] : a_offsets[i + 1]]
        for k, j in enumerate(listed[i]):
            result[i, k] = _distance(a, b_points[b_offsets[j] : b_offsets[j + 1]], mode)
