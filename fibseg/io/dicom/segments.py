"""Reading a DICOM Segmentation: binary, fractional, or a label map."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.volume import Grid, Volume
from fibseg.io.dicom.headers import (
    LPS,
    frame_group,
    integer,
    items,
    number,
    numbers,
    plane_of,
    read_file,
    text,
)
from fibseg.io.dicom.identity import SeriesReference
from fibseg.io.dicom.series import Series

_MAX_VOXELS = 1_000_000_000
_ON_GRID = 0.1  # voxels


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure: a boolean mask in the RAS+ millimetres of the series it was drawn on."""

    label: str
    mask: Volume
    frame_of_reference: str
    drawn_on: SeriesReference | None


def read_segments(path: Path, series: Series) -> list[Segment]:
    """Return the segments that hold any voxel."""
    where = f"{series.source}: the Segmentation in {series.name}"
    dataset, frames = _read(path, where)
    grid, corners = _grid_of(dataset, frames.shape, where)
    form = text(dataset, "SegmentationType")
    if form == "FRACTIONAL":  # some programs store a plain mask as zeros and ones
        full = integer(dataset, "MaximumFractionalValue") or 255
        frames = frames >= (full / 2 if frames.max() > 1 else 1)
    owners = [
        integer(frame_group(dataset, "SegmentIdentificationSequence", i), "ReferencedSegmentNumber")
        for i in range(len(frames))
    ]
    sources = [text(one, "SeriesInstanceUID") for one in items(dataset, "ReferencedSeriesSequence")]
    drawn_on = SeriesReference.to(sources[0]) if sources else None
    segments, empty = [], []
    for item in items(dataset, "SegmentSequence"):
        own = integer(item, "SegmentNumber")
        if form == "LABELMAP" and own == (integer(dataset, "PixelPaddingValue") or 0):
            continue  # the background
        mask = np.zeros(grid.shape, bool)
        for frame, owner, (x, y, z) in zip(frames, owners, corners, strict=True):
            if form == "LABELMAP" or owner == own:
                inside = own == frame.T if form == "LABELMAP" else frame.T != 0
                mask[x : x + inside.shape[0], y : y + inside.shape[1], z] |= inside
        label = text(item, "SegmentLabel") or f"Segment {own}"
        if mask.any():
            volume = _cropped(mask, grid)
            segments.append(Segment(label, volume, series.frame_of_reference, drawn_on))
        else:
            empty.append(label)
    if not segments:
        raise InputError(
            f"{where} is empty",
            way_out="choose one in which something is drawn",
            kind=Kind.UNREADABLE,
        )
    if empty:
        warn(Kind.LEFT_OUT, f"nothing is drawn in {', '.join(empty)}; left out", about=series.short)
    return segments


def _read(path: Path, where: str) -> tuple[Dataset, np.ndarray]:
    try:
        dataset = read_file(path)
        shape = integer(dataset, "NumberOfFrames") or 1, dataset.Rows, dataset.Columns
        if np.prod(shape, dtype=float) > _MAX_VOXELS:
            raise ValueError(f"it has over {_MAX_VOXELS:,} voxels")
        return dataset, dataset.pixel_array.reshape(shape)
    except Exception as error:  # pydicom and its decoders raise errors of many kinds
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{where} cannot be read ({cause})",
            way_out="export it uncompressed",
            kind=Kind.UNREADABLE,
        ) from error


def _grid_of(dataset: Dataset, shape: tuple[int, ...], where: str) -> tuple[Grid, np.ndarray]:
    """Return a grid that holds all frames, and the voxel of each frame's first pixel.

    Empty frames are mostly left out, so the distance between two may be several slices.
    """
    planes = [plane for index in range(shape[0]) if (plane := plane_of(dataset, index))]
    measures = frame_group(dataset, "PixelMeasuresSequence")
    pixel = numbers(measures, "PixelSpacing", 2)
    if len(planes) < shape[0] or pixel is None or pixel.min() <= 0:
        raise InputError(
            f"{where} does not say where its slices lie",
            way_out="export it again",
            kind=Kind.UNREADABLE,
        )
    first = planes[0]
    positions = np.array([plane.position for plane in planes])
    heights = positions @ first.normal
    origin, top = positions[heights.argmin()], positions[heights.argmax()]
    heights -= heights.min()
    gaps = np.diff(np.unique(heights))
    stated = [number(measures, name) for name in ("SpacingBetweenSlices", "SliceThickness")]
    nearest = gaps[gaps > 0.01].min(initial=np.inf)
    spacings = [abs(one) for one in (*stated, nearest) if one and np.isfinite(one)]
    # With slices that touch nowhere, a thickness of half their spacing would leave stripes.
    if not stated[0] and len(gaps[gaps > 0.01]) > 2 and np.ptp(gaps[gaps > 0.01]) < 0.01:
        spacings.insert(0, nearest)
    in_plane = first.orientation.reshape(2, 3) * pixel[::-1, None]
    for spacing in spacings if all(map(first.is_parallel_to, planes)) else ():
        steps = round(heights.max() / spacing)
        upright = first.normal * (heights.max() / steps if steps else spacing)
        for step in (upright, (top - origin) / steps) if steps else (upright,):  # a tilted gantry
            axes = np.vstack([in_plane, step]).T
            voxels = np.linalg.solve(axes, (positions - origin).T).T
            corners = np.rint(voxels).astype(int)
            low = corners.min(axis=0)
            x, y, z = map(int, corners.max(axis=0) - low + (shape[2], shape[1], 1))
            fits = abs(np.linalg.norm(upright) / spacing - 1) < 0.02 and x * y * z <= _MAX_VOXELS
            if fits and np.abs(voxels - corners).max() < _ON_GRID:
                affine = np.eye(4)
                affine[:3] = LPS[:, None] * np.column_stack([axes, origin + axes @ low])
                return Grid((x, y, z), affine), corners - low
    raise InputError(
        f"{where} has slices that form no even stack",
        way_out="draw it on a 3D series",
        kind=Kind.UNREADABLE,
    )


def _cropped(mask: np.ndarray, grid: Grid) -> Volume:
    """Return the mask's own box, with one empty voxel around it."""
    used = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = mask[tuple(slice(along[0], along[-1] + 1) for along in used)]
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world(np.array([along[0] - 1 for along in used]))
    return Volume(np.pad(box, 1), affine)
