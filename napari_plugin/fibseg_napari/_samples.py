"""The samples under File > Open Sample."""

from pathlib import Path

from fibseg_napari._opening import open_fibers, track
from fibseg_napari._workspace import Workspace


def open_phantom(workspace: Workspace) -> None:
    def write() -> dict[str, Path]:
        from fibseg_samples.phantom import write_phantom

        return {"dwi": write_phantom(workspace.storage.new_folder())}

    if workspace.may_discard():
        track(workspace, write, name="Sample phantom")


def open_bundles(workspace: Workspace) -> None:
    from fibseg_samples.real import dipy_bundles

    open_fibers(workspace, "Sample bundles from dipy", dipy_bundles)


def open_real_scan(workspace: Workspace) -> None:
    from fibseg_samples.real import fetch_scan

    if workspace.may_discard():
        track(workspace, lambda: {"dwi": fetch_scan()}, name="Sample scan from dipy")
