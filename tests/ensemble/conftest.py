from functools import cache

import numpy as np
import pytest


@pytest.fixture(scope="session")
def planted():
    """Make noisy, relabelled copies of a known partition; return them, it, and a data table."""

    def make(count=90, partitions=12, k=3, noise=0.1, missing=0.0, seed=0):
        rng, shape = np.random.default_rng(seed), (count, partitions)
        truth = np.arange(count) % k
        labels = np.where(rng.random(shape) < noise, rng.integers(k, size=shape), truth[:, None])
        labels = np.stack([rng.permutation(k)[column] for column in labels.T], axis=1)
        labels[rng.random(shape) < missing] = -1
        return labels, truth, 8 * np.eye(k)[truth] + rng.normal(size=(count, k))

    return make


@pytest.fixture(scope="session")
def every_partition():
    """List all partitions of a few objects, one a row."""

    @cache
    def make(count):
        found = [[0]]
        for _ in range(count - 1):
            found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
        return np.array(found)

    return make


@pytest.fixture(scope="session")
def by_definition():
    """The distance of each row of ``candidates`` to one partition, pair by pair, with no tables."""

    def distances(candidates, other, metric):
        ours, theirs = np.atleast_2d(candidates)[:, other >= 0], other[other >= 0]
        a, b = ours[:, :, None] == ours[:, None], theirs[:, None] == theirs
        both = (a & b).sum(axis=2)
        if metric == "mirkin":
            return (a != b).sum(axis=(1, 2))
        if metric == "vi":
            return np.log2(a.sum(axis=2) * b.sum(axis=1) / both**2).sum(1) / max(len(theirs), 1)
        matched = (
            ((same * both[:, None]).max(axis=2, initial=0) / same.sum(axis=-1)).sum(axis=1)
            for same in (a, b)
        )
        return 2 * len(theirs) - sum(matched)

    return distances


@pytest.fixture(scope="session")
def sums_by_definition(by_definition):
    def sums(candidates, partitions, metric, weights=None):
        each = [by_definition(candidates, column, metric) for column in partitions.T]
        return (np.ones(len(each)) if weights is None else weights) @ np.array(each)

    return sums
