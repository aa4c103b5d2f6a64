"""Opening an fMRI map or a table of TMS points, and making regions of them."""

from functools import partial
from pathlib import Path

import numpy as np

from fibseg.data.maps import ANATOMY_TITLES, title_of
from fibseg.data.regions import Region
from fibseg.render.marks import Body
from fibseg.tracts.lesion_size import size_of
from fibseg_napari.editing.edits import edit
from fibseg_napari.files.asking import run_asking, start_folder
from fibseg_napari.state import overlays
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs

_TABLES = "Tables (*.csv *.tsv *.txt *.fcsv);;All files (*)"


def open_activation(workspace: Workspace, path: Path | None = None) -> None:
    case, view = workspace.segmentation, workspace.view
    path = path or dialogs.file_to_open("Open an fMRI map", start_folder(workspace), dialogs.IMAGES)
    if case is None or path is None:
        return

    def show(role: str) -> None:
        volume = workspace.volumes[role]
        if case.anatomy_role in workspace.volumes and view.anatomy_role not in ANATOMY_TITLES:
            view.show_image(case.anatomy_role)
        overlays.show_activation(view, role, volume)
        peak = np.unravel_index(np.nan_to_num(volume.data).argmax(), volume.data.shape)
        view.move_cursor(volume.grid.to_world(np.array(peak)))
        workspace.say(f"The cursor is on the peak of {title_of(role)}. Set its threshold above.")

    run_asking(workspace, f"Adding {path.name}", partial(case.add_activation, path), show)


def ask_blob(workspace: Workspace, role: str) -> None:
    """Make a region of the blob that is clicked next. With no map shown, open one first."""
    view = workspace.view

    def take(point: np.ndarray) -> None:
        shown = overlays.activation(view)
        threshold = overlays.threshold_of(view, shown)
        edit(
            workspace,
            lambda case: case.add_blob(shown, point, threshold, role=role),
            lambda region: workspace.say(f"Added {region.name}: {size_of(region.shape)}."),
        )

    if overlays.activation(view) in workspace.volumes:
        view.ask_point(take, "Click a blob on a slice.")
    else:
        open_activation(workspace)


def open_points(workspace: Workspace, role: str) -> None:
    def show(region: Region) -> None:
        points = Body(region.shape).extent  # their middle may lie between them
        gaps = np.linalg.norm(points - points.mean(axis=0), axis=1)
        workspace.view.move_cursor(points[gaps.argmin()])
        workspace.say(f"Added {region.name}. Check their side and place on the slices.")

    case = workspace.segmentation
    if case and (path := dialogs.file_to_open("Open TMS points", start_folder(workspace), _TABLES)):
        work = partial(case.add_points, path, role=role)
        run_asking(workspace, f"Adding {path.name}", work, show)
