"""Strokes on the slices that segment a lesion. The case keeps them, and each is one step."""

from __future__ import annotations

from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QLabel, QWidget

from fibseg.data.maps import title_of
from fibseg.data.strokes import Stroke
from fibseg.tracts.lesion_size import size_of
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.views.painting import Painter
from fibseg_napari.widgets.controls import button, fill_with, row, toggle

STROKE_COLORS = {True: "#3dff8b", False: "#4db2ff"}


class Sketcher(QObject):
    changed = Signal()

    @classmethod
    def of(cls, workspace: Workspace) -> Sketcher:
        return workspace.findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self._painter = workspace, Painter.of(workspace)
        self.name = self.kind = self.image = ""  # the image is that of the first stroke inside
        self.is_inside = True  # what the left button draws
        self._displaced_3d = False
        self._stored: tuple[Stroke, ...] = ()
        self._running: list[Stroke] = []
        self._early: list[Stroke] = []  # strokes outside wait for the first one inside
        workspace.changed.connect(self._follow_case)
        workspace.opened.connect(self.finish)
        self._painter.changed.connect(self._give_way)

    @property
    def active(self) -> bool:
        return bool(self.name)

    @property
    def strokes(self) -> list[Stroke]:
        return [*self._stored, *self._early, *self._running]

    def start(self, name: str, kind: str) -> None:
        """Begin a lesion, or go on with the one of this name."""
        view = self.workspace.view
        self._painter.finish()
        view.cancel_tool()
        self.name, self.kind, self.is_inside, self._early = name, kind, True, []
        view.is_painting, view.check = True, ""
        if view.enlarged == "3d":
            view.enlarged, self._displaced_3d = "axial", True
        self._follow_case()
        if self.image and self.image not in view.overlays:
            view.show_image(self.image)

    def finish(self) -> None:
        if self.active:
            self.name, self._stored, self._early = "", (), []
            view = self.workspace.view
            view.is_painting = self._painter.active
            is_needed = view.is_painting or view.side_by_side
            if self._displaced_3d and view.enlarged == "axial" and not is_needed:
                view.enlarged = "3d"
            self._displaced_3d = False
            self.changed.emit()

    def choose_side(self, is_inside: bool) -> None:
        self.is_inside = is_inside
        self.changed.emit()

    def add(self, stroke: Stroke, shown_image: str) -> None:
        workspace, case, name, kind = (
            self.workspace,
            self.workspace.segmentation,
            self.name,
            self.kind,
        )
        if case is None:
            return
        if not (stroke.inside or self._stored or self._running):
            self._early.append(stroke)
            self.changed.emit()
            return
        new, self._early = [*self._early, stroke], []
        self._running += new

        def work() -> str:
            lines = ([one.points for one in new if one.inside == side] for side in (True, False))
            is_new = name not in case.strokes
            lesion = case.segment_lesion(
                *lines,
                name=name,
                image=shown_image if is_new else None,
                kind=kind if is_new else None,
            )
            advice = "Now right-drag around it." if new[-1].inside else "Check all three planes."
            return f"{name}: {size_of(lesion.shape)}. {advice}"

        def ended(text: str | None) -> None:
            self._running = self._running[len(new) :]
            self._follow_case()
            if text:
                workspace.say(text)

        workspace.run(f"Segmenting {name}", work, ended, lambda _: ended(None), blocks=False)
        self.changed.emit()

    def _give_way(self) -> None:
        if self._painter.active:
            self.finish()

    def _follow_case(self) -> None:
        if self.active and (case := self.workspace.segmentation):
            was_stored = bool(self._stored)
            self.image, self._stored = case.strokes.get(self.name, ("", ()))
            if was_stored and not self._stored and not case.can_redo:  # renamed or removed
                self.finish()
            self.changed.emit()


class StrokeBar(QWidget):
    def __init__(self, sketcher: Sketcher) -> None:
        super().__init__()
        self.sketcher = sketcher
        self.hint = QLabel(textFormat=Qt.TextFormat.PlainText, minimumWidth=1)
        self.inside, self.outside = (
            toggle(text, partial(self._choose, side), hint)
            for text, side, hint in (
                ("Inside", True, "Cross all that belongs to it, such as a rim and its core"),
                ("Outside", False, "The right button always draws outside"),
            )
        )
        self.done = button("Done", sketcher.finish)
        fill_with(self, line := row(self.hint, self.inside, self.outside, self.done))
        line.layout().setStretchFactor(self.hint, 1)
        sketcher.changed.connect(self._refresh)

    def _choose(self, side: bool, _: bool) -> None:
        self.sketcher.choose_side(side)

    def _refresh(self) -> None:
        sketcher = self.sketcher
        on = f" on the {title_of(sketcher.image)}" * bool(sketcher.image)
        self.hint.setText(
            f" {sketcher.name}{on}: draw a loop within its edge, and right-drag around it."
        )
        self.inside.setChecked(sketcher.is_inside)
        self.outside.setChecked(not sketcher.is_inside)


def in_slice(stroke: Stroke, point: np.ndarray, normal: np.ndarray) -> bool:
    return bool(np.abs((stroke.points - point) @ normal).max() < 0.5)
