"""Places in the brain that select fibers, or mark a lesion."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fibseg._base.errors import InputError
from fibseg.data.lesion_kinds import LESION_KINDS, OEDEMA
from fibseg.data.masks import marked
from fibseg.data.volume import Volume

ROLES = ("through", "not-through", "ends-in", "lesion", "off")


@dataclass(frozen=True)
class Sphere:
    """A ball, as the shape of a `Region`.

    Parameters
    ----------
    center : tuple of three floats
        Its centre in RAS+ millimetres: x grows to the patient's right, y to the front, z upward.
    radius : float
        Its radius in millimetres, above 0.

    Examples
    --------
    >>> import fibseg
    >>> fibseg.Sphere((-25, -18, 10), radius=6)
    Sphere(center=(-25, -18, 10), radius=6)
    """

    center: tuple[float, float, float]
    radius: float

    def __post_init__(self) -> None:
        if np.shape(self.center) != (3,) or not np.isfinite(self.center).all():
            raise InputError(f"a sphere's center must be three numbers, not {self.center}")
        if not isinstance(self.center, tuple):  # arrays cannot be compared
            object.__setattr__(self, "center", tuple(map(float, self.center)))
        if not 0 < self.radius < np.inf:
            raise InputError(f"a sphere's radius must be above 0 mm, not {self.radius}")


class Painted(Volume):
    """A mask that was drawn in the scan's millimetres, whichever image's voxels it lies on."""


@dataclass(frozen=True)
class Region:
    """A place in the brain that selects fibers or marks a lesion.

    Parameters
    ----------
    shape : Sphere or Volume
        A ball, or a mask whose non-zero voxels are the region. A probability map is cut at one
        half, and an image that is neither is refused.
    role : {"through", "not-through", "ends-in", "lesion", "off"}, default "through"
        `select` keeps the fibers that pass through the region, that avoid it, or that have an end
        in it. A lesion selects nothing, and distances are measured to it. ``"off"`` has no effect.
    name : str, optional
        What the app and the report call it.
    kind : {"tumour", "oedema", ""}, default ""
        What a lesion is. One that is unspecified is flagged as a tumour would be.

    Examples
    --------
    >>> import fibseg
    >>> fibers = fibseg.Fibers([[[0, 0, 0], [0, 0, 40]], [[0, 0, 0], [0, 0, 80]]])
    >>> cortex = fibseg.Region(fibseg.Sphere((0, 0, 40), 5), role="ends-in", name="Hand knob")
    >>> fibseg.select(fibers, [cortex]).tolist()
    [0]
    """

    shape: Sphere | Volume
    _: KW_ONLY
    role: str = "through"
    name: str = ""
    kind: str = ""

    def __post_init__(self) -> None:
        if self.role not in ROLES:
            raise InputError(f"a region's role is one of {', '.join(ROLES)}, not {self.role!r}")
        if self.kind not in LESION_KINDS:
            raise InputError(f"a lesion's kind is 'tumour', 'oedema' or '', not {self.kind!r}")
        if isinstance(self.shape, Volume):
            object.__setattr__(self, "shape", marked(self.shape, self.name or "the region"))


def shape_of(region: Region | Sphere | Volume) -> Sphere | Volume:
    return (region if isinstance(region, Region) else Region(region)).shape


def foremost_lesions(regions: Iterable[Region]) -> list[Region]:
    """Return the lesions, but oedema only if it is all there is. It would hide a tumour within."""
    lesions = [region for region in regions if region.role == "lesion"]
    return [lesion for lesion in lesions if lesion.kind != OEDEMA] or lesions
