"""The step Correct: verdicts and direct tools, regions, and tracking more."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from fibseg.case import Bundle, Segmentation
from fibseg.data.links import CANNOT, MUST
from fibseg_napari.editing.edits import edit, reshape
from fibseg_napari.editing.review import Review
from fibseg_napari.panels.regions import RegionsPanel
from fibseg_napari.panels.track_more import TrackMorePanel
from fibseg_napari.panels.tracts import confirm
from fibseg_napari.state.view_state import Change
from fibseg_napari.widgets.controls import (
    button,
    column,
    fill_with,
    named,
    row,
    set_quietly,
    text_label,
    tip,
    toggle,
)
from fibseg_napari.widgets.wording import counted, sentence

_MOST_STRAYS = 50  # percent


class CorrectPage(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review, self.workspace = review, (workspace := review.workspace)
        self.view = workspace.view
        self._handled: set[int] = set()  # the tracts that were taken in hand from the list
        self._shown_before: tuple[frozenset, frozenset] | None = None
        self.title = text_label(role="key")
        self.confirm = named(button("Confirm", partial(confirm, workspace)), "main")
        self.clicks, self.tools = ClicksPanel(review), ToolsPanel(review)
        self.regions, self.track_more = RegionsPanel(review), TrackMorePanel(workspace)
        self.parts = {
            "Clicks": column(self.clicks, self.tools),
            "Regions": self.regions,
            "Track more": self.track_more,
        }
        self.tabs = {n: named(toggle(n, partial(self._turn_to, n)), "small") for n in self.parts}
        heading = row(self.title, self.confirm)
        heading.layout().setStretchFactor(self.title, 1)
        heading.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        fill_with(self, heading, row(*self.tabs.values()), *self.parts.values(), None)
        workspace.opened.connect(self._start_over)
        for signal in (workspace.changed, review.changed):
            signal.connect(self._refresh)
        self._turn_to("Clicks")
        self._refresh()

    def go_to(self, id_: int | None) -> None:
        """Show a row of the list alone. A tract is then in hand."""
        view, bundle, case = self.view, self.workspace.bundle(id_), self.workspace.segmentation
        self._shown_before = self._shown_before or (view.hidden, view.alone)
        view.pick(())
        view.show_alone([id_])
        if bundle is not None and case is not None:
            self._handled.add(bundle.id)
            view.look_at(case.fibers.take(bundle.fibers[:: len(bundle.fibers) // 200 + 1]).points)

    def show_handled(self) -> None:
        """On leaving the step: show together the tracts that were in hand, or what was shown."""
        before, self._shown_before = self._shown_before, None
        tracts = {b.id for b in self.workspace.bundles if b.tract and b.id in self._handled}
        if before is not None and tracts:
            self.view.hidden, self.view.alone = frozenset(), frozenset(tracts)
            if len(tracts) > 1:
                self.view.current, self.view.camera = (), None
        elif before is not None:
            self.view.hidden, self.view.alone = before

    def delete_picked(self) -> None:
        self.tools.delete_picked()

    def _start_over(self) -> None:
        self._handled, self._shown_before = set(), None
        self._turn_to("Clicks")

    def _turn_to(self, name: str, _: bool = True) -> None:
        for other, part in self.parts.items():
            part.setVisible(False)
            self.tabs[other].setChecked(other == name)
        self.parts[name].setVisible(True)

    def _refresh(self) -> None:
        tract = self.review.in_hand
        text = "No tract is in hand. Choose one in the list."
        if tract is not None:
            text = (
                f"{tract.title}: {counted(len(tract.fibers), 'fiber')}{', locked' * tract.locked}"
            )
            self.title.setToolTip(tip(tract.tract.reason if tract.tract else ""))
        self.title.setText(text)
        self.confirm.setVisible(bool(tract and tract.candidate))


class ClicksPanel(QWidget):
    """The verdict on one fiber or on a pair, with what it would do."""

    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review, self.workspace, self.view = review, review.workspace, review.view
        self.prompt = text_label()
        self.prompt.setMinimumHeight(4 * self.fontMetrics().lineSpacing())
        self.prompt.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.yes = button("", lambda: review.link(MUST), "A must-link")
        self.no = button("", lambda: review.link(CANNOT), "A cannot-link")
        self.ask = button("", review.ask, "Show the fiber whose answer matters most")
        self.start = button("Start a tract here", self._start, "Of the loose fibers like this one")
        fill_with(self, self.prompt, row(self.yes, self.no, self.ask), self.start)
        review.changed.connect(self._refresh)
        self._refresh()

    def showEvent(self, event: object) -> None:
        self.view.shows_near_misses = True

    def hideEvent(self, event: object) -> None:
        self.view.shows_near_misses = False

    def _refresh(self) -> None:
        review, picked = self.review, self.view.picked
        in_hand = review.in_hand is not None
        self.yes.setText("Belongs (M)" if in_hand else "Same (M)")
        self.no.setText("Does not (C)" if in_hand else "Different (C)")
        for verdict in (self.yes, self.no):
            verdict.setEnabled(len(picked) == (1 if in_hand else 2))
        self.ask.setText("Skip (N)" if review.question else "Ask me (N)")
        self.start.setVisible(not in_hand)
        self.start.setEnabled(len(picked) == 1)
        self.prompt.setText(self._on_a_tract() if in_hand else self._on_a_pair())

    def _on_a_tract(self) -> str:
        review, outlook = self.review, self.review.outlook
        if not self.view.picked:
            return (
                "Click a fiber that strays, where it strays; or click one of the faint near "
                "misses. Then say whether it belongs."
            )
        bundle = review.bundle_of(self.view.picked[-1])
        is_inside = bundle is not None and bundle.id in self.view.current
        where = "in the tract" if is_inside else review.place_of(self.view.picked[-1])
        lines = [f"This fiber is {where}." + " Esc ends the questions." * bool(review.question)]
        if isinstance(outlook, Change):
            lines += [
                f"If it belongs, {_would(outlook.joining, 'join', 'green')}.",
                f"If it does not, {_would(outlook.leaving, 'leave', 'orange')}.",
            ]
        return "\n".join([*lines, sentence(outlook)] if isinstance(outlook, str) else lines)

    def _on_a_pair(self) -> str:
        picked = self.view.picked
        lines = [
            f"The {color} fiber is {self.review.place_of(fiber)}."
            for color, fiber in zip(("white", "yellow"), picked, strict=False)
        ]
        prompts = (
            "Or click two loose fibers, and say whether they are of the same bundle.",
            "Click a second fiber, or start a tract at this one.",
            "Same bundle? Esc ends the questions." if self.review.question else "Same bundle?",
        )
        return "\n".join([*lines, prompts[len(picked)]])

    def _start(self) -> None:
        def done(tract: Bundle) -> None:
            self.view.pick(())
            self.view.current = (tract.id,)
            self.view.show_alone([tract.id])
            self.workspace.say(f"A tract of {counted(len(tract.fibers), 'fiber')}. F2 names it.")

        fiber = self.view.picked[0]
        edit(self.workspace, lambda case: case.start_tract(fiber), done)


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


def _would(fibers: np.ndarray, verb: str, color: str) -> str:
    if not len(fibers):
        return f"none {verb}s"
    return f"{len(fibers):,} {verb}{'s' * (len(fibers) == 1)} ({color})"
