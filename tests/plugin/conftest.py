"""A real napari window for the plugin's tests. Without a screen, run them under xvfb-run."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pytest


def lend_a_display():
    """Windows on one display take the keyboard from each other, so each worker starts its own."""
    if "PYTEST_XDIST_WORKER" not in os.environ or not shutil.which("Xvfb"):
        return
    command = "Xvfb -displayfd 1 -screen 0 1920x1200x24 -nolisten tcp -terminate"  # ends with us
    server = subprocess.Popen(command.split(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    os.environ["DISPLAY"] = f":{int(server.stdout.readline())}"


def live_in(folder, monkeypatch):
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))
    monkeypatch.setenv("NAPARI_CONFIG", str(folder / "napari.yaml"))
    monkeypatch.delenv("FIBSEG_ATLAS", raising=False)


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    live_in(tmp_path, monkeypatch)


@pytest.fixture
def qtbot(qtbot):
    """Its waits end as soon as they can, and only a slow machine needs them this long."""
    qtbot.waitUntil = partial(qtbot.waitUntil, timeout=120_000)
    return qtbot


@pytest.fixture(scope="session")
def open_window(request, tmp_path_factory):
    """A context manager for a napari window of a small laptop's size."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("no display; run the tests under xvfb-run")
    lend_a_display()
    application = request.getfixturevalue("qapp")

    @contextmanager
    def window():
        with pytest.MonkeyPatch.context() as patch:
            live_in(tmp_path_factory.mktemp("home"), patch)
            import napari

            from fibseg_napari.state.workspace import Workspace

            viewer = napari.Viewer(show_welcome_screen=False)
        viewer.window.resize(1366, 738)
        workspace, gone = Workspace.of(viewer), []
        viewer.window._qt_window.destroyed.connect(lambda: gone.append(True))
        yield viewer
        workspace.guards.clear()
        workspace.close()
        if not gone:
            viewer.close()
        application.processEvents()

    return window


@pytest.fixture
def viewer(open_window, qtbot):
    with open_window() as viewer:
        viewer.window.resize(1280, 900)
        yield viewer


@pytest.fixture
def workspace(viewer):
    from fibseg_napari.state.workspace import Workspace

    return Workspace.of(viewer)


@pytest.fixture
def catch_up(qtbot):
    """Let timers and layouts run. One starts the next, and a slow one would use up a long wait."""

    def wait():
        for _ in range(12):
            qtbot.wait(4)

    return wait


@pytest.fixture
def settle(workspace, qtbot, catch_up):
    """Wait until no task runs, and the panels have followed."""
    from fibseg_napari.state.seeking import Seeker

    def is_idle():
        return workspace.is_idle and not Seeker.of(workspace).is_seeking

    def wait():
        catch_up()
        while not is_idle():
            qtbot.waitUntil(is_idle, timeout=300_000)
            catch_up()

    return wait


@pytest.fixture
def errors(workspace):
    """The refusals and failures that the user has been shown."""
    shown = []

    def note(kind, text):
        if kind == "error":
            shown.append(text)

    workspace.said.connect(note)
    yield shown
    workspace.said.disconnect(note)
