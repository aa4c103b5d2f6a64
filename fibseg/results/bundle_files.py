"""A file for each bundle: its fibers, its mask, its density or its possible extent."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.threads import thread_map
from fibseg.case import Bundle, Segmentation
from fibseg.data.fibers import Fibers
from fibseg.io.images import save_volume
from fibseg.io.tables import safe_file_name
from fibseg.io.tractograms import save_tractograms
from fibseg.io.tractograms.box import check_overlap
from fibseg.results.exports import Export
from fibseg.results.frames import scan_grid, write_transform
from fibseg.tracts.voxels import density


def grouped_fibers(case: Segmentation) -> Fibers:
    """Return all fibers in their order, with one group a bundle, and each fiber's label."""
    fibers, names = case.fibers, file_names(case.bundles)
    return Fibers.from_flat(
        fibers.points,
        fibers.offsets,
        per_point=fibers.per_point,
        per_fiber=fibers.per_fiber | {"bundle": case.labels.astype(np.int32)},
        groups={names[bundle.label]: bundle.fibers for bundle in case.bundles},
        grid=fibers.grid,
        sides_known=fibers.sides_known,
    )


def file_names(bundles: Sequence[Bundle], *, with_doubts: bool = True) -> dict[int, str]:
    """Return a name for each label that no other has, even where letter case does not count."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for bundle in sorted(bundles, key=lambda bundle: bool(bundle.name or bundle.candidate)):
        tract, name = bundle.tract, f"bundle_{bundle.label}"
        if tract and tract.name:
            doubt = f"_{tract.doubt}" if tract.doubt and with_doubts else ""
            name = safe_file_name(tract.code or tract.name) + doubt
        while name.casefold() in taken:
            name += f"_{bundle.label}"
        taken.add(name.casefold())
        names[bundle.label] = name
    return names


def export_tractograms(export: Export, folder: Path, suffix: str) -> None:
    """They stay in the scan's millimetres, whichever image the export is for."""
    files = {folder / f"{name}.{suffix}": own for name, own in _fibers_by_name(export).items()}
    grid = scan_grid(export.case) if export.frame.role else export.frame.grid
    save_tractograms(files, reference=grid, space=export.out_space)


def export_masks(export: Export, folder: Path) -> None:
    _write_images(export, folder, "mask", lambda counts: counts > 0)


def export_densities(export: Export, folder: Path) -> None:
    _write_images(export, folder, "density", lambda counts: counts)


def _fibers_by_name(export: Export) -> dict[str, Fibers]:
    case, names = export.case, file_names(export.case.bundles)
    bundles = case.bundles if export.bundles is None else export.bundles
    parts = {names[bundle.label]: case.fibers.take(bundle.fibers) for bundle in bundles}
    for fibers in parts.values():
        fibers.groups = {}
    return parts


def _write_images(
    export: Export, folder: Path, ending: str, values: Callable[[np.ndarray], np.ndarray]
) -> None:
    """``values`` makes an image from the number of fibers in each voxel."""
    parts, frame = _fibers_by_name(export), export.frame
    check_overlap(list(parts.values()), frame.moved_grid, frame.role or "reference")

    def write(name: str) -> None:
        fibers = parts[name]
        counts = density(fibers, np.arange(len(fibers)), frame.moved_grid).data
        path = folder / f"{name}_{ending}.nii.gz"
        save_volume(frame.grid.filled(values(counts)), path, sides_known=fibers.sides_known)

    thread_map(write, list(parts), "Writing the bundles")
    write_transform(frame, folder)


def export_extents(export: Export, folder: Path) -> None:
    """A tract with no known extent gets no file, which would pass for a narrow one."""
    case, frame, extents = export.case, export.frame, export.case.extents
    tracts = [b for b in (case.bundles if export.bundles is None else export.bundles) if b.tract]
    known = [bundle for bundle in tracts if bundle.label in extents]
    if len(known) < len(tracts) or not tracts:
        which = (
            ", ".join(b.title for b in tracts if b.label not in extents) if known else "any tract"
        )
        way_out = "only the atlas's tracts that are found in a scan have one"
        warn(Kind.INCOMPLETE, f"no possible extent is known of {which}", way_out=way_out)
    names = file_names(known, with_doubts=False)

    def write(bundle: Bundle) -> None:
        image = extents[bundle.label].image(case.fibers.take(bundle.fibers), frame.moved_grid)
        save_volume(frame.grid.filled(image.data), folder / f"{names[bundle.label]}.nii.gz")

    thread_map(write, known, "Writing the extents")
    if known:
        write_transform(frame, folder)
