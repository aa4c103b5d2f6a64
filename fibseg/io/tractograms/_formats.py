"""Which format a path names, and which module reads or writes it."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind

VTK_SUFFIXES = (".vtk", ".vtp")
WRITTEN_SUFFIXES = (".trx", ".trk", ".trk.gz", ".tck", *VTK_SUFFIXES)
SUFFIXES = (*WRITTEN_SUFFIXES, ".tt.gz")


def suffix_of(path: str | os.PathLike[str]) -> str | None:
    """Return which of `SUFFIXES` a path has, in any letter case. An unpacked trx counts."""
    path = Path(path)
    if os.path.isfile(path / "header.json") and any(path.glob("offsets.*")):  # noqa: PTH113
        return ".trx"
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def stem_of(path: str | os.PathLike[str]) -> str:
    """Return a tractogram's file name without the ending of its format."""
    name = Path(path).name
    return next((name[: -len(end)] for end in SUFFIXES if name.lower().endswith(end)), name)


def is_tractogram(path: str | os.PathLike[str]) -> bool:
    return suffix_of(path) is not None


def needs_space(path: str | os.PathLike[str]) -> bool:
    """Tell whether this is a VTK file that does not state its axes."""
    if suffix_of(path) not in VTK_SUFFIXES:
        return False
    try:
        return reader_of(Path(path)).lacks_space(Path(path))
    except OSError:  # loading it will say why
        return False


def reader_of(path: Path) -> ModuleType:
    if path.name.lower().endswith(".fib.gz"):
        raise InputError(
            "a DSI Studio .fib file holds no fibers",
            about=path,
            way_out="track there and save as .tt.gz",
            kind=Kind.UNREADABLE,
        )
    return _module(path, SUFFIXES, "reads")


def writer_of(path: Path) -> ModuleType:
    return _module(path, WRITTEN_SUFFIXES, "writes")


def _module(path: Path, suffixes: tuple[str, ...], verb: str) -> ModuleType:
    suffix = suffix_of(path)
    if suffix is None or suffix not in suffixes:
        raise InputError(
            f"not a tractogram format that fibseg {verb}; the name must end in "
            f"{', '.join(suffixes[:-1])} or {suffixes[-1]}",
            about=path,
            kind=Kind.UNREADABLE,
        )
    # On demand, so that only VTK files load VTK.
    return import_module(f"{__package__}.{suffix.split('.')[1]}")
