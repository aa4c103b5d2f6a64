"""The step Open, and what the empty window says."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QFrame, QScrollArea, QWidget

from fibseg.data.maps import MAP_KINDS
from fibseg.io.dicom import is_dicom
from fibseg_napari.files import adding, samples
from fibseg_napari.files.asking import start_folder
from fibseg_napari.files.opening import open_paths, open_study
from fibseg_napari.files.series_dialog import ANATOMY
from fibseg_napari.panels.atlas import AtlasBox
from fibseg_napari.panels.tracking import TrackingPanel
from fibseg_napari.state.roles import title_of
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    STYLE,
    button,
    choice,
    column,
    fill,
    fill_with,
    named,
    narrow,
    row,
    text_label,
    tip,
    toggle,
)
from fibseg_napari.widgets.wording import sentence


def choose_files(workspace: Workspace) -> None:
    if not workspace.tasks.blocked:
        start = start_folder(workspace)
        open_paths(workspace, dialogs.files_to_open("Open", start, dialogs.ANYTHING))


def choose_folder(workspace: Workspace) -> None:
    if folder := dialogs.folder("Open a DICOM folder", start_folder(workspace)):
        open_paths(workspace, [folder])


class Welcome(QWidget):
    """Stands in for the views while there is nothing to draw."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.heading, self.detail = text_label(), text_label(role="hint")
        self.heading.setStyleSheet("font-size: 20pt;")
        self.detail.setStyleSheet("font-size: 11pt;")
        for label in (self.heading, self.detail):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        fill_with(self, None, self.heading, self.detail, None)
        self.setStyleSheet(STYLE)
        self.setAcceptDrops(True)
        workspace.tasks.busy_changed.connect(lambda _: self._show(""))
        workspace.tasks.progressed.connect(lambda stage, _: self._show(stage))
        self._show("")

    def _show(self, stage: str) -> None:
        title = self.workspace.tasks.title
        self.heading.setText(f"{title}…" if title else "Drop a patient's DICOM folder or zip here")
        others = (
            "or a diffusion scan, tractograms or a saved case, with any T1 and lesion mask.\n"
            "The buttons on the right open the same, or a sample."
        )
        self.detail.setText(stage.removeprefix(title) if title else others)


class OpenPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.view = workspace, workspace.view
        self.files = button(
            "Files…",
            partial(choose_files, workspace),
            "A DICOM zip or DICOMDIR, a scan, tractograms, a case or images (Ctrl+O)",
        )
        self.folder = button("DICOM folder…", partial(choose_folder, workspace))
        self.sample = button("Sample", partial(samples.open_phantom, workspace))
        self.options = button("Options…", self._show_options, "How a scan is corrected and tracked")
        self.tracking: TrackingPanel | None = None
        self.atlas = AtlasBox(workspace)
        self.quality = text_label()
        self.image = narrow(choice({}, lambda _: self._describe_image()))
        self.align = button("Align", self._align, "Move it rigidly onto the scan, with its masks")
        self.check = toggle("Check fit", self._check, "Lay the scan's edges over it")
        self.add = button("Add…", self._add_image, "A T1, T2, FLAIR or CT, as a file or as DICOM")
        self.fit = text_label(role="hint")
        controls = row(self.image, self.align, self.check, self.add)
        controls.layout().setStretchFactor(self.image, 1)
        self.anatomy = column(text_label("Anatomy", "key"), controls, self.fit)
        self.scan = column(text_label("Scan quality", "key"), self.quality)
        opening = row(named(self.files, "main"), self.folder, self.sample, self.options)
        fill_with(self, opening, self.scan, self.anatomy, None, self.atlas)
        for signal in (workspace.changed, workspace.volumes_changed):
            signal.connect(self._refresh)
        self.view.events.check.connect(self._describe_image)
        self._refresh()

    def _refresh(self) -> None:
        case = self.workspace.segmentation
        quality = case and case.provenance.quality
        self.scan.setVisible(bool(quality))
        if case and quality:
            from fibseg.diffusion.quality import Quality  # slow to import

            summary = Quality(**quality)
            self.quality.setText(sentence(summary.text))
            self.quality.setToolTip(tip(" ".join([*summary.corrected, *summary.not_corrected])))
        self.anatomy.setVisible(case is not None)
        roles = [r for r in self.workspace.volumes if r not in (*MAP_KINDS, "dwi mean")]
        fill(self.image, {role: title_of(role) for role in roles}, self.image.currentData())
        self._describe_image()

    def _describe_image(self) -> None:
        case, role = self.workspace.segmentation, self.image.currentData()
        for control in (self.image, self.align):
            control.setEnabled(role is not None)
        self.check.setEnabled(role is not None and "b0" in self.workspace.volumes)
        self.check.setChecked(self.view.check == "edges")
        if case is None or role is None:
            self.fit.setText("Add a T1 to see the tracts on it, and to export for it.")
        elif alignment := case.alignments.get(role):
            self.fit.setText(f"The {title_of(role)} is {alignment}.")
        else:
            self.fit.setText(f"The {title_of(role)} lies as its file says, and is not aligned.")

    def _align(self) -> None:
        adding.align(self.workspace, self.image.currentData())

    def _check(self, wanted: bool) -> None:
        self.view.show_image(self.image.currentData())
        self.view.check = "edges" if wanted else ""

    def _add_image(self) -> None:
        start = start_folder(self.workspace)
        if path := dialogs.file_to_open("Add an image", start, dialogs.IMAGES):
            if is_dicom(path):
                open_study(self.workspace, path, only_for=ANATOMY)
            else:
                adding.add_images(self.workspace, [path])

    def _show_options(self) -> None:
        if self.tracking is None:
            self.tracking = TrackingPanel(self.workspace)
            self._dialog = dialog = QDialog(dialogs.window())
            dialog.setWindowTitle("Tracking options")
            scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
            scroller.setWidget(column(self.tracking.native, None))
            hint = text_label(
                "These hold for every scan. A check is overruled for the next one only."
            )
            fill_with(dialog, hint, scroller, row(None, button("Close", dialog.accept)))
            dialog.layout().setContentsMargins(10, 10, 10, 10)
            dialog.resize(440, 560)
            self.workspace.scan_chosen.connect(dialog.accept)
        self._dialog.show()
