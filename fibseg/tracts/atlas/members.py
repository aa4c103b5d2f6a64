"""The members of the ensemble that seeks a tract. They differ in what is uncertain.

Their settings are a fixed design, so that each mix is tried once. Their seeds, draws and noise come
from the random stream.
"""

from typing import NamedTuple

import numpy as np

from fibseg.tracts.atlas.limits import LEAST_AMPLITUDE

MEMBERS = 16

_SHIFT_MM = 1.5  # along each axis; the alignment is no surer than this
# Each range runs from the strictest member to the most generous.
_WIDTH_MM = 5.0, 8.0
_FREE_MM = 2.0, 8.0
_LOOSENESS = 0.02, 0.3
_CUTOFF = 1.25 * LEAST_AMPLITUDE, 0.75 * LEAST_AMPLITUDE
_CORTEX = 0.15, 0.05
_FLUID = 0.3, 0.5


class Member(NamedTuple):
    """One member's view of the doubts.

    It is guided by one ``side`` of the atlas, mirrored if need be, and moved by ``shift``.
    Its fibers keep within ``width_mm`` of these, and ``free_mm`` more at a free end, where a
    direction across the atlas's weighs ``looseness``. They stop where the amplitude falls to
    ``cutoff``, or in the cortex to ``cortex``, and where the share of ``fluid`` is reached.
    """

    side: int
    shift: tuple[float, float, float]
    width_mm: float
    free_mm: float
    looseness: float
    cutoff: float
    cortex: float
    fluid: float


def members(sides: int, outward: float, more_fluid: float = 0.0) -> list[Member]:
    """Return a tract's members. ``outward`` is -1 on the left, so that both sides are alike."""
    chosen = []
    for number in range(MEMBERS):
        pair = number // 2
        x, y, z = (_SHIFT_MM * (-1) ** ((pair >> axis) + number) for axis in range(3))

        def level(limits: tuple[float, float], stride: int, pair: int = pair) -> float:
            return float(np.interp(pair * stride % (MEMBERS // 2), (0, MEMBERS // 2 - 1), limits))

        chosen.append(
            Member(
                side=number % sides,
                shift=(outward * x, y, z),
                width_mm=level(_WIDTH_MM, 3),
                free_mm=level(_FREE_MM, 1),
                looseness=level(_LOOSENESS, 1),
                cutoff=level(_CUTOFF, 5),
                cortex=level(_CORTEX, 7),
                fluid=level(_FLUID, 5) + more_fluid,
            )
        )
    return chosen
