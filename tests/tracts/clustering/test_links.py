import numpy as np
import pytest

import fibseg
from fibseg import Segmentation
from fibseg.tracts.clustering.settings import METHODS
from tests.tracts.shapes import bundles_at, same_partition, tangle

FIBERS = tangle(150)


def random_links(rng, count):
    """Among few fibers, so that they chain and contradict."""
    return [
        (str(rng.choice(["must", "cannot"])), *(7 * rng.choice(22, 2, replace=False)).tolist())
        for _ in range(count)
    ]


def add_what_fits(segmentation, links):
    for link in links:
        before = segmentation.labels, segmentation.history
        try:
            segmentation.add_links([link])
        except fibseg.LinkConflict:
            assert np.array_equal(segmentation.labels, before[0])
            assert segmentation.history == before[1]


@pytest.mark.parametrize("method", METHODS)
def test_no_link_is_violated_and_their_order_never_matters(levels, method):
    rng = np.random.default_rng(0)
    first, second = (Segmentation(FIBERS, method=method, min_size=1) for _ in range(2))
    for threshold in (0, 3, 8, 14, 100):
        first.threshold = threshold
        add_what_fits(first, random_links(rng, 14))
        labels, links = first.labels, list(first.links)
        for kind, a, b in links:
            assert (labels[a] == labels[b]) == (kind == "must")
        second.add_links((kind, b, a) for kind, a, b in reversed(links))
        second.threshold = threshold
        assert np.array_equal(second.labels, labels)
        for segmentation in (first, second):
            while segmentation.can_undo:
                segmentation.undo()


def test_hundreds_of_links_in_one_bundle_are_all_kept_and_cut_at_the_gap(levels):
    fibers, truth = bundles_at([0, 7], [200, 200], spread=0.7)
    segmentation = Segmentation(fibers, method="average", threshold=40, min_size=1)
    pairs = np.random.default_rng(0).integers(0, 400, (150, 2))
    pairs = [(a, b) for a, b in pairs.tolist() if a != b]
    segmentation.add_links(("must" if truth[a] == truth[b] else "cannot", a, b) for a, b in pairs)
    assert same_partition(segmentation.labels, truth)
    free = np.setdiff1d(np.arange(200), segmentation.links.members)[:60].reshape(-1, 2)
    segmentation.add_links(("cannot", a, b) for a, b in free.tolist())
    labels = segmentation.labels
    assert all((labels[a] == labels[b]) == (kind == "must") for kind, a, b in segmentation.links)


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
    for answer in range(6):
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
