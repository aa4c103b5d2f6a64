from itertools import combinations, pairwise, permutations

import numpy as np
import pytest

from fibseg import InputError, LinkConflict, ensemble


@pytest.mark.parametrize("seed", range(8))
def test_the_closure_is_what_every_allowed_partition_has(every_partition, seed):
    must, cannot = ensemble.draw_links(np.arange(7) % 3, n_must=3, n_cannot=2, random_state=seed)
    allowed = every_partition(7)
    for pair in must + cannot:
        allowed = allowed[(allowed[:, pair[0]] == allowed[:, pair[1]]) == (pair in must)]
    joined = {(a, b): (allowed[:, a] == allowed[:, b]).mean() for a, b in combinations(range(7), 2)}
    expected = tuple([pair for pair in joined if joined[pair] == share] for share in (1, 0))
    assert ensemble.closure(must, cannot) == expected
    soft = ensemble.soft_closure(
        [*((*pair, 1) for pair in must), *((*pair, -1) for pair in cannot)]
    )
    assert tuple([(a, b) for a, b, s in soft if s == sign] for sign in (1, -1)) == expected


@pytest.mark.parametrize("seed", range(8))
def test_the_soft_closure_takes_the_strongest_chain(seed):
    rng = np.random.default_rng(seed)
    given = {pair: rng.uniform(-1, 1) for pair in combinations(range(6), 2) if rng.random() < 0.5}
    expected = []
    for a, b in combinations(range(6), 2):
        best, others = [0, 0], set(range(6)) - {a, b}
        for middle in (way for length in range(5) for way in permutations(others, length)):
            chain = np.array(
                [given.get(tuple(sorted(step)), 0) for step in pairwise((a, *middle, b))]
            )
            if (negatives := (chain < 0).sum()) < 2:
                best[negatives] = max(best[negatives], np.abs(chain).min())
        if best[0] != best[1]:
            expected.append((a, b, best[0] if best[0] > best[1] else -best[1]))
    assert ensemble.soft_closure(np.array([(*pair, s) for pair, s in given.items()])) == expected


def test_contradictions_and_bad_strengths_are_refused():
    with pytest.raises(LinkConflict):
        ensemble.closure([(0, 1), (1, 2)], [(0, 2)])
    with pytest.raises(LinkConflict):
        ensemble.soft_closure([(0, 1, 1), (1, 2, 1), (0, 2, -1)])
    with pytest.raises(InputError, match="from -1 to 1"):
        ensemble.soft_closure([(0, 1, 2)])


def test_random_links_can_be_any_true_pair():
    truth = [2, 0, -1, 1, 0, 2, 2]
    pairs = [(a, b) for a, b in combinations(range(7), 2) if 2 not in (a, b)]
    must, cannot = ensemble.draw_links(truth, n_must=4, n_cannot=11)
    assert sorted(must) == [(a, b) for a, b in pairs if truth[a] == truth[b]]
    assert sorted(cannot) == [(a, b) for a, b in pairs if truth[a] != truth[b]]
    with pytest.raises(InputError, match="only 4 must-links"):
        ensemble.draw_links(truth, n_must=5, n_cannot=0)


def test_with_data_must_links_are_far_and_cannot_links_near():
    X, truth = np.c_[[0, 1, 5, 5.5, 7, 20]], [0, 0, 0, 1, 1, 1]
    drawn = ensemble.draw_links(truth, n_must=2, n_cannot=2, X=X, sample=1)
    assert drawn == ([(3, 5), (4, 5)], [(2, 3), (2, 4)])


def test_a_link_is_relevant_where_the_partitions_break_it():
    partitions = [[0, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1], [1, 1, 1, -1]]
    must, cannot = ensemble.link_relevance(
        partitions, must_link=[(1, 0), (2, 3)], cannot_link=[(1, 2), (0, 2)]
    )
    assert must.tolist() == [0.25, 0]
    assert cannot.tolist() == [0.25, 0]


def test_links_that_lie_along_each_other_are_incoherent():
    X = [[0, 0], [4, 0], [1, 1], [3, 1], [9, 0], [9, 5]]
    assert ensemble.link_coherence(X, must_link=[(0, 1)], cannot_link=[(2, 3)]) == 0
    assert ensemble.link_coherence(X, must_link=[(0, 1)], cannot_link=[(4, 5)]) == 1
    assert ensemble.link_coherence(X, must_link=[(0, 1)], cannot_link=[(2, 3), (4, 5)]) == 0.5
