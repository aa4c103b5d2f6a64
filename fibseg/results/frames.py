"""Which image an export is made for, and how that lies on the scan."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case import Alignment, Segmentation
from fibseg.data.grids import is_part_of, is_same_image, is_same_place
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, load_grid, load_volume
from fibseg.io.tables import safe_file_name
from fibseg.io.tractograms.box import enclosing_grid

Reference = PathLike | Volume | None

_MOST_LABELS = 16


def image_frame(case: Segmentation, reference: Reference) -> Alignment:
    """Return the grid that masks are written on, with the way from its millimetres to the scan's.

    Without a reference it is that of the anatomy as it was opened, or else the scan's.
    """
    alignments = list(case.alignments.values())
    if reference is None:
        return case.alignments[case.anatomy_role] if alignments else _unmoved(scan_grid(case))
    if isinstance(reference, Volume):
        for alignment in alignments[::-1]:
            if _is_aligned_image(reference, case, alignment):
                return alignment
    image = reference if isinstance(reference, Volume) else None
    grid = image.grid if image else load_grid(reference)  # type: ignore[arg-type]
    alike = [one for one in alignments[::-1] if is_part_of(grid, one.grid)]
    if not alike:
        return _unmoved(grid)
    image = image or load_volume(reference)  # type: ignore[arg-type]
    same = [one for one in alike if _is_copy(image, case, one)]
    if not same and is_same_place(grid, scan_grid(case)):
        return _unmoved(grid)
    # A mask shows no head, and stands for the image that it was drawn on.
    is_clear = len(alike) == 1 and (
        _is_mask(image) or not alike[0].shift_mm + alike[0].turn_degrees
    )
    if not (same or is_clear):
        raise InputError(
            f"has the grid of {' and of '.join(one.role for one in alike)}, but is another image, "
            "in which the head may lie otherwise",
            about="the reference" if isinstance(reference, Volume) else reference,
            way_out="give it with --anatomy too, so that it is aligned, or give the anatomy itself",
            kind=Kind.MISMATCH,
        )
    return replace((same or alike)[0], grid=grid)


def _is_copy(image: Volume, case: Segmentation, alignment: Alignment) -> bool:
    """The case's own may be cut to the brain, so it is the one whose voxels are compared."""
    if alignment.role not in case.image_roles:
        return False
    return is_same_image(case.original_image(alignment.role), image)


def _is_mask(image: Volume) -> bool:
    return len(np.unique(image.data[::2, ::2, ::2])) <= _MOST_LABELS


def _is_aligned_image(image: Volume, case: Segmentation, alignment: Alignment) -> bool:
    """`Segmentation.image` gives an anatomy as moved, where no file of the user's lies."""
    return is_same_place(image.grid, alignment.moved_grid) and np.array_equal(
        image.data, case.image(alignment.role).data, equal_nan=True
    )


def scan_grid(case: Segmentation) -> Grid:
    if "fa" in case.image_roles:
        return case.image("fa").grid
    return case.fibers.grid or enclosing_grid(case.fibers)


def write_transform(frame: Alignment, folder: Path) -> None:
    """Beside images of an aligned anatomy, write the matrix from the scan's millimetres to its."""
    if frame.role and frame.fitted:
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"scan_to_{safe_file_name(frame.role)}.txt"
        np.savetxt(file, np.linalg.inv(frame.matrix), "%.8f")


def _unmoved(grid: Grid) -> Alignment:
    return Alignment("", grid, np.eye(4), fitted=False)
