"""The real atlas on the poorest real scan: 12 directions at 3 mm."""

from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec

from fibseg import Volume
from fibseg.diffusion.orientations import Orientations, fit_orientations
from fibseg.tracts.atlas import Atlas
from fibseg.tracts.atlas.cortex import Gyrus, regions_at
from fibseg.tracts.atlas.guided import GuidedTracker
from fibseg.tracts.atlas.placement import UnlikeAtlas
from fibseg.tracts.atlas.search import find_tract, place_on_scan
from fibseg.tracts.mcpd import resample
from fibseg.tracts.voxels import density
from tests.scans import real


@pytest.fixture(scope="module")
def tracker(data):
    orientations = fit_orientations(*real(data, "toshiba_ortho_12dir"))
    atlas = Atlas.load(data / "atlas" / "ICBM152_adult.tt.gz")
    return GuidedTracker(orientations, place_on_scan(atlas, orientations, None))


def found_in_mni(tracker, code):
    finding = find_tract(tracker, *tracker.placement.atlas.chosen(code), 0)
    assert finding.status == "found"
    return apply_affine(np.linalg.inv(tracker.placement.matrix), resample(finding.fibers, 50))


def test_the_corticospinal_tract_fans_out_to_the_leg_the_hand_and_the_face(tracker):
    fibers = found_in_mni(tracker, "CST_L")
    assert np.quantile(fibers[:, 0, 2], 0.95) < -25
    for cortex in ((-10, -28, 68), (-38, -22, 56), (-55, -8, 30)):
        assert (np.linalg.norm(fibers[:, -1] - cortex, axis=1) < 15).sum() >= 20, cortex


def test_the_optic_radiation_has_meyer_s_loop_and_keeps_off_the_midline(tracker):
    fibers = found_in_mni(tracker, "OR_R")
    assert fibers[:, -10:, 0].min() > 5
    foremost = fibers[..., 1].max(axis=1)
    assert (foremost > -15).sum() >= 20  # the atlas's own bend is at -21
    assert foremost.max() < 5


def test_tracts_keep_out_of_fluid_and_end_in_their_cortex(tracker, data):
    md, placement = real(data, "toshiba_ortho_12dir")[2].maps()["md"], tracker.placement
    motor, tapetum = (find_tract(tracker, n, 0) for n in placement.atlas.chosen("CST_R,CC_tapetum"))
    curves = resample(tapetum.fibers, 100)
    assert (md.sample(curves.reshape(-1, 3)).reshape(-1, 100) > 2e-3).any(axis=1).mean() < 0.03
    assert placement.to_atlas(tapetum.fibers.points)[:, 1].max() < -15
    ends = placement.to_atlas(resample(motor.fibers, 2)[:, 1])
    gyri = regions_at(placement.atlas.parcellation, ends)
    assert (gyri == Gyrus.PRECENTRAL).mean() > 0.5
    assert np.isin(gyri, [Gyrus.SUPERIOR_FRONTAL, Gyrus.CAUDAL_MIDDLE_FRONTAL]).mean() < 0.02


def test_an_atlas_without_the_parcellation_finds_the_same_tract(tracker):
    placement, grid = tracker.placement, tracker.tissue.clear.grid
    bare = replace(placement, atlas=replace(placement.atlas, parcellation=None))
    masks = []
    for each in (tracker, GuidedTracker(tracker.tissue.orientations, bare)):
        finding = find_tract(each, *placement.atlas.chosen("FAT_L"), 0)
        assert finding.status == "found"
        masks.append(density(finding.fibers, np.arange(finding.count), grid).data > 0)
    assert 2 * np.all(masks, axis=0).sum() / np.sum(masks) > 0.8


def test_a_brain_of_half_the_size_is_no_adult_s(tracker):
    image = tracker.tissue.orientations.image
    small = Orientations(Volume(image.data, np.diag([0.5, 0.5, 0.5, 1]) @ image.affine))
    with pytest.raises(UnlikeAtlas, match="adult human brain"):
        place_on_scan(tracker.placement.atlas, small, None)


@pytest.mark.filterwarnings("ignore:only .* of the fibers")
def test_the_upper_half_of_a_brain_gets_the_whole_one_s_alignment(tracker):
    whole, atlas = tracker.tissue.orientations, tracker.placement.atlas
    lowest = int(0.45 * whole.image.grid.shape[2])
    affine = whole.image.affine @ from_matvec(np.eye(3), [0, 0, lowest])
    upper = Orientations(Volume(whole.image.data[:, :, lowest:], affine))
    half = GuidedTracker(upper, place_on_scan(atlas, upper, None))
    gaps = np.linalg.norm(half.placement.curves - tracker.placement.curves, axis=2)
    assert np.median(gaps[half.tissue.in_view(tracker.placement.curves)]) < 3
    seen, cut, unseen = (find_tract(half, *atlas.chosen(c), 0) for c in ("FAT_L", "CST_L", "MCP"))
    assert (seen.status, cut.status, unseen.status) == ("found", "doubtful", "missing")
    assert "field of view" in cut.reason and "field of view" in unseen.reason
