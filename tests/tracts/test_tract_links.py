"""What holds after any series of actions on a case."""

from contextlib import suppress

import numpy as np
import pytest

from fibseg import InputError, Region, Segmentation, Sphere
from fibseg.tracts.clustering.settings import METHODS
from tests.tracts.shapes import bundles_at, tangle

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")


def actions(case, rng):
    """Return the actions that leave every tract alone, and the others. Links come most often."""
    a, b = (5 * rng.choice(20, 2, replace=False)).tolist()  # few, so that links chain
    some = rng.choice(len(case.fibers), 12, replace=False)
    one, other = (case.bundles[n] for n in rng.integers(len(case.bundles), size=2))
    link = case.links[rng.integers(len(case.links))] if len(case.links) else ("must", a, b)
    at, drop = case.fibers[b][0] if rng.random() < 0.5 else None, bool(rng.integers(2))
    harmless = [
        lambda: setattr(case, "threshold", rng.uniform(2, 20)),
        lambda: setattr(case, "method", str(rng.choice(list(METHODS)))),
        lambda: case.add_fibers(tangle(3, rng.integers(99), box=60)),
    ]
    return harmless, [
        *[lambda: case.must_link(a, b, at=at)] * 4,
        *[lambda: case.cannot_link(a, b, at=at)] * 6,
        *[lambda: case.remove_link(*link[1:])] * 2,
        *[lambda: case.start_tract(a)] * 2,
        lambda: case.rename(one, f"Tract {a}"),
        lambda: case.make_bundle(some, drop_links=drop, lock=False),
        lambda: case.add_to_bundle(some, one, drop_links=drop),
        lambda: case.remove_from_bundle(one.fibers[::2], one, drop_links=drop, lock=False),
        lambda: case.discard([a], drop_links=drop),
        lambda: case.cut(one, Sphere(tuple(case.fibers[one.fibers[0]][0].tolist()), 4)),
        lambda: case.merge(one, other, drop_links=drop),
        lambda: case.split(one),
        lambda: case.dissolve(one),
        lambda: (case.unlock if one.locked else case.lock)(one),
        case.undo,
    ]


def tract_fibers(case):
    return {tract.id: tract.fibers.tolist() for tract in case.tracts}


@pytest.mark.parametrize("seed", range(6))
def test_no_action_violates_a_link_and_settings_leave_tracts_alone(seed):
    rng = np.random.default_rng(seed)
    case = Segmentation(tangle(100, seed, box=60), method="average", min_size=1)
    for _ in range(120):
        harmless, others = actions(case, rng)
        chosen, before = rng.integers(len(harmless) + len(others)), tract_fibers(case)
        with suppress(InputError):
            (harmless + others)[chosen]()
        labels = case.labels
        for kind, a, b in case.links:
            together = labels[a] == labels[b] >= 0
            assert together == (kind == "must"), (kind, a, b, case.history[-1])
        assert chosen >= len(harmless) or tract_fibers(case) == before
    assert len(case.history) > 40


def test_a_preview_is_what_the_link_then_does_and_other_tracts_stay():
    case, rng = Segmentation(tangle(200, box=40), method="average"), np.random.default_rng(0)
    first = int(case.bundles[0].fibers[0])
    case.start_tract(first, name="Tract")
    other, moved = case.start_tract(int(case.near_misses("Tract")[-1]), name="Other").fibers, 0
    for fiber in rng.permutation(np.setdiff1d(np.arange(200), [first, *other]))[:20].tolist():
        before, at = case.bundle("Tract").fibers, case.fibers[fiber][-1]
        kind = "cannot" if fiber in before else "must"
        joining, leaving = case.preview_link(kind, first, fiber, at=at)
        getattr(case, f"{kind}_link")(first, fiber, at=at)
        after = case.bundle("Tract").fibers
        assert np.array_equal(after, np.setdiff1d(np.union1d(before, joining), leaving))
        assert np.array_equal(case.bundle("Other").fibers, other)
        moved += len(joining) + len(leaving)
    assert moved > 20


def test_outliers_are_near_misses_and_ask_me_starts_at_the_lesion():
    fibers, truth = bundles_at([0, 15, -15], [60, 80, 3], spread=0.5)
    case = Segmentation(fibers, method="average", min_size=5)
    case.start_tract(0, name="Tract")
    assert (case.labels[truth == 2] == -1).all()
    assert np.isin(np.flatnonzero(truth == 2), case.near_misses("Tract")).all()
    assert truth[case.suggest(tract="Tract")[0][1]] == 1
    case.regions = [Region(Sphere((-22, 0, 0), 4), role="lesion")]
    anchor, asked = case.suggest(tract="Tract")[0]
    assert anchor == 0 and truth[asked] == 2


@pytest.mark.parametrize("at", [(1, 2), (0, np.nan, 0), "here", [[1, 2, 3]] * 3])
def test_a_click_that_is_no_point_is_refused(at):
    case = Segmentation(tangle(20), method="average")
    case.start_tract(0)
    with pytest.raises(InputError, match="three finite numbers"):
        case.cannot_link(0, 1, at=at)
    assert not len(case.links)
