"""Tractogram files: one module a format, behind `load_fibers` and `save_fibers`."""

import os
import zipfile
import zlib
from importlib import import_module
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any

from fibseg._base.errors import InputError, warn
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid, Volume
from fibseg.io.atomic import staged_file
from fibseg.io.tractograms._reading import Request, damaged
from fibseg.io.tractograms.box import check_overlap, enclosing_grid
from fibseg.io.tractograms.limits import MAX_FIBERS as MAX_FIBERS
from fibseg.io.tractograms.limits import TooLarge as TooLarge

WRITTEN_SUFFIXES = (".trx", ".trk", ".trk.gz", ".tck", ".vtk", ".vtp")
SUFFIXES = (*WRITTEN_SUFFIXES, ".tt.gz")

Reference = str | os.PathLike[str] | Grid | Volume


def load_fibers(
    path: str | os.PathLike[str],
    *,
    space: str | None = None,
    reference: Reference | None = None,
    sample: int | None = None,
) -> Fibers:
    """Read a tractogram into RAS+ millimetres.

    ``space`` ("ras" or "lps") gives the axes of a VTK file that does not state them. ``reference``
    is the image that the fibers belong to; it places a trk file that has no matrix. ``sample``
    reads at most that many fibers, drawn at random but always the same.
    """
    path = Path(path)
    if space is not None and str(space).lower() not in ("ras", "lps"):
        raise InputError(f"space is 'ras' or 'lps', not {space!r}")
    if sample is not None and not (isinstance(sample, Integral) and sample >= 1):
        raise InputError(f"sample is a number of fibers from 1 up, not {sample!r}")
    request = Request(path, space and space.lower(), _grid_of(reference), sample)
    try:
        path.stat()
        fibers = _format(path).read(request)
    except (EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    except OSError as error:
        if error.errno is None:  # from gzip, not from the system
            raise damaged(path, error) from error
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    if request.space == "lps" and suffix_of(path) not in (".vtk", ".vtp"):
        warn(f"{path}: --space lps was ignored, since this format has its own axes")
    if request.grid is not None:
        fibers.grid = request.grid
        check_overlap(fibers, request.grid)
    return fibers


def save_fibers(
    fibers: Fibers, path: str | os.PathLike[str], *, reference: Reference | None = None
) -> None:
    """Write fibers in the format that the name's ending asks for.

    trk and trx files name an image grid: that of ``reference``, else the fibers' own, else a box
    around them. Data that the format cannot hold is left out, with a warning.
    """
    path = Path(path)
    writer = _writer(path)
    if not isinstance(fibers, Fibers):
        fibers = Fibers(fibers)
    if not len(fibers.points):
        raise InputError(f"{path}: there are no fibers to write")
    grid = _grid_of(reference) or fibers.grid
    with staged_file(path) as scratch:
        _write(writer, fibers, scratch, grid)


def convert(source: Path, target: Path, **options: Any) -> int:
    """Load and save, but find a bad target before the reading. Return the number of fibers."""
    writer = _writer(target)
    with staged_file(target) as scratch:
        fibers = load_fibers(source, **options)
        if target.exists() and target.samefile(source):
            raise InputError(f"{target}: is the file being read; give another name")
        _write(writer, fibers, scratch, fibers.grid)
    return len(fibers)


def _write(writer: ModuleType, fibers: Fibers, path: Path, grid: Grid | None) -> None:
    if writer.NEEDS_GRID and grid is None:
        grid = enclosing_grid(fibers)
    elif writer.NEEDS_GRID and grid is not None:
        check_overlap(fibers, grid)
    if left_out := writer.write(fibers, path, grid):
        warn(f"{path.name}: this format cannot hold {', '.join(left_out)}; use .trx to keep all")


def suffix_of(path: str | os.PathLike[str]) -> str | None:
    """Return which of `SUFFIXES` a path has, in any letter case. An unpacked trx counts."""
    path = Path(path)
    if os.path.isfile(path / "header.json") and any(path.glob("offsets.*")):  # noqa: PTH113
        return ".trx"
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def is_tractogram(path: str | os.PathLike[str]) -> bool:
    return suffix_of(path) is not None


def needs_space(path: str | os.PathLike[str]) -> bool:
    """Tell whether this is a VTK file that does not state its axes."""
    if suffix_of(path) not in (".vtk", ".vtp"):
        return False
    try:
        return _format(Path(path)).lacks_space(Path(path))
    except OSError:  # loading it will say why
        return False


def _format(path: Path) -> ModuleType:
    suffix = suffix_of(path)
    if suffix is None:
        hint = (
            "a DSI Studio .fib file holds no fibers, so track there and save as .tt.gz"
            if path.name.lower().endswith(".fib.gz")
            else f"the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
        )
        raise InputError(f"{path}: not a tractogram format that fibseg knows; {hint}")
    # On demand, so that only VTK files load VTK.
    return import_module(f"{__name__}.{suffix.split('.')[1]}")


def _writer(path: Path) -> ModuleType:
    if suffix_of(path) not in WRITTEN_SUFFIXES:
        raise InputError(
            f"{path}: not a tractogram format that fibseg writes; the name must end in "
            f"{', '.join(WRITTEN_SUFFIXES[:-1])} or {WRITTEN_SUFFIXES[-1]}"
        )
    return _format(path)


def _grid_of(reference: Reference | None) -> Grid | None:
    if reference is None or isinstance(reference, Grid):
        return reference
    if isinstance(reference, Volume):
        return reference.grid
    from fibseg.io.images import load_grid

    return load_grid(reference)
