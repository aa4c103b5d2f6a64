"""What `fibseg view` starts."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import napari
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QApplication

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.atomic import staged_file
from fibseg.pipeline.warming import compiling_meanwhile
from fibseg_napari._app import App
from fibseg_napari._window import PANEL, open_dock, place_window, save_screenshot, widen_dock
from fibseg_napari.files.opening import open_paths, read_meanwhile
from fibseg_napari.files.samples import open_phantom

_LARGEST_WINDOW = (1680, 1000)
_ROOMY_WINDOW, _WIDE_PANEL = 1600, 490  # in which the tracts' names fit on one line


def launch(
    files: Sequence[Path],
    *,
    sample: bool = False,
    space: str | None = None,
    screenshot: Path | None = None,
) -> None:
    """Open the window and run until it is closed, or until the screenshot is saved."""
    to_terminal = warnings.showwarning
    ahead = [read_meanwhile(files)]  # taken out again, or the first case would never be freed
    app = new_window()
    app.workspace.asks = screenshot is None

    def start() -> None:
        warnings.showwarning = to_terminal  # the panel shows them; napari's bubbles would repeat it
        if sample:
            open_phantom(app.workspace)
        open_paths(app.workspace, files, ahead=ahead.pop(), space=space)

    if screenshot is None:
        QTimer.singleShot(0, start)
        with nullcontext() if files or sample else compiling_meanwhile():  # while a scan is chosen
            napari.run()
        return
    try:
        with staged_file(screenshot) as scratch:
            _wait_for_bundles(app, start)
            save_screenshot(app.viewer, scratch)
    finally:
        app.viewer.close()


def new_window() -> App:
    viewer = napari.Viewer(title="fibseg", show_welcome_screen=False)
    screen = QApplication.primaryScreen().availableGeometry()
    width, height = map(min, _LARGEST_WINDOW, (screen.width(), screen.height() - 30))
    place_window(viewer, screen.left(), screen.top() + 30, width, height)
    app = App.of(viewer)
    app.show()
    app.center.show_layers(False)
    if width >= _ROOMY_WINDOW:
        widen_dock(open_dock(viewer, PANEL), _WIDE_PANEL)
    return app


def _wait_for_bundles(app: App, start: Callable[[], None]) -> None:
    errors: list[str] = []
    app.workspace.said.connect(lambda kind, text: errors.append(text) if kind == "error" else None)
    _pause()
    start()
    while app.workspace.busy:
        _pause()
    if errors:
        raise InputError(errors[0], kind=Kind.FAILED)
    while not app.views.is_drawn:
        _pause()
    if app.workspace.segmentation is not None:
        app.views.picture()
    _pause()


def _pause() -> None:
    loop = QEventLoop()
    QTimer.singleShot(20, loop.quit)
    loop.exec()
