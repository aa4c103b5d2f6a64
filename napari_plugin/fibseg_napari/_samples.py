"""The samples under File > Open Sample."""

import tempfile
from pathlib import Path
from typing import Any

from fibseg.workflow.opening import Opened
from fibseg_napari._opening import open_made_fibers, track, tracked
from fibseg_napari._workspace import Workspace


def open_phantom(workspace: Workspace) -> None:
    def work(**keywords: Any) -> Opened:
        from fibseg_samples.phantom import write_phantom

        with tempfile.TemporaryDirectory() as folder:
            opened = tracked(write_phantom(Path(folder)), **keywords)
        if opened.case is not None:
            opened.case.remove_image("dwi")
        return opened

    if workspace.may_discard():
        track(workspace, work, name="Sample phantom")


def open_bundles(workspace: Workspace) -> None:
    from fibseg_samples.real import dipy_bundles

    open_made_fibers(workspace, "Sample bundles from dipy", dipy_bundles)


def open_real_scan(workspace: Workspace) -> None:
    from fibseg_samples.real import fetch_scan

    def work(**keywords: Any) -> Opened:
        return tracked(fetch_scan(), **keywords)

    if workspace.may_discard():
        track(workspace, work, name="Sample scan from dipy")
