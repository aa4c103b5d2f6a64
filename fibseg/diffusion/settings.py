"""What the user can choose about tracking. Light to import: the command line reads it."""

from typing import Literal, Self

from pydantic import Field, model_validator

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
    step: float = Field(1.0, ge=0.05, le=5, description="Step length in mm.")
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
        False, description="Move back the volumes in which the head moved, and turn their vectors."
    )
    fix_gradients: bool = Field(
        False, description="Apply the flip or swap of axes that the gradient check finds."
    )
    extra_maps: bool = Field(
        False, description="Add axial and radial diffusivity, volume ratio, Westin's measures."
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
