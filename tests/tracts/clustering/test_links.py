import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fibseg
from fibseg import Segmentation
from fibseg.tracts.clustering.settings import METHODS
from tests.tracts.shapes import bundles_at, same_partition, tangle

FIBERS = tangle(150)
# Few fibers, so that links chain and contradict.
FIBER = st.sampled_from(range(0, 150, 7))
LINKS = st.lists(st.tuples(st.sampled_from(["must", "cannot"]), FIBER, FIBER), max_size=25)


def add_what_fits(segmentation, links):
    for link in links:
        before = segmentation.labels, segmentation.history
        try:
            segmentation.add_links([link])
        except fibseg.LinkConflict:
            assert np.array_equal(segmentation.labels, before[0])
            assert segmentation.history == before[1]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15)
@given(links=LINKS, threshold=st.sampled_from([0, 3, 8, 14, 100]), random=st.randoms())
def test_no_link_is_violated_and_their_order_never_matters(
    levels, method, links, threshold, random
):
    first = Segmentation(FIBERS, method=method, threshold=threshold, min_size=1)
    add_what_fits(first, links)
    labels = first.labels
    for kind, a, b in first.links:
        assert (labels[a] == labels[b]) == (kind == "must")
    second = Segmentation(FIBERS, method=method, min_size=1)
    for kind, a, b in random.sample(list(first.links), len(first.links)):
        second.add_links([(kind, b, a)])
    second.threshold = threshold
    assert np.array_equal(second.labels, labels)


@pytest.mark.parametrize("method", METHODS)
def test_the_thread_count_never_matters(levels, method, monkeypatch):
    results = []
    for threads in "14":
        monkeypatch.setenv("FIBSEG_THREADS", threads)
        segmentation = Segmentation(tangle(400), method=method, min_size=1)
        segmentation.cannot_link(*segmentation.bundles[0].fibers[:2])
        results.append(segmentation.labels)
    assert np.array_equal(*results)


def test_a_conflict_names_the_links_in_the_way():
    segmentation = Segmentation(FIBERS)
    segmentation.add_links([("must", 1, 2), ("must", 8, 9), ("cannot", 2, 3), ("must", 3, 4)])
    with pytest.raises(fibseg.LinkConflict, match=r"must-link\(1, 4\) contradicts") as refusal:
        segmentation.must_link(4, 1)
    assert refusal.value.links == (("must", 1, 2), ("cannot", 2, 3), ("must", 3, 4))
    segmentation.remove_link(3, 2)
    segmentation.must_link(4, 1)
    assert len(set(segmentation.labels[1:5])) == 1


@pytest.mark.parametrize("pair", [(0, 150), (-1, 3), (1.5, 2), ("1", 2), (4, 4)])
def test_a_link_that_cannot_be_is_refused(pair):
    segmentation = Segmentation(FIBERS, method="average")
    with pytest.raises(fibseg.InputError):
        segmentation.cannot_link(*pair)
    assert not segmentation.can_undo


@pytest.mark.parametrize("method", METHODS)
def test_suggestions_are_new_undecided_and_can_be_skipped(levels, method):
    segmentation = Segmentation(FIBERS, method=method)
    for answer in range(12):
        pairs = segmentation.suggest(6)
        assert len(set(pairs)) == 6
        assert all(segmentation.links.decides(*pair) is None for pair in pairs)
        assert segmentation.suggest(5, skip=[pairs[0][::-1]]) == pairs[1:]
        (segmentation.must_link if answer % 2 else segmentation.cannot_link)(*pairs[0])


def test_answering_the_suggestions_mends_a_false_merge_and_a_false_split():
    fibers, made = bundles_at([0, 6, 100, 118, 250], [40, 40, 40, 40, 5], spread=0.6)
    truth = np.array([0, 1, 2, 2, 3])[made]
    segmentation = Segmentation(fibers, method="average", min_size=1)
    assert same_partition(segmentation.labels, np.array([0, 0, 1, 2, 3])[made])
    for _ in range(2):
        a, b = segmentation.suggest(1)[0]
        (segmentation.must_link if truth[a] == truth[b] else segmentation.cannot_link)(a, b)
    assert same_partition(segmentation.labels, truth)


def test_locked_bundles_are_not_asked_about():
    segmentation = Segmentation(FIBERS)
    segmentation.lock(0)
    assert not np.isin(segmentation.suggest(50), segmentation.bundles[0].fibers).any()
