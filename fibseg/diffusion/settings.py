"""What the user can choose about tracking. Light to import: the command line reads it."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fibseg._base.settings import Settings

MAX_TRACKED = 5_000_000
MAX_POINTS = 1_000_000_000


class TrackingSettings(Settings):
    """How a scan is corrected, and how its fibers are tracked."""

    noun = "tracking setting"

    fibers: int = Field(20_000, ge=1, le=MAX_TRACKED, description="Number of fibers to keep.")
    seed: int = Field(
        0, ge=0, le=2**63 - 1, description="Random seed; the same seed gives the same fibers."
    )
    model: Literal["tensor", "csd"] = Field(
        "tensor", description="Follow tensors, or the crossing fibers that CSD finds."
    )
    probabilistic: bool = Field(
        False, description="With CSD, draw each step from the orientations, not from their peaks."
    )
    step: float = Field(1.0, ge=0.005, le=5, description="Step length in mm.")
    fa_stop: float = Field(
        0.2, ge=0.01, le=1, description="A fiber stops where FA falls below this."
    )
    angle: float = Field(
        45.0, ge=1, le=90, description="A fiber stops at a turn of more degrees than this."
    )
    min_length: float = Field(20.0, ge=0, le=1000, description="Shorter fibers are dropped, in mm.")
    max_length: float = Field(250.0, ge=1, le=1000, description="Longer fibers are dropped, in mm.")
    denoise: bool = Field(False, description="Denoise the scan before the fit (MP-PCA).")
    correct_motion: bool = Field(
        True, description="Move back the volumes in which the head moved, and turn their vectors."
    )
    extra_maps: bool = Field(
        False, description="Add axial and radial diffusivity, volume ratio, Westin's measures."
    )
    tensor_for: Literal["none", "mrtrix", "fsl"] = Field(
        "none", description="Also write the tensors in the order that this program reads."
    )
    b0_max: float = Field(50.0, ge=0, le=500, description="Volumes up to this b-value are b0s.")
    orientation: str = Field(
        "header",
        description="Where the header leaves the sides open: sform, qform, or axes such as LAS.",
    )
    fix_gradients: bool = Field(
        False, description="The image is not mirrored: apply even a left-right flip to the table."
    )
    trust_gradients: bool = Field(
        False, description="Use the gradient table as it is, whatever its checks find."
    )
    trust_header: bool = Field(
        False, description="Go on although the head seems upside down or back to front."
    )
    unusual_tissue: bool = Field(
        False, description="Accept a diffusivity that no living brain has, as in fixed tissue."
    )
    keep_volumes: bool = Field(
        False, description="Keep the volumes that look derived or have lost slices."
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
