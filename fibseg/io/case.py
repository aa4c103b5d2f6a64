"""The case file: a zip of one JSON record and numpy arrays. docs/case-file.md describes it."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.fibers import Fibers
from fibseg.data.volume import SCANNER_SPACE, Grid
from fibseg.io.atomic import staged_file
from fibseg.io.packed_points import PACKED_ARRAYS, packed, unpacked

FORMAT_VERSION = 3
SUFFIX = ".fibseg"
_RECORD = "case.json"
_COLUMNS = ("per_point", "per_fiber", "groups")
_MAX_RECORD_BYTES = 256 * 2**20
_MAX_PACKED_BYTES = 4 * 2**30  # what the compressed members may unpack to

_packed: WeakKeyDictionary[Fibers, dict[str, np.ndarray]] = WeakKeyDictionary()


class CaseFile(NamedTuple):
    record: dict[str, Any]
    arrays: dict[str, np.ndarray]
    fibers: Fibers
    packed: Mapping[str, np.ndarray] = {}  # more arrays to write, which are compressed already


def save_case(case: CaseFile, path: str | os.PathLike[str], sources: Iterable[Path] = ()) -> None:
    fibers = case.fibers
    plain = {**_packed_points(fibers), "offsets": fibers.offsets, **case.packed}
    for kind in _COLUMNS:
        plain |= {f"{kind}{n}": values for n, values in enumerate(getattr(fibers, kind).values())}
    grid = fibers.grid
    record = {
        "format": "fibseg case",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        **case.record,
        "fibers": {
            **{kind: list(getattr(fibers, kind)) for kind in _COLUMNS},
            "grid": grid and {"shape": grid.shape, "affine": grid.affine, "space": grid.space},
            "sides_known": fibers.sides_known,
        },
    }
    text = json.dumps(record, default=_plain)
    with (
        staged_file(path, sources=sources) as scratch,
        zipfile.ZipFile(scratch, "w", compresslevel=1) as archive,
    ):
        # The fibers' arrays are packed already, or hardly shrink.
        for arrays, packing in ((plain, zipfile.ZIP_STORED), (case.arrays, zipfile.ZIP_DEFLATED)):
            archive.compression = packing
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.save(stream, array, allow_pickle=False)
        archive.writestr(_RECORD, text)


def _packed_points(fibers: Fibers) -> dict[str, np.ndarray]:
    """Autosave writes the same fibers after every change."""
    if fibers not in _packed:
        _packed[fibers] = packed(fibers.points)
    return _packed[fibers]


def read_summary(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return a case's record without reading its fibers."""
    with damaged_as_input_error(path), zipfile.ZipFile(path) as archive:
        return _read_record(archive, path)


def load_case(path: str | os.PathLike[str]) -> CaseFile:
    with damaged_as_input_error(path), zipfile.ZipFile(path) as archive:
        record = _read_record(archive, path)
        if sum(m.file_size for m in archive.infolist()) > (
            Path(path).stat().st_size + _MAX_PACKED_BYTES
        ):
            raise ValueError(f"it would unpack to over {_MAX_PACKED_BYTES >> 30} GB")
        arrays = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as stream:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(stream)
        fibers = _fibers(record["fibers"], arrays)
        if "points" not in arrays:
            _packed[fibers] = {name: arrays[name] for name in PACKED_ARRAYS}
        return CaseFile(record, arrays, fibers)


class _Refused(InputError):
    """Already worded for the user."""

    usual_kind = Kind.UNREADABLE


@contextmanager
def damaged_as_input_error(path: str | os.PathLike[str]) -> Iterator[None]:
    faults = (ValueError, LookupError, TypeError, AttributeError, EOFError, MemoryError)
    try:
        yield
    except _Refused:
        raise
    except OSError as error:
        raise _Refused(f"cannot be read ({error.strerror or error})", about=path) from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError, *faults) as error:
        raise _Refused(
            f"not a fibseg case, or a damaged one ({error})",
            about=path,
            way_out="open an earlier copy",
        ) from error


def _read_record(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> dict[str, Any]:
    if archive.getinfo(_RECORD).file_size > _MAX_RECORD_BYTES:
        raise ValueError("its record is too large")
    record = json.loads(archive.read(_RECORD))
    if record["version"] > FORMAT_VERSION:
        raise _Refused(
            f"a newer fibseg wrote this case, in format version {record['version']}; "
            f"this one reads up to version {FORMAT_VERSION}. Update fibseg",
            about=path,
        )
    return record


def _fibers(record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Fibers:
    offsets, grid = arrays["offsets"], record["grid"]
    points = unpacked(arrays, int(offsets[-1]))
    whole = points.shape == (offsets[-1], 3) and offsets.ndim == 1 and offsets[0] == 0
    if not whole or (np.diff(offsets) < 0).any():
        raise ValueError("its fibers do not fit their points")
    columns = {
        kind: {name: arrays[f"{kind}{n}"] for n, name in enumerate(record[kind])}
        for kind in _COLUMNS
    }
    return Fibers.from_flat(
        points,
        offsets,
        **columns,
        grid=grid
        and Grid(
            tuple(grid["shape"]), np.array(grid["affine"], float), grid.get("space", SCANNER_SPACE)
        ),
        sides_known=bool(record["sides_known"]),
    )


def _plain(value: object) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
