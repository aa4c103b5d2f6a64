"""TrackVis's trk, plain or gzipped: millimetres along the voxel axes, from a voxel's corner.

The header's layout and its meaning in world space are nibabel's. The points are read here, in
bulk, so that sizes are checked before memory is taken and no fiber loses its number.
"""

import gzip
import struct
from array import array
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from nibabel import orientations
from nibabel.streamlines import trk as layout
from nibabel.streamlines.tractogram_file import HeaderError

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.data.volume import Grid
from fibseg.io.tractograms import _reading, _writing
from fibseg.io.tractograms._reading import SIDES_UNKNOWN, Request
from fibseg.io.tractograms.limits import check_unpacking

NEEDS_GRID = True

_HEADER_BYTES = layout.TrkFile.HEADER_SIZE
_MAX_COLUMNS = layout.MAX_NB_NAMED_SCALARS_PER_POINT

Header = dict[str, Any]


def read(request: Request) -> Fibers:
    path = request.path
    with path.open("rb") as raw:
        packed = raw.peek(2)[:2] == b"\x1f\x8b"  # browsers unpack a download and keep its name
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
        header, order = _read_header(stream, path)
        width = 3 + int(header["nb_scalars_per_point"])
        properties = int(header["nb_properties_per_streamline"])
        counts = _count_points(stream, request, header, order, packed)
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
    to_world, grid, sure = _placement(header, request)
    points = np.ascontiguousarray(rows[:, :3])
    for span in spans(len(points), 500_000):
        points[span] = _moved(points[span], to_world)
    marked = header["reserved"].startswith(SIDES_UNKNOWN.encode())
    return Fibers.from_flat(
        points,
        offsets_of(counts[chosen]),
        per_point=_named(rows[:, 3:], header["scalar_name"], "scalars"),
        per_fiber=per_fiber,
        grid=grid,
        sides_known=_reading.sides_known(path, marked) and sure,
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


def _count_points(
    stream: IO[bytes], request: Request, header: Header, order: str, packed: bool
) -> np.ndarray:
    """Walk from fiber to fiber, and return how many points each has."""
    path, size = request.path, request.path.stat().st_size
    point_bytes = 4 * (3 + int(header["nb_scalars_per_point"]))
    fiber_bytes = 4 * (1 + int(header["nb_properties_per_streamline"]))
    claimed = int(header["nb_streamlines"])
    if not packed and claimed * fiber_bytes > size:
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
    if claimed < len(counts):
        warn(
            f"{path}: its header counts {claimed:,} fibers, but it holds {len(counts):,}, and all "
            "were read; it may be unfinished, so check it against its image (--reference)"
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


def _placement(header: Header, request: Request) -> tuple[np.ndarray, Grid | None, bool]:
    """Return the matrix from stored points to the world, the grid, and if the sides are sure."""
    path, affine = request.path, header["voxel_to_rasmm"].astype(float)
    stated = header["voxel_order"].partition(b"\0")[0].decode("latin1").strip().upper()
    axes = stated or "LPS"  # TrackVis's default
    if len(axes) != 3 or not all(set(axes) & set(pair) for pair in ("LR", "PA", "IS")):
        raise _reading.damaged(path, f"its voxel order is {stated!r}")
    x, y, z = header["dimensions"].tolist()
    grid, sure = None, True
    if header["version"] != 1 and affine[3, 3] != 0:
        if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise _reading.damaged(path, "its voxel-to-world matrix has no inverse")
        grid = Grid((x, y, z), affine) if min(x, y, z) > 0 else None
    elif request.grid is not None:
        affine = _reoriented(request.grid, axes, header, path)
    else:
        warn(
            f"{path}: has no voxel-to-world matrix, so the sides are unknown and the fibers will "
            "not lie on their image; give the image they were tracked on with --reference"
        )
        # nibabel takes the identity here, which would turn millimetres into voxels.
        corners = orientations.inv_ornt_aff(orientations.axcodes2ornt(axes), (x, y, z))
        affine = np.linalg.inv(corners)
        affine[:3, :3] *= header["voxel_sizes"]
        affine[:3, 3] = np.abs(affine[:3, :3]).sum(axis=1) * affine[:3, 3]
        sure = False
    image = grid or request.grid
    own_axes = "".join(orientations.aff2axcodes(image.affine if image else affine))
    if sure and not stated and own_axes != axes:
        warn(
            f"{path}: has no voxel order, and TrackVis's default, LPS, is not the image's "
            f"{own_axes}, so the sides are unknown; check the fibers against the anatomy"
        )
        sure = False
    placed = header | {"voxel_to_rasmm": affine, "voxel_order": axes.encode()}
    return layout.get_affine_trackvis_to_rasmm(placed).astype(float), grid, sure


def _reoriented(grid: Grid, axes: str, header: Header, path: Path) -> np.ndarray:
    """Return the affine that the reference would have if it were stored in the file's order."""
    change = orientations.ornt_transform(
        orientations.io_orientation(grid.affine), orientations.axcodes2ornt(axes)
    )
    order = np.argsort(change[:, 0])
    shape, sizes = np.array(grid.shape)[order], grid.voxel_size[order]
    if (shape != header["dimensions"]).any() or not np.allclose(sizes, header["voxel_sizes"], 0.01):
        raise InputError(
            f"{path}: was tracked on {_voxels(header['dimensions'], header['voxel_sizes'])}, but "
            f"the reference has {_voxels(shape, sizes)}; give the image it was tracked on"
        )
    return grid.affine @ orientations.inv_ornt_aff(change, grid.shape)


def _voxels(shape: np.ndarray, sizes: np.ndarray) -> str:
    return f"{'×'.join(map(str, shape))} voxels of {'×'.join(f'{s:.3g}' for s in sizes)} mm"


def _moved(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return (points @ affine[:3, :3].T + affine[:3, 3]).astype(np.float32)


def write(fibers: Fibers, path: Path, grid: Grid) -> list[str]:
    per_point, point_names = _storable(fibers.per_point)
    per_fiber, fiber_names = _storable(fibers.per_fiber)
    header = layout.TrkFile.create_empty_header() | {
        "dimensions": grid.shape,
        "voxel_sizes": grid.voxel_size,
        "voxel_to_rasmm": grid.affine,
        "voxel_order": "".join(orientations.aff2axcodes(grid.affine)).encode(),
        "nb_streamlines": len(fibers),
        "nb_scalars_per_point": sum(values.shape[1] for values in per_point.values()),
        "nb_properties_per_streamline": sum(values.shape[1] for values in per_fiber.values()),
        "scalar_name": point_names,
        "property_name": fiber_names,
        "reserved": b"" if fibers.sides_known else SIDES_UNKNOWN.encode(),
    }
    record = np.zeros((), layout.header_2_dtype.newbyteorder("<"))
    for name, value in header.items():
        record[name] = value
    to_file = np.linalg.inv(layout.get_affine_trackvis_to_rasmm(header).astype(float))
    counts = fibers.counts
    packed = path.name.lower().endswith(".gz")
    with gzip.GzipFile(path, "wb", 1, mtime=0) if packed else path.open("wb") as stream:
        stream.write(record.tobytes())
        for span, rows in _writing.chunks(fibers):
            stored = [_moved(fibers.points[rows], to_file), *(v[rows] for v in per_point.values())]
            body = np.hstack(stored).astype("<f4")
            heads = counts[span, None].astype("<i4")
            tails = np.hstack([heads[:, :0], *(v[span] for v in per_fiber.values())]).astype("<f4")
            bodies = np.split(body, np.cumsum(counts[span])[:-1])
            records = zip(heads, bodies, tails, strict=True)
            stream.write(b"".join(part.tobytes() for parts in records for part in parts))
    return _writing.left_out(fibers, per_point, per_fiber)


def _storable(columns: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[bytes]]:
    """Return the columns that fit, and their header fields: ten, with short Latin-1 names."""
    kept: dict[str, np.ndarray] = {}
    fields = []
    for name, values in _writing.numeric_tables(columns).items():
        exact = values.dtype.kind == "f" or np.abs(values.astype(float)).max() <= 2**24
        try:
            field = layout.encode_value_in_name(values.shape[1], name)
        except ValueError:
            continue
        if exact and len(kept) < _MAX_COLUMNS:
            kept[name] = values
            fields.append(field)
    return kept, fields + [b""] * (_MAX_COLUMNS - len(fields))
