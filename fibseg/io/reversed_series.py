"""A scan's partner of reversed phase encoding: finding it by BIDS, and reading both."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind
from fibseg.data.acquisition import Acquisition
from fibseg.data.scan import ReversedSeries, Scan
from fibseg.data.volume import Grid, Volume
from fibseg.io.bids import load_sidecar
from fibseg.io.images import (
    PathLike,
    image_files,
    image_stem,
    is_dwi,
    load_grid,
    load_values,
    states_sides,
)
from fibseg.io.scan_parts import (
    MAY_DIFFER,
    ScanFile,
    differing_entities,
    entities_of,
    find_parts,
    images_in,
    load_acquisition,
    own_table,
    stored_like,
    volume_count,
)
from fibseg.io.scans import load_scan, signal_levels


def find_partner(scan: PathLike) -> Path | None:
    """Return the image that BIDS pairs with a scan, and whose phase encoding is reversed.

    That is a series in the scan's folder, or an ``epi`` image under ``fmap`` that is meant for it.
    """
    scan = Path(scan).absolute()
    own = entities_of(scan)
    if "sub" not in own or "desc" in own:  # a derivative has been corrected already
        return None
    ranked = []
    for other in (*images_in(scan.parent), *images_in(scan.parent.parent / "fmap")):
        suffix, differing = image_stem(other).rpartition("_")[2], differing_entities(other, scan)
        if other == scan or suffix not in ("dwi", "sbref", "epi") or differing & {"part", "desc"}:
            continue
        meant = _is_meant_for(other, scan)
        if meant is False or (not meant and differing - MAY_DIFFER):
            continue
        if not (states_sides(scan) and states_sides(other) and _reverses(other, scan)):
            continue
        # Without a word on its purpose, only an image of the scan's own geometry is safe.
        if meant or _same_voxels(load_grid(other), load_grid(scan)):
            ranked.append((not meant, len(differing), suffix != "dwi", other))
    return min(ranked)[-1] if ranked else None


def images_of_scan(scan: PathLike, *, with_partner: bool = True) -> list[Path]:
    """Return a scan's image, then its other parts by BIDS, then those of its reversed partner."""
    scan = Path(scan).absolute()
    parts = find_parts(scan)
    partner = find_partner(scan) if with_partner else None
    return list(dict.fromkeys([scan, *parts, *(find_parts(partner) if partner else ())]))


def scan_served_by(series: PathLike) -> Path | None:
    """Return the scan of which this series is only a part or the partner, or None if it is a scan.

    A scan in parts goes by the first of its longest. Of two full reversed series the first is the
    scan: by series number, else by time, else by name.
    """
    series = Path(series).absolute()
    if (lead := _lead_of(series)) != series:
        return scan_served_by(lead) or lead
    partner = find_partner(series)
    if partner is None or not image_stem(partner).endswith("_dwi"):
        return None
    other = _lead_of(partner)
    if other == series or not is_dwi(other):
        return None
    if not is_dwi(series):
        return other
    if (back := find_partner(other)) is None or _lead_of(back) != series:
        return None
    volumes = [sum(map(volume_count, find_parts(each))) for each in (series, other)]
    if min(volumes) < max(volumes) / 2:  # a few volumes, taken only to measure the field
        return other if volumes[0] < volumes[1] else None
    mine, theirs = (load_sidecar(each)[0] for each in (series, other))
    for key in ("SeriesNumber", "AcquisitionTime"):
        values: list[Any] = [mine.get(key), theirs.get(key)]
        if {type(value) for value in values} in ({int}, {str}) and values[0] != values[1]:
            return other if values[1] < values[0] else None
    return other if other.name < series.name else None


def _lead_of(series: Path) -> Path:
    parts = find_parts(series)
    return max(parts, key=volume_count) if len(parts) > 1 else series


def by_polarity(parts: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Part a scan's images into those encoded like the first, and those stated to be reversed."""
    opposite = [path for path in parts[1:] if _reverses(path, parts[0])]
    return [path for path in parts if path not in opposite], opposite


def load_reversed(
    files: Sequence[ScanFile], scan: Path, grid: Grid, **settings: Any
) -> ReversedSeries:
    """Read the partner of the scan that lies on ``grid``. It may be a lone b0, without a table.

    The keywords are those of `load_scan`.
    """
    first = files[0]
    own_grid = load_grid(first.path)
    if first.path.samefile(scan):
        raise InputError(
            "this is the scan itself",
            about=first.series or first.path,
            way_out="name the reversed series in --reverse",
        )
    ours, theirs = load_acquisition(scan, grid), load_acquisition(first.path, own_grid)
    if theirs.reverses(ours) is False:
        raise InputError(
            f"by its {'header' if first.series else 'sidecar'}, its phase encoding is not the "
            "reverse of the scan's",
            about=first.series or first.path,
            way_out="name the reversed series, or do without one with --reverse none",
            kind=Kind.MISMATCH,
        )
    stated = theirs.phase if ours.phase is None else ours.phase
    axis = None
    if stated is not None:
        axis = int(np.abs(stated @ grid.affine[:3, :3] / grid.voxel_size).argmax())
    weighted = _weighted(files, own_grid, settings) if theirs.has_voxels_of(ours) else None
    if weighted:
        weighted = replace(weighted, image=stored_like(weighted.image, grid))
    read = [*image_files(first.path), *load_sidecar(scan)[1], *load_sidecar(first.path)[1]]
    return ReversedSeries(
        weighted.b0 if weighted else _first_b0(files, own_grid),
        axis,
        theirs.bend_ratio(ours),
        tuple(dict.fromkeys([*read, *(weighted.files if weighted else ())])),
        weighted.name if weighted else first.name,
        weighted,
    )


def _weighted(files: Sequence[ScanFile], grid: Grid, settings: dict[str, Any]) -> Scan | None:
    """Return the partner as a scan, if it has weighted volumes and a table that can be used."""
    try:
        tables = [own_table(file.path, grid) for file in files if volume_count(file.path) > 1]
        if any(
            table and load_acquisition(files[0].path, grid, table).is_weighted for table in tables
        ):
            return load_scan(files, whole=False, **settings)
    except InputError as error:
        cause = f"only its b0 is used, since {error.note.cause}"
        warn(Kind.LEFT_OUT, cause, about=files[0].name)
    return None


def _first_b0(files: Sequence[ScanFile], grid: Grid) -> Volume:
    data = load_values(files[0].path)
    if data.ndim == 4:  # the first of the brightest volumes is a b0
        levels = signal_levels(data)
        data = data[..., np.argmax(levels > levels.max() - 0.1)].copy()
    return grid.filled(data)


def _same_voxels(first: Grid, second: Grid) -> bool:
    return bool(np.allclose(first.affine[:3, :3], second.affine[:3, :3], atol=0.2))


def _acquisition(path: Path) -> Acquisition:
    with silenced():
        return load_acquisition(path, load_grid(path))


def _reverses(other: Path, scan: Path) -> bool:
    stated = _acquisition(other).reverses(_acquisition(scan))
    labels = {entities_of(each).get("dir", "").upper() for each in (other, scan)}
    return labels in ({"AP", "PA"}, {"LR", "RL"}, {"SI", "IS"}) if stated is None else stated


def _is_meant_for(other: Path, scan: Path) -> bool | None:
    """Tell whether the sidecars link the two; None where they say nothing of it."""

    def listed(image: Path, key: str) -> set[str]:
        value = load_sidecar(image)[0].get(key) or []
        return set(map(str, value if isinstance(value, list) else [value]))

    fields, targets = listed(other, "B0FieldIdentifier"), listed(other, "IntendedFor")
    sources = listed(scan, "B0FieldSource") | listed(scan, "B0FieldIdentifier")
    ours, theirs = listed(scan, "MultipartID"), listed(other, "MultipartID")
    if fields & sources or ours & theirs or image_stem(scan) in map(image_stem, targets):
        return True
    return False if targets or (fields and sources) or (ours and theirs) else None
