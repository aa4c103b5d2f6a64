"""The files of one scan, which may be in several parts: finding them by BIDS, and joining them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind
from fibseg.data.acquisition import Acquisition, plain_parts
from fibseg.data.gradients import GradientTable
from fibseg.data.scan import ScanPart
from fibseg.data.volume import Grid, Volume
from fibseg.io.bids import find_gradients, load_sidecar
from fibseg.io.gradients import load_table
from fibseg.io.images import PathLike, image_stem, is_image, load_grid, load_shape, load_values

MAY_DIFFER = {"dir", "acq", "run"}  # the BIDS entities in which the series of one scan can differ


@dataclass(frozen=True)
class ScanFile:
    """An image that is a scan or a part of one.

    A temporary copy of a DICOM series has that ``series``' name, and dcm2niix's ``doubts`` of it.
    """

    path: Path
    series: str = ""
    doubts: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.series or self.path.name


def find_parts(image: PathLike) -> list[Path]:
    """Return the images that BIDS makes one scan with this one, itself included, by name.

    They share a ``MultipartID``, or else are plainly parts by their sidecars and tables.
    """
    image = Path(image).absolute()
    own = entities_of(image)
    if "sub" not in own or "desc" in own or not image_stem(image).endswith("_dwi"):
        return [image]
    beside = [one for one in images_in(image.parent) if image_stem(one).endswith("_dwi")]
    if len(beside) < 2:
        return [image]
    try:
        labels = {one: load_sidecar(one)[0].get("MultipartID") for one in beside}
    except InputError as error:
        warn(Kind.INCOMPLETE, f"{error.note.cause}, so no parts are joined", about=error.note.about)
        return [image]
    label = labels.get(image)
    may_differ = (
        {*own, "rec", "chunk", *MAY_DIFFER} - {"sub", "ses", "part"} if label else MAY_DIFFER
    )
    found = {
        one: acquired
        for one in beside
        if labels[one] == label
        and not differing_entities(one, image) - may_differ
        and (acquired := _readable(one))
    }
    if (ours := found.get(image)) is None:
        return [image]
    if label:
        return [one for one, each in found.items() if _what_differs(each, ours) is None]
    files = [one for one in found if _is_stated_alike(one, image, found[one], ours)]
    series = [found[one] for one in files]
    groups = (plain_parts(series, place) for place, one in enumerate(series) if one.is_weighted)
    parts = next((group for group in groups if files.index(image) in group), [files.index(image)])
    return [files[place] for place in parts]


def _is_stated_alike(one: Path, other: Path, first: Acquisition, second: Acquisition) -> bool:
    """Without a word in the sidecars, two series that each make a scan stay apart."""
    if one == other:
        return True
    if first.reverses(second) is None and "dir" in differing_entities(one, other):
        return False
    are_whole = all(each.has_b0 and len(each.weighted) >= 6 for each in (first, second))
    return not are_whole or None not in (first.echo_time, second.echo_time)


def entities_of(path: Path) -> dict[str, str]:
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)", image_stem(path)))


def differing_entities(one: Path, other: Path) -> set[str]:
    first, second = ({"part": "mag"} | entities_of(each) for each in (one, other))
    return {key for key in first | second if first.get(key) != second.get(key)}


def images_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("sub-*") if is_image(file) and file.is_file())


def volume_count(path: Path) -> int:
    return (*load_shape(path), 1)[3]


def own_table(path: Path, grid: Grid) -> GradientTable | None:
    """Return the table that lies with an image, or None if it has none, as a lone b0 may."""
    try:
        files = find_gradients(path)
    except InputError:
        return None
    return load_table(*files, grid.affine, volume_count(path))


def load_acquisition(path: Path, grid: Grid, table: GradientTable | None = None) -> Acquisition:
    rows = np.c_[table.bvals, np.nan_to_num(table.vectors) @ table.axes.T] if table else None
    axes = None
    if ".mif" in path.name[len(image_stem(path)) :].lower():
        # MRtrix3's sidecars count the axes as it shows them, and not as they are stored.
        axes = grid.affine @ inv_ornt_aff(io_orientation(grid.affine), grid.shape)
    return Acquisition.of(grid, load_sidecar(path)[0], rows, axes)


def _readable(path: Path) -> Acquisition | None:
    try:
        with silenced():
            grid = load_grid(path)
        table = own_table(path, grid)
    except InputError:  # its own run says what is wrong with it
        return None
    return load_acquisition(path, grid, table) if table or volume_count(path) < 7 else None


def _what_differs(part: Acquisition, first: Acquisition) -> str | None:
    """Return what keeps two series from being one scan, if anything does."""
    if not part.has_voxels_of(first):
        return "voxel size"
    if not part.has_phase_axis_of(first):
        return "phase axis"
    # Each can be set against its own b0, but not against the other's.
    is_own_scan = part.has_b0 and first.has_b0
    return None if part.has_echo_of(first) or is_own_scan else "echo time, and only one has a b0"


def join_tables(
    files: Sequence[ScanFile], grids: Sequence[Grid]
) -> tuple[GradientTable, tuple[ScanPart, ...]]:
    """Return one table in the axes of the first file's, and what is known of each part."""
    tables, series = [], []
    for file, grid in zip(files, grids, strict=True):
        count = volume_count(file.path)
        table = own_table(file.path, grid)
        if table is None and count >= 7:
            find_gradients(file.path)  # says what was looked for
        series.append(load_acquisition(file.path, grid, table))
        tables.append(table or GradientTable(np.zeros(count), np.zeros((count, 3)), np.eye(3)))
        if differs := _what_differs(series[-1], series[0]):
            raise InputError(
                f"it differs from {files[0].name} in its {differs}, so they are not one scan",
                about=file.name,
                way_out="choose one of them with --series",
                kind=Kind.MISMATCH,
            )
    axes = max(tables, key=lambda table: len(table.bvals)).axes
    vectors = np.vstack([table.vectors @ table.axes.T @ axes for table in tables])
    parts = tuple(
        ScanPart(
            file.name,
            len(table.bvals),
            may_be_reversed=place > 0 and own.reverses(series[0]) is None,
            has_other_echo=not own.has_echo_of(series[0]),
        )
        for place, (file, table, own) in enumerate(zip(files, tables, series, strict=True))
    )
    return GradientTable(np.concatenate([table.bvals for table in tables]), vectors, axes), parts


def empty_volumes(grid: Grid, count: int) -> np.ndarray:
    """Each volume is one piece of memory, which is taken only when it is written to."""
    return np.empty((*grid.shape, count), np.float32, order="F")


def join_values(files: Sequence[ScanFile], grids: Sequence[Grid], data: np.ndarray) -> None:
    """Read the files' volumes into one array, on the first one's grid."""
    counts = [volume_count(file.path) for file in files]
    for file, grid, count, end in zip(files, grids, counts, np.cumsum(counts), strict=True):
        place = data[..., end - count : end]
        if grid.matches(grids[0]):
            load_values(file.path, place)
            continue
        part = stored_like(
            grid.filled(load_values(file.path, empty_volumes(grid, count))), grids[0]
        )
        if not part.grid.matches(grids[0]):  # the scanner planned it anew
            part = replace(part, data=np.nan_to_num(part.data)).resampled(grids[0], order=5)
        place[...] = part.data


def stored_like(image: Volume, grid: Grid) -> Volume:
    """Return a view whose axes are flipped and swapped to run nearest to those of a grid."""
    turn = io_orientation(np.linalg.solve(grid.affine, image.affine))
    affine = image.affine @ inv_ornt_aff(turn, image.grid.shape)
    return Volume(apply_orientation(image.data, turn), affine, image.space)
