"""The values of a combined label image. Where the inputs agree on a value, it has a meaning."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from fibseg.ensemble.partitions import by_size

_MOST_VALUES = 3000


def vote_by_value(values: np.ndarray, areas: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """Return each super-pixel's commonest value, or None if the inputs disagree on their values.

    ``values`` has a column for each input. They agree if no renaming of an input's values brings it
    nearer to the vote. A tie goes to the rarer value, so a structure wins over the background.
    """
    values, weights = values[:, weights > 0], weights[weights > 0]
    names, codes = np.unique(values, return_inverse=True)
    codes, given = codes.reshape(values.shape), values >= 0
    if len(names) > _MOST_VALUES or not given.any():
        return None
    extent = np.bincount(codes.ravel(), np.outer(areas, weights).ravel())
    votes = np.column_stack(
        [(codes == own[:, None]) @ weights / weights.sum() for own in codes.T]
    ).round(9)
    votes[~given] = -1
    tied = votes == votes.max(axis=1, keepdims=True)
    rarity = np.argsort(np.argsort(extent, kind="stable"))
    voted = codes[np.arange(len(codes)), np.where(tied, rarity[codes], len(names)).argmin(axis=1)]
    for own, labelled in zip(codes.T, given.T, strict=True):
        overlap = np.zeros((len(names),) * 2)
        np.add.at(overlap, (own[labelled], voted[labelled]), areas[labelled])
        if overlap[linear_sum_assignment(overlap, maximize=True)].sum() > overlap.trace():
            return None
    return names[voted]


def region_values(
    regions: np.ndarray, values: np.ndarray, areas: np.ndarray, weights: np.ndarray, *, agreed: bool
) -> np.ndarray:
    """Return a value for each super-pixel, given its region, or 0 where that is -1.

    If the inputs have ``agreed`` on their values, or most give each region a value of its own, a
    region keeps its value. Otherwise the regions count from 1 by area, and the background stays 0.
    """
    regions = by_size(regions)
    pieces, inputs = np.nonzero((values >= 0) & (regions >= 0)[:, None])
    names, codes = np.unique(values[pieces, inputs], return_inverse=True)
    count = int(regions.max()) + 1
    votes = sparse.csr_array(
        (areas[pieces] * weights[inputs], (regions[pieces], codes)), shape=(count, len(names))
    )
    commonest, support = names[votes.argmax(axis=1)], votes.max(axis=1).toarray()
    majority = support > votes.sum(axis=1) / 2
    # Where two regions have one value, the one with more votes for it keeps it.
    order = np.argsort(-support, kind="stable")
    keeps = np.isin(np.arange(count), order[np.unique(commonest[order], return_index=True)[1]])
    first_free = int(names.max()) + 1
    if not agreed and not (majority & keeps).all():
        keeps, first_free = keeps & majority & (commonest == 0), 1
    by_area = np.argsort(-np.bincount(regions + 1, areas)[1:], kind="stable")
    renamed = by_area[~keeps[by_area]]
    commonest[renamed] = first_free + np.arange(len(renamed))
    return np.append(commonest, 0)[regions]
