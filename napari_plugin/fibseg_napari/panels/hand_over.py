"""The step Hand over. Each export gets a new folder, so that no earlier file is mixed in."""

import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QMenu, QPushButton, QWidget

from fibseg.case import Bundle, Segmentation
from fibseg.io.atomic import staged_file
from fibseg.io.tables import safe_file_name
from fibseg.results.kinds import EXPORT_KINDS
from fibseg_napari.files.asking import run_asking
from fibseg_napari.files.saving import CaseSaver
from fibseg_napari.panels.plan import plan_text
from fibseg_napari.panels.sending import ask_and_send
from fibseg_napari.state.planning import Planning
from fibseg_napari.state.roles import ANATOMY_ROLES, title_of
from fibseg_napari.state.seeking import Seeker
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, choice, fill, fill_with, named, narrow, row, tip
from fibseg_napari.widgets.wording import counted

_TICKS = ("report", "viewer", "case", "dicom-burned", "dicom-seg", "dicom-report", "tables")
# All other kinds are in the menu, with two choices that only the app has.
_FURTHER = {name: kind.title for name, kind in EXPORT_KINDS.items() if name not in _TICKS} | {
    "lps": "VTK files in LPS coordinates (for MITK)",
    "picture": "A picture of the 3D view",
}


class HandOverPage(QWidget):
    def __init__(self, saver: CaseSaver, planning: Planning, controls: Callable[[], Any]) -> None:
        super().__init__()
        self.planning = planning
        self.saver, self.workspace, self._controls = saver, saver.workspace, controls
        self.exported: Path | None = None
        self.title = QLineEdit(placeholderText="Title")
        self.author = QLineEdit(placeholderText="Author")
        self.comment = QLineEdit(placeholderText="Comment for the report's first page")
        self.scope = narrow(choice({}, lambda _: None))
        self.image = choice({}, lambda _: None, "Masks and DICOM are made for this image")
        self.kinds: dict[str, Any] = {
            name: QCheckBox(EXPORT_KINDS[name].title, toolTip=tip(EXPORT_KINDS[name].hint))
            for name in _TICKS
        }
        self.more = QPushButton("More files  ")
        self.more.setMenu(QMenu(self.more))
        for kind, text in _FURTHER.items():
            self.kinds[kind] = self.more.menu().addAction(text)
            self.kinds[kind].setCheckable(True)
        self.anonymous = QCheckBox("Anonymous")
        self.anonymous.setToolTip(tip("No name, id or date in any result but DICOM"))
        self.place = QLineEdit(toolTip="A new folder is made in this one")
        self.go = named(
            button("Export", lambda: Seeker.of(self.workspace).when_done(self._export)), "main"
        )
        self.send = button("Send to PACS…", lambda: ask_and_send(self.workspace, self.exported))
        self.save_as = button("Save as…", saver.save_as, "The case file, under another name")
        self._lay_out()
        for field in (self.title, self.author, self.comment):
            field.textEdited.connect(self._keep_texts)
        self.workspace.opened.connect(self._start_over)
        for signal in (planning.changed, self.workspace.volumes_changed):
            signal.connect(self._refresh)
        for name in ("hidden", "alone"):
            self.workspace.view.events[name].connect(self._refresh)
        self._start_over()

    def _lay_out(self) -> None:
        ticks = QWidget()
        grid = QGridLayout(ticks)
        grid.setVerticalSpacing(3)
        grid.setHorizontalSpacing(4)
        grid.setContentsMargins(0, 2, 0, 2)
        for place, kind in enumerate(_TICKS):
            grid.addWidget(self.kinds[kind], *divmod(place, 3))
        grid.addWidget(self.anonymous, 2, 1)
        grid.addWidget(self.more, 2, 2)
        what = row(self.scope, self.image)
        what.layout().setStretchFactor(self.scope, 1)
        fill_with(
            self,
            row(self.title, self.author),
            self.comment,
            what,
            ticks,
            row(self.place, button("Place…", self._browse)),
            row(self.go, self.send, self.save_as),
            None,
        )

    def _start_over(self) -> None:
        if (case := self.workspace.segmentation) is None:
            return
        self.exported = None
        self.title.setText(case.name)
        self.author.setText(case.provenance.author)
        self.comment.setText(case.provenance.comment)
        self.place.setText(str(self.saver.folder))
        self.anonymous.setChecked(case.provenance.anonymous)
        self.anonymous.setEnabled(not case.provenance.anonymous)
        kinds = (k for k in EXPORT_KINDS.values() if case.provenance.study or not k.is_dicom)
        usual = ["picture", *(kind.name for kind in kinds if kind.usual)]
        for kind, tick in self.kinds.items():
            tick.setChecked(kind in usual)
        for box in (self.scope, self.image):
            box.clear()
        self._refresh()

    def _ticked(self) -> list[Bundle]:
        bundles, is_shown = self.workspace.bundles, self.workspace.view.is_shown
        tracts = [bundle for bundle in bundles if bundle.tract]
        return [bundle for bundle in tracts or bundles if is_shown(bundle.id)]

    def _refresh(self) -> None:
        if (case := self.workspace.segmentation) is None:
            return
        plan, noun = self.planning.plan, "tract" if case.tracts else "bundle"
        whose = "The plan" if self.planning.is_chosen else "The default plan"
        scopes = {
            "plan": f"{whose}: {counted(len(plan), noun)}" if plan else whose,
            "ticked": f"Only the {counted(len(self._ticked()), noun)} ticked below",
        }
        fill(self.scope, scopes, self.scope.currentData())
        self.scope.setToolTip(tip(plan_text(self.planning)))
        volumes = self.workspace.volumes
        roles = [
            r for r in (case.anatomy_role, *case.alignments, *ANATOMY_ROLES, "fa") if r in volumes
        ]
        images = {role: f"For the {'scan' if role == 'fa' else title_of(role)}" for role in roles}
        is_same = self.image.count() == len(images)
        fill(self.image, images, self.image.currentData() if is_same else None)
        self.image.setVisible(bool(images))

    def _keep_texts(self) -> None:
        if (case := self.workspace.segmentation) is not None:
            texts = {"author": self.author.text().strip(), "comment": self.comment.text().strip()}
            case.name, case.provenance = self.title.text().strip(), case.provenance.replace(**texts)
            self.workspace.case_edited.emit()

    def _browse(self) -> None:
        if place := dialogs.folder("Export into", Path(self.place.text())):
            self.place.setText(str(place))

    def _new_folder(self, title: str) -> Path:
        name = safe_file_name(f"{title} results")
        place = Path(os.path.expanduser(self.place.text().strip()))  # noqa: PTH111 (never raises)
        folders = (place / (name if n == 1 else f"{name}_{n}") for n in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def _export(self) -> None:
        """Take what is needed from the window now; the work runs off its thread."""
        workspace, case = self.workspace, self.saver.with_view().copy()
        ticked = [kind for kind, tick in self.kinds.items() if tick.isChecked()]
        what = [kind for kind in ticked if kind not in ("picture", "lps")]
        bundles = self._ticked() if self.scope.currentData() == "ticked" else None
        if not (what and bundles != [] and self.place.text().strip()):
            workspace.refuse("Tick a tract and a kind of result, and choose a place.")
            return
        if self.anonymous.isChecked():
            case.make_anonymous()
        folder, role = self._new_folder(case.name), self.image.currentData()
        picture = (
            workspace.begin_picture() if workspace.begin_picture and "picture" in ticked else None
        )
        options = {
            "what": what,
            "bundles": bundles,
            "out_space": "lps" if "lps" in ticked else "ras",
            "radiological": workspace.view.radiological,
        }
        if controls := self._controls():
            options["controls"] = controls

        def done(_: object) -> None:
            self.exported = folder
            workspace.say(f"Exported to {folder}")

        def work(**answers: Any) -> None:
            _write(case, folder, role, picture, options | answers)

        run_asking(workspace, "Exporting", work, done)


def _write(
    case: Segmentation,
    folder: Path,
    role: str | None,
    picture: Callable[[], np.ndarray] | None,
    options: dict[str, Any],
) -> None:
    from fibseg.commands import export  # slow to import

    export(case, folder, reference=case.image(role) if role else None, **options)
    if picture is not None:
        with staged_file(folder / "view.png", sources=case.input_files) as scratch:
            Image.fromarray(picture()).save(scratch, "PNG")
