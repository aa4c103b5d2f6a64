import numpy as np
import pytest

import fibseg
from fibseg import FibsegWarning, InputError, LinkConflict, Segmentation, Sphere
from fibseg_samples.tiny import combs
from tests.tracts.shapes import bundles_at


@pytest.fixture
def case():
    """Combs of the fibers 0 to 9, 10 to 17 and 18 to 23."""
    return Segmentation(combs(), method="average", min_size=1)


def fibers_of(case, name):
    return case.bundle(name).fibers.tolist()


def test_a_name_never_jumps_to_other_fibers_of_a_real_brain(data):
    case = Segmentation(fibseg.load_fibers(data / "reference_brain/fibers.tck", sample=4000))
    own = case.bundles[11].fibers.tolist()
    case.rename(11, "CST")
    case.threshold = 16
    case.lock(case.bundles[-1])
    case.threshold = 14
    assert fibers_of(case, "CST") == own


def test_unlocking_changes_no_fiber(case):
    made = case.make_bundle([2, 3, 11])
    before = case.labels
    case.unlock(made)
    assert np.array_equal(case.labels, before) and not case.bundle(made).locked


def test_split_keeps_halves_that_fall_under_the_cutoff():
    fibers, truth = bundles_at([0, 6, 100], [14, 11, 40], spread=0.6)
    case = Segmentation(fibers, method="average", min_size=20)
    case.split(1)
    assert np.array_equal(case.labels, np.array([1, 2, 0])[truth])
    assert case.history == ["Split Bundle 1"]


def test_the_larger_part_of_a_split_tract_keeps_its_name():
    fibers, truth = bundles_at([0, 6], [11, 14], spread=0.6)
    case = Segmentation(fibers, method="average", min_size=20)
    case.rename(0, "AF")
    case.split("AF")
    assert fibers_of(case, "AF") == np.flatnonzero(truth == 1).tolist()
    assert [len(bundle.fibers) for bundle in case.bundles] == [14, 11]


@pytest.mark.parametrize("name", ["outliers", " Outliers "])
def test_no_bundle_can_pass_for_the_outliers(case, name):
    for action in (lambda: case.rename(0, name), lambda: case.make_bundle([0], name=name)):
        with pytest.raises(InputError, match="stands for the fibers in no bundle"):
            action()
    assert not case.history


def test_links_grow_and_trim_a_tract_and_removing_one_takes_its_effect_back(case):
    case.start_tract(0, name="CST")
    case.must_link(0, 12)
    assert fibers_of(case, "CST") == list(range(18))
    case.cannot_link(17, 0)  # the fiber that the tract was started at stays
    assert 0 in fibers_of(case, "CST") and {12, 17} & set(fibers_of(case, "CST")) == {12}
    case.remove_link(0, 17)
    case.remove_link(0, 12)
    assert fibers_of(case, "CST") == list(range(10))


def test_a_link_leaves_alone_what_was_done_by_hand_and_the_other_tracts(case):
    case.start_tract(0, name="CST")
    case.remove_from_bundle([4], "CST", lock=False)
    case.add_to_bundle([23], "CST")
    case.make_bundle([16, 17], name="AF", lock=False)
    case.must_link(0, 12)
    assert fibers_of(case, "CST") == [0, 1, 2, 3, *range(5, 16), 23]
    with pytest.warns(FibsegWarning, match="1 fiber.s. left AF for CST"):
        case.must_link(0, 17)
    assert fibers_of(case, "AF") == [16]


def test_a_link_against_an_earlier_verdict_names_it(case):
    case.start_tract(0, name="CST")
    case.cannot_link(0, 12)
    with pytest.raises(LinkConflict) as conflict:
        case.must_link(3, 12)
    assert conflict.value.links == (("cannot", 0, 12),)


def test_work_on_a_tract_moves_no_loose_fiber_and_no_number(case):
    numbers = {bundle.fibers[-1]: bundle.number for bundle in case.bundles}
    case.start_tract(18, name="AF")
    case.must_link(18, 10)
    assert [(b.title, b.fibers[0]) for b in case.bundles] == [("AF", 10), ("Bundle 0", 0)]
    case.dissolve("AF")
    case.remove_link(18, 10)
    assert {bundle.fibers[-1]: bundle.number for bundle in case.bundles} == numbers


def test_merging_two_tracts_keeps_the_first_name_and_says_so(case):
    case.rename(0, "CST")
    case.make_bundle(range(18, 24), name="AF")
    with pytest.warns(FibsegWarning, match="AF now bear the name CST"):
        case.merge("CST", "AF")
    assert [(t.name, t.locked, len(t.fibers)) for t in case.tracts] == [("CST", True, 16)]


def test_a_discarded_fiber_stays_out_until_it_is_asked_back(case):
    case.discard([3])
    case.threshold = 100
    case.start_tract(2)
    assert np.flatnonzero(case.labels < 0).tolist() == [3]
    case.must_link(2, 3)
    assert case.labels[3] == case.labels[2]


def test_a_cut_at_a_region_keeps_the_longer_stretch_and_the_links(case):
    case.start_tract(0, name="CST")
    case.must_link(0, 9)
    assert case.cut("CST", Sphere((-40, 0, 24), 2.5)) == 3
    cut = case.fibers[case.bundle("CST").fibers[-3:]]
    np.testing.assert_allclose(cut.lengths, 24 - np.sqrt(2.5**2 - np.arange(3) ** 2), atol=0.26)
    assert list(case.links) == [("must", 9, 24)] and case.labels[:3].tolist() == [-1] * 3
    case.undo()
    assert fibers_of(case, "CST") == list(range(10))


def test_a_lock_refuses_the_direct_tools(case):
    case.lock(0)
    for action in (
        lambda: case.discard([0]),
        lambda: case.cut(0, plane=((0, 0, 5), (0, 0, 1))),
        lambda: case.remove_from_bundle([0], 0, lock=False),
        lambda: case.dissolve(0),
        lambda: case.split(0),
        lambda: case.track_like(0),
    ):
        with pytest.raises(InputError, match="is locked"):
            action()


def test_overlapping_groups_become_tracts_of_their_own_fibers():
    fibers = combs()
    fibers.groups = {"whole": np.arange(10), "part": np.arange(3)}
    case = Segmentation(fibers)
    with pytest.warns(FibsegWarning, match="share 3 fibers"):
        case.name_groups()
    assert (fibers_of(case, "part"), fibers_of(case, "whole")) == ([0, 1, 2], list(range(3, 10)))
