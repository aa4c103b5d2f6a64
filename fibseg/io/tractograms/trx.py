"""TRX: a zip archive or a folder with a JSON header and one raw array a member.

trx-python cannot do this work. To read, it needs write access to the file, and unpacks archives
to disk unchecked. In writing, it leaves out the header if a fiber has no points, and it copies
the patient's fibers into the system's temporary folder.
"""

import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.data.volume import Grid
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request
from fibseg.io.tractograms.limits import check_unpacking

_MEMBER = re.compile(
    r"(?:(?P<folder>dpv|dps|groups)/)?(?P<name>[^/]+?)(?:\.(?P<width>[1-9]\d*))?"
    r"\.(?P<type>bit|bool|u?int(?:8|16|32|64)|float(?:16|32|64))"
)
_MAX_HEADER_BYTES = 2**24

Members = dict[str, tuple[int, Callable[[], IO[Any]]]]  # name -> size, and how to open it


@dataclass(frozen=True)
class _Array:
    member: str
    dtype: np.dtype
    width: int
    size: int
    open: Callable[[], IO[bytes]]

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def expect(self, rows: int) -> "_Array":
        if self.size != rows * self.row_bytes:
            raise ValueError(
                f"{self.member} has {self.size // self.row_bytes:,} rows where the header "
                f"asks for {rows:,}"
            )
        return self

    def runs(self, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        with self.open() as stream:
            return _reading.column(
                _reading.read_runs(stream, self.dtype, starts * self.row_bytes, sizes, self.width)
            )

    def whole_numbers(self) -> np.ndarray:
        if self.width != 1 or self.dtype.kind not in "iu":
            raise ValueError(f"{self.member} is not a list of whole numbers")
        with self.open() as stream:
            return np.frombuffer(stream.read(self.size), self.dtype).astype(np.int64)


def read(request: Request) -> Fibers:
    with _members(request.path) as members:
        try:
            return _read(request, members)
        except InputError:
            raise
        except KeyError as error:
            raise _reading.damaged(request.path, f"{error} is missing") from error
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            raise _reading.damaged(request.path, error) from error


@contextmanager
def _members(path: Path) -> Iterator[Members]:
    if path.is_dir():
        yield {
            file.relative_to(path).as_posix(): (file.stat().st_size, partial(file.open, "rb"))
            for file in sorted(path.rglob("*"))
            if file.is_file()
        }
        return
    with path.open("rb") as stream:
        if stream.read(2) != b"PK":
            raise _reading.wrong_content(path, "trx")
        try:
            archive = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise _reading.damaged(path, "its table of contents cannot be read") from error
        infos = [info for info in archive.infolist() if not info.filename.endswith("/")]
        check_unpacking(path, path.stat().st_size, sum(info.file_size for info in infos))
        # Zipping a folder by hand puts its name before every member.
        headers = [info.filename for info in infos if info.filename.endswith("header.json")]
        root = min(headers, key=len, default="").removesuffix("header.json")
        yield {
            info.filename.removeprefix(root): (info.file_size, partial(archive.open, info))
            for info in infos
        }


def _read(request: Request, members: Members) -> Fibers:
    with members["header.json"][1]() as stream:
        header = json.loads(stream.read(_MAX_HEADER_BYTES))
    total, total_points = int(header["NB_STREAMLINES"]), int(header["NB_VERTICES"])
    if total == 0 or total_points == 0:
        raise _reading.no_fibers(request.path)
    arrays = _arrays(request.path, members)
    positions = arrays[""]["positions"].expect(total_points)
    if positions.width != 3:
        raise ValueError("its positions do not have three coordinates")
    listed = arrays[""]["offsets"]
    closed = listed.size != total * listed.row_bytes
    listed.expect(total + closed)
    request.check_claim(total)
    offsets = listed.whole_numbers() if closed else np.append(listed.whole_numbers(), total_points)
    counts = np.diff(offsets)
    if offsets[0] != 0 or offsets[-1] != total_points or (counts < 0).any():
        raise ValueError(
            f"its offsets do not divide {total_points:,} points among {total:,} fibers"
        )

    chosen = request.choose(counts, 12 + sum(a.row_bytes for a in arrays["dpv"].values()))
    runs = offsets[chosen], counts[chosen]
    per_fiber = {
        name: array.expect(total).runs(chosen, np.ones_like(chosen))
        for name, array in arrays["dps"].items()
    }
    groups = {}
    for name, array in arrays["groups"].items():
        numbers = array.whole_numbers()
        if ((numbers < 0) | (numbers >= total)).any():
            raise ValueError(f"group {name!r} lists fibers that do not exist")
        groups[name] = np.searchsorted(chosen, numbers[np.isin(numbers, chosen)])
    return Fibers.from_flat(
        positions.runs(*runs),
        offsets_of(counts[chosen]),
        per_point={n: array.expect(total_points).runs(*runs) for n, array in arrays["dpv"].items()},
        per_fiber=_reading.origin_column(chosen, total) | per_fiber,
        groups=groups,
        grid=_grid(header),
        sides_known=_reading.sides_known(request.path, SIDES_UNKNOWN in header),
    )


def _arrays(path: Path, members: Members) -> dict[str, dict[str, _Array]]:
    """Sort the members by folder and name."""
    arrays: dict[str, dict[str, _Array]] = {"": {}, "dpv": {}, "dps": {}, "groups": {}}
    unread = []
    for member, (size, open_) in members.items():
        if member.endswith(".json") or PurePosixPath(member).name.startswith("."):
            continue
        if match := _MEMBER.fullmatch(member):
            dtype = np.dtype(match["type"].replace("bit", "bool")).newbyteorder("<")
            array = _Array(member, dtype, int(match["width"] or 1), size, open_)
            arrays[match["folder"] or ""][unquote(match["name"])] = array
        else:
            unread.append(member)
    if unread:
        warn(
            Kind.LEFT_OUT,
            f"{unread[0]!r} and what else is not data per point, data per fiber or a group "
            f"({len(unread)} in all) was left out",
            about=path.name,
            way_out="keep this file if you need it",
        )
    return arrays


def _grid(header: dict[str, Any]) -> Grid | None:
    affine = np.array(header["VOXEL_TO_RASMM"], float).reshape(4, 4)
    x, y, z = map(int, header["DIMENSIONS"])
    # 1 x 1 x 1 is what trx-python writes when it has no reference.
    real = min(x, y, z) > 0 and x * y * z > 1 and np.isfinite(affine).all()
    return Grid((x, y, z), affine) if real and np.linalg.det(affine) else None


def write(fibers: Fibers, path: Path, grid: Grid) -> list[str]:
    header = {
        "DIMENSIONS": [int(side) for side in grid.shape],
        "VOXEL_TO_RASMM": grid.affine.tolist(),
        "NB_VERTICES": len(fibers.points),
        "NB_STREAMLINES": len(fibers),
    } | ({} if fibers.sides_known else {SIDES_UNKNOWN: True})
    per_point = _writing.numeric_tables(fibers.per_point)
    per_fiber = _writing.numeric_tables(fibers.per_fiber)
    groups = {name: np.asarray(group, np.uint32)[:, None] for name, group in fibers.groups.items()}
    arrays = {"positions": fibers.points, "offsets": fibers.offsets.astype(np.uint32)[:, None]}
    for folder, tables in (("dpv", per_point), ("dps", per_fiber), ("groups", groups)):
        arrays |= {f"{folder}/{_quoted(name)}": values for name, values in tables.items()}
    with zipfile.ZipFile(path, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same fibers give the same bytes.
        archive.writestr(_info("header.json", 0), json.dumps(header))
        for done, (name, values) in enumerate(arrays.items()):
            report("Writing fibers", done / len(arrays))
            width = f".{values.shape[1]}" if values.shape[1] > 1 else ""
            member = f"{name}{width}.{values.dtype.name.replace('bool', 'bit')}"
            with archive.open(_info(member, values.nbytes), "w") as stream:
                stream.write(values.astype(values.dtype.newbyteorder("<"), copy=False).ravel().data)
    return _writing.left_out(fibers, per_point, per_fiber, groups_kept=True)


def _info(member: str, size: int) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(member)
    info.file_size = size
    info.external_attr = 0o644 << 16
    return info


def _quoted(name: str) -> str:
    """Percent-encode what a member's name cannot hold: it is a file name, cut at its dots."""
    return re.sub(r'[\x00-\x1f./\\:*?"<>|%]', lambda bad: f"%{ord(bad[0]):02X}", name) or "_"
