import shutil
import subprocess
from functools import cache

import nibabel as nib
import numpy as np
import pytest
from dipy.core.geometry import cart2sphere
from dipy.reconst.csdeconv import csdeconv
from dipy.reconst.shm import real_sh_tournier
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from fibseg import InputError, Sphere, Volume
from fibseg.data.gradients import Gradients
from fibseg.data.scan import Scan
from fibseg.diffusion.deconvolution import deconvolved
from fibseg.diffusion.orientations import Orientations, fit_orientations, harmonics
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tensors import fit_tensors
from fibseg.diffusion.tracker import orientation_shortfall, track_orientations
from tests.scans import directions

FIRST, SECOND = np.array([[2, 3, 6], [3, -6, 2]]) / 7
SHAPE = (22, 22, 22)
AXES = Rotation.from_rotvec([0.2, 0.4, -0.3]).as_matrix() * [-2.5, 2.5, 2.5]
AFFINE = from_matvec(AXES, -AXES @ np.full(3, 10.5))


@cache
def crossing(shells=(1000,), count=30):
    """Two noisy bundles that cross at the origin, on an oblique grid, in isotropic tissue."""
    bvals = np.r_[0.0, np.repeat(shells, count)]
    vectors = np.vstack([np.zeros(3), directions(len(bvals) - 1)])
    places = Volume(np.zeros(SHAPE), AFFINE).grid.to_world(np.moveaxis(np.indices(SHAPE), 0, -1))
    within = [np.linalg.norm(np.cross(places, axis), axis=-1) < 7 for axis in (FIRST, SECOND)]
    signal = sum(
        inside[..., None] * np.exp(-bvals * (0.3e-3 + 1.3e-3 * (vectors @ axis) ** 2))
        for inside, axis in zip(within, (FIRST, SECOND), strict=True)
    )
    bundles = np.sum(within, axis=0)[..., None]
    signal = np.where(bundles, signal / bundles.clip(1), np.exp(-bvals * 0.75e-3))
    signal = np.abs(signal + np.random.default_rng(0).normal(0, 0.03, signal.shape))
    scan = Scan(Volume(signal.astype("f4"), AFFINE), Gradients(bvals, vectors), np.eye(3))
    mask = Volume(np.ones(SHAPE, bool), AFFINE)
    return fit_orientations(scan, mask, fit_tensors(scan, mask))


@pytest.mark.parametrize("scheme", [((1000,), 30), ((1000, 3000), 25)])
def test_a_crossing_has_two_lobes_and_parallel_fibers_peak_at_about_one(scheme):
    between = (FIRST + SECOND) / np.sqrt(2)
    ways = np.array([FIRST, SECOND, between])
    first, second, dip = crossing(*scheme).amplitudes(np.zeros((3, 3)), ways)
    assert min(first, second) > 0.3
    assert dip < min(first, second) / 2
    first, second, _ = crossing(*scheme).amplitudes(np.tile(18 * FIRST, (3, 1)), ways)
    assert first == pytest.approx(1, abs=0.25)
    assert second < 0.05


def test_noise_gives_no_orientations():
    far = 18 * np.cross(FIRST, SECOND) + np.random.default_rng(0).uniform(-4, 4, (200, 3))
    assert crossing().peak.sample(far).max() < 0.05
    region, settings = Sphere(tuple(far.mean(axis=0)), 3), TrackingSettings(fibers=10)
    assert not len(track_orientations(crossing(), settings, region))
    assert "seed region" in orientation_shortfall(crossing(), settings, region)


@pytest.mark.skipif(not shutil.which("sh2peaks"), reason="needs MRtrix3")
def test_mrtrix_reads_the_same_directions_from_the_image(tmp_path):
    nib.save(nib.Nifti1Image(crossing().image.data, AFFINE), tmp_path / "fod.nii")
    command = ["sh2peaks", "-quiet", "-num", "1", "fod.nii", "peaks.nii"]
    subprocess.run(command, cwd=tmp_path, check=True)
    image = nib.load(tmp_path / "peaks.nii")
    peaks = Volume(image.get_fdata(), image.affine)
    for axis in (FIRST, SECOND):
        peak = peaks.data[tuple(np.rint(peaks.grid.to_voxels(18 * axis)).astype(int))]
        assert abs(peak @ axis) / np.linalg.norm(peak) > np.cos(np.radians(5))


@pytest.mark.parametrize(("probabilistic", "share"), [(False, 0.9), (True, 0.4)])
@pytest.mark.parametrize("count", [30, 15])
def test_fibers_run_straight_through_the_crossing(probabilistic, share, count):
    settings, region = TrackingSettings(fibers=200), Sphere(tuple(18 * FIRST), 3)
    orientations = Orientations(crossing((1000,), count).image)
    fibers = track_orientations(orientations, settings, region, probabilistic=probabilistic)
    assert np.mean([(line @ FIRST).min() < -15 for line in fibers]) >= share
    steps = np.diff(fibers[0], axis=0)
    np.testing.assert_allclose(np.linalg.norm(steps, axis=1), settings.step, rtol=1e-3)
    assert (steps[1:] * steps[:-1]).sum(axis=1).min() >= np.cos(np.radians(settings.angle)) - 1e-3


def test_the_seed_decides_the_fibers_and_the_threads_do_not(monkeypatch):
    def points(threads, seed):
        monkeypatch.setenv("FIBSEG_THREADS", str(threads))
        settings = TrackingSettings(fibers=2500, seed=seed)
        return track_orientations(crossing(), settings, probabilistic=True).points

    np.testing.assert_array_equal(points(1, 0), points(3, 0))
    assert not np.array_equal(points(1, 0)[:10], points(1, 1)[:10])


def test_another_image_is_refused():
    with pytest.raises(InputError, match="28 or 45 volumes"):
        Orientations(Volume(np.zeros((2, 2, 2, 6)), np.eye(4)))


def test_the_harmonics_and_the_deconvolution_are_dipy_s():
    vectors, random = directions(30), np.random.default_rng(0)
    basis = real_sh_tournier(6, *cart2sphere(*vectors.T)[1:], legacy=False)[0]
    np.testing.assert_allclose(harmonics(3 * vectors, 6), basis, atol=1e-9)
    design = basis * np.repeat([1, -0.4, 0.12, -0.03], [1, 5, 9, 13])
    axes = Rotation.from_rotvec(random.normal(size=(40, 3))).as_matrix()[:, :2]
    signals = np.exp(-1.5 * (axes @ vectors.T) ** 2).sum(axis=1) + random.normal(0, 0.02, (40, 30))
    constraint, normal = 0.2 * harmonics(directions(150), 6), design.T @ design + np.eye(28) / 100
    theirs = [csdeconv(signal, design, constraint, P=normal)[0] for signal in signals]
    np.testing.assert_allclose(deconvolved(signals, design, normal, constraint), theirs, atol=0.01)


@cache
def wet_slab(noise=0.015):
    """Fibers along z, with balls of oedema at x = -25, fluid at 0, and a solid mass at 25."""
    bvals, vectors = np.r_[0.0, [1000] * 30], np.vstack([np.zeros(3), directions(30)])
    affine = from_matvec(2.5 * np.eye(3), [-47.5, -22.5, -22.5])
    mask = Volume(np.ones((39, 19, 19), bool), affine)
    places = mask.grid.to_world(np.moveaxis(np.indices(mask.grid.shape), 0, -1))
    oedema, fluid, mass = (
        np.linalg.norm(places - [x, 0, 0], axis=-1, keepdims=True) < radius
        for x, radius in ((-25, 14), (0, 7), (25, 12))
    )
    water = 0.6 * oedema + fluid
    tissue = np.exp(-bvals * np.where(mass, 1.1e-3, 0.5e-3 + 0.8e-3 * vectors[:, 2] ** 2))
    signal = (1 - water) * tissue + 2.5 * water * np.exp(-bvals * 3e-3)
    signal = np.abs(signal + np.random.default_rng(0).normal(0, noise, signal.shape))
    scan = Scan(Volume(signal.astype("f4"), affine), Gradients(bvals, vectors), np.eye(3))
    return fit_orientations(scan, mask, fit_tensors(scan, mask))


def test_fibers_in_oedema_keep_their_amplitude_and_fluid_or_a_mass_has_none():
    places = np.array([[-25.0, 0, 0], [0, 0, 0], [25, 0, 0], [0, 18, 18]])
    along, across = (
        wet_slab().amplitudes(places, np.tile(way, (4, 1))) for way in np.eye(3)[[2, 0]]
    )
    assert along[0] == pytest.approx(along[3], rel=0.25)
    assert max(*along[1:3], *across) < 0.08
    water = wet_slab().free_water
    shares = water.data[tuple(np.rint(water.grid.to_voxels(places)).astype(int).T)]
    np.testing.assert_allclose(shares[[0, 1, 3]], [[0, 0.6], [1, 0], [0, 0]], atol=0.1)


def test_the_error_of_a_direction_grows_with_the_noise_and_in_oedema():
    places = np.array([[0.0, 18, 18], [-25, 0, 0]])
    usual, in_oedema = wet_slab().error.sample(places)
    assert in_oedema > 1.3 * usual
    assert wet_slab(0.05).error.sample(places)[0] > 1.5 * usual
