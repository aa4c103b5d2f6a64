"""A lesion that is drawn on a few slices becomes the solid that was meant, and no other changes."""

import numpy as np
import pytest

from fibseg import Volume
from fibseg.io.images import load_volume
from fibseg.tracts.voxels import cropped
from fibseg.tracts.wafers import filled, is_one_wafer
from tests.scans import rigid

PLACES = np.moveaxis(np.indices((41, 41, 41)), 0, -1) - 20.0
BALL = np.linalg.norm(PLACES, axis=-1) <= 16


def slices(heights, normal=(0, 0, 1), thickness=1):
    levels = PLACES @ normal
    return BALL & np.any([np.abs(levels - h) <= thickness / 2 for h in heights], axis=0)


def solid(drawn):
    return filled(Volume(drawn, np.eye(4))).data


@pytest.mark.parametrize(
    ("normal", "thickness"),
    [((0, 0, 1), 1), ((1, 0, 0), 1), ((0, 1, 0), 3), (rigid([20, 10, 0], [0] * 3)[2, :3], 1.4)],
)
def test_three_parallel_slices_are_filled_between(normal, thickness):
    result = solid(slices([-12, 0, 12], normal, thickness))
    meant = BALL & (np.abs(PLACES @ normal) <= 12)
    assert (result & meant).sum() > 0.8 * meant.sum()  # two cones hold 0.88 of this part of a ball
    assert (result & ~BALL).sum() < 0.02 * BALL.sum()


@pytest.mark.parametrize("order", [(-12, 0, 12), (-12, 12, 0)])
def test_slices_that_are_drawn_one_by_one_give_the_same_solid(order):
    result = np.zeros_like(BALL)
    for height in order:
        result = solid(result | slices([height]))
    at_once = solid(slices(order))
    assert (result ^ at_once).sum() < 0.05 * at_once.sum()


def test_one_slice_in_each_view_is_filled_to_their_hull():
    result = solid(np.any([slices([0], normal) for normal in np.eye(3)], axis=0))
    assert result[BALL].mean() > 0.75 and not result[~BALL].any()


def test_whole_lesions_stay_as_they_are(data):
    labels = load_volume(data / "glioma/labels.nii.gz")
    shell = BALL & (np.linalg.norm(PLACES, axis=-1) > 15)
    two = np.linalg.norm(np.abs(PLACES) - [0, 0, 12], axis=-1) < 6
    apart = slices([-5]) & (PLACES[..., 0] < -8) | slices([5]) & (PLACES[..., 0] > 8)
    masks = [Volume(mask, np.eye(4)) for mask in (BALL, shell, two, apart)]
    masks += [Volume(BALL[:, :, ::5], np.diag([1, 1, 5, 1]))]
    masks += [Volume(np.isin(labels.data, n), labels.affine) for n in (1, 2, 4, [1, 4], [1, 2, 4])]
    for mask in map(cropped, masks):
        assert filled(mask) is mask
        assert not is_one_wafer(mask)
    assert is_one_wafer(Volume(slices([0]), np.eye(4)))
