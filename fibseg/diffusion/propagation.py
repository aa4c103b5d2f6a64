"""Stepping through fiber orientations: to the nearest peak, or at random."""

from functools import cache

import numpy as np
from dipy.data import default_sphere

from fibseg._base.jit import kernel, subroutine
from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.diffusion.orientations import Orientations, harmonics

_DIRECTIONS = np.vstack([default_sphere.vertices, -default_sphere.vertices]).astype(np.float32)
_NEIGHBOURS_DEGREES = 12  # takes in the ring of directions around each
_WIDEST_DRAW_DEGREES = 30  # a wider cone would reach into the lobes of crossing fibers
_LANES = 32  # rows are padded to a multiple of this, so that their loops fill vector registers
_BUFFER_POINTS = 2_000_000


class Propagator:
    """Follows orientations both ways from seeds, until the amplitude falls below ``cutoff``."""

    def __init__(
        self,
        orientations: Orientations,
        *,
        step: float,
        angle: float,
        cutoff: float,
        max_length: float,
        probabilistic: bool,
    ) -> None:
        inside = orientations.peak.data > cutoff / 10
        # Row 0 is empty, and so is a border around the grid.
        rows = np.zeros(inside.shape, np.int32)
        rows[inside] = np.arange(1, inside.sum() + 1)
        coefficients = np.pad(orientations.image.data[inside], [(1, 0), (0, 0)])
        to_voxels = np.linalg.inv(orientations.image.affine)[:3] + np.array([0, 0, 0, 1])
        self._field = np.pad(rows, 1), _padded(coefficients), to_voxels.astype(np.float32)
        reach = np.clip(angle, _NEIGHBOURS_DEGREES, _WIDEST_DRAW_DEGREES)
        cones = _cones(reach if probabilistic else _NEIGHBOURS_DEGREES)
        self._sphere = _DIRECTIONS, _padded(harmonics(_DIRECTIONS, orientations.order)), *cones
        self._rules = float(step), np.cos(np.radians(angle)), float(cutoff), probabilistic
        self._most_points = int(max_length / step) + 2

    def track(self, seeds: np.ndarray, random: np.random.Generator) -> Fibers:
        """Return the fiber of each seed; it has no point where there was no way to go."""
        seeds, most = np.ascontiguousarray(seeds, np.float32), self._most_points
        counts, parts = np.empty(len(seeds), np.int64), [np.empty((0, 3), np.float32)]
        for span in spans(len(seeds), _BUFFER_POINTS // most + 1):
            rows = np.empty(((span.stop - span.start) * most, 3), np.float32)
            chances = random.random((span.stop - span.start, most), np.float32)
            scratch = tuple(
                np.zeros(size, np.float32)
                for size in (self._field[1].shape[1], len(_DIRECTIONS), 3)
            )
            used = _track(
                *(seeds[span], chances, self._field, self._sphere, self._rules),
                *(scratch, rows, counts[span]),
            )
            parts.append(rows[:used].copy())
        return Fibers.from_flat(np.concatenate(parts), offsets_of(counts))


def _padded(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.pad(rows, [(0, 0), (0, -rows.shape[1] % _LANES)]), np.float32)


@cache
def _cones(degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Return for each direction all directions, nearest first, and how many are in its cone."""
    cosines = _DIRECTIONS @ _DIRECTIONS.T
    order = np.argsort(-cosines, axis=1, kind="stable").astype(np.uint16)
    return order, (cosines >= np.cos(np.radians(degrees))).sum(axis=1)


# The kernels use plain loops throughout: numba takes many seconds to compile array expressions.


@subroutine(fastmath=True)
def _apply(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@kernel(fastmath=True, inline="always")
def _amplitude(basis: np.ndarray, direction: int, local: np.ndarray) -> np.float32:
    total = np.float32(0)
    for harmonic in range(len(local)):
        total += basis[direction, harmonic] * local[harmonic]
    return total


@subroutine(fastmath=True)
def _interpolate(field: tuple, x: float, y: float, z: float, local: np.ndarray) -> bool:
    """Put the harmonics at a place into ``local``, and tell whether it is on the grid."""
    rows, coefficients, to_voxels = field
    x, y, z = _apply(to_voxels, x, y, z)
    nx, ny, nz = rows.shape
    if not (0.5 <= x < nx - 1.5 and 0.5 <= y < ny - 1.5 and 0.5 <= z < nz - 1.5):
        return False
    for harmonic in range(len(local)):
        local[harmonic] = 0
    for corner in range(8):
        i, j, k = int(x) + (corner >> 2), int(y) + (corner >> 1 & 1), int(z) + (corner & 1)
        weight = np.float32((1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k)))
        row = np.uint32(rows[i, j, k])
        for harmonic in range(len(local)):
            local[harmonic] += weight * coefficients[row, harmonic]
    return True


@subroutine(fastmath=True)
def _draw(
    sphere: tuple, last: int, count: int, scratch: tuple, cutoff: float, chance: float
) -> int:
    """Draw one of the ``count`` directions nearest to the last, or return -1 if none will do."""
    _, basis, cones, _ = sphere
    local, totals, _ = scratch
    total = np.float32(0)
    for rank in range(count):
        amplitude = _amplitude(basis, cones[last, rank], local)
        total += amplitude * amplitude * np.float32(amplitude > cutoff)
        totals[rank] = total
    for rank in range(count):
        if totals[rank] > chance * total:
            return cones[last, rank]
    return -1


@subroutine(fastmath=True)
def _climb(sphere: tuple, direction: int, scratch: tuple) -> int:
    """Return the direction of the nearest peak, and leave its exact course in the scratch."""
    directions, basis, cones, sizes = sphere
    local, amplitudes, course = scratch
    while True:
        best, lowest = 0, np.float32(1e9)
        for rank in range(sizes[direction]):
            amplitudes[rank] = _amplitude(basis, cones[direction, rank], local)
            lowest = min(lowest, amplitudes[rank])
            if amplitudes[rank] > amplitudes[best] + 1e-6:
                best = rank
        if best == 0:
            break
        direction = cones[direction, best]
    x = y = z = 0.0
    for rank in range(sizes[direction]):
        weight, other = amplitudes[rank] - lowest + 1e-6, cones[direction, rank]
        x += weight * directions[other, 0]
        y += weight * directions[other, 1]
        z += weight * directions[other, 2]
    length = np.sqrt(x * x + y * y + z * z)
    course[0], course[1], course[2] = x / length, y / length, z / length
    return direction


@kernel(fastmath=True)
def _track(
    seeds: np.ndarray,
    chances: np.ndarray,
    field: tuple,
    sphere: tuple,
    rules: tuple,
    scratch: tuple,
    rows: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Fill in the points of all fibers and their counts; return their sum."""
    directions, basis, _, sizes = sphere
    step, least_cosine, cutoff, probabilistic = rules
    local, _, course = scratch
    half, most, used = len(directions) // 2, chances.shape[1], 0
    for number in range(len(seeds)):
        start, first = used, -1
        for side in range(2):
            x, y, z = seeds[number, 0] + 0.0, seeds[number, 1] + 0.0, seeds[number, 2] + 0.0
            dx = dy = dz = 0.0
            direction, at_seed = first, True
            while used - start < most:
                if not _interpolate(field, x, y, z, local):
                    break
                if at_seed and side:
                    direction = (first + half) % len(directions)
                elif at_seed or probabilistic:
                    # The half of the sphere around any direction holds every axis.
                    last, count = (0, half) if at_seed else (direction, sizes[direction])
                    chance = chances[number, used - start]
                    direction = _draw(sphere, last, count, scratch, cutoff, chance)
                    if direction < 0:
                        break
                    if at_seed:
                        first = direction
                if probabilistic:
                    for axis in range(3):
                        course[axis] = directions[direction, axis]
                else:
                    direction = _climb(sphere, direction, scratch)
                amplitude = _amplitude(basis, direction, local)
                cosine = dx * course[0] + dy * course[1] + dz * course[2]
                if not at_seed and (amplitude <= cutoff or cosine < least_cosine):
                    break
                if not (at_seed and side):
                    rows[used, 0], rows[used, 1], rows[used, 2] = x, y, z
                    used += 1
                dx, dy, dz, at_seed = course[0], course[1], course[2], False
                x, y, z = x + step * dx, y + step * dy, z + step * dz
            if first < 0:
                break
            # Reversed, the first half ends at the seed, where the second begins.
            for point in range((used - start) // 2 * (1 - side)):
                for column in range(3):
                    a, b = start + point, used - 1 - point
                    rows[a, column], rows[b, column] = rows[b, column], rows[a, column]
        counts[number] = used - start
    return used
