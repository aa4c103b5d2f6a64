"""A bundle's course, and the positions along it that each fiber passes."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from fibseg._base.jit import kernel
from fibseg.data.fibers import Fibers
from fibseg.tracts.mcpd import resample

POSITIONS = 100

_LANES = 112  # the positions, and far ones that fill the last of the processor's vectors
_ROUNDS = 10
_MOST_POINTS = 600  # that one fiber is cut into
_LONGEST_VISIT_MM = 2.0  # the mean of a longer, bent piece would lie off the fiber
_REACHING = 0.15  # the share of a bundle's fibers that reach each end of its own course
_WHOLE_BRAIN_SD_MM = 12
_WHOLE_BRAIN_FIBERS = 200


class Visits(NamedTuple):
    """Short pieces of fibers, each of which is nearest to one position. ``points`` places them.

    A fiber counts once at a position, however long it lingers: its ``shares`` there add up to 1.
    """

    positions: np.ndarray
    points: np.ndarray
    shares: np.ndarray


def visits(fibers: Fibers, course: np.ndarray) -> Visits:
    """Give each point of each fiber to the nearest position. What lies past the ends has none."""
    tangents = np.gradient(course, axis=0)
    spacing = float(np.linalg.norm(tangents, axis=1).mean())
    tangents /= np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-12)
    # Two points to a position, so that a fiber on the inside of a bend skips none.
    count = int(np.clip(2 * fibers.lengths.max() / max(spacing, 1e-9) + 2, 2, _MOST_POINTS))
    across = np.pad(course.T, [(0, 0), (0, _LANES - POSITIONS)], constant_values=1e9).astype(
        np.float32, order="C"
    )
    size = len(fibers) * count
    room = Visits(np.empty(size, np.intp), np.empty((size, 3), np.float32), np.empty(size))
    longest = _LONGEST_VISIT_MM * (count - 1) / fibers.lengths
    found = _visit(resample(fibers, count), longest, across, tangents, spacing, *room)
    return Visits(*(column[:found] for column in room))


def own_course(fibers: Fibers, axes: np.ndarray) -> np.ndarray:
    """Return the centre line of a bundle that no atlas describes.

    It runs towards right, anterior or superior, whichever parts its ends most. The rows of ``axes``
    are those three directions.
    """
    curves, lengths = resample(fibers, POSITIONS).astype(float), fibers.lengths
    by_length = np.argsort(lengths, kind="stable")
    # Broken fibers would shorten the mean, and the odd longest one may be a stray.
    whole = lengths >= 0.8 * lengths[by_length[int(0.9 * len(lengths))]]
    course = curves[by_length[int(0.85 * len(lengths))]]
    for _ in range(_ROUNDS):
        backwards = runs_backwards(curves[whole], course)[:, None, None]
        before, course = (
            course,
            np.where(backwards, curves[whole, ::-1], curves[whole]).mean(axis=0),
        )
        if np.array_equal(before, course):
            break
    course = _to_the_tips(even_course(course), curves[:, [0, -1]])
    run = axes @ (course[-1] - course[0])
    return course if run[np.abs(run).argmax()] >= 0 else course[::-1]


def even_course(line: np.ndarray) -> np.ndarray:
    return resample(Fibers([line]), POSITIONS)[0].astype(float)


def runs_backwards(curves: np.ndarray, course: np.ndarray) -> np.ndarray:
    """Tell whether each curve is nearer the course when it is reversed, at 12 even positions."""
    few, course = curves[:, ::9], course[::9]
    along, against = (np.linalg.norm(few - c, axis=2).sum(axis=1) for c in (course, course[::-1]))
    return against < along


def head_axes(fibers: Fibers) -> np.ndarray:
    """Return the head's own right, anterior and superior as rows, however it is tilted.

    They are the principal axes of a whole brain's fibers. Fewer fibers give the scanner's axes.
    """
    usable = np.flatnonzero(fibers.usable)
    if len(usable) < _WHOLE_BRAIN_FIBERS:
        return np.eye(3)
    points = resample(fibers.take(usable[:: len(usable) // 20_000 + 1]), 10).reshape(-1, 3)
    variances, columns = np.linalg.eigh(np.cov(points.T))
    if variances[0] < _WHOLE_BRAIN_SD_MM**2:
        return np.eye(3)
    right = int(np.abs(columns[0]).argmax())
    superior, anterior = (axis for axis in range(3) if axis != right)  # a brain is long and low
    axes = columns.T[[right, anterior, superior]]
    return axes * np.where(np.diag(axes) < 0, -1, 1)[:, None]


def _to_the_tips(course: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """Cut or lengthen a course to where its longer fibers end, which broken ones hardly move."""
    spacing = np.linalg.norm(course[1] - course[0])
    if not spacing:
        return course
    outward = course[[0, -1]] - course[[5, -6]]
    outward /= np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-12)
    nearest = cdist(tips.reshape(-1, 3), course, "sqeuclidean").argmin(axis=1).reshape(-1, 2)
    past = [((tips - course[end]) @ outward[end]).clip(0) / spacing for end in (0, -1)]
    places = nearest - past[0] * (nearest == 0) + past[1] * (nearest == POSITIONS - 1)
    first = np.quantile(places.min(axis=1), _REACHING)
    last = np.quantile(places.max(axis=1), 1 - _REACHING)
    if last - first < POSITIONS / 2:  # these fibers follow no one course
        return course
    wanted = np.linspace(first, last, POSITIONS)
    line = np.column_stack([np.interp(wanted, np.arange(POSITIONS), axis) for axis in course.T])
    before, after = (-wanted).clip(0), (wanted - POSITIONS + 1).clip(0)
    return line + spacing * np.c_[before, after] @ outward


@kernel(fastmath={"contract"}, error_model="numpy")
def _visit(
    curves: np.ndarray,
    longest: np.ndarray,
    course: np.ndarray,
    tangents: np.ndarray,
    spacing: float,
    positions: np.ndarray,
    points: np.ndarray,
    shares: np.ndarray,
) -> int:
    """Fill in the columns of the `Visits`, and count them."""
    used, nearest, visited = 0, np.empty(curves.shape[1], np.uint8), np.empty(POSITIONS)
    for fiber in range(len(curves)):
        for row in range(curves.shape[1]):
            x, y, z = curves[fiber, row, 0], curves[fiber, row, 1], curves[fiber, row, 2]
            # A square's bits sort as it does. With its position in the lowest seven, a plain
            # minimum finds the nearest, and that runs on the processor's vector units.
            least = np.int32(2**31 - 1)
            for at in range(_LANES):
                dx, dy, dz = x - course[0, at], y - course[1, at], z - course[2, at]
                bits = np.float32(dx * dx + dy * dy + dz * dz).view(np.int32)
                least = min(least, np.int32(bits & -128 | at))
            nearest[row] = least & 127
        for at in range(POSITIONS):
            visited[at] = 0
        first, current, number = used, -1, 0
        sum_x = sum_y = sum_z = 0.0
        for row in range(curves.shape[1]):
            near, along = nearest[row], 0.0
            for axis in range(3):
                along += (curves[fiber, row, axis] - course[axis, near]) * tangents[near, axis]
            if (near == 0 and 2 * along < -spacing) or (
                near == POSITIONS - 1 and 2 * along > spacing
            ):
                current = -1
                continue
            if near != current or number > longest[fiber]:
                used, current, number, sum_x, sum_y, sum_z = used + 1, near, 0, 0.0, 0.0, 0.0
                visited[near] += 1
            # Slid level with the position, so that it does not matter where a fiber was cut up.
            along, number = min(max(along, -0.6 * spacing), 0.6 * spacing), number + 1
            sum_x += curves[fiber, row, 0] - along * tangents[near, 0]
            sum_y += curves[fiber, row, 1] - along * tangents[near, 1]
            sum_z += curves[fiber, row, 2] - along * tangents[near, 2]
            last, share = np.uint64(used - 1), 1 / number
            positions[last], points[last, 0] = near, sum_x * share
            points[last, 1], points[last, 2] = sum_y * share, sum_z * share
        for visit in range(first, used):
            shares[visit] = 1 / visited[positions[visit]]
    return used
