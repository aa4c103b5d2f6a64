"""Starting an empty napari or the app in a new process, and timing what its window shows."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks._common import data_folder

SCAN, ATLAS = "dwi/philips_32dir/dwi.nii.gz", "atlas/ICBM152_adult.tt.gz"


@contextmanager
def own_home() -> Iterator[str]:
    """Keep the user's settings and autosaves out of it."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        sys.exit("there is no display; run this under xvfb-run")
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {f"XDG_{kind}_HOME": name for kind in ("CONFIG", "STATE")}
        # An installed fibseg has its bytecode, as napari has.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        yield name


def new_case(folder: Path) -> Path:
    import fibseg

    fibseg.run(data_folder() / SCAN, folder / "results", tracts=True, atlas=data_folder() / ATLAS)
    return folder / "results/case.fibseg"


def start(what: str, *files: object) -> dict[str, float]:
    """Return the seconds up to each of the goals of "empty", "view", "drop" or "script"."""
    command = [sys.executable, "-m", __name__, str(time.time()), what, *map(str, files)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _run_until(
    started: float, goals: Mapping[str, Callable[[], bool]], compiled: list[object]
) -> None:
    """Stand in for `napari.run`: note when each goal is on the screen, and quit after the last.

    The ``hold`` is the longest time for which the window gave no answer.
    """
    from qtpy.QtCore import QTimer
    from qtpy.QtWidgets import QApplication

    ticks, met, figures = [time.time()], set[str](), {}

    def tick() -> None:
        ticks.append(time.time())
        for name in met - figures.keys():  # since the last tick, the window has been painted
            figures[name] = ticks[-1] - started
        met.update(name for name, is_met in goals.items() if is_met())
        if len(figures) == len(goals):
            hold = max(after - before for before, after in pairwise(ticks))
            print(json.dumps(figures | {"hold": hold, "compiled": len(compiled)}), flush=True)
            os._exit(0)

    def fail(*failure: Any) -> None:
        traceback.print_exception(*failure)
        os._exit(1)

    sys.excepthook = fail  # Qt would go on for ever
    timer = QTimer(interval=10, timeout=tick)
    timer.start()
    QApplication.instance().exec()


def _empty_napari(started: float) -> None:
    import napari

    viewer = napari.Viewer()
    _run_until(started, {"open": lambda: viewer is not None}, [])


def view(arguments: list[str], watch: Callable[[Any, list[object]], None]) -> None:
    """Run `fibseg view`, with ``watch`` in place of the event loop."""
    import napari

    from fibseg.cli import main as fibseg

    def run() -> None:
        from numba.core import event

        from fibseg_napari._app import App

        class Listener(event.Listener):
            def on_start(self, started: event.Event) -> None:
                if threading.current_thread() is threading.main_thread():
                    compiled.append(started)

            def on_end(self, ended: event.Event) -> None:
                pass

        compiled = list[object]()
        event.register("numba:compiler_lock", Listener())  # also held to load from the cache
        watch(App.of(napari.current_viewer()), compiled)

    napari.run = run
    fibseg(["view", *arguments])


def _shows_fibers(views: Any) -> bool:
    """Tell whether the 3D view shows the fibers that are asked for, and each slice its image."""
    frame, fibers = views.view3d.frame, views.display.fibers
    return (
        frame is not None
        and frame.contents.drawing is fibers.drawing
        and all(pane.picture for pane in views.slices)
    )


def _open_case(started: float, case: str) -> None:
    def watch(app: Any, compiled: list[object]) -> None:
        goals = {
            "tracts": lambda: _shows_fibers(app.views),
            "all": lambda: app.workspace.segmentation is not None and app.views.is_drawn,
        }
        _run_until(started, goals, compiled)

    view([case], watch)


def _drop_scan(scan: str) -> None:
    """The clock starts at the drop, into a window that has been open for a second."""

    def watch(app: Any, compiled: list[object]) -> None:
        from qtpy.QtTest import QTest

        from tests.plugin.user import User

        QTest.qWait(1000)
        dropped, views = time.time(), app.views
        User(app, lambda: None).drop(scan)
        goals = {
            "tracts": lambda: views.view3d.frame is not None,
            "all": lambda: app.workspace.segmentation is not None and _shows_fibers(views),
        }
        _run_until(dropped, goals, compiled)

    view([], watch)


def _without_window(scan: str) -> None:
    """Do what the app does with a scan. The clock starts once the app's modules are loaded."""
    from fibseg_napari.files.opening import tracked

    started, found = time.time(), list[float]()
    tracked(Path(scan), on_found=lambda _: found.append(time.time() - started))
    print(json.dumps({"tracts": found[0], "all": time.time() - started}))


if __name__ == "__main__":
    match sys.argv[1:]:
        case [started, "empty"]:
            _empty_napari(float(started))
        case [started, "view", case]:
            _open_case(float(started), case)
        case [_, "drop", scan]:
            _drop_scan(scan)
        case [_, "script", scan]:
            _without_window(scan)
