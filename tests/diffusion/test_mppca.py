from dataclasses import replace

import numpy as np
from dipy.denoise.localpca import mppca

from fibseg import Volume
from fibseg.diffusion.mppca import denoise
from tests.scans import fitted


def test_with_a_patch_at_every_voxel_it_is_dipys():
    scan, mask, _ = fitted()
    values = scan.image.data[15:50, 35:42, 30:38].astype(np.float32)
    expected = mppca(values, patch_radius=2)
    everywhere = Volume(np.ones(values.shape[:3], bool), mask.affine)
    result = denoise(replace(scan, image=Volume(values, mask.affine)), everywhere, spacing=1)
    np.testing.assert_allclose(result.image.data, expected, rtol=1e-4)


def test_denoising_brings_a_noisy_scan_nearer_to_the_clean_one():
    scan, mask, _ = fitted()
    part = np.s_[2:30, 30:52, 30:38]
    clean, inside = scan.image.data[part], mask.data[part]
    noisy = clean + np.random.default_rng(0).normal(0, 80, clean.shape)
    noisy[15, 10, 4, 3] = np.nan
    result = denoise(replace(scan, image=Volume(noisy, mask.affine)), Volume(inside, mask.affine))
    assert np.sqrt(np.mean((result.image.data - clean)[inside] ** 2)) < 40
    np.testing.assert_allclose(result.image.data[~inside], noisy[~inside], rtol=1e-6)
