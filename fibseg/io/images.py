"""NIfTI images."""

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import staged_file
from fibseg.io.dicom import refuse_dicom

SUFFIXES = (".nii", ".nii.gz")
MAX_VALUES = 1_500_000_000  # voxels times volumes; an HCP scan has 1.05 billion

_DEFLATE_BEST_RATIO = 1032
_READ_BYTES = 1 << 24
_FORMS_AGREE_MM = 0.5  # a qform is coarse near half turns, so it is never exact

PathLike = str | os.PathLike[str]


def is_image(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(SUFFIXES)


def is_dwi(path: PathLike) -> bool:
    """Tell from the header whether an image has the seven or more volumes that a tensor needs."""
    try:
        shape = _shape(_read_header(Path(path)), Path(path))
    except InputError:
        return False
    return len(shape) == 4 and shape[3] >= 7


def image_stem(path: PathLike) -> str:
    """Return the file's name without ``.nii`` or ``.nii.gz``."""
    name = Path(path).name
    return next((name[: -len(end)] for end in SUFFIXES if name.lower().endswith(end)), name)


def states_sides(path: PathLike) -> bool:
    """Tell whether the header says how the image lies in the scanner."""
    return bool(_forms(_read_header(Path(path))))


def load_shape(path: PathLike) -> tuple[int, ...]:
    """Return the shape that `load_volume` gives, from the header alone."""
    return _shape(_read_header(Path(path)), Path(path))


def load_grid(path: PathLike) -> Grid:
    path = Path(path)
    header = _read_header(path)
    x, y, z = _shape(header, path)[:3]
    return Grid((x, y, z), _affine(header, path))


def load_volume(path: PathLike) -> Volume:
    """Read a 3D or 4D image. Unscaled integers keep their type; all else becomes float32."""
    return Volume(load_values(path), load_grid(path).affine)


def load_values(path: PathLike) -> np.ndarray:
    path = Path(path)
    header = _read_header(path)
    shape = _shape(header, path)
    with _reading(path):
        data = _read_values(header, path).reshape(shape, order="F")
        slope, intercept = header.get_slope_inter()
    if data.dtype.names:
        data = structured_to_unstructured(data)[..., :3]
    elif data.dtype.kind == "c":
        raise InputError(f"{path}: the image is complex; save its magnitude and open that")
    elif slope is not None and (slope, intercept) != (1, 0):
        data = data.astype(np.float32)
        data *= slope
        data += intercept
    else:
        native = np.float32 if data.dtype.kind == "f" else data.dtype.newbyteorder("=")
        data = data.astype(native, copy=False)
    return data


def load_mask(path: PathLike, grid: Grid | None = None) -> Volume:
    """Read the non-zero voxels of a 3D image, on ``grid`` if one is given."""
    if len(shape := load_shape(path)) != 3:
        raise InputError(f"{path}: a mask is one 3D volume, but this has {shape[3]}; choose a mask")
    image = load_volume(path)
    mask = Volume(np.nan_to_num(image.data) != 0, image.affine)
    if not mask.data.any():
        raise InputError(f"{path}: the mask is empty; choose one with voxels other than 0")
    if grid is None:
        return mask
    moved = mask.resampled(grid, order=0).data
    if not moved.any():  # a small mask can fall between the centres of a coarser grid
        points = mask.grid.to_world(np.argwhere(mask.data))
        moved[tuple(np.rint(grid.to_voxels(points[grid.contains(points)])).astype(int).T)] = True
    if not moved.any():
        raise InputError(f"{path}: the mask does not overlap the scan; align it to the scan first")
    return Volume(moved, grid.affine)


def save_volume(volume: Volume, path: PathLike, *, sides_known: bool = True) -> None:
    """Write a NIfTI-1 image. A grid whose sides are unknown is written without orientation."""
    if not is_image(path):
        raise InputError(f"{path}: an image's name ends in .nii or .nii.gz")
    data = volume.data
    narrower = {"bool": np.uint8, "int64": np.int32, "uint64": np.uint32}
    stored = np.float32 if data.dtype.kind == "f" else narrower.get(data.dtype.name, data.dtype)
    image = nib.Nifti1Image(data.astype(stored, copy=False), volume.affine)
    axes = volume.affine[:3, :3] / volume.grid.voxel_size
    sheared = not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4)
    image.set_qform(volume.affine, "scanner" if sides_known and not sheared else "unknown")
    image.set_sform(volume.affine, "scanner" if sides_known else "unknown")
    image.header.set_xyzt_units("mm")
    with staged_file(path) as scratch, ImageOpener(str(scratch), "wb") as stream:
        image.to_stream(stream.fobj)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, zlib.error, HeaderDataError, ValueError, KeyError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from None
        raise InputError(f"{path}: the image is damaged ({error}); copy it again") from error


def _read_header(path: Path) -> nib.Nifti1Header:
    with _reading(path):
        refuse_dicom(path)
        if path.is_dir():
            raise InputError(f"{path}: this is a folder; choose a .nii or .nii.gz file")
        with ImageOpener(str(path)) as stream:
            block = stream.read(nib.Nifti2Header.sizeof_hdr)
        for kind in (nib.Nifti1Header, nib.Nifti2Header):
            if is_image(path) and kind.may_contain_header(block):
                header = kind(block[: kind.sizeof_hdr], check=False)
                if header["pixdim"][0] == 0:  # the standard reads a qfac of 0 as 1
                    header["pixdim"][0] = 1
                return header
    raise InputError(
        f"{path}: not a NIfTI image; convert it to .nii or .nii.gz, for example with mrconvert"
    )


def _shape(header: nib.Nifti1Header, path: Path) -> tuple[int, ...]:
    with _reading(path):
        stated = [int(size) for size in header.get_data_shape()]
    shape = (*[*stated, 1, 1][:3], *(size for size in stated[3:] if size != 1))
    text = "×".join(map(str, stated))
    if len(shape) > 4 or min(stated) < 1:
        raise InputError(f"{path}: its shape is {text}; choose a 3D or 4D image")
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{path}: {text} values are past the limit of {MAX_VALUES:,}; "
            "crop the image or leave out volumes"
        )
    return shape


def _read_values(header: nib.Nifti1Header, path: Path) -> np.ndarray:
    """Read piece by piece, so that memory fills only with what the file really holds."""
    dtype = header.get_data_dtype()
    size = math.prod(map(int, header.get_data_shape())) * dtype.itemsize
    too_short = InputError(
        f"{path}: the file holds less than the {size:,} bytes that its header states; copy it again"
    )
    packed = path.name.lower().endswith(".gz")
    if size > path.stat().st_size * (_DEFLATE_BEST_RATIO if packed else 1):
        raise too_short
    values = np.empty(size, np.uint8)
    with ImageOpener(str(path)) as stream:
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        for span in spans(size, _READ_BYTES):
            report(f"Reading {path.name}", span.start / size)
            if stream.readinto(values[span].data) != span.stop - span.start:
                raise too_short
        stream.read(1)  # gzip compares its checksum only at the end
    return values.view(dtype)


def _forms(header: nib.Nifti1Header) -> list[np.ndarray]:
    """Return the usable ones of sform and qform, in this order."""
    forms = []
    for read in (header.get_sform, header.get_qform):
        try:
            form, _ = read(coded=True)
        except (HeaderDataError, ValueError):  # a quaternion or voxel size that cannot be
            continue
        if form is not None and _spans_space(form):
            forms.append(form)
    return forms


def _spans_space(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def _affine(header: nib.Nifti1Header, path: Path) -> np.ndarray:
    forms = _forms(header)
    if not forms:
        guess = header.get_base_affine()
        if not _spans_space(guess):
            raise InputError(f"{path}: the header gives no voxel size; convert the scan again")
        warn(
            f"{path.name}: neither sform nor qform is set, so the sides are unknown: left and "
            "right may be swapped; convert the scan again from DICOM"
        )
        return guess
    corners = np.array(list(product(*((0, size) for size in _shape(header, path)[:3]), [1])))
    gap = np.linalg.norm(corners @ (forms[0] - forms[-1]).T, axis=1).max()
    if gap > _FORMS_AGREE_MM:
        mirrored = np.linalg.det(forms[0]) * np.linalg.det(forms[-1]) < 0
        how = "on which side is left" if mirrored else f"by up to {gap:.1f} mm"
        warn(
            f"{path.name}: qform and sform disagree {how}; the sform is used, so check the "
            "sides and position against the anatomy"
        )
    return forms[0]
