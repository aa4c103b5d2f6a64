"""From `fibseg view case.fibseg` to drawn fibers, beside an empty napari.

The case is philips_32dir with all its tracts, or the case file that is given as an argument.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks._common import data_folder, print_table

RUNS = 3


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        case = Path(sys.argv[1]) if sys.argv[1:] else _new_case(Path(name))
        homes = {f"XDG_{kind}_HOME": name for kind in ("CONFIG", "STATE")}
        _start("--app", case, homes)  # fills the caches of the disk and of the compiler
        runs = [(_start("--empty", case, homes), _start("--app", case, homes)) for _ in range(RUNS)]
    empty, app = (median(run[side]["seconds"] for run in runs) for side in (0, 1))
    print_table(
        ["Empty napari", "Drawn fibers", "Ratio", "Longest hold", "Compiled on the GUI thread"],
        [
            (
                f"{empty:.1f} s",
                f"{app:.1f} s",
                f"{app / empty:.2f}",
                f"{median(run[1]['hold'] for run in runs):.2f} s",
                sum(run[1]["compiled"] for run in runs),
            )
        ],
    )


def _new_case(folder: Path) -> Path:
    import fibseg

    atlas = data_folder() / "atlas/ICBM152_adult.tt.gz"
    scan = data_folder() / "dwi/philips_32dir/dwi.nii.gz"
    fibseg.run(scan, folder / "results", tracts=True, atlas=atlas)
    return folder / "results/case.fibseg"


def _start(what: str, case: Path, homes: dict[str, str]) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.app", what, str(case)]
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        sys.exit("there is no display; run this under xvfb-run")
    started = time.time()
    done = subprocess.run(command, env=os.environ | homes, stdout=subprocess.PIPE, check=True)
    figures = json.loads(done.stdout.splitlines()[-1])
    return figures | {"seconds": figures["ended"] - started}


def _run_until(is_done: Callable[[], bool], compiled: list[object]) -> None:
    """Stand in for `napari.run`: note how long the window goes without an answer, and quit."""
    from qtpy.QtCore import QTimer
    from qtpy.QtWidgets import QApplication

    ticks = [time.time()]

    def tick() -> None:
        ticks.append(time.time())
        if len(ticks) > 2 and is_done():  # by the second tick, the window has been painted
            hold = max(after - before for before, after in pairwise(ticks))
            print(json.dumps({"ended": ticks[-1], "hold": hold, "compiled": len(compiled)}))
            sys.stdout.flush()
            os._exit(0)

    timer = QTimer(interval=10, timeout=tick)
    timer.start()
    QApplication.instance().exec()


def _empty_napari() -> None:
    import napari

    viewer = napari.Viewer()
    _run_until(lambda: viewer is not None, [])


def _app(case: str) -> None:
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

        app, compiled = App.of(napari.current_viewer()), list[object]()
        event.register("numba:compiler_lock", Listener())  # also held to load from the cache
        _run_until(lambda: app.workspace.segmentation is not None and app.views.is_drawn, compiled)

    napari.run = run
    fibseg(["view", case])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--empty"]:
        _empty_napari()
    elif sys.argv[1:2] == ["--app"]:
        _app(sys.argv[2])
    else:
        main()
