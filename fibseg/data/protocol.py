"""How a scan was acquired, as far as that decides whether its figures compare with another's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from fibseg.data.scan import Scan

_TOLERANCE = 0.1  # of a b-value or a voxel's edge
_DIRECTIONS_TOLERANCE = 0.2  # wider, since a few bad volumes may have been left out


class ScanProtocol(BaseModel):
    """The b-value of each shell in s/mm², the number of weighted volumes, and the voxel's edges."""

    model_config = ConfigDict(frozen=True)

    b_values: tuple[int, ...]
    directions: int
    voxel_mm: tuple[float, ...]

    @classmethod
    def of(cls, scan: Scan) -> "ScanProtocol":
        weighted = scan.gradients.shells[~scan.gradients.is_b0]
        edges = sorted(float(f"{edge:.3g}") for edge in scan.image.grid.voxel_size)
        return cls(
            b_values=tuple(np.unique(weighted).tolist()),
            directions=len(weighted),
            voxel_mm=tuple(edges),
        )

    @classmethod
    def within(cls, quality: Mapping[str, Any] | None) -> "ScanProtocol | None":
        """Return the protocol that a case keeps with its scan's quality summary, if any."""
        return cls(**quality["protocol"]) if quality and quality.get("protocol") else None

    def is_like(self, other: "ScanProtocol") -> bool:
        return (
            _agree(self.b_values, other.b_values, _TOLERANCE)
            and _agree(self.voxel_mm, other.voxel_mm, _TOLERANCE)
            and _agree((self.directions,), (other.directions,), _DIRECTIONS_TOLERANCE)
        )

    def __str__(self) -> str:
        shells = " and ".join(map(str, self.b_values))
        edges = " × ".join(f"{edge:g}" for edge in self.voxel_mm)
        return f"b = {shells}, {self.directions} directions, {edges} mm"


def _agree(ours: tuple[float, ...], theirs: tuple[float, ...], tolerance: float) -> bool:
    return len(ours) == len(theirs) and all(
        abs(a - b) <= tolerance * max(a, b) for a, b in zip(ours, theirs, strict=True)
    )
