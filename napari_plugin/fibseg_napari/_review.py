"""Correcting by clicks: linking the picked fibers, and answering the pairs that fibseg suggests."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.data.links import MUST
from fibseg_napari._workspace import Workspace


class Review(QObject):
    asking_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.question: tuple[int, int] | None = None
        self._skipped: list[tuple[int, int]] = []
        self.workspace.opened.connect(self._start_over)
        self.workspace.view.events.picked.connect(self._leave_question)

    def link(self, kind: str) -> None:
        """Link the two picked fibers; if they were a question, ask the next."""
        workspace, seg, asked = self.workspace, self.workspace.segmentation, self.question
        if seg is None or len(workspace.view.picked) != 2:
            workspace.refuse("Click two fibers in the 3D view first.")
            return
        a, b = workspace.view.picked
        if not workspace.act(lambda: (seg.must_link if kind == MUST else seg.cannot_link)(a, b)):
            return
        homes = dict.fromkeys(self.home_of(fiber, sized=True) for fiber in (a, b))
        if workspace.view.alone and asked is None:  # either part may be the one that the user wants
            parts = {seg.bundles[label].id for label in seg.labels[[a, b]] if label >= 0}
            workspace.view.show_alone(workspace.view.alone | parts)
        if asked is None:
            workspace.view.pick(())
        else:
            self._show_next()
        workspace.say(f"Fibers {a} and {b} are now {' and '.join(homes)}.")

    def home_of(self, fiber: int, *, sized: bool = False) -> str:
        seg = self.workspace.segmentation
        assert seg is not None
        if (label := seg.labels[fiber]) < 0:
            return "among the outliers"
        bundle = seg.bundles[label]
        return f"in {bundle.title}" + f" ({len(bundle.fibers):,} fibers)" * sized

    def ask(self) -> None:
        """Show the pair whose answer would change most, skipping the one that is shown."""
        if self.workspace.segmentation is not None:
            if self.question is not None:
                self._skipped.append(self.question)
            self._show_next()

    def stop(self) -> None:
        self.workspace.view.ask_point(None)
        self.workspace.view.pick(())

    def undo(self) -> None:
        seg = self.workspace.segmentation
        if seg is not None and seg.can_undo:
            self._step(seg.undo, f"Undone: {seg.history[-1]}")

    def redo(self) -> None:
        seg = self.workspace.segmentation
        if seg is not None and seg.can_redo:
            self._step(seg.redo, "Redone.")

    def _step(self, step: Callable[[], object], note: str) -> None:
        if self.workspace.act(step, note) and self.question is not None:
            self._show_next()

    def _show_next(self) -> None:
        workspace, seg = self.workspace, self.workspace.segmentation
        assert seg is not None
        pairs: list[tuple[int, int]] = []
        if not workspace.act(lambda: pairs.extend(seg.suggest(1, skip=self._skipped))):
            return
        if not pairs:
            self._skipped.clear()
            workspace.view.pick(())
            workspace.say("There is no pair left to ask about.")
            return
        a, b = self.question = int(pairs[0][0]), int(pairs[0][1])
        workspace.view.pick(self.question)
        labels = [label for label in seg.labels[[a, b]] if label >= 0]
        self.workspace.view.context = np.append(np.flatnonzero(np.isin(seg.labels, labels)), [a, b])
        self.workspace.view.look_at(np.concatenate([seg.fibers[a], seg.fibers[b]]))
        workspace.view.move_cursor(seg.fibers[a][len(seg.fibers[a]) // 2])
        self.asking_changed.emit()

    def _leave_question(self) -> None:
        if self.question is not None and self.workspace.view.picked != self.question:
            self.question = None
            self.workspace.view.context = None
            self.asking_changed.emit()

    def _start_over(self) -> None:
        self.question = None
        self._skipped.clear()
        self.asking_changed.emit()
