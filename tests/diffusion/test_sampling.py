import numpy as np
import pytest
from scipy import ndimage

from fibseg.diffusion._sampling import interpolate
from fibseg.diffusion.mask import _median_of_27

IMAGE = np.random.default_rng(0).random((5, 6, 7), np.float32)
STORED = [IMAGE, np.asfortranarray(IMAGE), np.asfortranarray(IMAGE[::-1])[::-1]]


@pytest.mark.parametrize("image", STORED, ids=["C", "Fortran", "flipped"])
def test_values_and_medians_are_scipys_however_the_image_is_stored(image):
    voxels = np.random.default_rng(1).uniform(-1, 7, (3, 200)).astype(np.float32)
    expected = ndimage.map_coordinates(IMAGE, voxels, order=1, mode="nearest")
    np.testing.assert_allclose(interpolate(image, voxels)[0], expected, atol=1e-6)
    np.testing.assert_array_equal(_median_of_27(image), ndimage.median_filter(IMAGE, 3))
