"""What the user can choose about tracking. Light to import: the command line reads it."""

import re
from typing import Literal, Self

from pydantic import field_validator, model_validator

from fibseg._base.options import setting
from fibseg._base.settings import Settings

MAX_TRACKED = 5_000_000
MAX_POINTS = 1_000_000_000
STEPPING = ("step", "angle", "fa_stop")  # named tracts have their own, unless these are given


class TrackingSettings(Settings):
    """How a scan is corrected, and how its fibers are tracked."""

    noun = "tracking setting"

    fibers: int = setting(20_000, "Number of fibers to keep.", stage="track", ge=1, le=MAX_TRACKED)
    seed: int = setting(
        0,
        "Random seed; the same seed gives the same fibers.",
        stage="track",
        ge=0,
        le=2**63 - 1,
        label="Random seed",
    )
    model: Literal["tensor", "csd"] = setting(
        "tensor", "Follow tensors, or the crossing fibers that CSD finds.", stage="fit"
    )
    probabilistic: bool = setting(
        False,
        "With CSD, draw each step from the orientations, not from their peaks.",
        stage="track",
    )
    step: float = setting(
        1.0, "Step length in mm.", stage="track", ge=0.005, le=5, label="Step (mm)"
    )
    fa_stop: float = setting(
        0.2,
        "A fiber stops where FA falls below this.",
        stage="track",
        ge=0.01,
        le=1,
        label="Stop below FA",
    )
    angle: float = setting(
        45.0,
        "A fiber stops at a turn of more degrees than this.",
        stage="track",
        ge=1,
        le=90,
        label="Stop at angle (°)",
    )
    min_length: float = setting(
        20.0,
        "Shorter fibers are dropped, in mm.",
        stage="track",
        ge=0,
        le=1000,
        label="Shortest (mm)",
    )
    max_length: float = setting(
        250.0,
        "Longer fibers are dropped, in mm.",
        stage="track",
        ge=1,
        le=1000,
        label="Longest (mm)",
    )
    denoise: bool = setting(
        False, "Denoise the scan before the fit (MP-PCA).", stage="correct", like_controls=True
    )
    correct_motion: bool = setting(
        True,
        "Correct head motion and eddy currents, where they matter.",
        stage="correct",
    )
    extra_maps: bool = setting(
        False, "Add axial and radial diffusivity, volume ratio, Westin's measures.", stage="fit"
    )
    tensor_for: Literal["none", "mrtrix", "fsl"] = setting(
        "none", "Also write the tensors in the order that this program reads.", stage="fit"
    )
    b0_max: float = setting(
        50.0, "Volumes up to this b-value are b0s.", stage="read", ge=0, le=500, label="b0 up to"
    )
    orientation: str = setting(
        "header",
        "Where the header leaves the sides open: sform, qform, or axes such as LAS.",
        stage="read",
        lifts_check=True,
    )
    fix_gradients: bool = setting(
        False,
        "The image is not mirrored: apply even a left-right flip to the table.",
        stage="correct",
        lifts_check=True,
    )
    trust_gradients: bool = setting(
        False,
        "Use the gradient table as it is, whatever its checks find.",
        stage="read",
        lifts_check=True,
    )
    trust_header: bool = setting(
        False,
        "Go on although the head seems upside down or back to front.",
        stage="correct",
        lifts_check=True,
    )
    unusual_tissue: bool = setting(
        False,
        "Accept a diffusivity that no living brain has, as in fixed tissue.",
        stage="correct",
        lifts_check=True,
    )
    keep_volumes: bool = setting(
        False,
        "Keep the volumes that look derived or have lost slices.",
        stage="correct",
        lifts_check=True,
    )

    @field_validator("orientation")
    @classmethod
    def _check_orientation(cls, value: str) -> str:
        if value.lower() in ("header", "sform", "qform"):
            return value.lower()
        if len(value) == 3 and all(
            re.search(axis, value.upper()) for axis in ("[LR]", "[AP]", "[SI]")
        ):
            return value.upper()
        raise ValueError(
            f"orientation must be header, sform, qform or three letters such as LAS, not {value!r}"
        )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.max_length < self.min_length + self.step:
            raise ValueError(
                f"max_length ({self.max_length:g} mm) must be at least one step above "
                f"min_length ({self.min_length:g} mm)"
            )
        if self.probabilistic and self.model != "csd":
            raise ValueError("probabilistic tracking needs the model csd; add --model csd")
        return self
