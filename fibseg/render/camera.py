"""Where the scene is seen from. The projection is parallel, so sizes compare across the view."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from fibseg.render.upright import AS_SCANNED

# The direction from the brain to the eye, and the direction that points up on the screen.
VIEWS = {
    "left": ((-1, 0, 0), (0, 0, 1)),
    "right": ((1, 0, 0), (0, 0, 1)),
    "front": ((0, 1, 0), (0, 0, 1)),
    "back": ((0, -1, 0), (0, 0, 1)),
    "top": ((0, 0, 1), (0, 1, 0)),
    "bottom": ((0, 0, -1), (0, 1, 0)),
    "oblique": ((-0.8, 0.5, 0.35), (0, 0, 1)),
}

_MARGIN = 1.14
_MINOR_SHARE = 0.38  # an axis is named from about 22° on


def side_letters(direction: np.ndarray, *, sides_known: bool = True) -> str:
    """Name an RAS+ direction by its sides, the strongest first: "L", or "AL" if oblique."""
    names = ("LR", "PA", "IS") if sides_known else ("??", "??", "IS")
    axes = np.argsort(-np.abs(direction), kind="stable")
    letters = [names[a][int(direction[a] > 0)] for a in axes if abs(direction[a]) > _MINOR_SHARE]
    return "".join(dict.fromkeys(letters))


@dataclass(frozen=True, eq=False)
class Camera:
    focus: np.ndarray
    axes: np.ndarray  # rows: screen right, screen up, towards the eye
    half_height: float = 100.0  # millimetres

    @classmethod
    def standard(cls, view: str, turn: np.ndarray = AS_SCANNED) -> "Camera":
        """Look from one of the `VIEWS` at a head whose axes are the rows of ``turn``."""
        return cls(np.zeros(3), np.eye(3)).turned_to(*np.array(VIEWS[view]) @ turn)

    def turned_to(self, eye: np.ndarray, up: np.ndarray) -> "Camera":
        eye = eye / np.linalg.norm(eye)
        right = np.cross(up, eye)
        right /= np.linalg.norm(right)
        return replace(self, axes=np.array([right, np.cross(eye, right), eye]))

    def framing(self, points: np.ndarray, aspect: float, *, at_least: float = 15.0) -> "Camera":
        """Keep the direction, and fit these points into a view of this width over height."""
        if not len(points):
            return self
        seen = points @ self.axes.T
        strays = len(seen) // 20_000  # so that a point far astray does not shrink the brain
        low, high = np.partition(seen, (strays, -1 - strays), axis=0)[[strays, -1 - strays]]
        width, height, _ = (high - low) / 2 * _MARGIN
        half_height = max(height, width / aspect, at_least)
        return Camera((low + high) / 2 @ self.axes, self.axes, float(half_height))

    def facing(self, points: np.ndarray, middle: np.ndarray, turn: np.ndarray) -> "Camera":
        """Turn to the standard view in which these points spread most, on their side of a head."""
        thinnest = int(np.argmin((points @ turn.T).std(axis=0)))
        side = "left" if (points.mean(axis=0) - middle) @ turn[0] < 0 else "right"
        return replace(self, axes=Camera.standard((side, "front", "top")[thinnest], turn).axes)

    def letters(self, turn: np.ndarray, *, sides_known: bool) -> tuple[str, ...]:
        """Name the sides of the head that lie at the view's left, right, top and bottom."""
        right, up, _ = self.axes @ turn.T
        return tuple(side_letters(d, sides_known=sides_known) for d in (-right, right, up, -up))

    def orbited(self, right: float, up: float) -> "Camera":
        """Turn the scene by degrees, as if its near side were dragged that way."""
        turn = Rotation.from_rotvec(up * self.axes[0] - right * self.axes[1], degrees=True)
        return replace(self, axes=turn.apply(self.axes))

    def panned(self, right: float, up: float) -> "Camera":
        """Move the scene by shares of the view's height."""
        shift = 2 * self.half_height * (right * self.axes[0] + up * self.axes[1])
        return replace(self, focus=self.focus - shift)

    def zoomed(self, factor: float) -> "Camera":
        return replace(self, half_height=float(np.clip(self.half_height / factor, 1, 1e4)))

    def to_pixels(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return (x, y) from the top left corner, and the height towards the eye in mm."""
        scale = size[1] / (2 * self.half_height)
        seen = (points - self.focus) @ self.axes.T
        return seen * (scale, -scale, 1) + (size[0] / 2, size[1] / 2, 0)

    def from_pixels(self, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        scale = size[1] / (2 * self.half_height)
        seen = (pixels - np.array([size[0] / 2, size[1] / 2, 0])) / (scale, -scale, 1)
        return seen @ self.axes + self.focus
