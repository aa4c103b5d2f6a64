"""Correcting by clicks: verdicts on the tract in hand, links between two fibers, and questions."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg._base.errors import InputError
from fibseg.case import Bundle, Segmentation
from fibseg.data.links import CANNOT, MUST
from fibseg_napari.editing.edits import edit, reshape
from fibseg_napari.state.view_state import Change
from fibseg_napari.state.workspace import Workspace

Mode = Literal["looking", "bundles", "tract"]


class Question(NamedTuple):
    pair: tuple[int, int]
    picked: tuple[int, ...]  # of the tract in hand, only the fiber in doubt is lit


class Review(QObject):
    """The ``mode`` says what clicks are about. In "tract", one that is chosen alone is in hand."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace, self.view = workspace, workspace.view
        self.mode: Mode = "looking"
        self.is_dividing = False  # clicks are then about the sub-bundles of the tract in hand
        self.question: Question | None = None
        self.outlook: Change | str | None = None  # of a verdict on the picked fiber, or its refusal
        self._skipped: list[tuple[int, int]] = []
        self._view_before: dict[str, Any] | None = None
        workspace.opened.connect(self._start_over)
        workspace.changed.connect(self._preview)
        self.view.events.picked.connect(self._follow_pick)
        self.view.events.current.connect(self._follow_choice)

    @property
    def in_hand(self) -> Bundle | None:
        bundles = self.workspace.current_bundles
        return (
            bundles[0] if self.mode == "tract" and len(bundles) == 1 and bundles[0].tract else None
        )

    @property
    def _judged(self) -> Bundle | None:
        """The tract to which a clicked fiber belongs, or does not."""
        return None if self.is_dividing else self.in_hand

    def set_mode(self, mode: Mode) -> None:
        if self.mode != mode:
            self.mode = mode
            self._end_questions()
            self.view.pick(())
            self.changed.emit()

    def set_dividing(self, is_dividing: bool) -> None:
        if self.is_dividing != is_dividing:
            self._end_questions()
            self.is_dividing = is_dividing
            self.view.pick(())

    # Links

    def link(self, kind: str) -> None:
        """Give the verdict on the picked fiber, or link the two. After a question, ask the next."""
        picked, tract = self.view.picked, self._judged
        if tract and picked:
            self._judge(tract, kind, picked[-1])
        elif len(picked) == 2:
            (self._link_within if self.is_dividing else self._link_pair)(kind, *picked)
        else:
            self.workspace.refuse(f"Click {'a fiber' if tract else 'two fibers'} first.")

    def bundle_of(self, fiber: int) -> Bundle | None:
        return next((b for b in self.workspace.bundles if _holds(b, fiber)), None)

    def place_of(self, fiber: int) -> str:
        bundle = self.bundle_of(fiber)
        return f"in {bundle.title}" if bundle else "among the outliers"

    def _judge(self, tract: Bundle, kind: str, fiber: int) -> None:
        at, verdict = self.view.picked_point, "belongs" if kind == MUST else "does not belong"

        def judge(case: Segmentation) -> None:
            with case.step(f"A fiber {verdict} to {tract.title}"):
                link = case.must_link if kind == MUST else case.cannot_link
                link(_anchor(case, tract, fiber), fiber, at=at)

        reshape(self.workspace, tract, judge, self._go_on)

    def _link_pair(self, kind: str, a: int, b: int) -> None:
        def link(case: Segmentation) -> None:
            with case.step(f"Two fibers are {'together' if kind == MUST else 'apart'}"):
                (case.must_link if kind == MUST else case.cannot_link)(a, b)

        def done(_: object) -> None:
            bundles = [bundle for bundle in map(self.bundle_of, (a, b)) if bundle]
            if self.view.alone and self.question is None:  # either part may be the wanted one
                self.view.show_alone(self.view.alone | {bundle.id for bundle in bundles})
            places = dict.fromkeys(map(self.place_of, (a, b)))
            self.workspace.say(f"The two fibers are now {' and '.join(places)}.")
            self._go_on()

        edit(self.workspace, link, done)

    def _link_within(self, kind: str, a: int, b: int) -> None:
        together = "one sub-bundle" if kind == MUST else "two sub-bundles"

        def link(case: Segmentation) -> None:
            with case.step(f"Two fibers are in {together}"):
                case.link_within(kind, a, b)

        def done(_: object) -> None:
            self.workspace.say(f"The two fibers are now in {together}.")
            self.view.pick(())

        edit(self.workspace, link, done)

    def _go_on(self) -> None:
        if self.question is None:
            self.view.pick(())
        else:
            self._ask_next()

    def _follow_pick(self) -> None:
        picked = self.view.picked
        if self.question and picked != self.question.picked:
            self.question = self.view.context = None
        if self._judged and len(picked) > 1:
            self.view.pick(picked[-1:], self.view.picked_point)
            return
        if picked and not self.in_hand:
            bundles = (bundle for bundle in map(self.bundle_of, picked) if bundle)
            # A pair must stay a pair, although one of its fibers lies in a tract.
            if len(picked) == 1 or self.mode == "looking":
                self.view.current = tuple({bundle.id: None for bundle in bundles})
        self._preview()

    def _follow_choice(self) -> None:
        if self.question is not None:
            self.view.pick(())
        self._preview()

    def _preview(self) -> None:
        tract, picked, at = self._judged, self.view.picked, self.view.picked_point
        if self.outlook is not None and self.view.preview is self.outlook:
            self.view.preview = None
        self.outlook = None
        self.workspace.cancel_computation(self)
        if tract and picked:
            work = partial(_outlook, tract=tract, fiber=picked[-1], at=at)
            self.workspace.compute_on_copy(self, work, self._show_outlook, self._show_outlook)
        self.changed.emit()

    def _show_outlook(self, outlook: Change | str) -> None:
        self.outlook = outlook
        if isinstance(outlook, Change):
            self.view.preview = outlook
        self.changed.emit()

    # Questions

    def ask(self) -> None:
        """Show the fiber or the pair whose answer would change most, skipping the one shown."""
        if self.question is not None:
            self._skipped.append(self.question.pair)
        self._ask_next()

    def stop(self) -> None:
        """Give up one thing: a tool, else the questions or the picked fibers, else the choice."""
        if self.view.cancel_tool():
            return
        if not (self.view.picked or self._view_before):
            self.view.current = ()
        self.view.pick(())
        self.view.lit = None
        self._end_questions()

    def _ask_next(self) -> None:
        tract, skipped = self.in_hand, list(self._skipped)

        def suggest(case: Segmentation) -> tuple[tuple[int, int], np.ndarray, Any] | None:
            if not (pairs := case.suggest(1, skip=skipped, tract=tract)):
                return None
            a, b = map(int, pairs[0])
            if tract:
                return (a, b), case.fibers[b], None
            labels = case.labels
            around = np.flatnonzero(np.isin(labels, labels[[a, b]]) & (labels >= 0))
            return (a, b), np.vstack([case.fibers[a], case.fibers[b]]), np.append(around, [a, b])

        edit(self.workspace, suggest, self._show_question)

    def _show_question(self, found: tuple[tuple[int, int], np.ndarray, Any] | None) -> None:
        if found is None:
            self._skipped.clear()
            self.view.pick(())
            self._end_questions()
            self.workspace.say("There is nothing left to ask about.")
            return
        pair, points, context = found
        self._view_before = self._view_before or self.view.to_json()
        self.question = Question(pair, pair[1:] if context is None else pair)
        self.view.pick(self.question.picked)
        self.view.context = context
        self.view.look_at(points)
        self.changed.emit()

    def _end_questions(self) -> None:
        """Put the camera and the slices back. The bundles have changed, so the choice stays."""
        view, before, self._view_before = self.view, self._view_before, None
        self.question = view.context = None
        if before is not None:
            kept = view.current, view.hidden, view.alone
            view.restore(before)
            view.current, view.hidden, view.alone = kept
        self.changed.emit()

    # Undo

    def undo(self) -> None:
        def undo(case: Segmentation) -> str:
            note = f"Undone: {case.history[-1]}." if case.can_undo else "There is nothing to undo."
            case.undo()
            return note

        self._travel(undo)

    def redo(self) -> None:
        def redo(case: Segmentation) -> str:
            if not case.can_redo:
                return "There is nothing to redo."
            case.redo()
            return f"Redone: {case.history[-1]}."

        self._travel(redo)

    def _travel(self, step: Callable[[Segmentation], str]) -> None:
        def done(note: str) -> None:
            self.workspace.say(note)
            if self.question is not None:
                self._ask_next()

        edit(self.workspace, step, done)

    def _start_over(self) -> None:
        self.question = self._view_before = self.outlook = None
        self._skipped.clear()
        self.changed.emit()


def _holds(bundle: Bundle, fiber: int) -> bool:
    place = np.searchsorted(bundle.fibers, fiber)
    return bool(place < len(bundle.fibers) and bundle.fibers[place] == fiber)


def _anchor(case: Segmentation, tract: Bundle, judged: int) -> int:
    """Return the fiber that stands for the tract in a link to another."""
    if (anchor := case.anchor(tract)) != judged:
        return anchor
    tract = case.bundle(tract)
    others = np.setdiff1d(tract.fibers, [judged, *case.strays(tract, 0.5), *case.links.members])
    is_vouched_for = judged in case.links.members or (tract.tract and tract.tract.seed == judged)
    if is_vouched_for or not len(others):
        raise InputError(
            f"this fiber stands for {tract.title} in its links",
            way_out="click another, or delete it",
        )
    return int(others[0])


def _outlook(case: Segmentation, tract: Bundle, fiber: int, at: np.ndarray | None) -> Change | str:
    """Return what would join if the fiber belongs, and what would leave if it does not."""
    if case.bundle(tract).locked:
        return f"{tract.title} is locked; unlock it to correct it"
    anchor = _anchor(case, tract, fiber)
    if case.links.decides(anchor, fiber) is not None:
        return "a link has decided this fiber already; Links can remove it"
    joining, _ = case.preview_link(MUST, anchor, fiber, at=at)
    _, leaving = case.preview_link(CANNOT, anchor, fiber, at=at)
    return Change(joining, leaving)
