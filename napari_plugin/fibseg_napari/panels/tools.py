"""The direct tools of the step Correct."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from fibseg.case import Bundle, Segmentation
from fibseg_napari.editing.edits import edit, reshape
from fibseg_napari.editing.review import Review
from fibseg_napari.state.view_state import Change
from fibseg_napari.widgets.controls import (
    button,
    fill_with,
    row,
    set_quietly,
    tip,
)
from fibseg_napari.widgets.wording import counted

_MOST_STRAYS = 50  # percent


class ToolsPanel(QWidget):
    """Tools that act at once on the one bundle that is chosen. Each use is one step."""

    def __init__(self, review: Review) -> None:
        super().__init__()
        self.workspace, self.view = review.workspace, review.view
        self._ranked: np.ndarray | None = None  # the chosen bundle's strays, the worst first
        self.buttons = {
            "delete": button(
                "Delete", self.delete_picked, "The picked fiber alone, for good (Del)"
            ),
            "lasso": button("Lasso", self._lasso, "Take out what you draw around in the 3D view"),
            "cut": button("Cut", self._cut, "Cut the fibers short at a plane"),
            "more": button("More like these", self._track_like, "Track new fibers into it"),
        }
        self.strays = QSlider(Qt.Orientation.Horizontal, maximum=_MOST_STRAYS, pageStep=5)
        self.strays.setToolTip(tip("The fibers that stray most turn orange"))
        self.prune = button("", self._prune)
        self.prune.setMinimumWidth(self.fontMetrics().horizontalAdvance("Prune 00,000") + 14)
        fill_with(self, row(*self.buttons.values()), row(QLabel("Strays"), self.strays, self.prune))
        self.strays.valueChanged.connect(self._preview_strays)
        self.workspace.changed.connect(self._reset)
        self.view.events.current.connect(self._reset)
        self.view.events.picked.connect(self._enable)
        self._reset()

    def hideEvent(self, event: object) -> None:
        self._reset()

    def delete_picked(self) -> None:
        def delete(case: Segmentation, drop_links: bool = False) -> None:
            with case.step(f"Delete {counted(len(picked), 'fiber')}"):
                case.discard(picked, drop_links=drop_links)

        def done(_: object) -> None:
            self.view.pick(())
            self.view.flash(np.empty(0, int), np.array(picked))
            self.workspace.say("The fiber is an outlier from now on.")

        if picked := self.view.picked[-1:]:
            edit(self.workspace, delete, done, may_drop_links=True)

    @property
    def _bundle(self) -> Bundle | None:
        bundles = self.workspace.current_bundles
        return bundles[0] if len(bundles) == 1 else None

    def _reset(self) -> None:
        if self.strays.value():
            self.view.preview = None
        self._ranked = None
        self.workspace.cancel_computation(self)
        set_quietly(self.strays, 0)
        self._enable()

    def _enable(self) -> None:
        case, has_bundle = self.workspace.segmentation, self._bundle is not None
        self.buttons["delete"].setEnabled(bool(self.view.picked))
        for control in (self.buttons["lasso"], self.buttons["cut"], self.strays):
            control.setEnabled(has_bundle)
        self.buttons["more"].setEnabled(has_bundle and case is not None and case.can_track)
        count = len(self._strays())
        self.prune.setText(f"Prune {count:,}" if count else "Prune")
        self.prune.setEnabled(count > 0)

    def _strays(self) -> np.ndarray:
        if self._ranked is None or self._bundle is None:
            return np.empty(0, int)
        return self._ranked[: len(self._bundle.fibers) * self.strays.value() // 100]

    def _preview_strays(self) -> None:
        def done(ranked: np.ndarray) -> None:
            self._ranked = ranked
            self.view.preview = Change(np.empty(0, int), self._strays())
            self._enable()

        if self._ranked is not None:
            done(self._ranked)
        elif bundle := self._bundle:
            self.view.pick(())
            self.workspace.compute_on_copy(
                self, lambda case: case.strays(bundle, _MOST_STRAYS / 100), done
            )

    def _prune(self) -> None:
        if bundle := self._bundle:
            self._remove(bundle, self._strays())

    def _lasso(self) -> None:
        if bundle := self._bundle:
            prompt = "Draw around the fibers to take out. Esc cancels."
            self.view.ask_lasso(partial(self._remove, bundle), prompt)

    def _remove(self, bundle: Bundle, fibers: np.ndarray) -> None:
        def remove(case: Segmentation, drop_links: bool = False) -> None:
            case.remove_from_bundle(fibers, bundle, drop_links=drop_links, lock=False)

        reshape(self.workspace, bundle, remove, may_drop_links=True)

    def _cut(self) -> None:
        if (bundle := self._bundle) is None:
            return

        def cut(plane: Any) -> None:
            edit(self.workspace, lambda case: case.cut(bundle, plane=plane), done)

        def done(count: int) -> None:
            self.workspace.say(f"Cut {counted(count, 'fiber')} of {bundle.title}.")

        self.view.ask_plane(cut)

    def _track_like(self) -> None:
        if bundle := self._bundle:
            reshape(self.workspace, bundle, lambda case: case.track_like(bundle))
