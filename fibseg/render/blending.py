"""Several images in one picture, each with its own window, colours and opacity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fibseg.data.volume import Volume
from fibseg.render.anatomy import to_bytes

# How a colour meets those below it. In any other way of blending, it covers them.
_MIXERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "additive": np.add,
    "minimum": np.minimum,
    "multiplicative": lambda below, own: below * own / 255,
}


@dataclass(frozen=True, eq=False)
class ShownImage:
    """``colors`` are 256 rows of RGBA for the values between the ``limits``; None is grey.

    An image of three channels keeps its own colours.
    """

    volume: Volume
    limits: tuple[float, float]
    colors: np.ndarray | None = None
    opacity: float = 1.0
    gamma: float = 1.0
    blending: str = "translucent"

    def rgba(self, values: np.ndarray) -> np.ndarray:
        """Take (rows, columns, channels) of the image's values."""
        levels = to_bytes(values, self.limits)
        if self.gamma != 1:
            levels = (255 * np.linspace(0, 1, 256) ** self.gamma).astype(np.uint8)[levels]
        if self.colors is not None and levels.shape[-1] == 1:
            return self.colors[levels[..., 0]]
        rgba = np.full((*levels.shape[:2], 4), 255, np.uint8)
        rgba[..., :3] = levels
        return rgba


def covers(opacity: float, blending: str) -> bool:
    """Tell whether an image that is shown so hides what lies below it."""
    return opacity == 1 and blending not in _MIXERS


def blended(images: Sequence[ShownImage], values_of: Callable[[Volume], np.ndarray]) -> np.ndarray:
    """Return rows of RGB with the first image lowest. ``values_of`` samples each at the pixels."""
    picture = np.zeros((1, 1, 3), np.float32)
    for place, image in enumerate(images):
        rgba = image.rgba(values_of(image.volume))
        own, alpha = (
            rgba[..., :3].astype(np.float32),
            rgba[..., 3:] * np.float32(image.opacity / 255),
        )
        if place:  # beyond its own box, an image leaves the lower ones as they are
            alpha *= values_of(_box_of(image.volume)) > 0.5
            own = _MIXERS[image.blending](picture, own) if image.blending in _MIXERS else own
        picture = np.minimum(picture + alpha * (own - picture), 255)
    return np.rint(picture).astype(np.uint8)


def _box_of(volume: Volume) -> Volume:
    return Volume(np.ones(volume.grid.shape, np.uint8), volume.affine)
