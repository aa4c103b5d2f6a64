"""A real napari window for the plugin's tests. Without a screen, run them under xvfb-run."""

import os
import sys

import pytest


@pytest.fixture
def viewer(request, monkeypatch, tmp_path):
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("no display; run the tests under xvfb-run")
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind.lower()))
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "napari.yaml"))
    qtbot = request.getfixturevalue("qtbot")

    import napari

    from fibseg_napari._workspace import Workspace

    viewer = napari.Viewer()
    viewer.window.resize(1280, 900)
    yield viewer
    workspace = Workspace.of(viewer)
    workspace.guards.clear()
    workspace.close()
    viewer.close()
    qtbot.wait(1)


@pytest.fixture
def workspace(viewer):
    from fibseg_napari._workspace import Workspace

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
    """Wait until no task runs, and the views have followed."""

    def wait():
        qtbot.waitUntil(lambda: not workspace.busy, timeout=300_000)
        catch_up()

    return wait


@pytest.fixture
def errors(workspace):
    """The refusals and failures that the user has been shown."""
    shown = []
    workspace.said.connect(lambda kind, text: kind == "error" and shown.append(text))
    return shown
