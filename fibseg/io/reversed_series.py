"""A scan's partner of reversed phase encoding: finding it by BIDS, and reading its b0."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.scan import ReversedSeries
from fibseg.data.volume import Grid
from fibseg.io.bids import load_sidecar
from fibseg.io.images import (
    PathLike,
    image_files,
    image_stem,
    is_dwi,
    is_image,
    load_grid,
    load_shape,
    load_volume,
    states_sides,
)
from fibseg.io.scans import signal_levels

_PARALLEL = 0.9  # the least cosine between two phase axes that count as one
_MAY_DIFFER = {"dir", "acq", "run"}  # BIDS entities in which the two of a pair can differ


def find_partner(scan: PathLike) -> Path | None:
    """Return the image that BIDS pairs with a scan, and whose phase encoding is reversed.

    That is a series in the scan's folder, or an ``epi`` image under ``fmap`` that is meant for it.
    """
    scan = Path(scan).absolute()
    own = _entities(scan)
    if "sub" not in own or "desc" in own:  # a derivative has been corrected already
        return None
    ranked = []
    for other in (*_images(scan.parent), *_images(scan.parent.parent / "fmap")):
        entities, suffix = _entities(other), image_stem(other).rpartition("_")[2]
        differing = {key for key in own | entities if own.get(key) != entities.get(key)}
        if entities.get("part", "mag") == "mag":
            differing.discard("part")
        if other == scan or suffix not in ("dwi", "sbref", "epi") or differing - _MAY_DIFFER:
            continue
        if states_sides(scan) and states_sides(other) and _reverses(other, scan):
            meant = _is_meant_for(other, scan)
            # Without a word on its purpose, only an image of the scan's own geometry is safe.
            alike = meant is None and _same_voxels(load_grid(other), load_grid(scan))
            if meant or alike:
                ranked.append((not meant, len(differing), suffix != "dwi", other))
    return min(ranked)[-1] if ranked else None


def scan_served_by(series: PathLike) -> Path | None:
    """Return the scan of which this series is only the partner, or None if it is a scan itself.

    Of two full reversed series the first is the scan: by series number, else by time, else by name.
    """
    series = Path(series).absolute()
    other = find_partner(series)
    if other is None or not image_stem(other).endswith("_dwi") or not is_dwi(other):
        return None
    if not is_dwi(series):
        return other
    if find_partner(other) != series:
        return None
    volumes = [load_shape(each)[3] for each in (series, other)]
    if min(volumes) < max(volumes) / 2:  # a few volumes, taken only to measure the field
        return other if volumes[0] < volumes[1] else None
    mine, theirs = (load_sidecar(each)[0] for each in (series, other))
    for key in ("SeriesNumber", "AcquisitionTime"):
        values: list[Any] = [mine.get(key), theirs.get(key)]
        if {type(value) for value in values} in ({int}, {str}) and values[0] != values[1]:
            return other if values[1] < values[0] else None
    return other if other.name < series.name else None


def load_reversed(path: PathLike, scan: PathLike, grid: Grid) -> ReversedSeries:
    """Read the partner of the scan that lies on ``grid``. It may be a lone b0, without a table."""
    path, scan = Path(path), Path(scan)
    image = load_volume(path)
    if path.samefile(scan):
        raise InputError(
            "this is the scan itself", about=path, way_out="name the reversed series in --reverse"
        )
    (ours, our_files), (theirs, their_files) = load_sidecar(scan), load_sidecar(path)
    first, second = _phase_direction(ours, grid), _phase_direction(theirs, image.grid)
    if first is not None and second is not None:
        signed = "PhaseEncodingDirection" in ours and "PhaseEncodingDirection" in theirs
        if (-first @ second if signed else abs(first @ second)) < _PARALLEL:
            raise InputError(
                "by its sidecar, its phase encoding is not the reverse of the scan's",
                about=path,
                way_out="name the reversed series, or do without one with --reverse none",
                kind=Kind.MISMATCH,
            )
    stated = first if first is not None else second
    axis = None if stated is None else int(np.abs(stated @ _unit_axes(grid)).argmax())
    times = [fields.get("TotalReadoutTime") for fields in (ours, theirs)]
    known = [time for time in times if isinstance(time, int | float) and 0 < time < np.inf]
    if image.data.ndim == 4:  # the first of the brightest volumes is a b0
        levels = signal_levels(image.data)
        image = image.grid.filled(image.data[..., np.argmax(levels > levels.max() - 0.1)].copy())
    files = (*image_files(path), *our_files, *their_files)
    return ReversedSeries(image, axis, known[1] / known[0] if len(known) == 2 else 1.0, files)


def _entities(path: Path) -> dict[str, str]:
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)", image_stem(path)))


def _images(folder: Path) -> list[Path]:
    files = folder.glob("sub-*")
    return sorted(file for file in files if is_image(file) and file.is_file())


def _unit_axes(grid: Grid) -> np.ndarray:
    return grid.affine[:3, :3] / grid.voxel_size


def _same_voxels(first: Grid, second: Grid) -> bool:
    return bool(np.allclose(first.affine[:3, :3], second.affine[:3, :3], atol=0.2))


def _phase_direction(fields: dict[str, Any], grid: Grid) -> np.ndarray | None:
    """Return the phase axis in RAS+. Its sign means something only with a stated polarity."""
    code = str(fields.get("PhaseEncodingDirection", fields.get("PhaseEncodingAxis")))
    if not re.fullmatch("[ijk]-?", code):
        return None
    return _unit_axes(grid)[:, "ijk".index(code[0])] * (-1 if "-" in code else 1)


def _reverses(other: Path, scan: Path) -> bool:
    fields = [load_sidecar(each)[0] for each in (other, scan)]
    if all("PhaseEncodingDirection" in each for each in fields):
        first = _phase_direction(fields[0], load_grid(other))
        second = _phase_direction(fields[1], load_grid(scan))
        return first is not None and second is not None and bool(-first @ second > _PARALLEL)
    labels = {_entities(each).get("dir", "").upper() for each in (other, scan)}
    return labels in ({"AP", "PA"}, {"LR", "RL"}, {"SI", "IS"})


def _is_meant_for(other: Path, scan: Path) -> bool | None:
    """Tell whether the sidecars link the two; None where they say nothing of it."""

    def listed(image: Path, key: str) -> set[str]:
        value = load_sidecar(image)[0].get(key) or []
        return set(map(str, value if isinstance(value, list) else [value]))

    fields, targets = listed(other, "B0FieldIdentifier"), listed(other, "IntendedFor")
    sources = listed(scan, "B0FieldSource") | listed(scan, "B0FieldIdentifier")
    if fields & sources or image_stem(scan) in map(image_stem, targets):
        return True
    return False if targets or (fields and sources) else None
