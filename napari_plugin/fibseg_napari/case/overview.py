"""The case as a whole: its name, its file, naming it like another, and its settings."""

from qtpy.QtWidgets import QCheckBox, QLabel, QLineEdit, QWidget

from fibseg.case import Match, name_like
from fibseg.io.case import SUFFIX
from fibseg.tracts.recognition import FOUND_FROM, SURE_FROM
from fibseg_napari import _dialogs
from fibseg_napari.case.saving import Keeper
from fibseg_napari.case.table import Table
from fibseg_napari.panels.parts import button, fill_with, row, text_label, tip


class CasePanel(QWidget):
    def __init__(self, keeper: Keeper) -> None:
        super().__init__()
        self.keeper, self.workspace = keeper, keeper.workspace
        self.name = QLineEdit(placeholderText="As the report shows it")
        self.state = text_label(role="hint")
        self.save_as = button("Save as…", keeper.save_as)
        self.settings = button(
            "Save settings…", self._save_settings, "A TOML file for fibseg batch"
        )
        self.like = button(
            "Name bundles like another case…",
            self._name_like,
            "Find the named bundles of a saved case in this one",
        )
        self.only_sure = QCheckBox("Leave doubtful bundles unnamed")
        self.only_sure.setToolTip(
            tip(f"Below a confidence of {SURE_FROM}, a neighbour can pass for an absent bundle")
        )
        self.matches = Table()
        fill_with(
            self,
            row(QLabel("Name"), self.name),
            self.state,
            row(self.save_as, self.settings),
            self.like,
            self.only_sure,
            self.matches,
        )
        self.name.textEdited.connect(self._rename)
        keeper.changed.connect(self._refresh)
        self.workspace.changed.connect(self.matches.hide)
        self.matches.hide()
        self._refresh()

    def _refresh(self) -> None:
        seg, path = self.workspace.segmentation, self.keeper.path
        if seg and seg.name != self.name.text().strip():
            self.name.setText(seg.name)
        if self.keeper.unsaved:
            self.state.setText(
                f"Changed since it was saved as {path.name}" if path else "Not saved"
            )
        else:
            self.state.setText(f"Saved as {path.name}" if path else "Not saved; nothing changed")

    def _rename(self) -> None:
        if seg := self.workspace.segmentation:
            seg.name = self.name.text().strip()
            self.workspace.case_edited.emit()

    def _save_settings(self) -> None:
        from fibseg.workflow.batch.settings import save_settings

        seg, proposal = self.workspace.segmentation, self.keeper.folder / "settings.toml"
        if seg and (path := _dialogs.file_to_save("Save the settings", proposal, "Settings")):
            tracking = seg.provenance.tracking or {}
            self.workspace.act(
                lambda: save_settings(path, tracking=tracking, segmentation=seg.settings),
                f"Saved as {path}",
            )

    def _name_like(self) -> None:
        seg, title = self.workspace.segmentation, "Choose a case with named bundles"
        if seg and (path := _dialogs.file_to_open(title, self.keeper.folder, f"Cases (*{SUFFIX})")):
            limit = SURE_FROM if self.only_sure.isChecked() else FOUND_FROM
            self.workspace.run(
                "Finding the bundles",
                lambda: name_like(seg, path, min_confidence=limit),
                self._list,
            )

    def _list(self, matches: list[Match]) -> None:
        rows = [
            (
                match.name,
                "missing" if match.missing else f"{match.fibers:,}",
                f"{match.confidence:.2f}",
            )
            for match in matches
        ]
        self.matches.set_rows(("Bundle", "Fibers", "Confidence"), rows)
        self.matches.show()
        missing = [match.name for match in matches if match.missing]
        self.workspace.say(
            f"Found {len(matches) - len(missing)} of {len(matches)} bundles; check each against "
            "the anatomy." + (f" Missing: {', '.join(missing)}." if missing else "")
        )
