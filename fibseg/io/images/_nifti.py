"""NIfTI-1 and NIfTI-2."""

from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.spatialimages import HeaderDataError

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.volume import Volume
from fibseg.io.images._header import Header, StatedAffine, opened, read_values, scaled, spans_space

SUFFIXES = (".nii", ".nii.gz")

_MM_IN_UNIT = {1: 1000.0, 3: 0.001}  # by NIfTI's codes for metres and microns
_POSSIBLE_VOXEL_MM = 0.01, 100


def read_header(path: Path) -> Header:
    header = _nibabel_header(path)
    shape = tuple(map(int, header.get_data_shape()))
    forms = _forms(header)
    voxel_size = np.abs(header["pixdim"][1:4]).astype(float)
    stated = np.linalg.norm(next(iter(forms.values()))[0][:3, :3], axis=0) if forms else voxel_size
    unit = _MM_IN_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    if not _POSSIBLE_VOXEL_MM[0] <= unit * stated.min() <= _POSSIBLE_VOXEL_MM[1]:
        unit = 1.0  # some tools write millimetres under any unit's code
    to_mm = np.diag([unit, unit, unit, 1])
    affines = {name: StatedAffine(to_mm @ form, code) for name, (form, code) in forms.items()}

    def read(into: np.ndarray | None) -> np.ndarray:
        offset = max(header.get_data_offset(), header.single_vox_offset)
        values = read_values(path, offset, header.get_data_dtype(), shape, into)
        return scaled(values, *header.get_slope_inter())

    return Header(shape, voxel_size * unit, affines, read)


def write(volume: Volume, path: Path, *, sides_known: bool, description: str) -> None:
    data = volume.data
    narrower = {"bool": np.uint8, "int64": np.int32, "uint64": np.uint32}
    stored = np.float32 if data.dtype.kind == "f" else narrower.get(data.dtype.name, data.dtype)
    image = nib.Nifti1Image(data.astype(stored, copy=False), volume.affine)
    axes = volume.affine[:3, :3] / volume.grid.voxel_size
    sheared = not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)
    image.set_qform(volume.affine, volume.space if sides_known and not sheared else "unknown")
    image.set_sform(volume.affine, volume.space if sides_known else "unknown")
    image.header.set_xyzt_units("mm")
    image.header["descrip"] = description
    with opened(path, "wb") as stream:
        image.to_stream(stream)


def _nibabel_header(path: Path) -> nib.Nifti1Header:
    with opened(path) as stream:
        block = stream.read(nib.Nifti2Header.sizeof_hdr)
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        if kind.may_contain_header(block):
            header = kind(block[: kind.sizeof_hdr], check=False)
            if header["pixdim"][0] == 0:  # the standard reads a qfac of 0 as 1
                header["pixdim"][0] = 1
            return header
    raise InputError(
        "not a NIfTI image, despite its name",
        about=path,
        way_out="copy or convert it again",
        kind=Kind.UNREADABLE,
    )


def _forms(header: nib.Nifti1Header) -> dict[str, tuple[np.ndarray, int]]:
    """Return the usable ones of sform and qform, each with its space's code."""
    forms = {}
    for name, read in (("sform", header.get_sform), ("qform", header.get_qform)):
        try:
            form, code = read(coded=True)
        except (HeaderDataError, ValueError):  # a quaternion or voxel size that cannot be
            continue
        if form is not None and spans_space(form) and code in nib.nifti1.xform_codes.value_set():
            forms[name] = form, code
    return forms
