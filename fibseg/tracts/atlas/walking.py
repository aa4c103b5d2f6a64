"""Drawing one member's fibers through a corridor, step by step.

The atlas only weights the directions that the signal supports, and adds none.
"""

import math
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from fibseg._base.jit import kernel, subroutine
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.tracts.atlas import corridor as corridors
from fibseg.tracts.atlas import lattice as lattices
from fibseg.tracts.atlas.corridor import DIRECTIONS, Corridor
from fibseg.tracts.atlas.lattice import LEVELS, Lattice
from fibseg.tracts.atlas.limits import LEAST_SUPPORT
from fibseg.tracts.atlas.members import Member
from fibseg.tracts.atlas.stepping import Stepping

FIRST_END, LAST_END = 1, 2  # the bits of the ends that a fiber reaches

_POINT_MM = 0.25  # shorter steps are not all kept
_LONGEST_MM = 260.0
_SHORTEST_MM = 15.0
_RING_DEGREES = 13  # to the nearest directions; for a smaller angle, not every step may turn
_AT_SEED_DEGREES = 50
_LEVELS = np.arange(256)
_GUIDED = 1000  # the weight of the atlas's direction; whole numbers add up faster
_UNGUIDED = 0.01  # of that, for a direction at right angles in the stem
_END_MM = 6.0  # how far from the atlas's end regions a fiber may end, besides its freedom
_PAST_END_MM = 6.0  # a fiber that runs on for longer has its end elsewhere
_NOISE_CELLS = 4096
_LATTICE_MM, _CORRIDOR_MM = lattices.CELL_MM, corridors.CELL_MM


class Draws(NamedTuple):
    """All that is random in one member's walk, so that members can walk on any thread."""

    starts: np.ndarray
    deflections: np.ndarray
    state: np.uint64


def draws_for(corridor: Corridor, member: Member, random: np.random.Generator, seeds: int) -> Draws:
    places = corridor.seeds[member.side]
    # Evenly through the list, which is sorted by place: fewer gaps, and a warm cache.
    chosen = ((np.arange(seeds) + random.random()) * len(places) / seeds).astype(int)
    starts = places[chosen] + corridors.CELL_MM * random.uniform(-0.5, 0.5, (seeds, 3))
    return Draws(
        (starts + member.shift).astype(np.float32),
        random.standard_normal((_NOISE_CELLS, 3), np.float32),
        random.integers(1, 2**63, dtype=np.uint64),
    )


def walk(
    lattice: Lattice,
    corridor: Corridor,
    stepping: Stepping,
    member: Member,
    draws: Draws,
    *,
    tries: int = 1,
    parts: bool = False,
) -> Fibers:
    """Return the fibers of the drawn seeds that reach both ends, or as ``parts`` just one.

    Each is joined from two halves, and a seed has ``tries`` for each. All run the way of the atlas,
    and ``per_fiber["ends"]`` has the bits of the ends reached.
    """
    seeds = len(draws.starts)
    stride = max(int(_POINT_MM / stepping.step), 1)
    straight = math.ceil(_RING_DEGREES / stepping.angle)
    longest = int(_LONGEST_MM / (stride * stepping.step)) + 2
    points, counts = np.empty(((seeds + 2) * longest, 3), np.float32), np.zeros(seeds, np.int64)
    ends = np.zeros(seeds, np.uint8)
    freedom = [ending.freedom for ending in corridor.endings]
    used = _walk(
        draws.starts,
        (lattice.rows, lattice.amplitudes, lattice.peaks, lattice.fluid, lattice.noise),
        _singles(lattice.grid.affine[:3, 3] / _LATTICE_MM - 0.5),
        (corridor.gaps[member.side], corridor.guides[member.side], corridor.freedom[member.side]),
        _singles((corridor.grid.affine[:3, 3] + member.shift) / _CORRIDOR_MM - 0.5),
        (DIRECTIONS, *_cones(max(stepping.angle, _RING_DEGREES)), *_guidance()),
        _singles([member.width_mm, member.free_mm, member.looseness, member.fluid]),
        (_LEVELS**2 * (LEVELS * member.cutoff < _LEVELS), int(LEVELS * member.cortex)),
        np.float32(_END_MM + member.free_mm * np.array(freedom)),
        (np.float32(stepping.step), stride, straight, longest, tries, parts),
        draws.deflections,
        draws.state,
        (points, counts, ends, np.empty(len(DIRECTIONS), np.int64)),
    )
    kept = counts > 0
    return Fibers.from_flat(
        points[:used].copy(), offsets_of(counts[kept]), per_fiber={"ends": ends[kept]}
    )


def _singles(values: Iterable[float]) -> tuple[np.float32, ...]:
    return tuple(map(np.float32, values))


@cache
def _cones(degrees: float) -> tuple[np.ndarray, ...]:
    """Return for each direction all, nearest first, and how many a step and a seed may take."""
    cosines = DIRECTIONS @ DIRECTIONS.T
    sizes = [
        (cosines >= np.cos(np.radians(a)) - 1e-6).sum(axis=1) for a in (degrees, _AT_SEED_DEGREES)
    ]
    cones = np.argsort(-cosines, axis=1, kind="stable").astype(np.uint16)
    return cones, _guidance()[1][cones], *sizes


@cache
def _guidance() -> tuple[np.ndarray, np.ndarray]:
    """Return the weight that each guide gives each direction, and each direction's axis."""
    weights = (DIRECTIONS @ DIRECTIONS.T).clip(0) ** 6
    return (_GUIDED * weights).astype(np.uint16), np.tile(
        np.arange(len(DIRECTIONS) // 2, dtype=np.uint8), 2
    )


@subroutine(forceinline=True)
def _next_random(state: np.uint64) -> np.uint64:
    """A linear congruential step, since numpy's generator would cost more than the rest."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@subroutine(forceinline=True)
def _cell(
    x: np.float32, y: np.float32, z: np.float32, size: float, corner: tuple, shape: tuple
) -> tuple[np.uint32, np.uint32, np.uint32]:
    """Return the cell of a place; outside the box, one of its empty outer cells."""
    scale = np.float32(1 / size)
    return (
        np.uint32(min(max(int(x * scale - corner[0]), 0), shape[0] - 1)),
        np.uint32(min(max(int(y * scale - corner[1]), 0), shape[1] - 1)),
        np.uint32(min(max(int(z * scale - corner[2]), 0), shape[2] - 1)),
    )


@kernel(fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy")
def _walk(
    seeds: np.ndarray,
    signal: tuple,
    signal_corner: tuple,
    corridor: tuple,
    corridor_corner: tuple,
    sphere: tuple,
    rules: tuple,
    cutoffs: tuple,
    end_mm: np.ndarray,
    steps: tuple,
    deflections: np.ndarray,
    state: np.uint64,
    output: tuple,
) -> int:
    """Fill in the points, counts and ends of the fibers that are kept, and return their points."""
    rows, amplitudes, peaks, fluid, noise = signal
    gaps, guides, freedoms = corridor
    directions, cones, cone_axes, sizes, seed_sizes, guidance, axes = sphere
    width, free_mm, looseness, most_fluid = rules
    powers, cortex = cutoffs
    step, stride, straight, longest, tries, parts = steps
    points, counts, ends, totals = output
    half, used = len(directions) // 2, 0
    for seed in range(len(seeds)):
        start, first, reached, taken, offered = used, -1, 0, 0, 0
        for end in range(2):
            begin = used
            for _ in range(tries):
                x, y, z = seeds[seed, 0], seeds[seed, 1], seeds[seed, 2]
                used, arrival, own_taken, own_offered = begin, -1, 0, 0
                direction = first if end or first < 0 else (first + half) % (2 * half)
                for number in range((longest - (begin - start)) * stride):
                    i, j, k = _cell(x, y, z, _LATTICE_MM, signal_corner, rows.shape)
                    a, b, c = _cell(x, y, z, _CORRIDOR_MM, corridor_corner, guides.shape)
                    row, freedom = np.uint32(rows[i, j, k]), freedoms[a, b, c]
                    if fluid[row] > most_fluid or gaps[a, b, c, 0] > width + free_mm * freedom:
                        break
                    if (straight == 1 or number % straight == 0) if number else first < 0:
                        guide = np.uint32(guides[a, b, c])
                        if not end:
                            guide = np.uint32(guide + half if guide < half else guide - half)
                        last = np.uint32(direction if number else guide)
                        count = sizes[last] if number else seed_sizes[last]
                        floor, total = np.int64(_GUIDED * (_UNGUIDED + looseness * freedom)), 0
                        for rank in range(np.uint64(count)):
                            power = powers[amplitudes[row, cone_axes[last, rank]]]
                            total += power * (guidance[guide, cones[last, rank]] + floor)
                            totals[rank] = total
                        if total == 0:
                            break
                        state = _next_random(state)
                        below, chance = 0, np.int64(state >> np.uint64(40)) * total >> 24
                        for rank in range(np.uint64(count)):
                            below += totals[rank] <= chance
                        direction = cones[last, np.uint64(below)] + 0
                        if not number:
                            first = (direction + half) % (2 * half)
                    level = amplitudes[row, axes[direction]]
                    if not powers[level]:
                        break
                    if (stride == 1 or number % stride == 0) and (number or not end):
                        points[used, 0], points[used, 1], points[used, 2] = x, y, z
                        used += 1
                        own_taken += level
                        own_offered += peaks[row]
                    if gaps[a, b, c, 1 + end] <= end_mm[end]:
                        arrival = used
                        if peaks[row] < cortex:
                            break
                    # This member's noise turns the directions of each few cells its own way.
                    turn = ((i >> 1) * 1549 + (j >> 1) * 67 + (k >> 1)) % _NOISE_CELLS
                    size = noise[row] if end else -noise[row]
                    x += step * (directions[direction, 0] + size * deflections[turn, 0])
                    y += step * (directions[direction, 1] + size * deflections[turn, 1])
                    z += step * (directions[direction, 2] + size * deflections[turn, 2])
                arrived = arrival >= 0 and (used - arrival) * step * stride <= _PAST_END_MM
                if arrived or first < 0:
                    break
            if first < 0 or not (arrived or parts):
                break
            if arrived:
                used, reached = arrival, reached | 1 << end
            taken, offered = taken + own_taken, offered + own_offered
            # Reversed, the first half ends at the seed, where the second begins.
            for point in range((used - start) // 2 * (1 - end)):
                for axis in range(3):
                    p, q = start + point, used - 1 - point
                    points[p, axis], points[q, axis] = points[q, axis], points[p, axis]
        wanted = (reached == 1 or reached == 2) if parts else reached == 3
        long = (used - start - 1) * step * stride >= _SHORTEST_MM
        if wanted and long and taken >= LEAST_SUPPORT * offered:
            counts[seed], ends[seed] = used - start, reached
        else:
            used = start
    return used
