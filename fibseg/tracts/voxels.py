"""Which voxels fibers cross. A fiber is the straight steps between its points, not the points."""

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel, subroutine
from fibseg._base.notes import Kind
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid, Volume

_MAX_VOXELS = 100_000_000


def density(fibers: Fibers, numbers: np.ndarray, grid: Grid) -> Volume:
    """Return how many of these fibers cross each voxel."""
    counts = np.zeros(grid.shape, np.int32)
    numbers = np.array(numbers, np.int64)  # a read-only array would be compiled for anew
    _count(fibers.points, fibers.offsets, numbers, *_lattice(grid), counts.reshape(-1))
    return Volume(counts, grid.affine)


def volume_mm3(fibers: Fibers, numbers: np.ndarray, grid: Grid) -> float:
    """Return the volume of the voxels crossed, the grid being continued past its box.

    NaN if the fibers are spread too widely to be one brain.
    """
    numbers = np.array(numbers, np.int64)
    low, high = _extent(fibers.points, fibers.offsets, numbers, _lattice(grid)[0])
    if (low > high).any():
        return 0.0
    if np.prod(high - low + 1) > _MAX_VOXELS:
        return np.nan
    crossed = np.count_nonzero(density(fibers, numbers, window(grid, low, high)).data)
    return float(crossed * abs(np.linalg.det(grid.affine[:3, :3])))


def cropped(mask: Volume) -> Volume:
    """Return the smallest box that holds a mask's non-zero voxels, as booleans."""
    inside = np.nan_to_num(mask.data) != 0
    if not inside.any():
        return Volume(inside[:1, :1, :1], mask.affine)
    used = [np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    low, high = np.array([(along[0], along[-1]) for along in used]).T
    box = inside[tuple(map(slice, low, high + 1))]
    return Volume(np.ascontiguousarray(box), window(mask.grid, low, high).affine)


def refuse_outside(mask: Volume, scan: Grid, source: object) -> None:
    if not scan.contains(mask.grid.to_world(np.argwhere(mask.data))).any():
        raise InputError(
            "the mask does not overlap the scan",
            about=source,
            way_out="align it to the scan first",
            kind=Kind.MISMATCH,
        )


def first_crossings(fibers: Fibers, mask: Volume) -> np.ndarray:
    """Return the flat index of the first true voxel that each fiber crosses, or -1."""
    lattice, inside = _lattice(mask.grid), mask.data.reshape(-1)
    found = np.empty(len(fibers), np.int64)
    thread_map(
        lambda span: _find(
            fibers.points, fibers.offsets[span.start :], *lattice, inside, found[span]
        ),
        spans(len(fibers), 20_000),
    )
    return found


def window(grid: Grid, low: np.ndarray, high: np.ndarray) -> Grid:
    """Return the part of a grid from one voxel to another, which may lie past its box."""
    affine = grid.affine.astype(float)
    affine[:3, 3] = grid.to_world(low)
    x, y, z = (int(size) for size in high - low + 1)
    return Grid((x, y, z), affine)


def _lattice(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix to coordinates in which voxel i spans i to i + 1, and the shape."""
    matrix = np.linalg.inv(grid.affine.astype(float))
    matrix[:3, 3] += 0.5
    return matrix, np.array(grid.shape, np.int64)


@subroutine(forceinline=True)
def moved(matrix: np.ndarray, points: np.ndarray, row: int) -> tuple[float, float, float]:
    x, y, z = points[row, 0], points[row, 1], points[row, 2]
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@subroutine(forceinline=True)
def _clip(a: tuple, b: tuple, shape: np.ndarray) -> tuple[float, float]:
    """Return from where to where, between 0 and 1, the step from a to b is in the box."""
    enter, leave = 0.0, 1.0
    for axis in range(3):
        start, end = a[axis], b[axis]
        if not np.isfinite(start + end) or max(start, end) < 0 or min(start, end) >= shape[axis]:
            return 1.0, 0.0
        if min(start, end) < 0 or max(start, end) >= shape[axis]:
            low, high = -start / (end - start), (shape[axis] - start) / (end - start)
            enter, leave = max(enter, min(low, high)), min(leave, max(low, high))
    return enter, leave


@subroutine()
def _trace(line: np.ndarray, matrix: np.ndarray, shape: np.ndarray, cells: list) -> None:
    """Fill ``cells`` with the flat index of each voxel that a fiber crosses, in order."""
    cells.clear()
    for row in range(min(1, len(line) - 1), len(line) if len(line) else -1):
        a, b = moved(matrix, line, max(row - 1, 0)), moved(matrix, line, row)
        here, leave = _clip(a, b, shape)
        while here < leave:
            there = leave
            for axis in range(3):
                step = b[axis] - a[axis]
                if step != 0:
                    place = a[axis] + here * step
                    wall = np.floor(place + 1e-9) + 1 if step > 0 else np.ceil(place - 1e-9) - 1
                    there = min(there, (wall - a[axis]) / step)
            if there <= here:  # a step so long that rounding hides the walls
                break
            cell = 0
            for axis in range(3):
                middle = a[axis] + 0.5 * (here + there) * (b[axis] - a[axis])
                cell = cell * shape[axis] + min(max(int(middle), 0), shape[axis] - 1)
            cells.append(cell)
            here = there


@kernel()
def _count(
    points: np.ndarray,
    offsets: np.ndarray,
    numbers: np.ndarray,
    matrix: np.ndarray,
    shape: np.ndarray,
    counts: np.ndarray,
) -> None:
    cells = [0]
    for number in numbers:
        _trace(points[offsets[number] : offsets[number + 1]], matrix, shape, cells)
        for cell in cells:  # the sign marks a voxel that this fiber has counted
            if counts[cell] >= 0:
                counts[cell] = -counts[cell] - 1
        for cell in cells:
            counts[cell] = abs(counts[cell])


@kernel()
def _find(
    points: np.ndarray,
    offsets: np.ndarray,
    matrix: np.ndarray,
    shape: np.ndarray,
    inside: np.ndarray,
    found: np.ndarray,
) -> None:
    cells = [0]
    for fiber in range(len(found)):
        _trace(points[offsets[fiber] : offsets[fiber + 1]], matrix, shape, cells)
        found[fiber] = -1
        for cell in cells:
            if inside[cell]:
                found[fiber] = cell
                break


@kernel()
def _extent(
    points: np.ndarray, offsets: np.ndarray, numbers: np.ndarray, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for number in numbers:
        for row in range(offsets[number], offsets[number + 1]):
            place = moved(matrix, points, row)
            if np.isfinite(place[0] + place[1] + place[2]):
                for axis in range(3):
                    low[axis] = min(low[axis], place[axis])
                    high[axis] = max(high[axis], place[axis])
    return np.floor(low), np.floor(high)
