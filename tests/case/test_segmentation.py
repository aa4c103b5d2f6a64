import numpy as np
import pytest
from matplotlib.colors import to_rgb
from skimage.color import deltaE_ciede2000, rgb2lab

import fibseg
from fibseg import InputError, LinkConflict, Segmentation
from fibseg._base.progress import Cancelled, listening
from tests.tracts.shapes import bundles_at, same_partition

FIBERS, TRUTH = bundles_at([0, 20, 100, 106, 200], [40, 30, 14, 11, 5], spread=0.6)


@pytest.fixture
def case():
    """Bundles of 40, 30, 25 and 5 fibers; the third has two parts."""
    return Segmentation(FIBERS, method="average", min_size=1)


def members(*bundles):
    return np.flatnonzero(np.isin(TRUTH, bundles)).tolist()


def named(case, name):
    (bundle,) = (bundle for bundle in case.bundles if bundle.name == name)
    return bundle


def picture(case):
    bundles = [(b.id, b.name, b.color, b.locked, b.fibers.tolist()) for b in case.bundles]
    return case.labels.tolist(), bundles, list(case.links), case.settings, len(case.regions)


def test_settings_read_back_as_resolved():
    case = Segmentation(FIBERS)
    assert (case.method, case.distance, case.threshold) == ("ensemble", "mean", 14)
    case.method = "average"
    assert (case.threshold, case.consensus) == (12, None)
    case.threshold = np.float32(9)
    case.method = "ensemble"
    assert case.threshold == 9
    case.method = "single"
    assert case.distance == "min" and case.threshold != 9
    assert np.array_equal(Segmentation(FIBERS, **case.settings).labels, case.labels)


@pytest.mark.parametrize(
    "bad",
    [
        {"method": "ward"},
        {"distance": "avg"},
        {"threshold": -1},
        {"threshold": float("nan")},
        {"threshold": "12"},
        {"min_size": -0.1},
        {"consensus": "eac-al", "method": "single"},
        {"consensus": "best"},
        {"n_points": 1},
    ],
)
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))}|'best'"):
        Segmentation(FIBERS, **bad)


@pytest.mark.parametrize(("min_size", "bundles"), [(0, 4), (0.05, 4), (0.051, 3), (25, 3), (26, 2)])
def test_the_cutoff_is_a_share_or_a_count(case, min_size, bundles):
    case.min_size = min_size
    assert len(case.bundles) == case.labels.max() + 1 == bundles


def test_ids_and_colours_outlast_reruns(case):
    before = {b.fibers[0]: (b.id, b.color) for b in case.bundles}
    assert len({color for _, color in before.values()}) == 4
    case.threshold = 30
    assert (case.bundles[0].id, len(case.bundles)) == (before[0][0], 3)
    case.threshold = 12
    case.cannot_link(70, 90)
    after = {b.fibers[0]: (b.id, b.color) for b in case.bundles}
    assert after.pop(84)[0] not in [id_ for id_, _ in before.values()]
    assert after == before


def test_neighbouring_bundles_differ_in_colour():
    order = np.random.default_rng(0).permutation(40)
    fibers, truth = bundles_at(20 * np.arange(40), order + 2, spread=0.3)
    case = Segmentation(fibers, method="average", min_size=1)
    in_a_row = sorted(case.bundles, key=lambda bundle: truth[bundle.fibers[0]])
    looks = rgb2lab(np.array([to_rgb(bundle.color) for bundle in in_a_row]))
    assert len(looks) == 40 and deltaE_ciede2000(looks[1:], looks[:-1]).min() > 15


def test_a_named_bundle_ignores_the_threshold_and_the_cutoff(case):
    case.rename(0, "CST")
    case.rename(1, "Faisceau arqué")
    case.rename(3, "Small")
    case.recolor(1, "#FF0000")
    case.min_size = 26
    assert [b.name for b in case.bundles] == ["CST", "Faisceau arqué", "Small"]
    case.threshold = 30
    assert [named(case, name).fibers.tolist() for name in ("CST", "Small")] == [
        members(0),
        members(4),
    ]
    case.must_link(70, 71)
    case.threshold = 0.1
    case.threshold = 12
    assert named(case, "Faisceau arqué").fibers.tolist() == members(1)
    assert named(case, "Faisceau arqué").colour == "#ff0000"
    with pytest.raises(InputError, match="another bundle is named 'CST'"):
        case.rename(1, "CST")
    case.rename(named(case, "Small"), "")
    assert len(case.bundles) == 2


def test_split_and_merge(case):
    case.split(2)
    assert same_partition(case.labels, TRUTH)
    with pytest.raises(LinkConflict, match="keeps these apart"):
        case.merge(2, 3)
    case.merge(2, 3, case.bundles[0], drop_links=True)
    assert case.bundles[0].fibers.tolist() == members(0, 2, 3)
    assert len(case.history) == 2


def test_a_locked_bundle_does_not_change(case):
    case.lock(1)
    for case.threshold in (0.1, 500):
        (locked,) = (bundle for bundle in case.bundles if bundle.locked)
        assert locked.fibers.tolist() == members(1)
    for link in (("must", 45, 0), ("cannot", 45, 46)):
        with pytest.raises(LinkConflict, match="locked"):
            case.add_links([link])
    case.unlock(locked)
    assert case.bundle(locked).fibers.tolist() == members(1)
    case.dissolve(locked)
    assert len(case.bundles) == 1


def test_a_selection_becomes_a_bundle_or_leaves_one(case):
    case.rename(0, "Rest")
    case.must_link(0, 39)
    with pytest.raises(LinkConflict):
        case.make_bundle(range(35))
    with pytest.warns(fibseg.FibsegWarning, match="35 of Rest"):
        made = case.make_bundle(range(35), name="Chosen", drop_links=True)
    assert (made.name, made.locked, len(case.links)) == ("Chosen", True, 0)
    assert named(case, "Rest").fibers.tolist() == list(range(35, 40))
    case.remove_from_bundle([*range(30), 77], made)
    assert named(case, "Chosen").fibers.tolist() == list(range(30, 35))
    with pytest.warns(fibseg.FibsegWarning, match="5 of the selected|5 of Rest"):
        assert len(case.make_bundle(TRUTH == 0).fibers) == 35


def test_added_fibers_join_the_loose_bundles_and_keep_links_and_names(case):
    case.must_link(0, 99)
    case.rename(1, "Second")
    case.add_fibers(bundles_at([20, 100], [7, 2], seed=3)[0])
    assert named(case, "Second").fibers.tolist() == members(1)
    assert set(case.labels[107:]) == {case.labels[70]}
    assert case.labels[0] == case.labels[99]
    case.undo()
    case.cannot_link(70, 90)
    assert len(case.fibers) == len(case.labels) == 100


def test_a_step_is_one_change_or_none(case):
    events, start = [], picture(case)
    case.changed.connect(lambda: events.append(case.history))
    with pytest.raises(LinkConflict), case.step("Fails"):
        case.must_link(0, 50)
        case.cannot_link(0, 50)
    case.threshold = case.threshold
    assert (picture(case), events) == (start, [])
    with case.step("Both"):
        case.must_link(0, 50)
        case.min_size = 10
    case.undo()
    assert (picture(case), events) == (start, [["Both"], []])


def test_cancelled_work_changes_nothing(case):
    def cancel(*_):
        raise Cancelled

    start = picture(case)
    with pytest.raises(Cancelled), listening(cancel):
        case.method = "ensemble"
    assert picture(case) == start
