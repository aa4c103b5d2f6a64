"""Which voxels an image marks."""

import numpy as np
import pytest
from scipy import ndimage

import fibseg
from fibseg import FibsegWarning, Region, Volume
from fibseg._base.errors import MissingFact
from fibseg.data.masks import marked
from fibseg.io.images import load_mask, load_volume, save_volume

RADII = np.linalg.norm(np.indices((60, 60, 60)).T - 30, axis=-1)
BALL = RADII <= 10
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=BALL.shape), 2)
T_MAP = 8 * np.exp(-((RADII / 10) ** 2)) + NOISE / NOISE.std()


def interpolated(values, order=1):
    return ndimage.shift(values.astype(float), (0.4, 0.3, 0.25), order=order)


@pytest.mark.parametrize(
    "values",
    [
        1 / (1 + np.exp((RADII - 10) / 3)),
        0.9 * ndimage.gaussian_filter(BALL.astype(float), 1),
        np.rint(255 / (1 + np.exp(RADII - 10))).astype(np.uint8),
        np.rint(100 * ndimage.gaussian_filter(BALL.astype(float), 1)).astype(np.int16),
        interpolated(BALL),
        interpolated(BALL, order=3),
        interpolated(4 * BALL),
        np.rint(interpolated(255 * BALL)).astype(np.uint8),
        np.rint(interpolated(1000 * BALL)).astype(np.int16),
        interpolated(BALL + 1.0 * (RADII <= 6)),
    ],
)
def test_probabilities_and_interpolated_masks_are_cut_at_one_half(values):
    with pytest.warns(FibsegWarning, match="cut at one half"):
        mask = Region(Volume(values, np.eye(4))).shape.data
    assert mask.sum() == pytest.approx(BALL.sum(), rel=0.1)
    assert RADII[mask].max() < 11


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [
        BALL * 255,
        BALL * 0.3,
        np.digitize(RADII, [4, 7, 10]) % 3,
        BALL * (1000 + np.indices(BALL.shape)[0] // 5),
    ],
)
def test_masks_and_labels_keep_every_voxel(values):
    assert np.array_equal(marked(Volume(values, np.eye(4)), "mask").data, values)


@pytest.mark.parametrize(
    "values",
    [
        T_MAP,
        T_MAP * (T_MAP > 3),
        np.rint(100 * T_MAP).clip(0),
        0.3 * np.exp(-RADII),
        np.rint(255 - RADII),
    ],
)
def test_any_other_image_needs_a_threshold(values):
    with pytest.raises(MissingFact, match=r"neither a mask nor a probability.*--mask-threshold"):
        Region(Volume(values, np.eye(4)))


def test_a_threshold_makes_a_mask_of_a_t_map(tmp_path):
    save_volume(Volume(T_MAP, np.eye(4)), file := tmp_path / "t.nii.gz")
    with pytest.warns(FibsegWarning, match=r"t\.nii\.gz: is cut at the threshold"):
        assert np.array_equal(load_mask(file, threshold=3.1).data, T_MAP.astype("f4") >= 3.1)
        assert np.array_equal(load_mask(file, threshold=-2).data, T_MAP.astype("f4") <= -2)
    with pytest.raises(fibseg.InputError, match="no voxel reaches 50"):
        load_mask(file, threshold=50)


def test_real_labels_and_images_are_told_apart(data):
    for name in ("glioma/labels.nii.gz", "atlas/CerebrA.nii.gz"):
        labels = load_volume(data / name)
        assert marked(labels, name) is labels
    with pytest.raises(MissingFact):
        load_mask(data / "glioma/flair.nii.gz")
