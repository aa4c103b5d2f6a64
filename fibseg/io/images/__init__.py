"""Images: NIfTI, NRRD and the formats of MRtrix3 and FreeSurfer are read, and NIfTI is written."""

import math
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal.igzip_lib import IsalError
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.gradients import GradientTable
from fibseg.data.masks import marked
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import staged_file
from fibseg.io.dicom import refuse_dicom
from fibseg.io.images import _mgh, _mif, _nifti, _nrrd, _orientation
from fibseg.io.images._header import Header

_READERS = {end: kind.read_header for kind in (_nifti, _mif, _nrrd, _mgh) for end in kind.SUFFIXES}
_FAULTS: Any = OSError, EOFError, zlib.error, IsalError, HeaderDataError, ValueError, LookupError

SUFFIXES = tuple(_READERS)
MAX_VALUES = 1_500_000_000  # voxels times volumes; an HCP scan has 1.05 billion

PathLike = str | os.PathLike[str]


def is_image(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(SUFFIXES)


def is_dwi(path: PathLike) -> bool:
    """Tell from the header whether an image has the seven or more volumes that a tensor needs."""
    try:
        shape = load_shape(path)
    except InputError:
        return False
    return len(shape) == 4 and shape[3] >= 7


def image_stem(path: PathLike) -> str:
    """Return the file's name without its format's ending, such as ``.nii.gz``."""
    name = Path(path).name
    return next((name[: -len(end)] for end in SUFFIXES if name.lower().endswith(end)), name)


def image_files(path: PathLike) -> list[Path]:
    """Return the file, and the one that holds its values if it is a detached header."""
    data_file = _read_header(Path(path)).data_file
    return [Path(path), data_file] if data_file else [Path(path)]


def states_sides(path: PathLike) -> bool:
    """Tell whether the header says, without contradiction, which side is left."""
    return _orientation.is_stated(_read_header(Path(path)))


def embedded_table(path: PathLike) -> GradientTable | None:
    """Return the gradient table in the header of a ``.mif`` or NRRD image."""
    return _read_header(Path(path)).table


def load_shape(path: PathLike) -> tuple[int, ...]:
    """Return the shape that `load_volume` gives, from the header alone."""
    return _shape(_read_header(Path(path)), Path(path))


def load_grid(path: PathLike, *, orientation: str | None = None) -> Grid:
    """Read where an image lies. One whose header leaves left and right open is refused.

    ``orientation`` lifts that: "sform" or "qform" chooses between the two, letters such as "LAS"
    say where the axes point, and "unknown" guesses, for work in which sides do not matter. With
    "header" the refusal is a `MissingFact` that asks for one of these.
    """
    path = Path(path)
    header = _read_header(path)
    x, y, z = _shape(header, path)[:3]
    stated = _orientation.place(header, (x, y, z), path, orientation)
    return Grid((x, y, z), stated.affine, stated.space)


def load_volume(path: PathLike, *, orientation: str | None = None) -> Volume:
    """Read a 3D or 4D image. ``orientation`` is that of `load_grid`."""
    return load_grid(path, orientation=orientation).filled(load_values(path))


def load_values(path: PathLike, into: np.ndarray | None = None) -> np.ndarray:
    """Read an image's values alone. Unscaled integers keep their type; all else is float32.

    With a float32 array in Fortran's order to read ``into``, no second copy takes up memory.
    """
    path = Path(path)
    header = _read_header(path)
    shape = _shape(header, path)
    with _reading(path):
        data = header.read(None if into is None else into.reshape(header.shape, order="F"))
    data = data.reshape(shape, order="F")
    if data.dtype.names and into is None:
        return structured_to_unstructured(data)[..., :3]
    if data.dtype.kind in "cV":
        raise InputError(
            f"the image is {'in colour' if data.dtype.names else 'complex'}",
            about=path,
            way_out="save its magnitude and open that",
            kind=Kind.UNREADABLE,
        )
    if into is not None:
        if not np.may_share_memory(data, into):
            into[...] = data.reshape(into.shape, order="F")
        return into
    native = np.float32 if data.dtype.kind == "f" else data.dtype.newbyteorder("=")
    return data.astype(native, copy=not data.flags.writeable)


def load_labels(path: PathLike, threshold: float | None = None) -> Volume:
    """Read a mask or labels. Any other 3D image is cut to a mask, as `marked` says."""
    if len(shape := load_shape(path)) != 3:
        raise InputError(
            f"a mask is one 3D volume, but this has {shape[3]}",
            about=path,
            way_out="choose a mask",
            kind=Kind.UNREADABLE,
        )
    labels = marked(load_volume(path), Path(path).name, threshold)
    if not labels.data.any():
        raise InputError(
            "the mask is empty",
            about=path,
            way_out="choose one with voxels other than 0",
            kind=Kind.UNREADABLE,
        )
    return labels


def load_segments(path: PathLike) -> list[tuple[str, Volume]]:
    """Return the name and the mask of each structure that a file names and holds. They may overlap.

    3D Slicer's segmentations name theirs, and FreeSurfer's images may.
    """
    path = Path(path)
    with _reading(path):
        masks = _read_header(path).segments()
    return [(name, load_grid(path).filled(mask)) for name, mask in masks if mask.any()]


def load_mask(path: PathLike, grid: Grid | None = None, threshold: float | None = None) -> Volume:
    """Read the voxels that a 3D image marks, on ``grid`` if one is given."""
    labels = load_labels(path, threshold)
    mask = labels.grid.filled(labels.data != 0)
    if grid is None:
        return mask
    moved = mask.resampled(grid, order=0).data
    if not moved.any():  # a small mask can fall between the centres of a coarser grid
        points = mask.grid.to_world(np.argwhere(mask.data))
        moved[tuple(np.rint(grid.to_voxels(points[grid.contains(points)])).astype(int).T)] = True
    if not moved.any():
        raise InputError(
            "the mask does not overlap the scan",
            about=path,
            way_out="align it to the scan first",
            kind=Kind.MISMATCH,
        )
    return grid.filled(moved)


def save_volume(
    volume: Volume,
    path: PathLike,
    *,
    sides_known: bool = True,
    description: str = "",
    sources: Iterable[PathLike] = (),
) -> None:
    """Write a NIfTI-1 image, no more readable than its ``sources``.

    The header is made anew, so it holds no text but ``description``. A grid whose sides are
    unknown is written without orientation.
    """
    if not os.fspath(path).lower().endswith(_nifti.SUFFIXES):
        raise InputError("an image is saved under a name that ends in .nii or .nii.gz", about=path)
    with staged_file(path, sources=sources) as scratch:
        _nifti.write(volume, scratch, sides_known=sides_known, description=description)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _FAULTS as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(
                f"cannot read it ({error.strerror})",
                about=path,
                way_out="check the path",
                kind=Kind.UNREADABLE,
            ) from None
        raise InputError(
            f"the image is damaged ({error})",
            about=path,
            way_out="copy it again",
            kind=Kind.UNREADABLE,
        ) from error


def _read_header(path: Path) -> Header:
    with _reading(path):
        refuse_dicom(path)
        if path.is_dir():
            raise InputError(
                "this is a folder",
                about=path,
                way_out="choose an image, such as a .nii.gz file",
                kind=Kind.UNREADABLE,
            )
        for suffix, read in _READERS.items():
            if path.name.lower().endswith(suffix):
                return read(path)
        path.stat()  # a missing file is the likelier fault
    raise InputError(
        "not a NIfTI, MRtrix, NRRD or FreeSurfer image",
        about=path,
        way_out="convert it to .nii.gz, as mrconvert does",
        kind=Kind.UNREADABLE,
    )


def _shape(header: Header, path: Path) -> tuple[int, ...]:
    stated = header.shape
    shape = (*[*stated, 1, 1][:3], *(size for size in stated[3:] if size != 1))
    text = "×".join(map(str, stated))
    if len(shape) > 4 or min(stated) < 1:
        raise InputError(
            f"its shape is {text}",
            about=path,
            way_out="choose a 3D or 4D image",
            kind=Kind.UNREADABLE,
        )
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{text} values are past the limit of {MAX_VALUES:,}",
            about=path,
            way_out="crop the image or leave out volumes",
            kind=Kind.TOO_LARGE,
        )
    return shape
