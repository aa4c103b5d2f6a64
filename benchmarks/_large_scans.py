"""Large inputs, made from real ones: scans on the HCP's grid, and a study with a T1 of 0.5 mm."""

import shutil
import warnings
from functools import cache

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.affines import from_matvec
from scipy import ndimage

from benchmarks._common import data_folder
from fibseg import track
from fibseg.data.volume import Grid
from fibseg.io.dicom import open_study
from tests.dicom_forms import patient_of, write_classic
from tests.scans import directions, known_field, rigid

HCP_SHAPE, HCP_MM = (145, 174, 145), 1.25
SNR = 20


@cache
def _real_maps():
    with warnings.catch_warnings(action="ignore"):
        return track(data_folder() / "dwi/philips_32dir/dwi.nii.gz", fibers=100).maps


def write_hcp(path, volumes, dtype=np.int16, polarity=0):
    """Simulate three shells from a real scan's tensors, with noise and a move of the head.

    Each sixteenth volume is a b0. A ``polarity`` of 1 or -1 bends the scan by a known field.
    """
    maps = _real_maps()
    brain = maps["mask"].grid.to_world(np.argwhere(maps["mask"].data))
    middle, axes = (brain.min(axis=0) + brain.max(axis=0)) / 2, np.diag([-HCP_MM, HCP_MM, HCP_MM])
    grid = Grid(HCP_SHAPE, from_matvec(axes, middle - axes @ HCP_SHAPE / 2))
    bvals = np.resize([0, *[1000, 2000, 3000] * 5], volumes)
    vectors = directions(volumes, seed=polarity + 1) * (bvals > 0)[:, None]
    np.savetxt(path.with_name(path.name.split(".")[0] + ".bval"), bvals[None], "%g")
    np.savetxt(path.with_name(path.name.split(".")[0] + ".bvec"), (vectors * [-1, 1, 1]).T, "%.6f")

    header = nib.Nifti1Image(np.zeros((1, 1, 1), dtype), grid.affine).header
    header.set_data_shape((*HCP_SHAPE, volumes))
    header.set_data_offset(352)
    random, size = np.random.default_rng(polarity + 1), np.prod(HCP_SHAPE)
    noise = random.standard_normal(3 * size, np.float32) * (1000 / SNR)
    rows, columns = np.tril_indices(3)
    with igzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as stream:
        header.write_to(stream)
        for numbers, pose in zip(
            np.array_split(range(volumes), 2), (np.eye(4), rigid([2, 0, 1], [0, 1, 2])), strict=True
        ):
            b0, tensors = _head(grid, pose, polarity)
            for number in numbers:
                vector = pose[:3, :3] @ vectors[number]
                dyad = vector[rows] * vector[columns] * (1 + (rows != columns))
                # Tissue loses less signal at a high b than its tensor says.
                weights = 1000 * (bvals[number] / 1000) ** 0.8 * dyad
                real, imaginary = (
                    noise[at : at + size] for at in random.integers(2 * size, size=2)
                )
                signal = b0 * np.exp(-weights.astype(np.float32) @ tensors) + real
                stream.write(np.sqrt(signal**2 + imaginary**2).astype(dtype).tobytes())
    return path


def _head(grid, pose, polarity):
    """Return the b0 and the tensors in the file's order of voxels, with the head in a pose."""
    maps, field = _real_maps(), polarity * known_field(grid)
    places = grid.to_world(np.indices(grid.shape).reshape(3, -1, order="F").T)
    places[:, 1] += field.ravel("F")
    voxels = maps["b0"].grid.to_voxels(nib.affines.apply_affine(pose, places)).T
    brain, b0 = maps["mask"].data, maps["b0"].data
    tensors = np.where(brain[..., None], maps["tensor"].data, [1e-3, 0, 1e-3, 0, 0, 1e-3])
    b0, *tensors = (
        ndimage.map_coordinates(each, voxels, np.float32, order=1)
        for each in (b0 * 1000 / np.median(b0[brain]), *np.moveaxis(tensors, 3, 0))
    )
    b0 *= 1 + np.gradient(field, HCP_MM, axis=1).ravel("F")
    return b0, np.array(tensors)


def write_fine_study(folder):
    """Copy a real study's two reversed series, and add its T1 with voxels of 0.5 mm."""
    with open_study(data_folder() / "dicom/siemens_xa30_study.zip") as study:
        choice = study.choose()
        folder.mkdir()
        instances = [
            one for each in (*choice.parts, *choice.reverse_parts) for one in each.instances
        ]
        for number, instance in enumerate(instances):
            shutil.copy(instance.path, folder / f"{number}.dcm")
        t1 = study.volume(choice.anatomy)
    x, y, z = np.rint(t1.grid.voxel_size * t1.grid.shape / 0.5).astype(int).tolist()
    fine = t1.resampled(Grid((x, y, z), t1.affine @ np.diag([*0.5 / t1.grid.voxel_size, 1])))
    header = {"FrameOfReferenceUID": choice.scan.frame_of_reference} | patient_of(folder / "0.dcm")
    write_classic(folder / "t1", fine.grid.filled(fine.data.astype(np.int16)), number=99, **header)
    return folder
