"""Things that can be marked in the scene, as plain values in RAS+ millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fibseg.data.lesion_kinds import OEDEMA
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.tracts.palette import LESION_COLOR, LESION_COLORS

BACKGROUND = "#0b0d11"
# Regions are pale cages of wire, so that none is taken for a lesion or for a tract.
ROLE_COLORS = {
    "through": "#ffffff",
    "not-through": "#ffe0c0",
    "ends-in": "#cfeeff",
    "lesion": LESION_COLOR,
    "off": "#8a8f98",
}


def region_color(region: Region) -> str:
    return LESION_COLORS[region.kind] if region.role == "lesion" else ROLE_COLORS[region.role]


class Field(Volume):
    """A smooth image that stands for the shape in which it is above 0.5."""


Shape = Sphere | Volume


@dataclass(frozen=True, eq=False)
class Body:
    """A sphere, a mask or a `Field`, as a surface in 3D and as an outline on a slice.

    A ``glass`` body is clear but for its rim, and a ``cage`` is drawn as rings of wire. A
    ``haze`` is only a faint tint, with no firm line around it.
    ``colors`` gives each point of the body's mesh its own RGB.
    """

    shape: Shape
    color: str = "#ffffff"
    opacity: float = 0.45
    look: Literal["solid", "glass", "cage", "haze"] = "solid"
    label: str = ""
    dashed: bool = False
    colors: np.ndarray | None = None
    shows_through: bool = False  # its rim is also seen through what lies before it

    @classmethod
    def of(cls, region: Region) -> "Body":
        if region.role == "lesion":
            color, opacity = region_color(region), 0.3 if region.kind == OEDEMA else 0.55
            return cls(region.shape, color, opacity, label=region.name, shows_through=True)
        label = f"{region.name} ({region.role.replace('-', ' ')})".strip()
        return cls(region.shape, ROLE_COLORS[region.role], 1, "cage", label, dashed=True)

    @property
    def extent(self) -> np.ndarray:
        """Points that span the body."""
        if isinstance(self.shape, Sphere):
            return self.shape.center + self.shape.radius * np.vstack([np.eye(3), -np.eye(3)])
        inside = self.shape.data > 0.5 if isinstance(self.shape, Field) else self.shape.data
        return self.shape.grid.to_world(np.argwhere(inside))


@dataclass(frozen=True, eq=False)
class Path3D:
    """A line through (n, 3) points, drawn in front of all else, with a label at its middle."""

    points: np.ndarray
    color: str = "#ffffff"
    label: str = ""
    dotted_ends: bool = True
    dashed: bool = False


Mark = Body | Path3D


def region_bodies(regions: Sequence[Region]) -> list[Body]:
    """Return the regions that are in use. Compartments, one in the other, stay translucent."""
    thinning = min(sum(region.role == "lesion" for region in regions), 4) ** 0.8
    bodies = [Body.of(region) for region in regions if region.role != "off"]
    return [replace(b, opacity=b.opacity / thinning) if b.shows_through else b for b in bodies]
