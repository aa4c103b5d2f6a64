"""What the user may set, checked once. Light to import."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from fibseg._base.errors import InputError

METHODS = ("average", "single", "ensemble")
DISTANCES = ("mean", "min", "max")
BEST_METHOD = "ensemble"
OWN_THRESHOLDS = {"average": 12.0, "ensemble": 14.0}  # mm; "single" chooses from the data
USUAL_CONSENSUS = "eac-al"
MAX_POINTS = 500


def usual_distance(method: str) -> str:
    return "min" if method == "single" else "mean"


@dataclass(frozen=True)
class Settings:
    method: str
    distance: str
    threshold: float | None  # None until the method has chosen
    min_size: float
    n_points: int | None
    consensus: str | None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method is one of {', '.join(METHODS)}, not {self.method!r}")
        if self.distance not in DISTANCES:
            raise InputError(f"distance is one of {', '.join(DISTANCES)}, not {self.distance!r}")
        if self.threshold is not None and not _is_amount(self.threshold):
            raise InputError(f"threshold is a distance in mm, from 0 up, not {self.threshold!r}")
        if not _is_amount(self.min_size):
            raise InputError(
                f"min_size is a share of the fibers below 1, or a count, not {self.min_size!r}"
            )
        if self.consensus is not None and self.method != "ensemble":
            raise InputError(f"consensus belongs to the method 'ensemble', not {self.method!r}")
        points = self.n_points
        if points is not None and not (isinstance(points, Integral) and 2 <= points <= MAX_POINTS):
            raise InputError(f"n_points is a whole number from 2 to {MAX_POINTS}, not {points!r}")
        # numpy's numbers would not survive JSON or TOML
        whole = self.min_size >= 1 and self.min_size == int(self.min_size)
        vars(self).update(
            threshold=None if self.threshold is None else float(self.threshold),
            min_size=int(self.min_size) if whole else float(self.min_size),
            n_points=None if points is None else int(points),
            consensus=self.consensus or (USUAL_CONSENSUS if self.method == "ensemble" else None),
        )

    def smallest_bundle(self, fibers: int) -> int:
        """Return the cutoff as a number of fibers."""
        size = self.min_size * fibers if self.min_size < 1 else self.min_size
        return max(math.ceil(round(size, 6)), 1)  # 0.07 * 100 is a hair above 7


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf
