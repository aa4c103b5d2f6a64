"""Finding tracts in the phantom's scan, whole and damaged."""

from dataclasses import replace

import numpy as np
import pytest

from fibseg import Fibers, Volume
from fibseg.diffusion.orientations import Orientations, fit_orientations
from fibseg.diffusion.tensors import fit_tensors
from fibseg.tracts.atlas import Atlas, find_tracts
from fibseg.tracts.atlas.consensus import consensus
from fibseg.tracts.atlas.damage import masses_of
from fibseg.tracts.atlas.guided import GuidedTracker
from fibseg.tracts.atlas.masses import hollows, pushes_by_signal
from fibseg.tracts.atlas.members import MEMBERS
from fibseg.tracts.atlas.search import find_tract, place_on_scan
from fibseg.tracts.atlas.settling import settled
from fibseg.tracts.atlas.stepping import Stepping
from fibseg.tracts.atlas.tissue import Tissue
from fibseg.tracts.mcpd import resample
from fibseg.tracts.registration import pushed, pushes_by_fibers, warped
from fibseg_samples.phantom import phantom_atlas
from tests.scans import fitted, phantom

CST, ARCUATE = "Corticospinal tract left", "Arcuate fasciculus left"


@pytest.fixture(scope="module")
def orientations():
    return fit_orientations(*fitted())


@pytest.fixture(scope="module")
def placement(orientations):
    return place_on_scan(phantom_atlas(), orientations, None)


def find(orientations, placement, name, seed=0):
    (number,) = placement.atlas.chosen([name])
    return find_tract(GuidedTracker(orientations, placement), number, seed)


def places_of(volume):
    return volume.grid.to_world(np.moveaxis(np.indices(volume.grid.shape), 0, -1))


def test_the_phantom_s_tracts_are_found_whole_also_where_they_cross(orientations):
    told, truth = [], phantom().fibers
    search = find_tracts(orientations, phantom_atlas(), on_found=told.append)
    assert told == list(search.findings)
    assert [(f.name, f.status) for f in told] == [(name, "found") for name in truth.groups]
    for number, (finding, members) in enumerate(zip(told, truth.groups.values(), strict=True)):
        assert (phantom().bundles_of(finding.fibers) == number).mean() > 0.95
        length = np.median(truth.lengths[members])
        assert np.median(finding.fibers.lengths) == pytest.approx(length, rel=0.15)
        start = np.linalg.norm(finding.fibers[0][[0, -1]] - finding.course[0], axis=1)
        assert start[0] < start[1]
    np.testing.assert_allclose(search.to_atlas[:3, :3], np.eye(3), atol=0.08)
    assert list(search.aligned.groups) == list(truth.groups)


def test_the_seed_decides_a_tract(orientations, placement):
    first, again, other = (find(orientations, placement, ARCUATE, s).fibers for s in (0, 0, 1))
    np.testing.assert_array_equal(first.points, again.points)
    assert not np.array_equal(first[0], other[0])


def test_a_tract_that_only_the_atlas_has_is_missing(orientations, placement):
    curves, own = placement.curves.copy(), placement.atlas.chosen([ARCUATE])[0]
    curves[placement.atlas.labels == own] *= np.float32([-1, 1, 1])
    finding = find(orientations, replace(placement, curves=curves), ARCUATE)
    assert (finding.status, finding.count) == ("missing", 0)


def test_a_tract_that_noise_has_cut_is_interrupted_and_shows_both_parts(placement):
    scan, mask, _ = fitted()
    centre, data = np.array([-16, -11, -16]), scan.image.data.copy()
    ball = np.linalg.norm(places_of(mask) - centre, axis=-1) < 14
    data[ball, 1:] = np.random.default_rng(0).permuted(data[ball, 1:], axis=1)
    scan = replace(scan, image=Volume(data, scan.image.affine))
    finding = find(fit_orientations(scan, mask, fit_tensors(scan, mask)), placement, CST)
    assert finding.status == "interrupted"
    assert "signal shows no fibers" in finding.reason
    assert np.linalg.norm(finding.fibers.points - centre, axis=1).min() > 7
    heights = np.array([line[:, 2].mean() for line in finding.fibers])
    assert min((heights > 0).sum(), (heights < -30).sum()) > 50


def test_a_tract_that_is_cut_in_part_is_doubtful_and_reaches_the_damage(orientations, placement):
    centre, data = np.array([-30, 3, 28]), orientations.image.data.copy()
    data[np.linalg.norm(places_of(orientations.image) - centre, axis=-1) < 13, 1:] = 0
    data[np.linalg.norm(places_of(orientations.image) - centre, axis=-1) < 13, 0] = 1e-4
    finding = find(Orientations(Volume(data, orientations.image.affine)), placement, CST)
    assert (finding.status, "may be cut" in finding.reason) == ("doubtful", True)
    tips = np.array([line[end] for line in finding.fibers for end in (0, -1)])
    assert (np.linalg.norm(tips - centre, axis=1) < 15).sum() > 20


def test_a_hole_in_the_brain_mask_is_not_taken_for_damage(orientations, placement):
    kept = np.linalg.norm(places_of(orientations.image) - [-16, -11, -16], axis=-1) > 14
    image = Volume(orientations.image.data * kept[..., None], orientations.image.affine)
    finding = find(Orientations(image), placement, CST)
    assert (finding.status, "brain mask" in finding.reason) == ("interrupted", True)


def test_the_signal_draws_a_misplaced_atlas_back(orientations):
    truth = phantom_atlas().curves
    misplaced = truth + np.float32([3, 0, 3])
    labels = phantom().labels

    def in_bundles(curves):
        return (Volume(labels.data > 0, labels.affine).sample(curves.reshape(-1, 3)) > 0.5).mean()

    assert in_bundles(misplaced) < 0.85
    assert in_bundles(settled(misplaced, orientations, None)) > 0.95


@pytest.mark.parametrize(
    ("lowest", "status"), [(-30, "doubtful"), (10, "doubtful"), (30, "missing")]
)
def test_a_tract_beyond_the_field_of_view_says_so(orientations, placement, lowest, status):
    seen = places_of(orientations.image)[..., 2:] > lowest
    cropped = Orientations(Volume(orientations.image.data * seen, orientations.image.affine))
    finding = find(cropped, placement, CST)
    assert (finding.status, "outside the field of view" in finding.reason) == (status, True)


def test_a_phantom_is_no_human_brain(data, orientations):
    atlas = Atlas.load(data / "atlas" / "ICBM152_adult.tt.gz")
    search = find_tracts(orientations, atlas)
    assert "adult human brain" in search.refusal
    assert {(f.status, f.reason) for f in search.findings} == {("missing", search.refusal)}


def test_a_scan_without_orientations_gets_no_names():
    empty = Orientations(Volume(np.zeros((5, 5, 5, 28), "f4"), np.eye(4)))
    search = find_tracts(empty, phantom_atlas())
    assert "no fibers" in search.refusal and not any(finding.count for finding in search.findings)


def test_a_lesion_mask_lets_the_atlas_follow_what_the_mass_has_pushed():
    before = resample(phantom().fibers.take(np.arange(0, 3900, 6)), 39)
    centre = np.array([-33.0, -9, 6])
    radius = np.linalg.norm(before - centre, axis=2, keepdims=True)
    after = (centre + (before - centre) * np.cbrt(1 + (18 / radius) ** 3)).astype("f4")
    lesion = Volume(
        np.linalg.norm(places_of(phantom().labels) - centre, axis=-1) < 18, phantom().labels.affine
    )

    moving, fixed = (np.ascontiguousarray(curves[:, ::2]) for curves in (before, after))
    (push,) = pushes_by_fibers(moving, fixed, masses_of(lesion))

    def error(moved):
        return np.linalg.norm(moved - after, axis=2)[radius[..., 0] < 15].mean()

    assert error(warped(pushed(before, push), fixed, lesion)) < 0.75 * error(warped(before, fixed))


def test_a_hollow_that_destroys_is_found_and_pushes_nothing(orientations):
    centre, data = np.array([-22, -10, 0]), orientations.image.data.copy()
    data[np.linalg.norm(places_of(orientations.image) - centre, axis=-1) < 12] = np.eye(28)[0] / 1e4
    damaged, curves = Orientations(Volume(data, orientations.image.affine)), phantom_atlas().curves
    masses = hollows(damaged, curves)
    assert np.linalg.norm(masses[0].center - centre) < masses[0].radius
    assert not pushes_by_signal(curves, damaged, masses)


def test_the_extent_holds_the_true_tract_and_is_wider_where_distortion_remains(
    orientations, placement
):
    (number,), grid = placement.atlas.chosen([ARCUATE]), phantom().labels.grid
    sizes = []
    for distorted in (False, True):
        tracker = GuidedTracker(orientations, placement, distorted=distorted)
        finding = find_tract(tracker, number, 0)
        image = finding.extent.image(finding.fibers, grid)
        sizes.append(np.count_nonzero(image.data))
    truth = phantom().fibers.take(phantom().fibers.groups[ARCUATE])
    assert (image.sample(truth.points) > 0).mean() > 0.99
    assert (image.data == 1).sum() < sizes[0] < sizes[1] < 4 * (image.data == 1).sum()
    assert len(finding.extent.support) == len(finding.extent.near_misses) > 0


def test_a_given_step_angle_and_fa_stop_act(orientations, placement):
    fa, (number,) = fitted()[2].maps()["fa"], placement.atlas.chosen([CST])

    def found(**given):
        tracker = GuidedTracker(orientations, placement, stepping=Stepping(**given), fa=fa)
        return find_tract(tracker, number, 0)

    def turns(fibers):
        steps = np.diff(fibers.points[: fibers.counts[:50].sum()], axis=0)
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        return np.degrees(np.arccos((steps[1:] * steps[:-1]).sum(axis=1).clip(-1, 1)))

    long = found(step=2.0).fibers
    assert np.median(long.lengths / (long.counts - 1)) == pytest.approx(2, rel=0.05)
    assert np.quantile(turns(found(angle=5.0).fibers), 0.9) < 6
    assert np.quantile(turns(found().fibers), 0.9) > 10
    assert found(fa_stop=0.95).status == "missing"


def bundle(xs, members):
    fibers = Fibers(np.c_[np.full(40, x), np.full(40, -11), np.arange(-30, 10)] for x in xs)
    fibers.per_fiber["member"] = np.asarray(members)
    return fibers


def test_what_all_members_find_is_drawn_and_what_a_few_insist_on_is_possible(orientations):
    everywhere = replace(orientations.image, data=np.ones_like(orientations.image.data))
    tissue, shared = Tissue(Orientations(everywhere), None, ()), 20 * MEMBERS
    fibers = bundle(
        np.r_[np.linspace(-20, -12, shared), np.linspace(-2, 6, shared), 20],
        np.r_[np.arange(shared) % MEMBERS, np.arange(shared) % 6, 5],
    )
    result = consensus(fibers, 50, np.random.default_rng(0), tissue)
    assert result.drawn.points[:, 0].max() <= -12
    assert 4 < result.near_misses.points[:, 0].max() <= 6


def test_a_tract_that_has_lost_half_of_its_breadth_at_one_place_is_not_found(
    orientations, placement
):
    whole = find(orientations, placement, ARCUATE)
    middle = np.median(resample(whole.fibers, 3)[:, 1], axis=0)
    places, data = places_of(orientations.image), orientations.image.data.copy()
    notch = (np.abs(places[..., 1] - middle[1]) < 4) & (places[..., 2] > middle[2] - 2)
    data[notch] = np.eye(28)[0] / 1e4
    finding = find(Orientations(Volume(data, orientations.image.affine)), placement, ARCUATE)
    assert (finding.status, "much of its breadth" in finding.reason) == ("doubtful", True)
