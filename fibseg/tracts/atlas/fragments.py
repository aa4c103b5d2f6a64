"""Fibers of a tractogram that run only a part of a tract's course, or leave it."""

import numpy as np
from scipy.spatial import KDTree

from fibseg._base.threads import spans, thread_map
from fibseg.tracts.atlas import limits
from fibseg.tracts.atlas.damage import gaps_in
from fibseg.tracts.mcpd import WIDTH, as_fibers, distance_matrix, listed_distances
from fibseg.tracts.registration import sample_indices

_EMPTY_MM = 6.0  # a place this far from all fibers holds none
_STUMP_MM = 4.0  # a stump runs this close to one of its tract's fibers
_FEWEST_IN_PART = 5

_FRAGMENT_MM = 5.0  # a fragment runs this close to one of its tract's fibers, on average
_SHORTEST_MM = 20.0  # a shorter fragment could be any tract's
_PROBES = [1, 7, 12, 18]  # the points of a fiber at which the atlas is looked up

_OUTSIDE_MM, _MOST_OUTSIDE = 7.0, 0.2  # a member may run this share of its course so far off
_COMPANY_MM = 6.0
_COMPANY = 3  # fibers that make a branch
_CROWD = 100  # a tract with fewer members has none to spare, and a true one may run alone


def lengths_of(curves: np.ndarray) -> np.ndarray:
    return as_fibers(curves).lengths


def fragment_labels(curves: np.ndarray, taught: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the label of the longer atlas fiber along which each curve runs, or -1.

    Most fibers of a probabilistic tractogram stop early, and whole ones alone leave a tract thin.
    """
    found, lengths, taught_lengths = np.full(len(curves), -1), *map(lengths_of, (curves, taught))
    long_enough = np.flatnonzero(lengths >= _SHORTEST_MM)
    points = KDTree(taught.reshape(-1, 3), balanced_tree=False)

    def label(span: slice) -> None:
        asked = long_enough[span]
        near = points.query(curves[asked][:, _PROBES], WIDTH // 2, eps=1)[1]
        listed = near.reshape(len(asked), -1) // taught.shape[1]
        distances = listed_distances(curves[asked], taught, listed, distance="min")
        hosts = listed[np.arange(len(asked)), distances.argmin(axis=1)]
        fits = (distances.min(axis=1) < _FRAGMENT_MM) & (lengths[asked] < taught_lengths[hosts])
        found[asked[fits]] = labels[hosts[fits]]

    thread_map(label, spans(len(long_enough), 5_000), "Naming short fibers")
    return found


def strays(members: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Tell which members leave the atlas's fibers of their tract for long, or far and alone.

    Ends that leave together are kept, since they may be a branch that the atlas lacks.
    """
    if len(members) < _CROWD:
        return np.zeros(len(members), bool)
    points = members.reshape(-1, 3)
    # A rough search is far quicker, and most points are near enough even by that.
    atlas = KDTree(own.reshape(-1, 3))
    gaps = atlas.query(points, eps=3, distance_upper_bound=limits.ASTRAY_MM)[0]
    unsure = gaps > _OUTSIDE_MM
    gaps[unsure] = atlas.query(points[unsure], distance_upper_bound=limits.ASTRAY_MM)[0]
    for_long = (gaps.reshape(members.shape[:2]) > _OUTSIDE_MM).mean(axis=1) > _MOST_OUTSIDE
    outside = np.flatnonzero(np.isinf(gaps))
    crowd = KDTree(points, leafsize=64, balanced_tree=False, compact_nodes=False)
    around = crowd.query(points[outside], 16, distance_upper_bound=_COMPANY_MM)[1]
    fibers = np.sort(around // members.shape[1], axis=1)  # len(members) where there is no more
    company = ((np.diff(fibers, axis=1, prepend=-1) > 0) & (fibers < len(members))).sum(axis=1)
    alone = outside[company < _COMPANY] // members.shape[1]
    return for_long | np.isin(np.arange(len(members)), alone)


def stumps(
    curves: np.ndarray, free: np.ndarray, taught: np.ndarray, labels: np.ndarray, lost: np.ndarray
) -> dict[int, np.ndarray]:
    """Return the free curves of each lost tract that stop on both sides of a place without any."""
    if not lost.any():
        return {}
    occupied = KDTree(
        curves[sample_indices(len(curves), 50_000)].reshape(-1, 3), balanced_tree=False
    )
    free, found = free.copy(), {}
    for number in np.flatnonzero(lost).tolist():
        own = taught[labels == number]
        empty = np.isinf(occupied.query(own, distance_upper_bound=_EMPTY_MM)[0])
        gaps = gaps_in(own, empty)
        if not len(own) or gaps.any(axis=1).mean() < 0.5 or empty.mean() > 0.5:
            continue
        tips = KDTree(own[gaps]).query(curves[:, [0, -1]], distance_upper_bound=2 * _EMPTY_MM)[0]
        near = np.flatnonzero(free & np.isfinite(tips).any(axis=1))
        if not len(near):
            continue
        stations = KDTree(own.reshape(-1, 3)).query(curves[near])
        along = distance_matrix(curves[near], own, distance="min").min(axis=1) < _STUMP_MM
        along &= stations[0].max(axis=1) < limits.FAR_MM
        before = (stations[1] % own.shape[1]).mean(axis=1) < np.nonzero(gaps)[1].mean()
        if min((along & before).sum(), (along & ~before).sum()) >= _FEWEST_IN_PART:
            found[number] = near[along]
            free[found[number]] = False
    return found
