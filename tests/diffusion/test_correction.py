"""Each fault gives the sound scan's tensors, or a stop that an answer lifts."""

from dataclasses import replace

import numpy as np
import pytest

from fibseg import FibsegWarning, Volume
from fibseg._base.errors import MissingFact
from fibseg.data.gradients import Gradients
from fibseg.diffusion.correction import correct_scan
from fibseg.diffusion.head_check import find_posture
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.motion import Motion, measure_motion
from fibseg.diffusion.quality import Quality
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.signal_check import check_signal
from fibseg.diffusion.tensors import Tensors, fit_tensors
from fibseg.io.scans import load_scan
from tests.scans import (
    REAL,
    fitted,
    mean_shift,
    moved,
    real,
    rigid,
    with_eddy_currents,
    with_noise,
    with_values,
    with_vectors,
)

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


@pytest.fixture
def slab(data):
    """A sound, still scan of 16 slices, which a test may spoil."""
    return load_scan(data / "faults" / "clean.nii.gz")


@pytest.fixture
def sound(data):
    return fitted(data / "faults" / "clean.nii.gz")[2]


def correct(scan, **settings):
    return correct_scan(with_values(scan, scan.image.data.copy()), TrackingSettings(**settings))


def lifted(scan, cause, said):
    """Check the stop, and return the result of its answer."""
    with pytest.raises(MissingFact, match=cause) as stop:
        correct(scan)
    (answer,) = stop.value.answers.values()
    assert f"--{next(iter(answer)).replace('_', '-')}" in str(stop.value)
    with pytest.warns(FibsegWarning) as caught:
        result = correct(scan, **answer)
    assert any(said in str(warning.message) for warning in caught)
    return result


@pytest.mark.parametrize("name", ["toshiba_oblique_12dir", "philips_15dir"])
def test_a_good_scan_is_neither_stopped_nor_changed(data, name):
    scan = load_scan(data / "dwi" / name / "dwi.nii.gz")
    result = correct(scan)
    np.testing.assert_array_equal(result.scan.image.data, scan.image.data)
    np.testing.assert_array_equal(result.scan.gradients.vectors, scan.gradients.vectors)
    assert result.quality.corrected == ()
    assert not any("check" in line or "confirm" in line for line in result.quality.not_corrected)
    assert any("distortion remains" in line for line in result.quality.not_corrected)


@pytest.mark.parametrize("slices", [1, 4, 8])
def test_nor_is_one_of_few_slices(slab, slices):
    scan = with_values(slab, slab.image.data[:, :, :slices])
    result = correct(scan)
    np.testing.assert_array_equal(result.scan.image.data, scan.image.data)
    said = " ".join(result.quality.not_corrected)
    assert ("too little white matter to check" in said) == (slices == 1)


def test_nor_is_one_with_a_large_lesion(slab):
    values, random = slab.image.data.astype(np.float32), np.random.default_rng(0)
    oedema = 2 * np.median(slab.b0.data) * np.exp(-0.0018 * slab.gradients.bvals)
    values[5:22, 15:40] = oedema * random.normal(1, 0.1, values[5:22, 15:40].shape)
    np.testing.assert_array_equal(correct(with_values(slab, values)).scan.image.data, values)


@pytest.mark.parametrize("volumes", [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]])
def test_moved_volumes_go_back_and_still_ones_keep_their_values(data, volumes):
    still, mask, tensors = real(data, "toshiba_ortho_12dir")
    scan, _ = moved(still, volumes, [0, 1, 2.8], [2, 1, 2])
    with pytest.warns(FibsegWarning, match=r"moved by up to \d\.\d mm.* corrected in 6 volumes"):
        result = correct(scan)
    assert result.quality.moved_volumes == tuple(volumes)
    kept = np.delete(np.arange(13), volumes)
    np.testing.assert_array_equal(result.scan.image.data[..., kept], still.image.data[..., kept])
    assert np.abs(result.scan.gradients.vectors - still.gradients.vectors).max() < np.radians(0.8)
    assert result.tensors.fa.mean() == pytest.approx(tensors.fa.mean(), rel=0.05)
    assert (result.brain.data != mask.data).sum() < 0.03 * mask.data.sum()


def test_eddy_currents_are_told_from_motion_in_a_real_scan(data):
    volumes = list(range(15, 21))
    scan, _ = moved(real(data, "siemens_xa30_20dir")[0], volumes, [3, 0, 0], [0, 0, 3])
    with pytest.warns(FibsegWarning, match="corrected in 6 volumes|eddy currents"):
        quality = correct(scan).quality
    assert quality.moved_volumes == tuple(volumes)
    assert [each.kind for each in quality.corrections] == ["motion", "eddy"]


def test_eddy_currents_are_corrected_unless_motion_correction_is_off(data, sound):
    scan = load_scan(data / "faults" / "eddy.nii.gz")
    with pytest.warns(FibsegWarning, match="eddy currents .* was corrected"):
        result = correct(scan)
    assert result.tensors.fa.mean() == pytest.approx(sound.fa.mean(), rel=0.02)
    assert result.quality.moved_volumes == () and result.quality.motion_mm < 1
    np.testing.assert_array_equal(result.scan.image.data[..., 0], scan.image.data[..., 0])
    with pytest.warns(FibsegWarning, match="eddy currents .* turned off"):
        result = correct(scan, correct_motion=False)
    np.testing.assert_array_equal(result.scan.image.data, scan.image.data)


@pytest.mark.parametrize(("axis", "strength", "seed"), [(0, 1, None), (1, 0.35, None), (1, 1, 0)])
def test_so_are_those_along_another_axis_weak_ones_and_erratic_ones(
    slab, sound, axis, strength, seed
):
    scan = with_eddy_currents(slab, axis, strength, seed)
    assert fit_tensors(scan, sound.inside).fa.mean() > 1.04 * sound.fa.mean()
    with pytest.warns(FibsegWarning, match="corrected"):
        assert correct(scan).tensors.fa.mean() == pytest.approx(sound.fa.mean(), rel=0.03)


def test_a_head_that_moved_has_the_fa_of_a_still_one_though_it_is_noisy(slab, sound):
    white = sound.image(sound.fa).data > 0.25
    white[:, :, [0, 1, -2, -1]] = False  # the head leaves the slab
    restless, _ = moved(slab, list(range(2, 13)), [0, 0, 2], [1.5, 4.5, 1.5], exactly=True)
    with pytest.warns(FibsegWarning, match="corrected in 11 volumes"):
        results = [correct(with_noise(scan, 25)).tensors for scan in (slab, restless)]
    still, moved_back = (each.image(each.fa).data[white].mean() for each in results)
    assert moved_back == pytest.approx(still, rel=0.02)


def test_a_head_that_slips_out_of_a_slab_has_lost_no_slices(data):
    scan = real(data, "philips_32dir")[0]
    scan = with_values(scan, scan.image.data[:, :, 6:16])
    assert check_signal(scan, brain_mask(scan), Motion.none(33)).faults == {}


def test_motion_is_still_told_when_its_correction_is_off(slab, sound):
    scan, _ = moved(slab, [7, 8, 9, 10, 11, 12], [0, 0, 3], [3, 0, 0])
    with pytest.warns(FibsegWarning, match="motion correction was turned off"):
        result = correct(scan, correct_motion=False)
    np.testing.assert_array_equal(result.scan.image.data, scan.image.data)
    assert result.tensors.fa.mean() > 1.1 * sound.fa.mean()


def test_a_large_motion_and_one_right_after_the_b0_are_measured(data):
    still, mask, _ = real(data, "toshiba_ortho_12dir")
    brain = mask.grid.to_world(np.argwhere(mask.data))
    for volumes, error in (([3], 0.8), (list(range(1, 13)), 1.8)):
        scan, motion = moved(still, volumes, [6, -4, 4], [4, 5, -3])
        found = measure_motion(scan, mask).matrices
        assert max(mean_shift(np.linalg.inv(found[n]) @ motion, brain) for n in volumes) < error


def derived(scan, kind):
    values = scan.image.data.astype(np.float32) + 1
    trace = np.exp(np.log(values[..., 1:]).mean(axis=3))
    adc = np.log(values[..., 0] / trace).clip(0)
    return {"b0": values[..., 0], "trace": trace, "adc": adc * np.median(trace) / np.median(adc)}[
        kind
    ]


@pytest.mark.parametrize("kind", ["b0", "trace", "adc"])
def test_a_derived_volume_with_a_real_vector_is_left_out(slab, sound, kind):
    values = np.insert(slab.image.data.astype(np.float32), 4, derived(slab, kind), axis=3)
    gradients = slab.gradients.take(np.insert(np.arange(13), 4, 9))
    with pytest.warns(FibsegWarning, match=f"volume 4 .*(?i:{kind}).*left out"):
        result = correct(replace(with_values(slab, values), gradients=gradients))
    np.testing.assert_allclose(result.tensors.fa, sound.fa, atol=1e-5)


@pytest.mark.parametrize("factor", [0, 0.6])
def test_a_volume_with_a_dark_slice_is_left_out(slab, factor):
    slab.image.data[:, :, 7, 5] = slab.image.data[:, :, 7, 5] * factor
    with pytest.warns(FibsegWarning, match="volume 5 .*slices that lost their signal"):
        assert correct(slab).quality.bad_volumes == (5,)


@pytest.mark.parametrize(("kind", "b"), [("b0", 500), ("trace", 800)])
def test_so_is_a_derived_volume_under_a_b_value_of_its_own(slab, kind, b):
    values = np.insert(slab.image.data.astype(np.float32), 13, derived(slab, kind), axis=3)
    vectors = slab.gradients.vectors[[*range(13), 9]]
    scan = replace(
        with_values(slab, values), gradients=Gradients(np.r_[slab.gradients.bvals, b], vectors)
    )
    with pytest.warns(FibsegWarning, match="volume 13 .*another kind"):
        assert correct(scan).quality.bad_volumes == (13,)


def test_a_b0_with_a_dark_slice_stops_unless_another_is_sound(slab, sound):
    values = np.insert(slab.image.data, 13, slab.image.data[..., 0], axis=3)
    values[:, :, 7:9, 0] //= 2
    with pytest.raises(MissingFact, match=r"volume 0 .*lost their signal; too few"):
        correct(with_values(slab, values[..., :13]))
    scan = replace(with_values(slab, values), gradients=slab.gradients.take([*range(13), 0]))
    with pytest.warns(FibsegWarning, match="volume 0 .*lost their signal; left out"):
        np.testing.assert_allclose(correct(scan).tensors.fa, sound.fa, atol=1e-5)


def test_slices_that_are_blank_throughout_stop_and_cost_no_half_of_the_brain(slab, sound):
    slab.image.data[:, :, 7:9] = 0
    result = lifted(slab, "no signal in slices 7, 8", "every fiber ends there")
    assert len(result.tensors.fa) == pytest.approx(len(sound.fa) * 14 / 16, rel=0.05)


def test_too_many_bad_volumes_stop_the_scan(slab):
    for volume in range(1, 9):
        slab.image.data[:, :, 3 + volume, volume] //= 4
    assert lifted(slab, "too few sound volumes", "--keep-volumes").quality.bad_volumes == ()


@pytest.mark.parametrize(
    ("axes", "signs", "fix"), [([0, 1, 2], [1, -1, 1], "flip y"), ([0, 2, 1], 1, "swap y and z")]
)
def test_a_flip_or_swap_is_fixed(slab, sound, axes, signs, fix):
    with pytest.warns(FibsegWarning, match=f"'{fix}' was applied"):
        result = correct(with_vectors(slab, slab.gradients.vectors[:, axes] * signs))
    np.testing.assert_allclose(result.tensors.lower_triangle, sound.lower_triangle, atol=1e-8)
    assert [each.kind for each in result.quality.corrections] == ["table"]
    as_stored_before = result.quality.model_dump(mode="json", exclude={"corrections"})
    assert Quality(**as_stored_before) == result.quality


def test_a_left_right_flip_needs_the_users_word(slab, sound):
    scan = with_vectors(slab, slab.gradients.vectors * [-1, 1, 1])
    result = lifted(scan, "'flip x'.*mirrored image", "not mirrored")
    np.testing.assert_allclose(result.tensors.lower_triangle, sound.lower_triangle, atol=1e-8)


def test_a_mirrored_sagittal_scan_stops_too(data):
    scan = real(data, "siemens_sagittal_20dir")[0]
    with pytest.raises(MissingFact, match=r"'flip z'.*mirrored image"):
        correct(with_values(scan, scan.image.data[:, :, ::-1]))


def test_a_flip_from_front_to_back_is_fixed_unless_a_mirrored_header_would_cause_it(data):
    scan = real(data, "siemens_sagittal_20dir")[0]
    scan = with_vectors(scan, scan.gradients.vectors * [1, -1, 1])
    with pytest.raises(MissingFact, match=r"'flip x'.*mirrored image"):
        correct(scan)
    # dcm2niix writes this scan's NRRD so: FSL's vectors, in a frame of the voxel axes.
    with pytest.warns(FibsegWarning, match="'flip x' was applied|eddy currents"):
        result = correct(replace(scan, table_axes=scan.table_axes * [-1, 1, 1]))
    assert "flip x" in result.quality.corrected[0]


@pytest.mark.parametrize(
    "order", [[12, *range(1, 12)], [5, 9, 1, 12, 3, 7, 2, 11, 4, 8, 10, 6], [2, 1, *range(3, 13)]]
)
def test_a_table_out_of_order_stops(slab, order):
    lifted(with_vectors(slab, slab.gradients.vectors[[0, *order]]), "out of order", "--trust-grad")


def test_a_noisy_scan_is_not_taken_for_one_out_of_order(slab):
    noise = np.random.default_rng(0).normal(
        0, np.median(slab.b0.data) / 8, (2, *slab.image.data.shape)
    )
    with pytest.warns(FibsegWarning, match="try --denoise"):
        result = correct(with_values(slab, np.hypot(slab.image.data + noise[0], noise[1])))
    assert result.quality.bad_volumes == ()


def test_a_table_that_was_not_turned_with_oblique_slices_stops(data):
    scan = real(data, "toshiba_oblique_12dir")[0]
    gradients = scan.gradients.turned(scan.table_axes @ np.diag([-1, 1, 1]))
    with pytest.raises(MissingFact, match=r"turned against the image by about 3\d°"):
        correct(replace(scan, gradients=gradients))


def test_so_does_one_that_lacks_a_tilt_of_only_10_degrees(data):
    scan = load_scan(data / "dwi" / "philips_15dir" / "dwi.nii.gz")
    gradients = scan.gradients.turned(scan.table_axes @ np.diag([-1, 1, 1]))
    with pytest.raises(MissingFact, match="turned against the image by about 10°"):
        correct(replace(scan, gradients=gradients))


def test_a_b0_that_has_lost_two_fifths_of_its_signal_stops(slab):
    slab.image.data[..., 0] = 0.6 * slab.image.data[..., 0]
    with pytest.raises(MissingFact, match="its b0 is not dark"):
        correct(slab)


@pytest.mark.parametrize("factor", [0.1, 3])
def test_an_impossible_diffusivity_stops(slab, factor):
    gradients = Gradients(slab.gradients.bvals * factor, slab.gradients.vectors)
    lifted(replace(slab, gradients=gradients), "the median MD is", "--unusual-tissue")


def test_at_b_10000_the_sound_b0_is_not_blamed(slab):
    gradients = Gradients(slab.gradients.bvals * 10_000 / 1500, slab.gradients.vectors)
    with pytest.raises(MissingFact, match="b-values, up to 10000") as stop:
        correct(replace(slab, gradients=gradients))
    assert "b0" not in str(stop.value) + stop.value.question
    values = slab.image.data.astype(np.float32)
    values[..., 1:] = values[..., :1] * (values[..., 1:] / (values[..., :1] + 1)).clip(0, 1) ** 3
    faint = replace(with_values(slab, values), gradients=gradients)
    assert correct(with_noise(faint, 200)).quality.corrections == ()
    with pytest.raises(MissingFact, match="at b = 10000 too little signal"):
        correct(with_noise(faint, 12))


def test_a_head_upside_down_stops(slab):
    turn = np.diag([-1, 1, -1, 1])
    image, axes = Volume(slab.image.data, turn @ slab.image.affine), turn[:3, :3] @ slab.table_axes
    scan = replace(
        slab, image=image, gradients=slab.gradients.turned(turn[:3, :3]), table_axes=axes
    )
    lifted(scan, "lies upside down, so left and right", "--trust-header")


@pytest.mark.parametrize("name", REAL[1:])
def test_each_find_posture_is_named_and_a_tilted_head_is_none(data, name):
    tensors = real(data, name)[2]

    def posture(matrix):
        inside = Volume(tensors.inside.data, matrix @ tensors.inside.affine)
        return find_posture(Tensors(inside, tensors.values, matrix[:3, :3] @ tensors.vectors))

    assert posture(np.diag([-1, 1, -1, 1])) == "upside down"
    assert posture(np.diag([1, -1, 1, 1])) == "back to front"
    assert posture(np.diag([1, -1, -1, 1])) == "upside down and back to front"
    assert posture(rigid([35, 0, 0], [0, 0, 0])) in (None, "upright")
    assert posture(rigid([0, 0, 80], [0, 0, 0])) in (None, "upright")


def test_the_snr_is_that_of_the_phantoms_noise():
    scan, mask, _ = fitted()
    snr = correct_scan(
        with_values(scan, scan.image.data.copy()), TrackingSettings(), mask
    ).quality.snr
    assert snr == pytest.approx(np.median(scan.b0.data[mask.data]) / 14, rel=0.15)
