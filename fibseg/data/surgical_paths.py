"""The straight way of a biopsy needle or of an approach."""

import re
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fibseg._base.errors import InputError

Point = tuple[float, float, float]

_SHORTEST_MM, _LONGEST_MM = 0.1, 1000.0


@dataclass(frozen=True)
class SurgicalPath:
    """A straight line from an entry to a target, for a biopsy or an approach.

    Parameters
    ----------
    entry, target : tuple of three floats
        Its ends in the scan's RAS+ millimetres.
    name : str, optional
        What the app and the results call it.

    Examples
    --------
    >>> import fibseg
    >>> fibseg.SurgicalPath((-40, 0, 60), (-10, 0, 20), name="Biopsy").length
    50.0
    """

    entry: Point
    target: Point
    _: KW_ONLY
    name: str = "Path"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError("a path needs a name")
        object.__setattr__(self, "name", " ".join(self.name.split()))
        for end in ("entry", "target"):
            object.__setattr__(self, end, _point(getattr(self, end), end, self.name))
        if not _SHORTEST_MM <= self.length <= _LONGEST_MM:
            raise InputError(
                f"its entry and target are {self.length:g} mm apart",
                about=self.name,
                way_out="give two different points of the head, in millimetres",
            )

    @property
    def length(self) -> float:
        """The distance from the entry to the target in millimetres."""
        return float(np.linalg.norm(np.subtract(self.target, self.entry)))

    @property
    def direction(self) -> np.ndarray:
        """The unit vector from the entry towards the target."""
        return np.subtract(self.target, self.entry) / self.length

    def at(self, depth: float | np.ndarray) -> np.ndarray:
        """Return the points that lie so many millimetres from the entry."""
        return self.entry + np.multiply.outer(depth, self.direction)


def parsed_path(text: str) -> SurgicalPath:
    """Read ``NAME=X,Y,Z:X,Y,Z``. Spaces, brackets and a typeset minus do no harm."""
    name, _, ends = text.rpartition("=")
    ends = re.sub(r"[()\[\]]", "", ends.replace("\N{MINUS SIGN}", "-"))
    try:
        (x, y, z), (u, v, w) = (map(float, end.split(",")) for end in ends.split(":"))
    except ValueError:
        raise InputError(
            f"a path is written NAME=X,Y,Z:X,Y,Z, not {text!r}",
            way_out="give the entry and then the target, with a point for decimals",
        ) from None
    return SurgicalPath((x, y, z), (u, v, w), name=name.strip() or "Path")


def _point(given: Point, end: str, name: str) -> Point:
    try:
        x, y, z = np.asarray_chkfinite(given, float).reshape(3).tolist()
    except (TypeError, ValueError):
        raise InputError(f"its {end} must be three numbers, not {given!r}", about=name) from None
    return x, y, z
