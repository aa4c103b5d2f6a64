"""The samples under File > Open Sample."""

import tempfile
from pathlib import Path
from typing import Any

from fibseg.io.images import load_volume
from fibseg.pipeline.opening import Opened
from fibseg_napari.files.opening import open_made_fibers, track, tracked
from fibseg_napari.state.workspace import Workspace


def open_phantom(workspace: Workspace) -> None:
    def work(**keywords: Any) -> Opened:
        from fibseg_samples.phantom import phantom_atlas, write_phantom

        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            scan, atlas = write_phantom(folder), phantom_atlas()
            opened = tracked(scan, **keywords | {"atlas": atlas, "tracts": True})
            if (case := opened.case) is not None:  # the files are about to go
                case.remove_image("dwi")
                case.add_image(load_volume(folder / "t1.nii.gz"), role="t1")
                case.add_lesion(load_volume(folder / "lesion.nii.gz"), drawn_on="scan")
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
