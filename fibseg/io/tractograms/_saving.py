"""Writing tractograms, and carrying one from format to format."""

import os
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

from numpy.typing import ArrayLike

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid
from fibseg.io.atomic import scratch_folder, staged_folder
from fibseg.io.tractograms._formats import VTK_SUFFIXES, suffix_of, writer_of
from fibseg.io.tractograms._loading import load_fibers
from fibseg.io.tractograms.box import Reference, check_overlap, enclosing_grid, grid_of

WRITTEN_SPACES = ("ras", "lps")

_WITHOUT_GRID = (*VTK_SUFFIXES, ".tck")


def save_fibers(
    fibers: Fibers | Iterable[ArrayLike],
    path: str | os.PathLike[str],
    *,
    reference: Reference | None = None,
    space: str = "ras",
) -> None:
    """Write fibers in the format that the name's ending asks for.

    Data that the format cannot hold is left out, with a warning. The file is no more readable
    than one that the fibers were loaded from, or one that it replaces.

    Parameters
    ----------
    fibers : Fibers or iterable of array-like
        The fibers, in RAS+ millimetres.
    path : path
        A name that ends in ``.trx``, ``.trk``, ``.trk.gz``, ``.tck``, ``.vtk`` or ``.vtp``.
    reference : path or Volume, optional
        The image whose grid a trk or trx file names. The default is the fibers' own grid, or
        else a box around them.
    space : {"ras", "lps"}, default "ras"
        The axes of a VTK file. Choose ``"lps"`` for MITK, which reads every file as LPS.

    Examples
    --------
    >>> import fibseg
    >>> fibers = fibseg.Fibers([[[-20, 0, 0], [-20, 30, 0]]])
    >>> fibseg.save_fibers(fibers, "left.trk")
    >>> fibseg.load_fibers("left.trk")[0].tolist()
    [[-20.0, 0.0, 0.0], [-20.0, 30.0, 0.0]]
    """
    _check_target(Path(path), space)
    whole = fibers if isinstance(fibers, Fibers) else Fibers(fibers)
    save_tractograms({Path(path): whole}, reference=reference, space=space)


def save_tractograms(
    files: Mapping[Path, Fibers], *, reference: Reference | None = None, space: str = "ras"
) -> None:
    """Write several files as `save_fibers` does, with one warning for each cause, not each file.

    ``space`` applies to those that are VTK files.
    """
    space, reference_grid = _checked_space(space), grid_of(reference)
    for path, fibers in files.items():
        writer_of(path)
        if not len(fibers.points):
            raise InputError("there are no fibers to write", about=path)
    on_grid: dict[Grid, list[Fibers]] = {}
    left_out: dict[str, dict[Path, list[str]]] = {}
    for (folder, sources), paths in groupby(files, lambda path: (path.parent, files[path].sources)):
        with staged_folder(folder, sources=sources) as staged:
            for path in paths:
                fibers = files[path]
                grid = reference_grid or fibers.grid
                if lost := _write(fibers, staged / path.name, grid, space):
                    left_out.setdefault(str(suffix_of(path)), {})[path] = lost
                if grid is not None and suffix_of(path) not in _WITHOUT_GRID:
                    on_grid.setdefault(grid, []).append(fibers)
    for grid, bundles in on_grid.items():
        check_overlap(bundles, grid)
    for suffix, losses in left_out.items():
        which = next(iter(losses)).name if len(losses) == 1 else f"{len(losses)} {suffix} files"
        parts = dict.fromkeys(part for lost in losses.values() for part in lost)
        warn(
            Kind.LEFT_OUT,
            f"this format cannot hold {', '.join(parts)}",
            about=which,
            way_out="use .trx to keep all",
        )


def _write(fibers: Fibers, path: Path, grid: Grid | None, space: str) -> list[str]:
    """Return what the format could not hold."""
    writer = writer_of(path)
    if suffix_of(path) in VTK_SUFFIXES:
        return writer.write(fibers, path, space)
    if suffix_of(path) in _WITHOUT_GRID:
        return writer.write(fibers, path)
    return writer.write(fibers, path, grid or enclosing_grid(fibers))


def convert(
    source: Path,
    target: Path,
    *,
    space: str | None = None,
    reference: Reference | None = None,
    sample: int | None = None,
    out_space: str | None = None,
) -> int:
    """Load and save, but find a bad target before the reading. Return the number of fibers."""
    _check_target(target, out_space or "ras")
    if target.exists() and source.exists() and target.samefile(source):
        raise InputError(
            "is the file being read",
            about=target,
            way_out="give another name",
            kind=Kind.WOULD_LOSE_WORK,
        )
    writes_vtk, reads_vtk = (suffix_of(path) in VTK_SUFFIXES for path in (target, source))
    if space == "lps" and not out_space and writes_vtk and not reads_vtk:
        raise InputError(
            "has its own axes, and --space describes the file being read",
            about=source,
            way_out=f"to write {target.name} in LPS, give --out-space lps",
        )
    with scratch_folder(target.parent):
        fibers = load_fibers(source, space=space, reference=reference, sample=sample)
        save_fibers(fibers, target, space=out_space or "ras")
    return len(fibers)


def _checked_space(space: str) -> str:
    if str(space).lower() not in WRITTEN_SPACES:
        raise InputError(f"a file is written in the space 'ras' or 'lps', not {space!r}")
    return space.lower()


def _check_target(path: Path, space: str) -> None:
    writer_of(path)
    if _checked_space(space) == "lps" and suffix_of(path) not in VTK_SUFFIXES:
        raise InputError(
            "this format has its own axes", about=path, way_out="for LPS, write .vtk or .vtp"
        )
