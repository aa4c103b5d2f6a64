"""Which image an export is made for, and how that lies on the scan."""

from pathlib import Path

import numpy as np

from fibseg.case import Alignment, Segmentation
from fibseg.data.grids import is_part_of, is_same_place
from fibseg.data.volume import Grid, Volume
from fibseg.io.images import PathLike, load_grid
from fibseg.io.tables import safe_file_name
from fibseg.io.tractograms.box import enclosing_grid

Reference = PathLike | Volume | Grid | None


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


def write_transform(frame: Alignment, folder: Path) -> None:
    """Beside images of an aligned anatomy, write the matrix from the scan's millimetres to its."""
    if frame.role and frame.fitted:
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"scan_to_{safe_file_name(frame.role)}.txt"
        np.savetxt(file, np.linalg.inv(frame.matrix), "%.8f")


def _unmoved(grid: Grid) -> Alignment:
    return Alignment("", grid, np.eye(4), fitted=False)
