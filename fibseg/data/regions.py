"""Places in the brain that select fibers, or mark a lesion."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from fibseg._base.errors import InputError
from fibseg.data.volume import Volume

ROLES = ("through", "not-through", "ends-in", "lesion", "off")


@dataclass(frozen=True)
class Sphere:
    """A ball, in RAS+ millimetres."""

    center: tuple[float, float, float]
    radius: float

    def __post_init__(self) -> None:
        if np.shape(self.center) != (3,) or not np.isfinite(self.center).all():
            raise InputError(f"a sphere's center must be three numbers, not {self.center}")
        if not 0 < self.radius < np.inf:
            raise InputError(f"a sphere's radius must be above 0 mm, not {self.radius}")


@dataclass(frozen=True)
class Region:
    """A sphere, or the non-zero voxels of a mask, and the part it plays."""

    shape: Sphere | Volume
    _: KW_ONLY
    role: str = "through"
    name: str = ""

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise InputError(f"a region's role is one of {', '.join(ROLES)}, not {self.role!r}")
