import numpy as np
import pytest

from benchmarks.recognition import (
    codes,
    dice,
    five_subjects,
    found_names,
    halves,
    load_atlas,
    taught,
)
from fibseg import Fibers, FibsegWarning, InputError, Segmentation, load_fibers, name_like
from fibseg.case import example_of
from fibseg.tracts.atlas import FOUND_FROM, Atlas, name_tracts
from fibseg.tracts.atlas.fragments import strays
from fibseg.tracts.atlas.recognition import recognise
from fibseg.tracts.mcpd import resample
from fibseg_samples.phantom import true_fibers


@pytest.fixture(scope="module")
def atlas(data):
    example, target = halves(*load_atlas(data / "bundles/hcp1065"))
    return taught(*example), *target


@pytest.fixture(scope="module")
def phantom():
    """A case with all of the phantom's bundles named, and its moved other half with its names."""
    fibers = true_fibers()
    names = np.empty(len(fibers), object)
    for name, numbers in fibers.groups.items():
        names[numbers] = name
    (own, own_names), target = halves(fibers, names)
    case = Segmentation(own, method="average")
    for name in fibers.groups:
        case.make_bundle(own_names == name, name=name)
    return case, *target


def test_a_moved_scaled_and_noisy_half_of_an_atlas(atlas):
    example, fibers, truth = atlas
    assert dice(found_names(fibers, example), truth, codes(example)).mean() >= 0.9


@pytest.mark.filterwarnings("ignore:only")
def test_an_absent_hemisphere_is_missing_and_the_other_keeps_its_side(atlas):
    example, fibers, truth = atlas
    left = np.array([name.endswith("L") or "L_" in name for name in truth])
    found = found_names(fibers.take(left), example)
    assert set(found) - {""} <= set(truth[left])
    assert (found == truth[left]).mean() > 0.9


@pytest.mark.filterwarnings("ignore:only")
def test_one_real_subject_teaches_another():
    known, (fibers, truth), *_ = five_subjects()
    example = taught(*known)
    assert dice(found_names(fibers, example), truth, codes(example)).min() >= 0.9
    for absent in codes(example):
        found = found_names(fibers.take(truth != absent), example)
        assert set(found) - {""} == set(codes(example)) - {absent}


@pytest.mark.parametrize("signs", [(-1, -1, 1), (1, -1, 1), (1, 1, -1)])
def test_a_brain_that_is_back_to_front_or_upside_down_gets_no_names(atlas, signs):
    example, fibers, _ = atlas
    search = name_tracts(Fibers(line * signs for line in fibers), example)
    assert "face opposite ways" in search.refusal
    assert not any(finding.count for finding in search.findings)


def test_unrelated_curves_get_no_names(atlas):
    rng = np.random.default_rng(0)
    steps = 2.5 * rng.normal(size=(3000, 1, 3)) + rng.normal(size=(3000, 20, 3))
    curves = Fibers(np.cumsum(steps, axis=1) + 25 * rng.normal(size=(3000, 1, 3)))
    assert set(found_names(curves, atlas[0])) == {""}


def test_naming_is_one_step_and_reports_what_is_missing(phantom):
    example, fibers, truth = phantom
    absent, kept = truth[0], truth != truth[0]
    case = Segmentation([*fibers.take(kept), [[np.nan] * 3], [[0, 0, 0]]], method="average")
    before = case.labels
    with pytest.warns(FibsegWarning, match=f"not found.*{absent}"):
        matches = name_like(case, example)
    assert [match.name for match in matches if match.missing] == [absent]
    assert all((match.confidence >= 0.5) != match.missing for match in matches)
    colors = {bundle.name: bundle.color for bundle in example.bundles}
    named = [bundle for bundle in case.bundles if bundle.name]
    assert len(named) == len(colors) - 1
    for bundle in named:
        assert bundle.color == colors[bundle.name]
        assert set(truth[kept][bundle.fibers]) == {bundle.name}
    case.undo()
    np.testing.assert_array_equal(case.labels, before)
    assert not case.can_undo


def test_what_a_person_decided_stays(phantom):
    example, fibers, truth = phantom
    case = Segmentation(fibers, method="average")
    a, b, c, d = (np.flatnonzero(truth == name) for name in sorted(set(truth))[:4])
    case.must_link(a[0], b[0])
    case.cannot_link(c[0], c[1])
    mine = case.make_bundle(d[:5], name=truth[d[0]])
    fibers.sides_known = False
    with pytest.warns(FibsegWarning, match="sides of this case are unknown"):
        name_like(case, example)
    fibers.sides_known = True
    labels = case.labels
    assert labels[a[0]] == labels[b[0]]
    assert labels[c[0]] != labels[c[1]] or labels[c[0]] == -1
    np.testing.assert_array_equal(case.bundles[labels[d[0]]].fibers, mine.fibers)
    assert case.bundles[labels[a[1]]].candidate == truth[a[1]]  # its side is unknown


@pytest.fixture
def partly_there():
    lines = [[(x, 0, 0), (x, 5, 50)] for x in range(0, 200, 5)]
    example, case = Segmentation(lines, min_size=1), Segmentation(lines[:25], min_size=1)
    example.make_bundle(range(len(lines)), name="partly there")
    return case, example


def test_a_doubtful_bundle_is_named_with_a_warning(partly_there):
    with pytest.warns(FibsegWarning) as caught:
        (match,) = name_like(*partly_there)
    assert 0.5 <= match.confidence < 0.7
    assert "low confidence" in str(caught[-1].message)


def test_a_bundle_below_the_limit_is_missing_and_one_at_the_limit_is_found(partly_there):
    case, example = partly_there
    with pytest.warns(FibsegWarning) as caught:
        (refused,) = name_like(case, example, min_confidence=0.85)
    assert refused.missing
    assert "perhaps there, but unnamed" in str(caught[-1].message)
    assert not any("not found" in str(warning.message) for warning in caught)
    assert not any(bundle.name for bundle in case.bundles)
    with pytest.warns(FibsegWarning):
        (found,) = name_like(case, example, min_confidence=refused.confidence)
    assert (found.fibers, found.confidence) == (25, refused.confidence)


@pytest.mark.parametrize("limit", [0.4, 85, float("nan"), "0.85", True, None])
def test_a_limit_that_is_no_confidence(partly_there, limit):
    with pytest.raises(InputError, match=r"from 0\.5 to 1"):
        name_like(*partly_there, min_confidence=limit)


def test_a_case_of_one_fiber_finds_itself():
    example, case = (Segmentation([[(0, 0, 0), (9, 9, 30)]]) for _ in range(2))
    example.rename(0, "only")
    assert not name_like(case, example)[0].missing


def test_an_example_without_names(tmp_path):
    Segmentation([[(0, 0, 0), (1, 0, 0)]]).save(tmp_path / "a.fibseg")
    with pytest.raises(InputError, match=r"a\.fibseg: has no named bundle"):
        example_of(tmp_path / "a.fibseg")


def sheet(xs):
    """Parallel arches at these x, in mm."""
    angles = np.linspace(0, np.pi, 20)
    return np.array([[(x, 40 * np.cos(a), 40 * np.sin(a)) for a in angles] for x in xs], np.float32)


def confidence_in_place(curves, labels, target):
    return recognise(resample(Fibers(target), 20), curves, np.array(labels), 1).confidence[0]


def test_a_neighbour_that_has_shifted_does_not_pass_for_an_absent_bundle():
    others, tract, neighbour = np.arange(30, 200, 20), [0, 0.1, 0.2], np.array([2.2, 2.3, 2.4])
    curves = sheet([*tract, *neighbour, *others])
    labels = [0] * 3 + [-1] * (len(curves) - 3)
    # Everything is 4 mm off, so a fiber at -5.5 is not too far, were it not for the neighbour.
    target = sheet([-5.5, -5.6, -5.7, *(others + 4)])
    assert confidence_in_place(curves, labels, target) < FOUND_FROM
    alone = np.delete(np.arange(len(curves)), [3, 4, 5])
    assert confidence_in_place(curves[alone], np.take(labels, alone), target) > 0.7


@pytest.mark.parametrize(("beyond", "found"), [(10, True), (20, False)])
def test_fibers_that_go_on_elsewhere_do_not_pass_for_a_bundle(beyond, found):
    tract, others, shifted = map(sheet, ([0, 0.1, 0.2], range(30, 200, 20), range(34, 200, 20)))
    longer = [np.vstack([line, line[-1] + [0, 0, -beyond]]) for line in tract]
    curves, labels = np.vstack([tract, others]), [0] * 3 + [-1] * len(others)
    confidence = confidence_in_place(curves, labels, [*longer, *shifted])
    assert (confidence >= 0.5) == found


def test_an_example_is_sure_of_itself_even_where_its_tracts_mingle():
    mingled = sheet(np.arange(40) / 2)
    fibers = Fibers([*mingled, *sheet(range(40, 200, 20))])
    example = Atlas.of_fibers(fibers, {"even": range(0, 40, 2), "odd": range(1, 40, 2)})
    for first, finding in enumerate(name_tracts(fibers, example).findings):
        assert (finding.status, finding.members.tolist()) == ("found", list(range(first, 40, 2)))


def test_a_tract_that_is_cut_in_a_tractogram_is_interrupted_with_both_parts():
    fibers, name = true_fibers(), "Corticospinal tract left"
    own = fibers.groups[name][::5]
    parts = [fibers[n][side * fibers[n][:, 2] > 25 * (side < 0)] for n in own for side in (1, -1)]
    rest = fibers.take(np.setdiff1d(np.arange(0, len(fibers), 5), own))
    example = Atlas.of_fibers(fibers, fibers.groups)
    findings = {f.code: f for f in name_tracts(Fibers([*parts, *rest]), example).findings}
    cut = findings.pop(name)
    assert cut.status == "interrupted"
    assert cut.members.max() < len(parts)
    assert np.bincount(cut.members % 2).min() > 0.95 * len(own)
    assert {finding.status for finding in findings.values()} == {"found"}


def test_a_fragment_joins_the_tract_that_it_runs_along():
    tract, others = sheet(np.arange(30) / 10), sheet(range(40, 200, 20))
    fragment, too_short = tract[0, :7], tract[0, :3]
    across = np.linspace((-20, 0, 40), (20, 0, 40), 20)
    curves = resample(Fibers([fragment, too_short, across, others[0, :7], *tract, *others]), 20)
    labels = np.array([0] * len(tract) + [-1] * len(others))
    found = recognise(curves, np.vstack([tract, others]), labels, 1)
    assert found.labels[:5].tolist() == [0, -1, -1, -1, 0]
    assert found.whole[:5].tolist() == [False] * 4 + [True]


def test_a_fiber_that_leaves_alone_or_for_long_is_a_stray_but_a_short_branch_stays():
    tract = sheet(np.arange(100) / 30)
    ways = [(0, 0, -20), *[(-20, 0, 0)] * 3, *[(0, 60, 0)] * 3]
    leaving = [np.vstack([line, line[-1] + way]) for line, way in zip(tract, ways, strict=False)]
    members = resample(Fibers([*leaving, *tract]), 20)
    assert np.flatnonzero(strays(members, tract)).tolist() == [0, 4, 5, 6]
    assert not strays(members[:30], tract).any()


def test_a_handful_of_fibers_is_never_sure():
    others = sheet(range(40, 200, 20))
    example = Atlas.of_fibers(Fibers([*sheet(np.arange(30) / 20), *others]), {"a": range(30)})
    few, many = (
        name_tracts(Fibers([*sheet(np.linspace(0, 1.5, count)), *others]), example).findings[0]
        for count in (10, 30)
    )
    assert (few.status, few.count, many.status) == ("doubtful", 10, "found")
    assert "only 10" in few.reason


def test_the_surgical_tracts_of_a_whole_brain_whose_bundles_blend(data):
    fibers = load_fibers(data / "reference_brain/fibers.tck")
    atlas = Atlas.load(data / "atlas/ICBM152_adult.tt.gz")
    findings = name_tracts(fibers, atlas, only="CST,AF,IFOF,ILF,UF,OR,FAT").findings
    statuses = [finding.status for finding in findings]
    assert statuses[:2] == ["found", "found"]
    assert statuses.count("found") >= 10
    assert statuses.count("missing") <= 1
