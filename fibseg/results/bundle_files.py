"""A file for each bundle: its fibers, its mask or its density."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fibseg._base.progress import report
from fibseg.case import Alignment, Bundle, Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.grids import is_part_of, is_same_place
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, load_grid, save_volume
from fibseg.io.tables import safe_file_name
from fibseg.io.tractograms import save_tractograms
from fibseg.io.tractograms.box import check_overlap, enclosing_grid
from fibseg.results.kinds import FORMATS
from fibseg.tracts.voxels import density

Reference = PathLike | Volume | Grid | None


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


def file_names(bundles: Sequence[Bundle]) -> dict[int, str]:
    """Return a name for each label that no other has, even where letter case does not count."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for bundle in sorted(bundles, key=lambda bundle: bool(bundle.name or bundle.candidate)):
        tract, name = bundle.tract, f"bundle_{bundle.label}"
        if tract and tract.name:
            doubt = f"_{tract.doubt}" if tract.doubt else ""
            name = safe_file_name(tract.code or tract.name) + doubt
        while name.casefold() in taken:
            name += f"_{bundle.label}"
        taken.add(name.casefold())
        names[bundle.label] = name
    return names


def image_frame(case: Segmentation, reference: Reference) -> Alignment:
    """Return the grid that masks are written on, with the way from its millimetres to the scan's.

    Without a reference it is that of the anatomy as it was opened, or else the scan's.
    """
    alignments = list(case.alignments.values())
    if reference is None:
        return alignments[-1] if alignments else _unmoved(scan_grid(case))
    if isinstance(reference, Volume):
        for alignment in alignments[::-1]:
            if _is_aligned_image(reference, case, alignment):
                return alignment
    grid = reference.grid if isinstance(reference, Volume) else reference
    grid = grid if isinstance(grid, Grid) else load_grid(grid)
    if not is_same_place(grid, scan_grid(case)):
        for alignment in alignments[::-1]:
            if is_part_of(grid, alignment.grid):
                return Alignment(alignment.role, grid, alignment.matrix, alignment.fitted)
    return _unmoved(grid)


def _is_aligned_image(image: Volume, case: Segmentation, alignment: Alignment) -> bool:
    """`Segmentation.image` gives an anatomy as moved, where no file of the user's lies."""
    return is_same_place(image.grid, alignment.moved_grid) and np.array_equal(
        image.data, case.image(alignment.role).data, equal_nan=True
    )


def scan_grid(case: Segmentation) -> Grid:
    if "fa" in case.image_roles:
        return case.image("fa").grid
    return case.fibers.grid or enclosing_grid(case.fibers)


def write_bundle_files(
    case: Segmentation,
    bundles: Sequence[Bundle],
    kinds: Sequence[str],
    folder: Path,
    *,
    reference: Reference,
    out_space: str,
) -> None:
    """Tractograms stay in the scan's millimetres. Images lie on the grid of `image_frame`."""
    names, frame = file_names(case.bundles), image_frame(case, reference)
    parts = {names[bundle.label]: case.fibers.take(bundle.fibers) for bundle in bundles}
    for fibers in parts.values():
        fibers.groups = {}
    if formats := [kind for kind in kinds if kind in FORMATS]:
        files = {folder / f"{name}.{kind}": own for name, own in parts.items() for kind in formats}
        save_tractograms(
            files, reference=scan_grid(case) if frame.role else frame.grid, space=out_space
        )
    if images := [kind for kind in kinds if kind not in FORMATS]:
        _write_images(parts, images, frame, folder)


def write_transform(frame: Alignment, folder: Path) -> None:
    """Beside images of an aligned anatomy, write the matrix from the scan's millimetres to its."""
    if frame.role and frame.fitted:
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"scan_to_{safe_file_name(frame.role)}.txt"
        np.savetxt(file, np.linalg.inv(frame.matrix), "%.8f")


def _write_images(
    parts: dict[str, Fibers], kinds: list[str], frame: Alignment, folder: Path
) -> None:
    in_scan = frame.moved_grid
    check_overlap(list(parts.values()), in_scan)
    for done, (name, fibers) in enumerate(parts.items()):
        report("Writing the bundles", done / len(parts))
        counts = density(fibers, np.arange(len(fibers)), in_scan).data
        for kind in kinds:
            volume = frame.grid.filled(counts > 0 if kind == "mask" else counts)
            save_volume(volume, folder / f"{name}_{kind}.nii.gz", sides_known=fibers.sides_known)
    write_transform(frame, folder)


def _unmoved(grid: Grid) -> Alignment:
    return Alignment("", grid, np.eye(4), fitted=False)
