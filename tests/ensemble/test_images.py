import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from fibseg import InputError, ensemble
from fibseg.ensemble._images import super_pixels
from fibseg.ensemble.segmenters import segmenters_for


def scene(axes):
    truth = np.zeros((30,) * axes, int)
    truth[4:14, 3:27], truth[18:27, 3:18] = 1, 2
    return truth


def spoilt(truth, count=7):
    """Each segmentation has its own names for the objects, and its own wrong patch."""
    images = []
    for number in range(count):
        image = truth.copy()
        image[4 * number : 4 * number + 3, 8:15] = number % 3
        images.append(np.array([0, 1 + number, 20 - number])[image])
    return images


@given(seed=st.integers(0, 999), axes=st.integers(2, 3), step=st.sampled_from([1, 2**30]))
def test_super_pixels_are_the_connected_sets_of_equal_labels(seed, axes, step):
    images = step * np.random.default_rng(seed).integers(0, 2, (4, *(6,) * axes))
    expected = np.zeros(images.shape[1:], int)
    for row in np.unique(images.reshape(4, -1), axis=1).T:
        parts = ndimage.label((np.moveaxis(images, 0, -1) == row).all(axis=-1))[0]
        expected += np.where(parts > 0, parts + expected.max(), 0)
    found = super_pixels(list(images))
    assert found.min() == 0 and found.max() + 1 == expected.max()
    assert len(set(zip(found.flat, expected.flat, strict=True))) == expected.max()


@pytest.mark.parametrize("method", ensemble.methods())
def test_every_method_combines_images(method):
    truth = scene(2)
    labels = ensemble.combine_segmentations(spoilt(truth), method).labels
    assert labels.shape == truth.shape
    # A balanced cut cannot give regions of such different sizes.
    least = 0 if method in ("cspa", "hgpa") else 0.85
    assert adjusted_rand_score(truth.ravel(), labels.ravel()) > least


@pytest.mark.parametrize("axes", [2, 3])
def test_the_consensus_mends_every_input_and_keeps_the_background_0(axes):
    truth = scene(axes)
    assert np.array_equal(ensemble.combine_segmentations(spoilt(truth)).labels, truth)


def named_scene():
    """The smaller region has the lower value."""
    return np.array([0, 41, 3])[scene(2)]


@pytest.mark.parametrize("method", ["auto", "boem", "eac-al", "mcla"])
def test_values_on_which_the_inputs_agree_are_kept(method):
    images = [np.roll(named_scene(), step, axis=1) for step in (-1, 0, 0, 0, 1)]
    labels = ensemble.combine_segmentations(images, method, n_clusters=3).labels
    assert np.array_equal(labels, named_scene())


def test_one_input_with_exchanged_or_fewer_values_changes_nothing():
    truth = named_scene()
    for odd in (np.array([0, 3, 41])[scene(2)], truth * (truth == 41)):
        assert np.array_equal(ensemble.combine_segmentations([odd, truth, truth]).labels, truth)


def test_disputed_pixels_do_not_join_a_small_structure():
    images = [named_scene() for _ in range(4)]
    for number, image in enumerate(images):
        image[0, :2], image[28:, 20:] = 7, (0, 3, 41, 41)[number]
    labels = ensemble.combine_segmentations(images).labels
    assert (labels == 7).sum() == 2 and (labels[28:, 20:] == 41).all()
    weighted = ensemble.combine_segmentations(images, weights=[1, 3, 1, 1]).labels
    assert (weighted[28:, 20:] == 3).all()


def test_a_further_region_takes_a_value_that_no_input_uses():
    images = [named_scene() for _ in range(3)]
    images[0][4:14, 3:8] = 0
    labels = ensemble.combine_segmentations(images, n_clusters=4).labels
    assert labels[[0, 20, 5, 5], [0, 5, 20, 5]].tolist() == [0, 3, 41, 42]


def test_small_masks_come_out_as_their_majority():
    mask = np.zeros((8, 12, 16), bool)
    mask[2:6, 2:8, 1:6] = True
    masks = [np.roll(mask, 1, axis) for axis in range(3)]
    assert np.array_equal(ensemble.combine_segmentations(masks).labels, sum(masks) >= 2)


def test_super_pixels_count_by_their_area():
    images = ensemble.generate_segmentations(np.random.default_rng(0).random((40, 40)), low=5)
    by_pixel = np.column_stack([image.ravel() for image in images])
    labels = ensemble.combine_segmentations(images, "bok").labels
    assert adjusted_rand_score(labels.ravel(), ensemble.consensus(by_pixel, "bok")) == 1


@pytest.mark.parametrize(("shade", "like"), [(0.1, 0), (0.9, 9)])
def test_a_small_super_pixel_joins_the_neighbour_nearest_in_colour(shade, like):
    stripes = np.repeat([[1] * 5 + [2] + [3] * 4], 4, axis=0)
    image = np.array([0, 0, shade, 1])[stripes]
    labels = ensemble.combine_segmentations([stripes] * 2, image=image, min_size=5).labels
    assert labels[0, 5] == labels[0, like] and len(np.unique(labels)) == 2


def test_links_between_pixels():
    images, number = spoilt(scene(2)), np.arange(900).reshape(30, 30)
    labels = ensemble.combine_segmentations(
        images, must_link=[(number[7, 20], number[24, 4])], cannot_link=[(0, number[1, 10] + 360)]
    ).labels
    assert (labels[4:12, 16:27] == labels[24, 4]).all() and labels[0, 0] != labels[13, 10]
    with pytest.raises(InputError, match="no segmentation has a border"):
        ensemble.combine_segmentations(images, cannot_link=[(0, 1)])


def test_a_missing_label_is_no_vote_and_unlabelled_pixels_are_0():
    truth = scene(2) + 1
    images = [truth.copy() for _ in range(3)]
    images[0][:, :12] = images[1][:, 20:] = -1
    for image in images:
        image[-1] = -1
    labels = ensemble.combine_segmentations(images).labels
    assert np.array_equal(labels[:-1], truth[:-1]) and not labels[-1].any()


@pytest.mark.parametrize(
    ("axes", "name"), [(n, name) for n in (2, 3) for name in segmenters_for(n)]
)
def test_generated_segmentations_follow_the_objects(axes, name):
    truth = ndimage.zoom(scene(axes), 5 - axes, order=0)
    image = truth + np.random.default_rng(0).normal(0, 0.05, truth.shape)
    images = ensemble.generate_segmentations(image, algorithm=name, n_segmentations=3)
    labels = ensemble.combine_segmentations(images, "boem", image=image).labels
    purity = sum(np.bincount(truth[labels == region]).max() for region in np.unique(labels))
    assert purity / truth.size > 0.85 and labels.max() < truth.size / 50


def test_refusals():
    with pytest.raises(InputError, match="one shape"):
        ensemble.combine_segmentations([scene(2), scene(3)])
    with pytest.raises(InputError, match="segmentation 1 must hold whole numbers"):
        ensemble.combine_segmentations([scene(2), scene(2) / 3])
    with pytest.raises(InputError, match="cannot segment a 3D image"):
        ensemble.generate_segmentations(scene(3), algorithm="felzenszwalb")
    with pytest.raises(InputError, match="one value only"):
        ensemble.generate_segmentations(np.ones((9, 9)))
