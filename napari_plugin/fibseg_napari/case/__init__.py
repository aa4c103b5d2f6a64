"""Finishing a case: regions, measures, exports, and keeping the work safe."""

from qtpy.QtWidgets import QWidget

from fibseg_napari._workspace import Workspace
from fibseg_napari.case.exporting import ExportDialog
from fibseg_napari.case.measures import MeasuresPanel
from fibseg_napari.case.overview import CasePanel
from fibseg_napari.case.regions import RegionsPanel
from fibseg_napari.case.saving import Keeper
from fibseg_napari.case.track_more import TrackMorePanel
from fibseg_napari.views.painting import Painter


def sections(workspace: Workspace, painter: Painter) -> list[tuple[str, QWidget]]:
    return [
        ("Regions", RegionsPanel(workspace, painter)),
        ("Track more", TrackMorePanel(workspace)),
        ("Measures", MeasuresPanel(workspace)),
        ("Case", CasePanel(Keeper.of(workspace))),
    ]


def save_case(workspace: Workspace) -> None:
    Keeper.of(workspace).save()


def export_results(workspace: Workspace) -> None:
    dialog = ExportDialog(Keeper.of(workspace))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
