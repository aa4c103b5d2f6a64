"""The Input section: it shows one page, and follows the layers that the page reads."""

from functools import partial
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QPushButton, QWidget

from fibseg._base.errors import InputError, MissingFact
from fibseg_napari.ensemble.canvas import is_ours
from fibseg_napari.ensemble.forms import Form
from fibseg_napari.ensemble.inputs import PAGES, FibersPage, FilePage, Page, Runner
from fibseg_napari.ensemble.source import Source
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.controls import button, choice, fill_with, row, text_label

_LAYER_EVENTS = ("name", "data", "features", "scale", "translate", "affine")


class InputChooser(QWidget):
    """``source`` is None while the input is incomplete; ``about`` then says what is missing.

    Where an answer would complete it, ``about`` asks, and ``answers`` are the buttons below.
    """

    changed = Signal(object, bool)  # the source, and whether its objects are new

    def __init__(self, workspace: Workspace, run: Runner) -> None:
        super().__init__()
        self.workspace = workspace
        self.source: Source | None = None
        self.key: object = None  # of the last complete source of this page
        self.pages = {kind.title: kind(workspace, run) for kind in PAGES}
        self.kind = choice({title: title for title in self.pages}, self._turn_page)
        self.about = text_label(role="hint")
        self.answers: dict[str, QPushButton] = {}
        self._answer_row, self._question = row(), ""
        fill_with(
            self, Form({"From": self.kind}), *self.pages.values(), self.about, self._answer_row
        )
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self.refresh)
        self._page_read: Page | None = None
        for signal in (workspace.opened, *(page.changed for page in self.pages.values())):
            signal.connect(self._soon.start)
        layers = workspace.viewer.layers
        layers.events.inserted.connect(self._follow_list)
        layers.events.removed.connect(self._follow_list)
        for layer in layers:
            self._watch(layer)
        self._turn_page(FilePage.title if workspace.segmentation is None else FibersPage.title)

    @property
    def page(self) -> Page:
        return self.pages[self.kind.currentData()]

    def refresh(self) -> None:
        self._soon.stop()
        self.page.refresh()
        stop = None
        try:
            self.source = source = self.page.source()
            self.about.setText(self._describe(source))
        except InputError as error:
            self.source = source = None
            stop = error if isinstance(error, MissingFact) else None
            self.about.setText(stop.question if stop else str(error))
        self._offer_answers(stop)
        # While an input is only incomplete, its links wait.
        is_new = self.page is not self._page_read or (source is not None and source.key != self.key)
        if is_new:
            self._page_read, self.key = self.page, source and source.key
        self.changed.emit(source, is_new)

    def _offer_answers(self, stop: MissingFact | None) -> None:
        if (question := stop.question if stop else "") == self._question:
            return
        self._question = question
        for old in self.answers.values():
            old.hide()
            old.deleteLater()
        self.answers = {
            text: button(text, partial(self.page.answer, facts))
            for text, facts in (stop.answers.items() if stop else ())
        }
        for new in self.answers.values():
            self._answer_row.layout().addWidget(new)

    def _describe(self, source: Source) -> str:
        if source.problem is not None:
            return f"{source.problem.name}: {source.problem}."
        assert self.workspace.segmentation is not None
        count = len(self.workspace.segmentation.fibers)
        return f"{count:,} fibers. Of many, a sample is combined, and the rest follow it."

    def _turn_page(self, title: str) -> None:
        self.kind.setCurrentIndex(self.kind.findData(title))
        for page in self.pages.values():
            page.setVisible(page is self.page)
        self._soon.start()

    def _watch(self, layer: Layer) -> None:
        if not is_ours(layer):
            for name in layer.events.emitters.keys() & _LAYER_EVENTS:
                layer.events[name].connect(self._follow_edit)

    def _follow_list(self, event: Any) -> None:
        self._watch(event.value)
        self._soon.start()

    def _follow_edit(self, event: Any) -> None:
        if event.type == "name" or self.source is None or self.source.layer is event.source:
            self._soon.start()
