import numpy as np
import pytest
from nibabel.affines import from_matvec

from fibseg import Fibers, Segmentation
from fibseg.data.regions import Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.clustering.engine import Engine
from fibseg.tracts.growth import Growth, Verdicts
from fibseg.tracts.growth._branches import passing_distances
from tests.tracts.shapes import bundles_at, tangle

HEIGHTS = np.linspace(-50, 70, 30)


def fan(rng, count, turn=0.0, shift=0.0):
    """Fibers that rise through a narrow stem and fan out; the lowest fifth may turn backwards."""
    stem, tips = rng.normal(0, 1.5, (count, 1, 2)), rng.uniform(-18, 18, (count, 1, 2))
    across = stem + tips * (HEIGHTS.clip(0)[:, None] / 70) ** 2 + [shift, 0]
    across[..., 1] -= turn * (-25 - HEIGHTS).clip(0) / 25
    return np.dstack([across, np.broadcast_to(HEIGHTS, (count, 30))])


@pytest.fixture(scope="module")
def dense():
    """A tract of 3,000 fibers with a branch of 300, a missing part, and a neighbour."""
    rng = np.random.default_rng(0)
    parts = [fan(rng, 3000), fan(rng, 300, turn=22), fan(rng, 200, shift=22), fan(rng, 500, 0, -9)]
    fibers = Fibers(np.concatenate(parts))
    return fibers, Growth(Engine(fibers, 20)), np.repeat(range(4), [len(p) for p in parts])


def said(belongs=(), strays=(), places=None, seed=None):
    return Verdicts(np.array(belongs, int), np.array(strays, int), places or {}, seed)


def shares(part, members):
    return np.bincount(part[members], minlength=4) / np.bincount(part)


@pytest.mark.parametrize("clicked", [None, -1, -3], ids=["no click", "tip", "middle"])
@pytest.mark.parametrize("stray", [3000, 3001, 3002])
def test_a_cannot_link_takes_the_branch_and_not_the_fibers_beside_it(dense, stray, clicked):
    fibers, growth, part = dense
    places = None if clicked is None else {stray: fibers[stray][-1 - clicked]}
    trunk, branch, *others = shares(
        part, growth.members(np.arange(3300), said([0], [stray], places))
    )
    assert trunk > 0.99 and branch < 0.1 and others == [0, 0]


def test_the_click_tells_which_of_two_faults_is_meant():
    rng = np.random.default_rng(0)
    low, high, both = fan(rng, 100, turn=25), fan(rng, 100), fan(rng, 1, turn=25)
    for lines in (high, both):
        lines[:, -8:, 0] = np.linspace(lines[:, -8, 0], 60, 8).T
        lines[:, -8:, 1] = np.linspace(lines[:, -8, 1], 0, 8).T
    fibers = Fibers(np.concatenate([fan(rng, 800), low, high, both]))
    growth, part = Growth(Engine(fibers, 20)), np.repeat(range(4), [800, 100, 100, 1])
    for end, expected in ((0, [1, 0, 1, 0]), (-1, [1, 1, 0, 0])):
        members = growth.members(np.arange(1001), said([0], [1000], {1000: fibers[1000][end]}))
        assert shares(part, members) == pytest.approx(expected, abs=0.1)


def test_a_click_on_a_branch_spares_the_rest_of_a_started_tract(dense):
    fibers, growth, part = dense
    origin = growth.start(0)
    stray = int(origin[part[origin] == 1][0])
    before = shares(part, origin)
    after = shares(part, growth.members(origin, said([0], [stray], {stray: fibers[stray][0]}, 0)))
    assert after[0] > 0.9 * before[0] and after[1] < 0.2 * before[1]


@pytest.mark.parametrize("click", [False, True])
def test_a_stray_in_the_trunk_takes_only_its_closest(dense, click):
    fibers, growth, _ = dense
    for stray in range(1, 6):
        places = {stray: fibers[stray][8]} if click else None
        members = growth.members(np.arange(3000), said([0], [stray], places))
        assert stray not in members and len(members) > 0.95 * 3000


def test_a_must_link_brings_the_fibers_like_the_new_one(dense):
    _, growth, part = dense
    trunk, branch, missing, neighbour = shares(
        part, growth.members(np.arange(3000), said([0, 3300]))
    )
    assert trunk == 1 and missing > 0.5 and branch < 0.05 and neighbour == 0
    assert np.array_equal(growth.members(np.arange(3000), said([0, 1, 2])), np.arange(3000))


@pytest.mark.parametrize("seed", [None, 5])
def test_members_depend_on_the_verdicts_alone(seed):
    fibers, rng = tangle(300, box=40), np.random.default_rng(0)
    order = rng.permutation(300)
    moved, growth = np.argsort(order), Growth(Engine(fibers, 20))
    origin = growth.start(5)
    for _ in range(6):
        belongs, strays = np.split(6 + rng.choice(40, 12, replace=False), 2)
        places = {int(stray): fibers[stray][0] for stray in strays[:3]}
        members = growth.members(origin, said(belongs, strays, places, seed))
        assert np.isin(belongs, members).all() and not np.isin(strays, members).any()
        places = {int(moved[stray]): place for stray, place in places.items()}
        verdicts = said(moved[belongs[::-1]], moved[strays], places, seed and moved[seed])
        afresh = Growth(Engine(fibers[order], 20 if seed else 12)).members(moved[origin], verdicts)
        assert np.array_equal(np.sort(order[afresh]), members)


def test_no_number_of_verdicts_reaches_a_far_bundle():
    fibers, truth = bundles_at([0, 19], [400, 50], spread=0.5)
    growth = Growth(Engine(fibers, 20))
    assert not truth[growth.members(growth.start(0), said(range(400), seed=0))].any()


def test_near_misses_come_nearest_first_and_only_where_allowed():
    fibers = bundles_at([0, 12, 4, 8, 6, 200], [5, 1, 1, 1, 1, 1], spread=0.01)[0]
    growth, allowed = Growth(Engine(fibers, 20)), np.arange(10) != 8
    assert growth.near_misses(np.arange(5), allowed, 9).tolist() == [6, 7, 5]
    assert growth.near_misses(np.arange(5), allowed & False, 9).tolist() == []


def test_strays_rank_first_and_new_fibers_are_told_apart(dense):
    _, growth, _ = dense
    members, rng = np.r_[:1000, 3000:3005, 3300:3305], np.random.default_rng(1)
    assert set(members[np.argsort(-growth.strayness(members))[:12]]) >= set(members[1000:])
    assert growth.strayness(np.array([7])).tolist() == [0]
    new = [*fan(rng, 50), *fan(rng, 50, turn=30), *fan(rng, 50)[:, :12], np.full((3, 3), np.nan)]
    like = growth.like(members[:1000], Fibers(new))
    assert like[:50].mean() > 0.9 and not like[50:].any()


def test_questions_go_where_most_is_at_stake_and_first_to_a_lesion():
    fibers, truth = bundles_at([0, 14, -14, 200], [60, 80, 6, 50], spread=0.5)
    growth, allowed = Growth(Engine(fibers, 20)), np.ones(len(truth), bool)
    origin = growth.start(0)
    asked = list(growth.questions(origin, said([0], seed=0), origin, allowed))
    assert truth[asked[0]] == 1
    assert len(set(asked)) == len(asked) and 0 not in asked and 3 not in truth[asked]
    mask = Volume(np.ones((3, 3, 3), bool), from_matvec(2 * np.eye(3), [-22, 0, 0]))
    for lesion in (Sphere((-22, 0, 0), 4), mask):
        asked = growth.questions(origin, said([0], seed=0), origin, allowed, [lesion])
        assert truth[next(asked)] == 2


def test_links_on_a_tract_are_kept_and_undone_by_removing_them():
    fibers, truth = bundles_at([0, 7, 25], [40, 40, 40], spread=0.5)
    case = Segmentation(fibers, min_size=1)
    started = case.start_tract(0, name="Tract").fibers
    assert set(truth[started]) == {0, 1}
    case.cannot_link(0, 50)
    case.must_link(0, 100)
    assert np.array_equal(case.bundle("Tract").fibers, np.flatnonzero(truth != 1))
    case.remove_link(0, 50)
    case.remove_link(0, 100)
    assert np.array_equal(case.bundle("Tract").fibers, started)


def test_passing_distance_is_that_to_the_line_and_not_to_its_points():
    line = np.array([[[0, 0, 0], [10, 0, 0], [10, 10, 0]]], np.float32)
    places = np.array([[5, 0, 3], [-3, 4, 0], [12, 5, 0]], np.float32)
    assert passing_distances(line, places)[:, 0] == pytest.approx([3, 5, 2], abs=1e-3)


def test_a_start_at_the_edge_takes_the_whole_bundle_and_not_what_lies_as_near_beyond():
    fibers = bundles_at([*np.linspace(0, 15, 100), -12], 1, spread=0)[0]
    assert Growth(Engine(fibers, 20)).start(0).tolist() == list(range(100))


def test_a_started_tract_ends_at_a_gap_and_a_few_far_fibers_can_still_join():
    fibers, truth = bundles_at([0, 9, 80, 130], [100, 100, 3, 2])
    x = np.array([line[0, 0] for line in fibers])
    inner, outer = int(x[:100].argmax()), int(x[:200].argmax())
    growth = Growth(Engine(fibers, 20))
    members = growth.members(growth.start(0), said([0, inner, 200], [outer], seed=0))
    own, neighbour, far, other = shares(truth, members)
    assert (own, far, other) == (1, 1, 0) and neighbour < 0.08  # the votes alone take 0.22
