"""Opening one tractogram, or several as one."""

import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count
from numbers import Integral
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, MissingFact, unreadable, warn
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Grid
from fibseg.io.tractograms._formats import VTK_SUFFIXES, reader_of, stem_of, suffix_of
from fibseg.io.tractograms._reading import SOURCE_FIBER, UNKNOWN, Request, damaged
from fibseg.io.tractograms.box import Reference, check_overlap, grid_of
from fibseg.io.tractograms.limits import check_together

SPACES = ("ras", "lps", UNKNOWN)


def load_fibers(
    path: str | os.PathLike[str],
    *,
    space: str | None = None,
    reference: Reference | None = None,
    sample: int | None = None,
) -> Fibers:
    """Read a tractogram into RAS+ millimetres.

    Parameters
    ----------
    path : path
        A ``.trx``, ``.trk``, ``.trk.gz``, ``.tck``, ``.vtk``, ``.vtp`` or ``.tt.gz`` file.
    space : {"ras", "lps", "unknown"}, optional
        The axes of a VTK file that does not state them. ``"unknown"`` opens any file that does
        not say where it lies, and marks its sides as unknown.
    reference : path or Volume, optional
        The image that the fibers were tracked on. It places a trk or TT file whose header does
        not, and moves no other fibers.
    sample : int, optional
        Read at most this many fibers, drawn at random but always the same.

    Returns
    -------
    Fibers
        The fibers in the file's order, with their data and groups.

    Raises
    ------
    InputError
        If the file is damaged or too large, or if its sides cannot be told without ``space`` or
        ``reference``. The message names the way out.

    Examples
    --------
    >>> import fibseg
    >>> fibseg.save_fibers([[[0, 0, 0], [0, 30, 0]], [[5, 0, 0], [5, 40, 0]]], "two.tck")
    >>> fibseg.load_fibers("two.tck").lengths.tolist()
    [30.0, 40.0]
    """
    grid = grid_of(reference)
    return _on_grid(_read(Path(path), space, grid, sample), grid)


def load_tractograms(
    paths: Iterable[str | os.PathLike[str]],
    *,
    space: str | Mapping[Path, str] | None = None,
    reference: Reference | None = None,
    sample: int | None = None,
) -> Fibers:
    """Read several tractograms as one, with a group for each file, named after it.

    A file's own groups are kept, and the file's group then holds its other fibers. A single file
    gets no group. ``space`` may give each path its own, and ``sample`` counts for each file. The
    answers of a `MissingFact` are keywords of this function.
    """
    files = list({Path(path).resolve(): Path(path) for path in paths}.values())
    if not files:
        raise InputError("no tractogram was given")
    spaces = dict(space) if isinstance(space, Mapping) else dict.fromkeys(files, space)
    grid = grid_of(reference)
    parts: list[Fibers] = []
    for path in files:
        try:
            parts.append(_read(path, spaces.get(path), grid, sample))
        except MissingFact as stop:
            for text, answer in stop.answers.items():
                if "space" in answer:  # what holds for one file may mirror the next
                    stop.answers[text] = {"space": spaces | {path: answer["space"]}}
            raise
        if len(parts) > 1:
            check_together(path, parts, len(files))
    if len(parts) == 1:
        return _on_grid(parts[0], grid)
    _group_by_file(files, parts)
    if any(SOURCE_FIBER in part.per_fiber for part in parts):
        for part in parts:
            part.per_fiber.setdefault(SOURCE_FIBER, np.arange(len(part)))
    return _on_grid(Fibers.joined(parts), grid)


def _read(path: Path, space: str | None, grid: Grid | None, sample: int | None) -> Fibers:
    if space is not None and str(space).lower() not in SPACES:
        raise InputError(f"space is 'ras', 'lps' or 'unknown', not {space!r}")
    if sample is not None and not (isinstance(sample, Integral) and sample >= 1):
        raise InputError(f"sample is a number of fibers from 1 up, not {sample!r}")
    request = Request(path, space and space.lower(), grid, sample)
    try:
        path.stat()
        fibers = reader_of(path).read(request)
    except (EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    except OSError as error:
        if error.errno is None:  # from gzip, not from the system
            raise damaged(path, error) from error
        raise unreadable(path, error) from error
    if request.space == "lps" and suffix_of(path) not in VTK_SUFFIXES:
        warn(
            Kind.IGNORED,
            "--space lps was ignored, since this format has its own axes",
            about=path.name,
        )
    members = sorted(path.rglob("*")) if path.is_dir() else []
    fibers.sources += tuple(file.absolute() for file in (path, *members))
    return fibers


def _on_grid(fibers: Fibers, grid: Grid | None) -> Fibers:
    if grid is not None:
        fibers.grid = grid
        check_overlap(fibers, grid)
    return fibers


def _group_by_file(files: list[Path], parts: list[Fibers]) -> None:
    """Put each part's loose fibers in a group, and give all groups names of their own."""
    for path, part in zip(files, parts, strict=True):
        loose = np.ones(len(part), bool)
        for members in part.groups.values():
            loose[members] = False
        if loose.any():
            name = stem_of(path) + " (other fibers)" * bool(part.groups)
            part.groups[name] = np.flatnonzero(loose)
    uses = Counter(name for part in parts for name in part.groups)
    taken = set(uses)
    for part in parts:
        named = {}
        for name, members in part.groups.items():
            if uses[name] > 1:
                name = next(new for n in count(1) if (new := f"{name} ({n})") not in taken)
                taken.add(name)
            named[name] = members
        part.groups = named
