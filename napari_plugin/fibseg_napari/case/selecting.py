"""The fibers that the regions select, and making a bundle of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from qtpy.QtWidgets import QCheckBox, QLineEdit, QSizePolicy, QWidget

from fibseg._base.errors import InputError, LinkConflict
from fibseg.case import Bundle, Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.regions import Region
from fibseg.tracts.selection import SELECTING_ROLES, satisfies
from fibseg_napari import _dialogs
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.parts import button, choice, fill, fill_with, row, text_label


class SelectionPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.numbers: np.ndarray | None = None
        self._fibers: Fibers | None = None
        self._answers: dict[Region, np.ndarray] = {}
        self.count = text_label(role="key")
        self.alone = QCheckBox("Show only these")
        self.name = QLineEdit(placeholderText="Name, such as CST left")
        self.make = button("Make bundle", self._make, "A locked bundle of the selected fibers")
        self.target = choice({}, lambda _: None, "The bundle to add to, or to remove from")
        self.target.setSizeAdjustPolicy(
            self.target.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.add = button("Add to", self._add, "Add the selected fibers, and lock the bundle")
        self.remove = button("Remove from", self._remove, "Take them out, and lock the rest")
        self.target.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        changing = row(self.add, self.remove, self.target)
        fill_with(self, row(self.count, self.alone), row(self.name, self.make), changing)
        self.alone.clicked.connect(lambda on: workspace.view.select(self.numbers if on else None))
        self.name.returnPressed.connect(self.make.click)
        workspace.changed.connect(self._select)
        workspace.view.events.current.connect(self._list_targets)
        for shown in ("hidden", "alone", "selection"):
            workspace.view.events[shown].connect(self._show_whether_alone)
        self._select()

    def _select(self) -> None:
        seg = self.workspace.segmentation
        regions = [r for r in seg.regions if r.role in SELECTING_ROLES] if seg else []
        known = self._answers if seg and seg.fibers is self._fibers else {}
        self._fibers, before = seg.fibers if seg else None, list(self._answers)
        self._list_targets()
        self.setVisible(bool(regions))
        if seg is None or not regions:
            self._answers, was, self.numbers = {}, self.numbers, None
            if was is not None and self.workspace.view.selection is not None:
                self.workspace.view.select(None)
        elif list(dict.fromkeys(regions)) != before or not known:
            self._answers = {
                r: known[r] if r in known else satisfies(seg.fibers, r) for r in regions
            }
            self.numbers = np.flatnonzero(np.all([seg.fibers.usable, *self._answers.values()], 0))
            self.count.setText(f"{len(self.numbers):,} fibers selected")
            for action in (self.make, self.add, self.remove):
                action.setEnabled(len(self.numbers) > 0)
            self.workspace.view.select(self.numbers)

    def _show_whether_alone(self) -> None:
        self.alone.setChecked(
            self.workspace.view.selection is not None and not self.workspace.view.alone
        )

    def _list_targets(self) -> None:
        seg, current = self.workspace.segmentation, self.workspace.view.current
        bundles = sorted(seg.bundles if seg else (), key=lambda bundle: not bundle.name)
        chosen = current[0] if current else self.target.currentData()
        fill(self.target, {bundle.id: bundle.title for bundle in bundles}, chosen)

    def _chosen(self, seg: Segmentation) -> Bundle:
        for bundle in seg.bundles:
            if bundle.id == self.target.currentData():
                return bundle
        raise InputError("there is no bundle yet; make one of the selection")

    def _make(self) -> None:
        name = self.name.text().strip()

        def make(seg: Segmentation, numbers: np.ndarray, drop_links: bool) -> int:
            return seg.make_bundle(numbers, name=name, drop_links=drop_links).fibers[0]

        if self._use(f"Make {name or 'a bundle'} of the selection", make):
            self.name.clear()

    def _add(self) -> None:
        def add(seg: Segmentation, numbers: np.ndarray, drop_links: bool) -> int:
            target = self._chosen(seg)
            anchor, more = target.fibers[0], np.setdiff1d(numbers, target.fibers)
            if not len(more):
                raise InputError(f"{target.title} already holds every selected fiber")
            seg.lock(target)
            seg.merge(target, seg.make_bundle(more, drop_links=drop_links), drop_links=drop_links)
            return anchor

        self._use(f"Add the selection to {self.target.currentText()}", add)

    def _remove(self) -> None:
        def remove(seg: Segmentation, numbers: np.ndarray, drop_links: bool) -> int:
            target = self._chosen(seg)
            seg.remove_from_bundle(numbers, target, drop_links=drop_links)
            return np.setdiff1d(target.fibers, numbers)[0]

        self._use(f"Remove the selection from {self.target.currentText()}", remove)

    def _use(self, description: str, action: Callable[..., int]) -> bool:
        """Act on the selection, and switch its regions off for the next one, as one step.

        The action returns a fiber of the bundle that results, which is then shown.
        """
        workspace, seg, numbers = self.workspace, self.workspace.segmentation, self.numbers
        assert seg is not None

        def attempt(drop_links: bool) -> None:
            with seg.step(description):
                fiber = action(seg, numbers, drop_links)
                seg.regions = (
                    replace(r, role="off") if r.role in SELECTING_ROLES else r for r in seg.regions
                )
            bundle = seg.bundles[seg.labels[fiber]]
            workspace.view.current = (bundle.id,)
            workspace.view.show_alone([b.id for b in seg.bundles if b.name or b.id == bundle.id])
            workspace.say(
                f"{bundle.title} has {len(bundle.fibers):,} fibers, and is locked. "
                "Its regions are now off. S shows all bundles."
            )

        def act() -> None:
            try:
                attempt(drop_links=False)
            except LinkConflict as conflict:
                links = ", ".join(map(str, conflict.links))
                if not _dialogs.ask("The selection contradicts links.", links, ["Remove them"]):
                    raise
                attempt(drop_links=True)

        return workspace.act(act)
