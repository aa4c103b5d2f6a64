"""DSI Studio's TT: a gzipped MATLAB 4 file, with the names of its bundles in a text file beside it.

The matrices ``track``, ``track1``, ... hold the fibers end to end. Each has its number of
coordinates, its first point, and then one signed byte for each coordinate of each step. The unit
is 1/32 voxel, and ``trans_to_mni`` takes voxels to the world.
"""

import io
import struct
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy.io.matlab import MatReadError, loadmat

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.threads import spans, thread_map
from fibseg.data.fibers import Fibers, offsets_of
from fibseg.io.tractograms import _reading
from fibseg.io.tractograms._placement import StatedGrid, place
from fibseg.io.tractograms._reading import Request
from fibseg.io.tractograms.limits import check_unpacking, check_whole

_STEPS_PER_VOXEL = 32
_HEAD = struct.Struct("<I3i")  # the number of coordinates, and the first point
_CHUNK = 100  # fibers; their temporary arrays stay in the cache


def read(request: Request) -> Fibers:
    path = request.path
    matrices = _read_matrices(path)
    blocks = takewhile(matrices.__contains__, (f"track{number or ''}" for number in count()))
    track = b"".join([matrices.pop(name).tobytes() for name in list(blocks)])
    starts, counts = _find_fibers(track, request)
    chosen = request.choose(counts, 12)
    sample = chosen[:: len(chosen) // 200 + 1]
    placement = place(
        _stated_grid(matrices, path), _decode(track, starts[sample], counts[sample]), request
    )
    offsets = offsets_of(counts[chosen])
    points = np.empty((offsets[-1], 3), np.float32)

    def fill(span: slice) -> None:
        voxels = _decode(track, starts[chosen[span]], counts[chosen[span]])
        points[offsets[span.start] : offsets[span.stop]] = apply_affine(placement.affine, voxels)

    thread_map(fill, spans(len(chosen), _CHUNK))
    clusters = matrices.get("cluster", np.empty(0)).ravel().astype(np.uint16)
    if len(clusters) not in (0, len(counts)):
        raise _reading.damaged(path, f"it labels {len(clusters):,} of {len(counts):,} fibers")
    return Fibers.from_flat(
        points,
        offsets,
        per_fiber=_reading.origin_column(chosen, len(counts)),
        groups=_groups(clusters.astype(np.int64), chosen, path),
        grid=placement.grid,
        sides_known=placement.sides_known,
    )


def _read_matrices(path: Path) -> dict[str, np.ndarray]:
    content = io.BytesIO()
    with _reading.unpacked(path) as stream:
        while block := stream.read(_reading.BLOCK_BYTES):
            content.write(block)
            check_unpacking(path, path.stat().st_size, content.tell())
            check_whole(path, 2 * content.tell())
    content.seek(0)
    if content.read(4)[1:] != bytes(3):  # the type of the first matrix, a small number
        raise _reading.wrong_content(path, "TT")
    try:
        return dict(loadmat(content))
    except (MatReadError, ValueError, TypeError, LookupError, OverflowError, MemoryError) as error:
        raise _reading.damaged(path, "its matrices are not whole") from error


def _find_fibers(track: bytes, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Return the byte at which each fiber starts, and its number of points."""
    starts, position = [], 0
    while position + _HEAD.size <= len(track):
        starts.append(position)
        coordinates = _HEAD.unpack_from(track, position)[0]
        if coordinates % 3 or not coordinates:
            raise _reading.damaged(request.path, f"fiber {len(starts) - 1:,} has no whole points")
        position += _HEAD.size + coordinates - 3
    if position != len(track):
        raise EOFError("it ends in the middle of a fiber")
    bounds = np.array([*starts, position], np.int64)
    return bounds[:-1], (np.diff(bounds) - _HEAD.size) // 3 + 1


def _decode(track: bytes, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the points of the fibers that start at these bytes, in voxels."""
    content = np.frombuffer(track, np.int8)
    firsts = content[starts[:, None] + np.arange(4, _HEAD.size)].view("<i4")
    # The last three bytes of each head stand in for a step to the first point, and cancel below.
    runs = zip((starts + _HEAD.size - 3).tolist(), (3 * counts).tolist(), strict=True)
    steps = np.concatenate([content[start : start + size] for start, size in runs]).reshape(-1, 3)
    walked = np.cumsum(steps, axis=0, dtype=np.int64)
    walked += np.repeat(firsts - walked[offsets_of(counts)[:-1]], counts, axis=0)
    return walked / _STEPS_PER_VOXEL


def _stated_grid(matrices: dict[str, np.ndarray], path: Path) -> StatedGrid:
    try:
        x, y, z = matrices["dimension"].ravel().astype(int).tolist()
        sizes = matrices["voxel_size"].reshape(3).astype(float)
        matrix = matrices.get("trans_to_mni", np.zeros(16)).reshape(4, 4).astype(float)
    except (KeyError, ValueError) as error:
        raise _reading.damaged(path, "it has no grid") from error
    # DSI Studio turns every image to LPS as it reads it.
    return StatedGrid((x, y, z), sizes, "LPS", matrix if matrix[3, 3] else None)


def _groups(clusters: np.ndarray, chosen: np.ndarray, path: Path) -> dict[str, np.ndarray]:
    """Return the chosen fibers by the name of their cluster: line k of the text file names k."""
    if not len(clusters):
        return {}
    beside = path.with_name(f"{path.name}.txt")
    if beside.is_file():
        names = [line.strip() for line in beside.read_text("utf-8-sig", "replace").splitlines()]
        if clusters.max() >= len(names):
            raise InputError(
                f"has {len(names)} names for the {clusters.max() + 1} bundles of {path.name}, so "
                "it belongs to another file",
                about=beside,
                way_out="replace it, or move it away",
                kind=Kind.MISMATCH,
            )
    elif clusters.any():
        names = [""] * (clusters.max() + 1)
    else:
        return {}
    numbers: dict[str, list[int]] = {}
    for number in np.unique(clusters[chosen]).tolist():
        numbers.setdefault(names[number] or f"cluster_{number}", []).append(number)
    return {name: np.flatnonzero(np.isin(clusters[chosen], own)) for name, own in numbers.items()}
