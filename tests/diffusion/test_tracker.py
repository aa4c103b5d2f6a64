import numpy as np
import pytest

from fibseg import InputError, Sphere, Volume
from fibseg._base.progress import Cancelled, listening
from fibseg.diffusion.settings import TrackingSettings
from fibseg.diffusion.tensors import Tensors
from fibseg.diffusion.tracker import track_fibers
from fibseg.tracts.mcpd import distance_matrix, resample
from tests.scans import LAS, LOWER, MAIN, SHAPE, fitted, phantom, real, rigid

CROSSING = "Arcuate fasciculus left", "Frontal aslant tract left"


def track(region=None, tensors=None, **settings):
    return track_fibers(tensors or fitted()[2], TrackingSettings(**settings), region)


def steps_of(fibers):
    return [np.diff(line, axis=0) for line in fibers]


def test_the_phantom_s_bundles_are_tracked_from_end_to_end():
    fibers, truth = track(fibers=1500), phantom().fibers
    bundles = phantom().bundles_of(fibers)
    for index, (name, numbers) in enumerate(truth.groups.items()):
        if name in CROSSING:  # one tensor cannot hold two directions
            continue
        found, true = fibers.take(bundles == index), truth.take(numbers)
        assert len(found) > 30
        assert np.median(found.lengths) == pytest.approx(np.median(true.lengths), rel=0.08)
        distances = distance_matrix(resample(found, 60), resample(true, 60)).min(axis=1)
        assert np.median(distances) < 1.5


def test_a_few_fibers_are_a_fair_sample():
    on_the_left = [line[:, 0].mean() < 0 for line in track(fibers=100)]
    assert 35 < sum(on_the_left) < 75


SHEAR = np.eye(4) + 0.2 * np.eye(4, k=1)


@pytest.mark.parametrize("frame", [np.eye(4), rigid([20, -35, 50], [3, 4, 5]), SHEAR])
def test_fibers_follow_the_exact_direction_in_uneven_oblique_voxels(frame):
    affine = frame @ LAS @ np.diag([0.7, 1, 1.6, 1])
    tensor, mask = Volume(np.tile(LOWER, (*SHAPE, 1)), affine), Volume(np.ones(SHAPE), affine)
    fibers = track(tensors=Tensors.from_image(tensor, mask), fibers=50, step=0.5)
    steps = np.concatenate(steps_of(fibers))
    assert len(fibers) == 50
    assert np.abs(np.cross(steps, MAIN)).max() < 1e-4
    np.testing.assert_allclose(
        np.linalg.norm(steps, axis=1), 0.5, rtol=0.1 if frame is SHEAR else 1e-4
    )
    assert tensor.grid.contains(fibers.points).all()


@pytest.mark.parametrize("step", [0.4, 1.5])
def test_every_limit_holds_on_a_real_scan(data, step):
    tensors = real(data, "toshiba_oblique_12dir")[2]
    limits = {"fa_stop": 0.3, "angle": 20, "min_length": 30.5, "max_length": 60.5}
    fibers = track(tensors=tensors, fibers=1000, step=step, **limits)
    assert len(fibers) == 1000
    assert 30.5 <= fibers.lengths.min() < 30.5 + step
    assert 60.5 - step < fibers.lengths.max() <= 60.5
    assert 0.3 - 1e-5 < tensors.image(tensors.fa).sample(fibers.points).min() < 0.31
    cosines = np.concatenate([(s[1:] * s[:-1]).sum(axis=1) for s in steps_of(fibers)]) / step**2
    assert cosines.min() > np.cos(np.radians(20.01))


def test_the_seed_alone_decides_the_fibers(monkeypatch):
    monkeypatch.setenv("FIBSEG_THREADS", "1")
    first = track(fibers=3000, seed=7)
    monkeypatch.setenv("FIBSEG_THREADS", "3")
    np.testing.assert_array_equal(track(fibers=3000, seed=7).points, first.points)
    np.testing.assert_array_equal(track(fibers=5, seed=7)[4], first[4])
    assert not np.array_equal(track(fibers=5, seed=8)[4], first[4])


@pytest.mark.parametrize("radius", [0.5, 7])
def test_fibers_start_in_the_sphere(radius):
    center = (-44, -22, 25)
    fibers = track(Sphere(center, radius), fibers=100)
    assert {phantom().names[i] for i in phantom().bundles_of(fibers)} == {"Arcuate fasciculus left"}
    assert len(fibers) == 100
    assert max(np.linalg.norm(line - center, axis=1).min() for line in fibers) <= radius + 1e-4


def test_fibers_start_in_a_mask_on_another_grid():
    index = phantom().names.index("Corticospinal tract right")
    labels = phantom().labels.resampled(phantom().t1.grid, order=0)
    fibers = track(Volume(labels.data == index + 1, labels.affine), fibers=100)
    assert (phantom().bundles_of(fibers) == index).sum() == 100


def test_tracking_can_be_cancelled():
    def cancel(stage, done):
        if done > 0:
            raise Cancelled

    with listening(cancel), pytest.raises(Cancelled):
        track(fibers=1_000_000)


def test_too_many_points_are_refused_early():
    with pytest.raises(InputError, match="limit of 1,000,000,000 points"):
        track(fibers=5_000_000, step=0.3)


@pytest.mark.parametrize(
    "settings",
    [
        {"fibers": 0},
        {"fibers": 1.5},
        {"fibers": True},
        {"seed": -1},
        {"step": float("nan")},
        {"angle": "45"},
        {"denoise": "no"},
        {"min_length": 300},
        {"fibres": 10},
    ],
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        TrackingSettings(**settings)
