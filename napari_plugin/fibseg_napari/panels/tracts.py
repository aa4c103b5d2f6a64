"""The step Tracts: finding, checking, confirming and naming them."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QWidget

from fibseg.case import Bundle, Segmentation, name_like
from fibseg.tracts.bundles import DOUBTFUL, FOUND, INTERRUPTED, MISSING
from fibseg_napari.editing.edits import edit
from fibseg_napari.files.asking import run_asking, start_folder
from fibseg_napari.panels.atlas import AtlasBox
from fibseg_napari.panels.tract_list import TractList
from fibseg_napari.state.roles import title_of
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, fill_with, named, row, text_label, toggle
from fibseg_napari.widgets.wording import counted, listed, sentence

_CHECK_ATLAS = "Lay the atlas's own fibers, as they were aligned, over the slices"
_CONFIRM = "I have looked at it, and it is what it was taken for"


def confirm(workspace: Workspace) -> None:
    """Confirm the chosen tracts that are doubtful, in one step."""
    bundles = [bundle for bundle in workspace.current_bundles if bundle.candidate]
    names = listed([bundle.candidate for bundle in bundles])
    edit(
        workspace,
        _for_each(f"Confirm {names}", bundles, Segmentation.confirm),
        f"Confirmed {names}",
    )


def _for_each(
    description: str, bundles: list[Bundle], action: Callable[[Segmentation, Bundle], object]
) -> Callable[[Segmentation], None]:
    def work(case: Segmentation) -> None:
        with case.step(description):
            for bundle in bundles:
                action(case, bundle)

    return work


class TractsPage(QWidget):
    def __init__(self, tracts: TractList) -> None:
        super().__init__()
        self.tracts, self.workspace = tracts, (workspace := tracts.workspace)
        self.view, self._aligned = workspace.view, ""
        self.tally, self.atlas = text_label(role="key"), AtlasBox(workspace)
        self.find = named(button("Find the named tracts", self._find), "main")
        self.groups = button("", self._name_groups, "Each group or file becomes a named tract")
        self.like = button("Like a case…", self._name_like, "Find the named tracts of a saved case")
        self.checks = {
            "atlas": toggle("Check the atlas", partial(self._check, "atlas"), _CHECK_ATLAS),
            "edges": toggle("", partial(self._check, "edges"), "Lay the scan's edges over it"),
        }
        self.about = text_label()
        self.confirm = named(button("Confirm", partial(confirm, workspace), _CONFIRM), "main")
        self.buttons = {
            "alone": button("Alone", tracts.show_alone, "Show only the chosen ones, in full (A)"),
            "hide": button("Hide", tracts.hide_chosen, "Hide the chosen ones (H)"),
            "name": button("Name", tracts.rename, "A named bundle is a tract (F2)"),
            "color": button("Colour", self._recolor),
            "lock": button("Lock", self._lock, "A locked tract refuses links and tools"),
            "merge": button("Merge", self._merge, "Choose several with Ctrl or Shift"),
            "split": button("Split", self._split, "Divide it into its two main parts"),
            "dissolve": button("Dissolve", self._dissolve, "Its fibers become loose again"),
        }
        made = list(self.buttons.values())
        about = row(self.about, self.confirm)
        about.layout().setStretchFactor(self.about, 1)
        self.credit = text_label(role="hint")
        fill_with(
            self,
            self.tally,
            self.atlas,
            self.credit,
            row(self.find, self.groups),
            row(*self.checks.values()),
            None,
            about,
            row(*made[:5]),
            row(*made[5:], self.like),
        )
        for signal in (workspace.changed, workspace.volumes_changed, workspace.atlas_installed):
            signal.connect(self._refresh)
        self.view.events.check.connect(self._show_check)
        tracts.chosen_changed.connect(self._describe)
        self._refresh()

    def _refresh(self) -> None:
        if (case := self.workspace.segmentation) is None:
            return
        statuses = Counter(tract.status for tract in case.tracts if tract.status)
        parts = [
            f"{statuses[s]} {s}" for s in (FOUND, DOUBTFUL, INTERRUPTED, MISSING) if statuses[s]
        ]
        self.tally.setText(" · ".join(parts))
        self.tally.setVisible(bool(parts))
        self.atlas.refresh()
        self.atlas.setVisible(not statuses and not self.atlas.has_atlas)
        self.credit.setText(f"Atlas: {case.provenance.atlas}.")
        self.credit.setVisible(bool(statuses and case.provenance.atlas))
        self.find.setVisible(not statuses and self.atlas.has_atlas)
        groups = len(case.fibers.groups.keys() - {tract.name for tract in case.tracts})
        self.groups.setText(f"Name its {counted(groups, 'group')}")
        self.groups.setVisible(groups > 0 and not case.tracts)
        self._aligned = next((r for r in reversed(case.alignments) if r in case.image_roles), "")
        self.checks["atlas"].setVisible(case.atlas_overlay is not None)
        self.checks["edges"].setVisible(bool(self._aligned) and "b0" in self.workspace.volumes)
        self.checks["edges"].setText(f"Check the {title_of(self._aligned)}")
        self._show_check()
        self._describe()

    def _show_check(self) -> None:
        for name, control in self.checks.items():
            control.setChecked(self.view.check == name)

    def _check(self, what: str, wanted: bool) -> None:
        if wanted and what == "edges":
            self.view.show_image(self._aligned)
        self.view.check = what if wanted else ""

    def _describe(self) -> None:
        rows, bundles = self.tracts.chosen, self.workspace.current_bundles
        text = f"{len(rows)} are chosen." if rows else "Choose one in the list, or click a fiber."
        if len(rows) == 1:
            size = counted(rows[0].size, "fiber") if rows[0].size else ""
            facts = ", ".join(filter(None, (rows[0].status, size)))
            text = f"{rows[0].name}: {facts}. {sentence(rows[0].reason)}".removesuffix(" .")
        self.about.setText(text)
        self.confirm.setVisible(any(bundle.candidate for bundle in bundles))
        enabled = dict.fromkeys(("alone", "hide"), any(row.size for row in rows))
        enabled |= dict.fromkeys(("name", "color", "split"), len(bundles) == 1)
        enabled |= {"merge": len(bundles) > 1, "lock": bool(bundles)}
        enabled |= {"dissolve": any(bundle.tract for bundle in bundles)}
        for name, state in enabled.items():
            self.buttons[name].setEnabled(state)
        self.buttons["lock"].setText("Unlock" if self._all_locked() else "Lock")

    # Finding tracts

    def _find(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        assert case is not None
        if workspace.open_again and "fod" not in case.image_roles:
            if workspace.may_discard():  # from the scan itself, tracts run through crossings
                workspace.tracking_options.pop("tracts", None)
                workspace.open_again()
            return
        run_asking(workspace, "Finding tracts", case.find_tracts, self._show_found)

    def _name_groups(self) -> None:
        edit(self.workspace, Segmentation.name_groups, self._show_found)

    def _show_found(self, _: object) -> None:
        self.tracts.show_first()

    def _name_like(self) -> None:
        workspace, title = self.workspace, "Choose a case with named tracts"

        if path := dialogs.file_to_open(title, start_folder(workspace), dialogs.CASES):
            case = workspace.segmentation
            assert case is not None
            work = partial(_name_like_unlocked, case, path)
            run_asking(workspace, "Finding the tracts", work, self._show_found)

    # The chosen ones

    def _recolor(self) -> None:
        (bundle,) = self.workspace.current_bundles
        color = QColorDialog.getColor(QColor(bundle.color), self, "Colour")
        if color.isValid():
            edit(self.workspace, lambda case: case.recolor(bundle, color.name()))

    def _merge(self) -> None:
        bundles = self.workspace.current_bundles

        def merge(case: Segmentation, drop_links: bool = False) -> list[int]:
            case.merge(*bundles, drop_links=drop_links)
            labels = case.labels[bundles[0].fibers]
            return [case.bundles[np.bincount(labels[labels >= 0]).argmax()].id]

        done = partial(self._choose, f"{len(bundles)} are now one.")
        edit(self.workspace, merge, done, may_drop_links=True)

    def _split(self) -> None:
        (bundle,) = self.workspace.current_bundles

        def split(case: Segmentation) -> list[int]:
            case.split(bundle)
            return [case.bundles[label].id for label in set(case.labels[bundle.fibers]) - {-1}]

        edit(self.workspace, split, partial(self._choose, f"{bundle.title} is divided."))

    def _choose(self, note: str, ids: list[int]) -> None:
        self.tracts.set_shown(ids, True)
        self.view.current = tuple(ids)
        self.workspace.say(note)

    def _all_locked(self) -> bool:
        bundles = self.workspace.current_bundles
        return bool(bundles) and all(bundle.locked for bundle in bundles)

    def _lock(self) -> None:
        verb, action = ("Lock", Segmentation.lock)
        if self._all_locked():
            verb, action = "Unlock", Segmentation.unlock
        self._do_to(self.workspace.current_bundles, verb, action)

    def _dissolve(self) -> None:
        tracts = [bundle for bundle in self.workspace.current_bundles if bundle.tract]
        self._do_to(tracts, "Dissolve", Segmentation.dissolve)

    def _do_to(self, bundles: list[Bundle], verb: str, action: Any) -> None:
        names = listed([bundle.title for bundle in bundles])
        edit(self.workspace, _for_each(f"{verb} {names}", bundles, action))


def _name_like_unlocked(case: Segmentation, example: Path) -> None:
    """In scripts the names come with locks; the app locks nothing unasked."""
    before = {tract.id for tract in case.tracts}
    with case.step("Name tracts like another case"):
        name_like(case, example)
        for bundle in [bundle for bundle in case.bundles if bundle.id not in before]:
            case.unlock(bundle)
