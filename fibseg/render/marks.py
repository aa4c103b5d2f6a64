"""Things that can be marked in the scene, as plain values in RAS+ millimetres."""

from dataclasses import dataclass

import numpy as np

from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume

ROLE_COLORS = {
    "through": "#35d07f",
    "not-through": "#ff9f1c",
    "ends-in": "#4cc9f0",
    "lesion": "#ff3355",
    "off": "#8a8f98",
}
LESION_SURFACE = "#f5ecd7"  # ivory, which no bundle has; on a grey slice, red shows better


@dataclass(frozen=True, eq=False)
class Body:
    """A sphere or the surface of a mask."""

    shape: Sphere | Volume
    color: str = "#ffffff"
    opacity: float = 0.45
    outline: str | None = None  # its colour on a slice, if that differs

    @classmethod
    def of(cls, region: Region) -> "Body":
        if region.role == "lesion":
            return cls(region.shape, LESION_SURFACE, 0.9, ROLE_COLORS["lesion"])
        return cls(region.shape, ROLE_COLORS[region.role], 0.4)

    @property
    def extent(self) -> np.ndarray:
        """Points that span the body."""
        if isinstance(self.shape, Sphere):
            return self.shape.center + self.shape.radius * np.vstack([np.eye(3), -np.eye(3)])
        return self.shape.grid.to_world(np.argwhere(self.shape.data))


@dataclass(frozen=True, eq=False)
class Path3D:
    """A line through (n, 3) points, drawn in front of all else, with a label at its middle."""

    points: np.ndarray
    color: str = "#ffffff"
    label: str = ""
    dotted_ends: bool = True
    dashed: bool = False


Mark = Body | Path3D
