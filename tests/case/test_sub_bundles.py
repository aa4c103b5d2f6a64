"""Sub-bundles, the links inside a tract, and named parts."""

import numpy as np
import pytest

import fibseg
from fibseg import InputError, LinkConflict, Region, Sphere

ARMS = (range(0, 90), range(90, 180), range(180, 270), range(270, 300))
BRANCH = set(ARMS[3])


def forked():
    """Four arms leave one stem of 60 mm. The last 40 fibers lie apart, and are in no tract."""
    rng, along = np.random.default_rng(0), np.linspace(0, 1, 20)[:, None]
    stem, fibers = along * (0, 0, 60), []
    for arm, tip in zip(ARMS, [(-25, 0, 30), (0, 25, 30), (25, 0, 30), (0, -25, 20)], strict=True):
        for _ in arm:
            line = np.vstack([stem, stem[-1] + along[1:] * (tip + rng.normal(0, 1.5, 3))])
            fibers.append((line + rng.normal(0, 1.5, 3))[:: rng.choice([1, -1])])
    return [*fibers, *(stem + rng.normal((80, 0, 0), 1.5) for _ in range(40))]


@pytest.fixture
def case():
    case = fibseg.Segmentation(forked(), method="average")
    case.make_bundle(range(300), name="CST left", lock=False)
    return case


def division(case, threshold=12):
    return {sub.number: set(sub.fibers.tolist()) for sub in case.sub_bundles("CST left", threshold)}


def branch_of(case):
    return next(sub for sub in case.sub_bundles("CST left", 12) if 299 in sub.fibers)


def test_the_arms_of_one_stem_are_the_sub_bundles_and_t_sets_how_many(case):
    assert sorted(division(case).values(), key=min) == [set(arm) for arm in ARMS]
    fine = case.sub_bundles("CST left", 3)
    assert len(fine) > 4 and sorted(n for sub in fine for n in sub.fibers) == list(range(300))
    assert len(case.history) == 1


def test_dropping_one_leaves_the_others_as_they_were(case):
    before, branch = division(case), branch_of(case)
    case.drop_sub_bundle(branch)
    assert division(case) == {n: own for n, own in before.items() if own != BRANCH}
    assert not case.bundle("CST left").locked and case.bundles[case.labels[299]].tract is None
    case.undo()
    case.keep_sub_bundle(branch)
    assert set(case.bundle("CST left").fibers.tolist()) == BRANCH


def test_links_correct_the_sub_bundles_move_no_fiber_and_are_saved(case, tmp_path):
    before = division(case)
    case.link_within("must", 0, 299)
    case.link_within("cannot", 100, 101)
    with pytest.raises(LinkConflict):
        case.link_within("cannot", 299, 0)
    case.save(tmp_path / "case.fibseg")
    case = fibseg.Segmentation.load(tmp_path / "case.fibseg")
    after = division(case)
    assert set(ARMS[0]) | BRANCH in after.values()
    assert not any({100, 101} <= own for own in after.values())
    assert any(after.get(n) == own == set(ARMS[2]) for n, own in before.items())
    assert len(case.bundle("CST left").fibers) == 300 and not len(case.links)
    case.remove_link(299, 0)
    assert BRANCH in division(case).values()


def test_a_part_is_measured_and_exported_by_itself_and_the_tract_stays_whole(case, tmp_path):
    case.regions = [Region(Sphere((25, 0, 90), 5), role="lesion")]
    part = case.make_part("CST left", branch_of(case).fibers, name="Hand left")
    assert case.bundle("CST left").fibers.tolist() == list(range(300))
    assert part.tract.part_of == case.bundle("CST left").id
    rows = {row["name"]: row for row in fibseg.measure(case).rows()}
    assert rows["CST left"]["lesion_distance_mm"] == 0
    assert rows["Hand left"]["lesion_distance_mm"] > 20
    fibseg.export(case, tmp_path / "out", what=["trk"], bundles=["Hand left"])
    (file,) = (tmp_path / "out").rglob("*Hand*.trk")
    written, own = fibseg.load_fibers(file), case.fibers.take(np.array(ARMS[3]))
    assert np.allclose(written.points, own.points, atol=1e-3)


def test_the_copies_of_a_part_get_into_no_other_bundle(case):
    case.make_part("CST left", np.arange(270, 340), name="Hand left")  # 40 are not the tract's
    with pytest.raises(InputError, match="part"):
        case.merge("CST left", "Hand left")
    selected = fibseg.select(case.fibers, [Region(Sphere((0, -25, 80), 9), role="through")])
    with pytest.warns(fibseg.FibsegWarning, match="took fibers"):
        assert set(case.make_bundle(selected).fibers.tolist()) == BRANCH
    case.dissolve("Hand left")
    case.min_size = 1
    assert len(case.fibers) == 370 and (case.labels[340:] == -1).all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tract_of_very_few_fibers_is_divided_too(case, count):
    few = case.make_bundle(range(300, 300 + count))
    assert sum(len(sub.fibers) for sub in case.sub_bundles(few)) == count


def test_what_cannot_be_done_is_refused_and_changes_nothing(case):
    case.lock("CST left")
    for cause, action in {
        "is locked": lambda: case.drop_sub_bundle(branch_of(case)),
        "no tract yet": lambda: case.sub_bundles(1),
        "above 0": lambda: case.sub_bundles("CST left", float("nan")),
        "not in one tract": lambda: case.link_within("must", 0, 320),
        "needs a name": lambda: case.make_part("CST left", [0], name=" "),
        "another bundle is named": lambda: case.make_part("CST left", [0], name="CST left"),
        "no fiber of": lambda: case.make_part("CST left", [320], name="Hand"),
    }.items():
        with pytest.raises(InputError, match=cause):
            action()
    assert len(case.history) == 2 and len(case.fibers) == 340


def test_the_cutoff_and_the_curve_are_about_the_loose_fibers(case):
    case.cutoff = 40
    case.make_part("CST left", range(300), name="All")  # added fibers raise no cutoff
    thresholds, _, accepted = case.threshold_curve()
    loose = [len(bundle.fibers) for bundle in case.bundles if not bundle.tract]
    assert case.cutoff == 40 and loose == [40] and accepted[np.searchsorted(thresholds, 12)] == 1
