"""Links as arrays, which stay quick when there are thousands."""

from typing import NamedTuple

import numpy as np

from fibseg.tracts.clustering.trees import components


class LinkedFibers(NamedTuple):
    """The linked ``fibers``, sorted, and the must-link group of each, counting from 0.

    ``apart`` holds the pairs of groups that have a cannot-link between them.
    """

    fibers: np.ndarray
    groups: np.ndarray
    apart: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray, must: np.ndarray) -> "LinkedFibers":
        """Take each link's two fibers, and whether it is a must-link."""
        fibers, ends = np.unique(pairs, return_inverse=True)
        ends = ends.reshape(-1, 2)
        groups = components(len(fibers), ends[must])
        return cls(fibers, groups, groups[ends[~must]])


NO_LINKS = LinkedFibers(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 2), np.int64))
