"""What the user can choose about tracking. Light to import: the command line reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from fibseg._base.errors import InputError

MAX_TRACKED = 5_000_000
MAX_POINTS = 1_000_000_000


def _number(default: float, low: float, high: float, help: str) -> Any:
    return field(default=default, metadata={"help": help, "range": (low, high)})


def _switch(help: str) -> Any:
    return field(default=False, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class TrackingSettings:
    """Each field's metadata holds its ``help`` and, for a number, its ``range``."""

    fibers: int = _number(20_000, 1, MAX_TRACKED, "Number of fibers to keep.")
    seed: int = _number(0, 0, 2**63 - 1, "Random seed; the same seed gives the same fibers.")
    step: float = _number(1.0, 0.05, 5, "Step length in mm.")
    fa_stop: float = _number(0.2, 0.01, 1, "A fiber stops where FA falls below this.")
    angle: float = _number(45.0, 1, 90, "A fiber stops at a turn of more degrees than this.")
    min_length: float = _number(20.0, 0, 1000, "Shorter fibers are dropped, in mm.")
    max_length: float = _number(250.0, 1, 1000, "Longer fibers are dropped, in mm.")
    denoise: bool = _switch("Denoise the scan before the fit (MP-PCA).")
    correct_motion: bool = _switch("Align the volumes rigidly, and rotate their vectors to match.")
    fix_gradients: bool = _switch("Apply the flip or swap of axes that the gradient check finds.")
    extra_maps: bool = _switch("Add axial and radial diffusivity, volume ratio, Westin's measures.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _checked(setting.name, getattr(self, setting.name), setting)
            object.__setattr__(self, setting.name, value)
        if self.max_length < self.min_length + self.step:
            raise InputError(
                f"max_length ({self.max_length:g} mm) must be at least one step above "
                f"min_length ({self.min_length:g} mm)"
            )

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "TrackingSettings":
        names = [setting.name for setting in fields(cls)]
        if unknown := [name for name in values if name not in names]:
            raise InputError(f"{unknown[0]!r} is no tracking setting; they are {', '.join(names)}")
        return cls(**values)


def _checked(name: str, value: Any, setting: Any) -> Any:
    """Return the value as a plain Python one, which JSON and TOML can store."""
    if setting.type is bool:
        if value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return bool(value)
    low, high = setting.metadata["range"]
    kind, noun = (Integral, "a whole number") if setting.type is int else (Real, "a number")
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:
        raise InputError(f"{name} must be {noun} from {low:,} to {high:,}, not {value!r}")
    return setting.type(value)
