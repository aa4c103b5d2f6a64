import numpy as np
import pytest

from fibseg import Fibers, Segmentation
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.clustering.keys import keys_of, uniform
from fibseg.tracts.clustering.settings import METHODS
from tests.tracts.shapes import bundles_at, same_partition, tangle

FIBERS = tangle(300, box=40)
SAMPLED = ["average", "ensemble"]


@pytest.mark.parametrize("method", METHODS)
def test_shuffling_the_file_changes_no_bundle(levels, method):
    order = np.random.default_rng(0).permutation(len(FIBERS))
    settings = {"method": method, "threshold": 3 if method == "single" else 8, "min_size": 1}
    first, second = (Segmentation(fibers, **settings) for fibers in (FIBERS, FIBERS[order]))
    assert len(first.bundles) > 5
    assert same_partition(first.labels[order], second.labels)
    links = [("cannot", *first.bundles[0].fibers[:2]), ("must", 3, 250)]
    first.add_links(links)
    second.add_links((kind, *np.argsort(order)[[a, b]]) for kind, a, b in links)
    assert same_partition(first.labels[order], second.labels)


def test_keys_are_even_and_survive_reversal_and_rounding():
    fibers = tangle(2000)
    keys = keys_of(fibers)
    assert np.histogram(keys / 2.0**64, 4, (0, 1))[0] == pytest.approx([500] * 4, abs=70)
    assert abs(np.corrcoef(uniform(keys, 1), uniform(keys, 2))[0, 1]) < 0.07
    assert np.array_equal(keys_of(Fibers(line[::-1] for line in fibers)), keys)
    nudged = keys_of(Fibers.from_flat(fibers.points + 1e-5, fibers.offsets))
    assert np.mean(nudged >> 32 == keys >> 32) > 0.99


@pytest.mark.parametrize("method", SAMPLED)
def test_added_fibers_move_no_old_one_until_a_setting_changes(levels, method):
    segmentation = Segmentation(FIBERS, method=method, threshold=8, min_size=1)
    segmentation.cannot_link(*segmentation.bundles[0].fibers[:2])
    for more in (tangle(200, seed=1, box=60), FIBERS[:50]):
        before = segmentation.labels[:300]
        segmentation.add_fibers(more)
        assert same_partition(segmentation.labels[:300], before)
    segmentation.threshold = 9
    segmentation.remove_link(*segmentation.links[0][1:])
    afresh = Segmentation(segmentation.fibers, **segmentation.settings)
    assert np.array_equal(segmentation.labels, afresh.labels)


@pytest.mark.parametrize("method", SAMPLED)
def test_added_fibers_join_their_bundle_or_make_a_new_one(levels, method):
    fibers, truth = bundles_at([0, 60, 0, 200, 300], [70, 60, 10, 20, 20])
    segmentation = Segmentation(fibers[:130], method=method, min_size=5)
    segmentation.add_fibers(fibers[130:150])
    segmentation.add_fibers(fibers[150:])
    assert same_partition(segmentation.labels, np.array([0, 1, 0, 2, 3])[truth])
    segmentation.cannot_link(141, 142)
    assert segmentation.labels[141] != segmentation.labels[142]


def test_an_engine_that_follows_the_changes_equals_a_new_one(levels):
    case = Segmentation(FIBERS, threshold=6)
    settings, engine = case._state.settings, case._state.engine
    unusable = Fibers([np.zeros((1, 3))])
    longer = Fibers.joined([FIBERS, tangle(50, 1, 80), unusable, tangle(50, 2, 80)])
    for fibers in (longer, longer[:320], FIBERS.extended(tangle(60, 3)), FIBERS, FIBERS[::-1]):
        engine = engine.with_fibers(fibers, 300)
        expected = Engine(fibers, 20, 300).clusters(settings, case.links)
        assert np.array_equal(engine.clusters(settings, case.links), expected)


def test_single_takes_added_fibers_in_at_once():
    fibers = bundles_at([0, 4, 2], [1, 1, 1], spread=0)[0]
    segmentation = Segmentation(fibers[:2], method="single", threshold=3, min_size=1)
    assert len(segmentation.bundles) == 2
    segmentation.add_fibers(fibers[2:])
    assert len(segmentation.bundles) == 1
