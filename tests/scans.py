"""Scans for tests: a tiny one with one known tensor, the phantom, and the real ones."""

from dataclasses import replace
from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from fibseg.data.gradients import Gradients
from fibseg.data.volume import Grid, Volume
from fibseg.diffusion.mask import brain_mask
from fibseg.diffusion.tensors import fit_tensors
from fibseg.io.scans import load_scan
from fibseg_samples.phantom import make_phantom

REAL = ["philips_32dir", "siemens_sagittal_20dir", "toshiba_oblique_12dir", "toshiba_ortho_12dir"]
LAS = from_matvec(np.diag([-2.0, 2, 2]), [20, -18, -15])
SHAPE = (20, 18, 16)

MAIN = np.array([2, 3, 6]) / 7  # no flip or swap leaves it as it is
EIGENVALUES = np.array([1.6e-3, 0.5e-3, 0.3e-3])
_AXES = np.array([MAIN, np.array([3, -6, 2]) / 7, np.array([6, 2, -3]) / 7]).T
TENSOR = _AXES @ np.diag(EIGENVALUES) @ _AXES.T
LOWER = TENSOR[np.tril_indices(3)]


def directions(count, seed=0):
    return Rotation.random(count, rng=np.random.default_rng(seed)).apply([0, 0, 1])


BVALS = np.r_[0.0, np.full(12, 1000)]
BVECS = np.vstack([np.zeros(3), directions(12)])


def signal(bvals=BVALS, bvecs=BVECS):
    """An LAS image of TENSOR. There FSL's axes are the voxel axes, so its x points left."""
    world = np.nan_to_num(bvecs) * [-1, 1, 1]
    values = 1000 * np.exp(-bvals * np.einsum("ni,ij,nj->n", world, TENSOR, world))
    return np.tile(values, (*SHAPE, 1)).astype(np.float32)


def write_scan(folder, *, data=None, bvals=BVALS, bvecs=BVECS, affine=LAS, name="dwi.nii"):
    folder.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(signal(bvals, bvecs) if data is None else data, affine), folder / name)
    stem = name.split(".")[0]
    np.savetxt(folder / f"{stem}.bval", bvals[None], "%g")
    np.savetxt(folder / f"{stem}.bvec", bvecs.T, "%.8f")
    return folder / name


def tensor_at_middle(path, **files):
    scan = load_scan(path, **files)
    middle = np.zeros(scan.image.grid.shape, bool)
    middle[tuple(np.array(middle.shape) // 2)] = True
    return fit_tensors(scan, Volume(middle, scan.image.affine)).maps()["tensor"].data[middle][0]


def assert_true_tensor(path, **files):
    np.testing.assert_allclose(tensor_at_middle(path, **files), LOWER, atol=3e-6)


def rigid(degrees, shift):
    return from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)


def mean_shift(matrix, points):
    return np.linalg.norm(apply_affine(matrix, points) - points, axis=1).mean()


phantom = cache(make_phantom)


@cache
def fitted(path=None):
    """The scan, mask and tensors of a file, or of the phantom."""
    scan = load_scan(path) if path else phantom().scan
    mask = brain_mask(scan)
    return scan, mask, fit_tensors(scan, mask)


def real(data, name):
    return fitted(data / "dwi" / name / "dwi.nii.gz")


def known_field(grid):
    """Shifts in mm as the air near a skull causes them: one bulge at the front, a dent below."""
    places = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))

    def bump(centre, width):
        return np.exp(-((places - centre) ** 2).sum(axis=-1) / (2 * width**2))

    return 9 * bump((0, 50, -10), 25) - 6 * bump((45, -20, -25), 22)


def bent(image, field):
    """Move each voxel's signal by the field along the second axis; none is lost or gained."""
    size = image.data.shape[1]
    middles = np.arange(size)[:, None] + field / image.grid.voxel_size[1]
    result = np.zeros(image.data.shape, np.float32)
    for x, z in np.ndindex(result.shape[::2]):
        line = middles[x, :, z]
        edges = np.r_[line[0] - 0.5, (line[1:] + line[:-1]) / 2, line[-1] + 0.5]
        total = np.r_[0, np.cumsum(image.data[x, :, z])]
        result[x, :, z] = np.diff(np.interp(np.arange(size + 1) - 0.5, edges, total))
    return Volume(result, image.affine)


def other_contrast(t1, brain, form):
    """Make a T1's values look like a T2, a FLAIR or a CT. ``brain`` marks its brain."""
    within = ndimage.binary_dilation(brain)
    values = t1.data.astype(np.float32)
    # Tissue is told by its brightness beside the brain nearby, as the coil shades the T1.
    total, share = (
        ndimage.gaussian_filter(v, 12 / t1.grid.voxel_size)
        for v in (values * brain, brain.astype(np.float32))
    )
    level = values * (share + 1e-3) / (total + 1e-3 * values[brain].mean())
    if form == "ct":
        head = ndimage.binary_fill_holes(ndimage.binary_closing(level > 0.3, iterations=4))
        around = np.where(head, np.interp(level, [0.25, 0.6, 1.6], [1200, 50, -80]), -1000)
        noise = np.random.default_rng(0).normal(0, 5, values.shape)
        return np.where(within, np.interp(level, [0.4, 0.85, 1.2], [5, 40, 28]), around) + noise
    tissues = {"t2": [1000, 500, 330], "flair": [80, 600, 430]}
    if form in tissues:
        return np.where(within, np.interp(level, [0.4, 0.85, 1.2], tissues[form]), 250 * level)
    return values


def with_values(scan, values):
    return replace(scan, image=Volume(values, scan.image.affine))


def with_vectors(scan, vectors):
    return replace(scan, gradients=Gradients(scan.gradients.bvals, vectors))


def with_noise(scan, snr, seed=0):
    """Add Rician noise, by the median of the b0's brighter half."""
    b0, values = scan.b0.data, scan.image.data
    noise = np.random.default_rng(seed).standard_normal((2, *values.shape), np.float32)
    noise *= np.median(b0[b0 > b0.mean()]) / snr
    return with_values(scan, np.hypot(values + noise[0], noise[1]))


def resampled_exactly(values, to_source):
    """A spline alone would blur. On a grid twice as fine, from the cosine series, it does not."""
    series = fft.dctn(values.astype(np.float32), norm="forward")
    fine = fft.idctn(series, s=np.multiply(values.shape, 2), norm="forward")
    to_fine = from_matvec(2 * np.eye(3), np.full(3, 0.5)) @ to_source
    return ndimage.affine_transform(fine, to_fine, 0, values.shape, order=2, mode="reflect")


def with_eddy_currents(scan, axis, strength, seed=None):
    """Shear, stretch and shift each volume along an axis, by its vector or else at random."""
    grid, values = scan.image.grid, scan.image.data.astype(np.float32)
    vectors = scan.gradients.vectors @ grid.affine[:3, :3] / grid.voxel_size
    if seed is not None:
        vectors = np.random.default_rng(seed).normal(0, 0.55, vectors.shape)
    for number in np.flatnonzero(~scan.gradients.is_b0):
        strain, bend = 0.04 * strength * vectors[number], np.eye(4)
        bend[axis] += [*strain, strength * vectors[number, 2] - strain @ grid.shape / 2]
        values[..., number] = bend[axis, axis] * resampled_exactly(values[..., number], bend)
    return with_values(scan, values)


def moved(scan, volumes, degrees, shift, *, exactly=False):
    """Move the head about the box's middle. It then meets the scanner's vectors at other angles."""
    grid, values = scan.image.grid, scan.image.data.astype(np.float32)
    middle = from_matvec(np.eye(3), grid.to_world(np.array(grid.shape) / 2))
    motion, vectors = (
        middle @ rigid(degrees, shift) @ np.linalg.inv(middle),
        scan.gradients.vectors.copy(),
    )
    seen = Grid(grid.shape, np.linalg.inv(motion) @ grid.affine)
    for number in volumes:
        if exactly:
            to_source = np.linalg.inv(grid.affine) @ seen.affine
            values[..., number] = resampled_exactly(values[..., number], to_source)
        else:
            values[..., number] = grid.filled(values[..., number]).resampled(seen, order=3).data
    vectors[volumes] = vectors[volumes] @ motion[:3, :3].T
    return with_vectors(with_values(scan, values), vectors), motion
