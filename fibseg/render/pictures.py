"""Still pictures of the scene. Another process draws them, since a missing OpenGL kills it."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.render.camera import Camera
from fibseg.render.marks import Mark
from fibseg.render.strands import Drawn

SIZE = (800, 660)

_PATIENCE_SECONDS = 600
_TRY_VTK = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.Render()
raise SystemExit(not window.GetInitialized())
"""


class Shot(NamedTuple):
    """One picture: fibers and marks, as a camera sees them."""

    fibers: Drawn
    camera: Camera
    marks: Sequence[Mark] = ()


class Order(NamedTuple):
    """All that the drawing process needs. The rows of ``turn`` are the axes of the head."""

    shots: Sequence[Shot]
    turn: np.ndarray
    sides_known: bool


def render_pictures(order: Order) -> list[Image.Image]:
    """Return a picture of each shot; or none, with a warning, if they cannot be drawn."""
    with tempfile.TemporaryDirectory(prefix="fibseg-") as scratch:
        file = Path(scratch, "order")
        file.write_bytes(pickle.dumps(order))
        _run_python("-m", "fibseg.render._draw", str(file))
        if (drawn := file.with_suffix(".npy")).exists():
            return [Image.fromarray(pixels) for pixels in np.load(drawn)]
    warn(
        Kind.UNAVAILABLE,
        "the pictures could not be drawn, most likely for lack of OpenGL",
        way_out="on Debian or Ubuntu, install libegl1 and libgl1-mesa-dri",
    )
    return []


def opengl_works() -> bool:
    """Tell, without risk to this process, whether a scene can be drawn."""
    return _run_python("-c", _TRY_VTK) == 0


def _run_python(*arguments: str) -> int | None:
    command = [sys.executable, "-P", *arguments]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            for _ in range(_PATIENCE_SECONDS * 5):
                report("Drawing")
                try:
                    return process.wait(0.2)
                except subprocess.TimeoutExpired:
                    continue
        finally:
            process.kill()
    return None
