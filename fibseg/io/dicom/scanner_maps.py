"""Which diffusion series the scanner made an ADC, trace or FA series from."""

from collections.abc import Sequence

import numpy as np

from fibseg.data.volume import Grid
from fibseg.io.dicom.headers import MAKER, text
from fibseg.io.dicom.series import Series


def is_our_own(series: Series) -> bool:
    return text(series.header, "Manufacturer") == MAKER


def made_from(derived: Series, slices: Grid, series: Sequence[Series]) -> Series | None:
    """Return the source of a map whose voxels lie on ``slices``, if it is among these series.

    No standard field says so for all vendors. They name and number a map after its source.
    """

    def is_named(one: Series) -> bool:
        return bool(one.description) and one.description in derived.description

    def closeness(one: Series) -> tuple[int, bool, bool, int]:
        own, theirs = derived.number or 0, one.number or 0
        # GE's series 6 gives 600, 601 and so on. The others count on from their source.
        name = len(one.description) * is_named(one)
        return name, own // 100 == theirs, theirs <= own, -abs(own - theirs)

    fit = [
        one
        for one in series
        if (one.patient, one.frame_of_reference) == (derived.patient, derived.frame_of_reference)
        and one.kind == "diffusion"
        and one.stack
        and (is_named(one) or _shares_slices(slices, one.stack.image.affine))
    ]
    return max(fit, key=closeness, default=None)


def _shares_slices(grid: Grid, affine: np.ndarray) -> bool:
    """A scanner may interpolate a map within its slices, but keeps those."""
    across = np.linalg.solve(affine, grid.affine)[2]
    is_parallel = np.allclose(np.sort(np.abs(across[:3])), (0, 0, 1), atol=0.02)
    return is_parallel and abs(across[3] - round(across[3])) < 0.1
