"""``fibseg view``: the app."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import click

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind

_QT = "PySide6-Essentials>=6.8,!=6.11.0,!=6.11.1"
_QT_BACKENDS = ("PySide6", "PyQt6", "PyQt5")
_NO_QT_OPENGL = 3
_TRY_QT = f"""
from qtpy.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext
application, context, surface = QGuiApplication([]), QOpenGLContext(), QOffscreenSurface()
surface.create()
raise SystemExit(0 if context.create() and context.makeCurrent(surface) else {_NO_QT_OPENGL})
"""
_DEBIAN_PACKAGES = (
    "libgl1 libegl1 libgl1-mesa-dri libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE ...]")
@click.option("--sample", is_flag=True, help="Open the generated sample scan.")
@click.option(
    "--space",
    type=click.Choice(["ras", "lps", "unknown"], case_sensitive=False),
    help="Axes of a VTK file that does not state them; else the app asks.",
)
@click.option(
    "--screenshot",
    type=click.Path(path_type=Path),
    metavar="PNG",
    help="Draw the window, save it here and quit.",
)
def command(
    files: tuple[Path, ...], sample: bool, space: str | None, screenshot: Path | None
) -> None:
    """Open the app, to see tracts and correct them by clicking.

    FILE is a DICOM folder or zip, a diffusion scan, one or more tractograms or a case, with any
    images and masks.
    """
    from importlib.metadata import entry_points

    if sample and files:
        raise click.UsageError("give either --sample or files, not both")
    if screenshot is not None and screenshot.suffix.lower() != ".png":
        raise InputError("a screenshot's name ends in .png", about=screenshot)
    for file in files:
        if not os.path.exists(file):  # noqa: PTH110 (never raises)
            raise InputError(
                "there is no such file", about=file, way_out="check the path", kind=Kind.UNREADABLE
            )
    _require_qt_and_display()
    from fibseg.render.pictures import opengl_works

    with ThreadPoolExecutor(1) as pool:  # the check runs in other processes while napari loads
        check = pool.submit(_require_opengl, opengl_works)
        try:
            launch = entry_points(group="fibseg.viewer")["napari"].load()
        finally:
            check.result()
    launch(files, sample=sample, space=space, screenshot=screenshot)


def _require_qt_and_display() -> None:
    if not any(map(find_spec, _QT_BACKENDS)):
        raise InputError(
            "the app needs Qt",
            way_out=f'install it with: pip install "{_QT}"',
            kind=Kind.UNAVAILABLE,
        )
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise InputError(
            "there is no display for the app",
            way_out="start it from a desktop or under xvfb-run, or use `fibseg run`, which needs "
            "none",
            kind=Kind.UNAVAILABLE,
        )


def _require_opengl(opengl_works: Callable[[], bool]) -> None:
    """Qt and VTK would abort without it, so they are tried in other processes."""
    if sys.platform != "linux":
        return

    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", "-c", _TRY_QT], stderr=quiet) as qt:
        draws = opengl_works()
    if qt.returncode == _NO_QT_OPENGL and draws:
        raise InputError(
            "Qt has no OpenGL on this display",
            way_out="unset QT_XCB_GL_INTEGRATION, use a display of 24 bits, or use `fibseg run`, "
            "which needs no window",
            kind=Kind.UNAVAILABLE,
        )
    if qt.returncode or not draws:
        cause = (
            "Qt cannot open the display"
            if qt.returncode not in (0, _NO_QT_OPENGL)
            else "there is no usable OpenGL"
        )
        raise InputError(
            cause,
            way_out=f"check DISPLAY, and on Debian or Ubuntu install {_DEBIAN_PACKAGES}",
            kind=Kind.UNAVAILABLE,
        )
