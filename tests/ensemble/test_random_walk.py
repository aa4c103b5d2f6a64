import numpy as np
import pytest
from scipy import sparse

from fibseg.ensemble import random_walk


@pytest.mark.parametrize("direct_limit", [0, 1000])
def test_chances_are_those_of_the_absorbing_chain(monkeypatch, direct_limit):
    monkeypatch.setattr(random_walk, "_DIRECT_LIMIT", direct_limit)
    rng = np.random.default_rng(0)
    weights = np.triu(rng.random((40, 40)) * (rng.random((40, 40)) < 0.3), 1)
    weights += weights.T
    seeds = np.full(40, -1)
    seeds[:4] = 7, 2, 7, 5
    steps = weights / weights.sum(axis=1, keepdims=True)
    steps[:4] = np.eye(40)[:4]
    ends = np.linalg.matrix_power(steps, 4096)
    expected = np.c_[ends[:, 1], ends[:, 3], ends[:, 0] + ends[:, 2]]
    labels, chance = random_walk.walk(sparse.csr_array(weights), seeds)
    assert labels.tolist() == np.array([2, 5, 7])[expected.argmax(axis=1)].tolist()
    assert chance == pytest.approx(expected.max(axis=1), abs=1e-5)


def test_the_cut_falls_on_the_weak_edge_and_an_island_has_no_label():
    chain = sparse.diags_array([1, 0.01, 1, 1, 1, 0, 1], offsets=1, shape=(8, 8))
    labels, chance = random_walk.walk(chain + chain.T, np.array([0, -1, -1, -1, -1, 1, -1, -1]))
    assert labels.tolist() == [0, 0, 1, 1, 1, 1, -1, -1]
    assert chance[6:].tolist() == [0, 0]
