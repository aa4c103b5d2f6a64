"""What a click on a fiber asks: whether it belongs, or whether two are of one bundle."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from fibseg.case import Bundle
from fibseg.data.links import CANNOT, MUST
from fibseg_napari.editing.edits import edit
from fibseg_napari.editing.review import Review
from fibseg_napari.state.view_state import Change
from fibseg_napari.widgets.controls import (
    button,
    fill_with,
    row,
    text_label,
)
from fibseg_napari.widgets.wording import counted, sentence


class PairPanel(QWidget):
    """Links two fibers, which the user picks or is asked about."""

    lines = 2  # of the prompt
    invitation = "Click two fibers, and say whether they are of the same bundle."

    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review, self.workspace, self.view = review, review.workspace, review.view
        self.prompt = text_label()
        self.prompt.setMinimumHeight(self.lines * self.fontMetrics().lineSpacing())
        self.prompt.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.yes = button("Same (M)", lambda: review.link(MUST), "A must-link")
        self.no = button("Different (C)", lambda: review.link(CANNOT), "A cannot-link")
        self.ask = button("", review.ask, "Show the fibers whose answer matters most")
        fill_with(self, self.prompt, row(self.yes, self.no, self.ask))
        review.changed.connect(self._refresh)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _refresh(self) -> None:
        picked, question = self.view.picked, self.review.question
        for verdict in (self.yes, self.no):
            verdict.setEnabled(len(picked) == 2)
        self.ask.setText("Skip (N)" if question else "Ask me (N)")
        places = [self.review.place_of(fiber) for fiber in picked]
        if len(picked) == 2:
            where = "The white fiber is {}, the yellow one {}.".format(*places)
            where = f"Both are {places[0]}." if places[0] == places[1] else where
            self.prompt.setText(f"{where} Same bundle?{' Esc ends this.' * bool(question)}")
        elif picked:
            self.prompt.setText(f"This fiber is {places[0]}. Click a second one.")
        else:
            self.prompt.setText(self.invitation)


class ClicksPanel(PairPanel):
    """With a tract in hand, the verdict is on one fiber, and is shown before it is given."""

    lines = 4
    invitation = "Or click two loose fibers to link them, or one to start a tract at."

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self.start = button("Start a tract here", self._start, "Of the loose fibers like this one")
        self.layout().addWidget(self.start)

    def showEvent(self, event: object) -> None:
        self.view.shows_near_misses = True
        self._refresh()

    def hideEvent(self, event: object) -> None:
        self.view.shows_near_misses = False

    def _refresh(self) -> None:
        super()._refresh()
        in_hand, picked = self.review.in_hand is not None, self.view.picked
        self.yes.setText("Belongs (M)" if in_hand else "Same (M)")
        self.no.setText("Does not (C)" if in_hand else "Different (C)")
        self.start.setVisible(not in_hand)
        self.start.setEnabled(len(picked) == 1)
        if in_hand:
            self.prompt.setText(self._on_a_tract())
            for verdict in (self.yes, self.no):
                verdict.setEnabled(len(picked) == 1)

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

    def _start(self) -> None:
        def done(tract: Bundle) -> None:
            self.view.pick(())
            self.view.current = (tract.id,)
            self.view.show_alone([tract.id])
            self.workspace.say(f"A tract of {counted(len(tract.fibers), 'fiber')}. F2 names it.")

        fiber = self.view.picked[0]
        edit(self.workspace, lambda case: case.start_tract(fiber), done)


def _would(fibers: np.ndarray, verb: str, color: str) -> str:
    if not len(fibers):
        return f"none {verb}s"
    return f"{len(fibers):,} {verb}{'s' * (len(fibers) == 1)} ({color})"
