from dataclasses import replace

import numpy as np

from fibseg import Volume
from fibseg.data.volume import Grid
from fibseg.diffusion.preprocessing import correct_motion, denoise, estimate_motion
from fibseg.diffusion.tensors import fit_tensors
from tests.scans import fitted, mean_shift, phantom, real, rigid


def first_volumes(scan, volumes):
    image = Volume(scan.image.data[..., volumes].astype(np.float32), scan.image.affine)
    return replace(scan, image=image, gradients=scan.gradients.take(volumes))


def move(scan, volume, motion):
    """Move the head in one volume. It then meets the scanner's vector at another angle."""
    grid, values = scan.image.grid, scan.image.data[..., volume]
    seen = Grid(grid.shape, np.linalg.inv(motion) @ grid.affine)
    values[...] = Volume(values, grid.affine).resampled(seen, order=3).data
    scan.gradients.vectors[volume] = motion[:3, :3] @ scan.gradients.vectors[volume]


def test_motion_is_undone_in_the_images_and_in_the_vectors():
    volumes = [0, 1, 4, 8, 11, 15, 18, 22, 24]
    still, scan = (first_volumes(phantom().scan, volumes) for _ in range(2))
    move(scan, 2, rigid([8, 0, 3], [2, -1, 0]))
    move(scan, 6, rigid([0, -3, 9], [0, 3, -2]))
    corrected = correct_motion(scan)

    def vector_error(other):
        return np.degrees(np.linalg.norm(other.gradients.vectors - still.gradients.vectors, axis=1))

    assert vector_error(scan)[[2, 6]].min() > 4
    assert vector_error(corrected).max() < 0.5
    bundles = Volume(phantom().labels.data > 0, still.image.affine)
    true, *others = (fit_tensors(each, bundles).fa for each in (still, scan, corrected))
    before, after = (np.abs(fa - true).mean() for fa in others)
    assert after < before / 3


def test_motion_is_found_in_a_real_scan(data):
    whole, mask, _ = real(data, "toshiba_ortho_12dir")
    scan, motion = first_volumes(whole, [0, 1, 2, 3, 4, 5, 6, 6]), rigid([3, -2, 2], [1, 3, -2])
    move(scan, 7, motion)
    found = estimate_motion(scan)
    brain = mask.grid.to_world(np.argwhere(mask.data))
    assert mean_shift(np.linalg.inv(found[6]) @ found[7] @ motion, brain) < 0.4
    assert max(mean_shift(matrix, brain) for matrix in found[:7]) < 1.5


def test_denoising_brings_a_noisy_scan_nearer_to_the_clean_one():
    scan, mask, _ = fitted()
    part = np.s_[2:30, 30:52, 30:38]
    clean, inside = scan.image.data[part], mask.data[part]
    noisy = clean + np.random.default_rng(0).normal(0, 80, clean.shape)
    noisy[15, 10, 4, 3] = np.nan
    result = denoise(replace(scan, image=Volume(noisy, mask.affine)), Volume(inside, mask.affine))
    assert np.sqrt(np.mean((result.image.data - clean)[inside] ** 2)) < 40
    np.testing.assert_allclose(result.image.data[~inside], noisy[~inside], rtol=1e-6)
