"""TrackVis's trk, plain or gzipped: millimetres along the voxel axes, from a voxel's corner.

nibabel writes it, and supplies the header's layout and its meaning in world space. The points are
read here, because nibabel trusts the header's count (it stops silently at one that is too small
or too large), drops fibers that have no points, and cannot refuse a file before memory fills.
"""

import gzip
import shutil
import struct
from array import array
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from isal.igzip import IGzipFile
from nibabel.streamlines import trk as layout
from nibabel.streamlines.tractogram_file import HeaderError

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.data.volume import Grid
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._placement import StatedGrid, axes_of, lacks_origin, place, reoriented
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request
from fibseg.io.tractograms.limits import check_unpacking

_HEADER_BYTES = layout.TrkFile.HEADER_SIZE
_MAX_COLUMNS = layout.MAX_NB_NAMED_SCALARS_PER_POINT
_MEANT = b"fibseg meant this matrix"  # marks one that would look like a placeholder

Header = dict[str, Any]


def read(request: Request) -> Fibers:
    path = request.path
    with _reading.unpacked(path) as stream:
        header, order = _read_header(stream, path)
        width = 3 + int(header["nb_scalars_per_point"])
        properties = int(header["nb_properties_per_streamline"])
        counts = _count_points(stream, request, header, order)
        chosen = request.choose(counts, 4 * width)
        bounds = _HEADER_BYTES + 4 * offsets_of(1 + counts * width + properties)
        rows = _reading.read_runs(stream, order + "f4", bounds[chosen] + 4, counts[chosen], width)
        per_fiber = _reading.origin_column(chosen, len(counts))
        if properties:
            starts = bounds[chosen + 1] - 4 * properties
            table = _reading.read_runs(
                stream, order + "f4", starts, np.ones_like(chosen), properties
            )
            per_fiber |= _named(table, header["property_name"], "properties")
    points = np.ascontiguousarray(rows[:, :3])
    some_voxels = points[:: len(points) // 10_000 + 1] / header["voxel_sizes"].astype(float) - 0.5
    placement = place(_stated_grid(header, path), some_voxels, request)
    to_world = layout.get_affine_trackvis_to_rasmm(
        header | {"voxel_to_rasmm": placement.affine, "voxel_order": placement.axes.encode()}
    ).astype(float)
    for span in spans(len(points), 500_000):
        points[span] = _moved(points[span], to_world)
    marked = header["reserved"].startswith(SIDES_UNKNOWN.encode())
    return Fibers.from_flat(
        points,
        offsets_of(counts[chosen]),
        per_point=_named(rows[:, 3:], header["scalar_name"], "scalars"),
        per_fiber=per_fiber,
        grid=placement.grid,
        sides_known=_reading.sides_known(path, marked) and placement.sides_known,
    )


def _read_header(stream: IO[bytes], path: Path) -> tuple[Header, str]:
    """Return the header's fields and the file's byte order."""
    block = stream.read(_HEADER_BYTES)
    if not block.startswith(layout.TrkFile.MAGIC_NUMBER):
        raise _reading.wrong_content(path, "trk")
    order = {struct.pack(order + "i", _HEADER_BYTES): order for order in "<>"}.get(block[996:])
    if order is None:
        raise _reading.damaged(path, "its header is not whole")
    record = np.frombuffer(block, layout.header_2_dtype.newbyteorder(cast(Any, order)))[0]
    header = {name: record[name] for name in record.dtype.names}
    counts = ("nb_scalars_per_point", "nb_properties_per_streamline", "nb_streamlines")
    sizes = header["voxel_sizes"]
    if min(header[name] for name in counts) < 0 or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise _reading.damaged(path, "its header has a negative count or no voxel size")
    return header, order


def _count_points(stream: IO[bytes], request: Request, header: Header, order: str) -> np.ndarray:
    """Walk from fiber to fiber, and return how many points each has."""
    path, size = request.path, request.path.stat().st_size
    point_bytes = 4 * (3 + int(header["nb_scalars_per_point"]))
    fiber_bytes = 4 * (1 + int(header["nb_properties_per_streamline"]))
    claimed = int(header["nb_streamlines"])
    if not isinstance(stream, gzip.GzipFile) and claimed * fiber_bytes > size:
        raise _reading.damaged(path, f"it is too small for the {claimed:,} fibers it claims")
    request.check_claim(claimed)
    unpack = struct.Struct(order + "i").unpack_from
    counts, position, seen = array("i"), 0, 0  # position: of the next fiber, within the block
    while block := stream.read(_reading.BLOCK_BYTES):
        while position + 4 <= len(block):
            (count,) = unpack(block, position)
            if count < 0:
                raise _reading.damaged(path, f"fiber {len(counts):,} has a negative length")
            counts.append(count)
            position += fiber_bytes + count * point_bytes
        position, seen = position - len(block), seen + len(block)
        check_unpacking(path, size, seen)
        request.check_claim(len(counts))
        report("Counting fibers", min(1, len(counts) / claimed if claimed else 0))
    if position:
        raise EOFError("it ends in the middle of a fiber")
    if claimed > len(counts):
        raise EOFError(f"it holds {len(counts):,} of the {claimed:,} fibers it claims")
    if 0 < claimed < len(counts):  # 0 means that they were not counted
        warn(
            Kind.INTERPRETED,
            f"its header counts {claimed:,} fibers, but it holds {len(counts):,}, and all were "
            "read",
            about=path.name,
        )
    return np.array(counts, np.int64)


def _named(table: np.ndarray, fields: np.ndarray, rest: str) -> dict[str, np.ndarray]:
    """Cut a table into the columns that the header names."""
    columns, start = {}, 0
    for field in fields:
        try:
            name, width = layout.decode_value_from_name(field)
        except (HeaderError, ValueError):  # some writers leave stray bytes after the name
            name, width = field.partition(b"\0")[0].decode("latin1"), 1
        if 0 < width <= table.shape[1] - start and name and name not in columns:
            columns[name] = table[:, start : start + width]
            start += width
        elif width:
            break
    if start < table.shape[1]:
        columns[rest] = table[:, start:]
    return {name: _reading.column(values.copy()) for name, values in columns.items()}


def _stated_grid(header: Header, path: Path) -> StatedGrid:
    axes = header["voxel_order"].partition(b"\0")[0].decode("latin1").strip().upper()
    one_of_each = len(axes) == 3 and all(set(axes) & set(pair) for pair in ("LR", "PA", "IS"))
    if axes and not one_of_each:
        raise _reading.damaged(path, f"its voxel order is {axes!r}")
    matrix, sizes = header["voxel_to_rasmm"].astype(float), header["voxel_sizes"].astype(float)
    x, y, z = header["dimensions"].tolist()
    # Given no image, nibabel writes one voxel of 1 mm, and points that come back as it got them.
    without_image = (x, y, z) == (1, 1, 1) and bool((sizes == 1).all())
    return StatedGrid(
        (x, y, z),
        sizes,
        axes,
        matrix if header["version"] != 1 and matrix[3, 3] != 0 else None,
        trusted=without_image or header["reserved"].startswith((_MEANT, SIDES_UNKNOWN.encode())),
    )


def _moved(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return (points @ affine[:3, :3].T + affine[:3, 3]).astype(np.float32)


def write(fibers: Fibers, path: Path, grid: Grid) -> list[str]:
    if axes_of(grid.affine) not in ("RAS", "LAS", "RPS", "LPS"):
        grid = reoriented(grid, "LPS")  # DSI Studio undoes flips of x and y, and nothing else
    mark = _MEANT if lacks_origin(grid) else b""
    header = {
        "dimensions": grid.shape,
        "voxel_sizes": grid.voxel_size,
        "voxel_to_rasmm": grid.affine,
        "voxel_order": axes_of(grid.affine).encode(),
        "reserved": mark if fibers.sides_known else SIDES_UNKNOWN.encode(),
    }
    per_point, per_fiber = _storable(fibers.per_point), _storable(fibers.per_fiber)
    # nibabel goes back to finish the header, which it cannot do in a gzip stream.
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    with plain.open("wb") as stream, np.errstate(invalid="ignore", over="ignore"):
        layout.TrkFile(_writing.for_nibabel(fibers, per_point, per_fiber), header).save(stream)
    if plain != path:
        with plain.open("rb") as stream, IGzipFile(path, "wb", 1, mtime=0) as packed:
            shutil.copyfileobj(stream, packed)
        plain.unlink()
    return _writing.left_out(fibers, per_point, per_fiber)


def _storable(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the columns that fit: ten, with short Latin-1 names and values that float32 holds."""
    kept: dict[str, np.ndarray] = {}
    for name, values in _writing.numeric_tables(columns).items():
        exact = values.dtype.kind == "f" or np.abs(values.astype(float)).max() <= 2**24
        try:
            layout.encode_value_in_name(values.shape[1], name)
        except ValueError:
            continue
        if exact and len(kept) < _MAX_COLUMNS:
            kept[name] = values
    return kept
