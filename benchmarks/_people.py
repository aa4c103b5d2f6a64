"""Simulated people: the phantom with another shape, pose, tissue and noise for each."""

from functools import cache

import numpy as np
from scipy import ndimage, spatial
from scipy.spatial.transform import Rotation

from fibseg.data.volume import Volume
from fibseg.io.gradients import save_gradients
from fibseg.io.images import save_volume
from fibseg.tracts.positions import even_course
from fibseg_samples.phantom import make_phantom

_DROP, _DROP_SD_MM = 0.4, 4  # the share of the anisotropy that is lost, and over what stretch
_NOISE = 20

phantom = cache(make_phantom)


def true_course(name):
    """Return the 100 positions of one of the phantom's tracts, from the fibers it is drawn from."""
    fibers = phantom().fibers
    return even_course(np.mean(list(fibers.take(fibers.groups[name])), axis=0))


def write_person(study, number, drops=None):
    """Add one person to a BIDS study. ``drops`` gives a position by the name of its tract."""
    scan, random = phantom().scan, np.random.default_rng(number)
    grid, weighted = scan.image.grid, ~scan.gradients.is_b0

    def varying(between_people, within_one):
        """Return a smooth field about zero, with these two standard deviations."""
        coarse = random.normal(size=(9, 10, 8))
        field = ndimage.zoom(coarse, np.divide(grid.shape, coarse.shape), order=1)
        return random.normal(0, between_people) + within_one * field / field.std()

    signal = scan.image.data.astype(np.float32).clip(1)
    b0 = signal[..., ~weighted].mean(axis=3, keepdims=True)
    decay = np.log(b0 / signal[..., weighted])
    mean = decay.mean(axis=3, keepdims=True)
    anisotropy, diffusivity = 1 + varying(0.03, 0.03), 1 + varying(0.02, 0.02)
    for name, position in (drops or {}).items():
        anisotropy *= 1 - _DROP * _around(name, position)
    decay = diffusivity[..., None] * (mean + anisotropy[..., None] * (decay - mean))
    signal[..., weighted] = b0 * np.exp(-decay)

    places = np.indices(grid.shape).astype(float)
    for axis, size in enumerate(grid.shape):
        stretch = random.uniform(0, 0.08) * (places[axis] - size / 2)
        places[axis] += stretch + varying(1, 1) / grid.voxel_size[axis]
    volumes = [ndimage.map_coordinates(v, places, order=1) for v in np.moveaxis(signal, 3, 0)]
    real, imaginary = _NOISE * random.standard_normal((2, *signal.shape), np.float32)
    data = np.rint(np.hypot(np.stack(volumes, axis=3) + real, imaginary)).astype(np.int16)

    # The table is in the image's axes, so it turns with the head.
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", random.uniform(-15, 15, 3), degrees=True).as_matrix()
    pose[:3, 3] = random.uniform(-20, 20, 3)
    stem = study / f"sub-{number:02}" / "dwi" / f"sub-{number:02}_dwi"
    save_volume(Volume(data, pose @ grid.affine), stem.with_suffix(".nii"))
    save_gradients(
        scan.gradients, stem.with_suffix(".bval"), stem.with_suffix(".bvec"), grid.affine
    )


def _around(name, position):
    """Return an image that is 1 across a tract at this position, and fades along the tract."""
    labels, course = phantom().labels, true_course(name)
    inside = ndimage.binary_dilation(labels.data == phantom().names.index(name) + 1)
    nearest = spatial.KDTree(course).query(labels.grid.to_world(np.argwhere(inside)))[1]
    along_mm = (nearest - position) * np.linalg.norm(course[1] - course[0])
    image = np.zeros(inside.shape)
    image[inside] = np.exp(-((along_mm / _DROP_SD_MM) ** 2) / 2)
    return image
