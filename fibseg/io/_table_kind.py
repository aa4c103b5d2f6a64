"""Whether a table of whole numbers is plainly partitions, or might hold measurements."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import adjusted_rand_score

_PARTITION_NAME = re.compile(
    r"partition|clust|means|medoids|linkage|spectral|mixture|dbscan|louvain|leiden|rater|"
    r"(?<![a-z])(run|seg|segmentation|member|method|algorithm|seed|labels?|ward|gmm)(?![a-z])",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(r"[a-z]|([cekmpvx]|col|column)?[ _.-]?\d+", re.IGNORECASE)
_ROWS, _COLUMNS, _PARTNERS = 2000, 40, 3  # looked at
_ALIKE, _NEARLY_EQUAL = 0.3, 0.6  # adjusted Rand index
_FEWEST_MISSES, _NEARER = 100, 0.8


def are_partitions(numbers: np.ndarray, names: Sequence[str], *, has_truth: bool) -> bool:
    """Judge the numeric columns. NaN and -1 are missing labels.

    Partitions have names that say so, or agree with each other, or are numbered from 0 or 1 under
    names that say nothing. Scores on a scale look alike, but their values have an order.
    """
    if all(map(_PARTITION_NAME.search, names)):
        return True
    numbers = np.nan_to_num(
        numbers[:: 1 + len(numbers) // _ROWS, :_COLUMNS], nan=-1, posinf=-1, neginf=-1
    )
    count, width = numbers.shape
    kinds = np.array([len(np.unique(column)) for column in numbers.T])
    pairs = [
        (a, (a + step) % width)
        for a in range(width)
        for step in range(1, min(_PARTNERS + 1, width))
    ]
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in numbers.T])
    agreement = np.zeros(width)
    for a, b in pairs:
        if max(kinds[a], kinds[b]) <= count / 2:
            index = adjusted_rand_score(codes[a], codes[b])
            agreement[[a, b]] = np.maximum(agreement[[a, b]], index)
    if agreement.mean() < _NEARLY_EQUAL and _have_an_order(codes, pairs):
        return False
    numbered = (numbers.min(axis=0) >= -1) & (numbers.max(axis=0) <= 1.1 * kinds + 2)
    alike = agreement >= _ALIKE
    if not (numbered | alike).all():
        return False
    if all(map(_PLAIN_NAME.fullmatch, names)):
        return not has_truth or agreement.mean() >= _ALIKE / 2
    return agreement.mean() >= _NEARLY_EQUAL


def _have_an_order(codes: np.ndarray, pairs: list[tuple[int, int]]) -> bool:
    """Tell whether objects that miss the value which another column predicts land near to it."""
    misses, observed, by_chance = 0, 0.0, 0.0
    for a, b in pairs:
        table = np.zeros((codes[a].max() + 1, codes[b].max() + 1))
        np.add.at(table, (codes[a], codes[b]), 1)
        steps = np.abs(np.arange(table.shape[1]) - table.argmax(axis=1)[:, None])
        others = table.sum(axis=0) * (steps > 0)
        missed = (table * (steps > 0)).sum(axis=1)
        misses += missed.sum()
        observed += (table * steps).sum()
        by_chance += missed @ ((others * steps).sum(axis=1) / np.maximum(others.sum(axis=1), 1))
    return bool(misses >= _FEWEST_MISSES and observed < _NEARER * by_chance)
