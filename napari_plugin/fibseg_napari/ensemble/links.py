"""The links of the input: the case's own for fibers, else a set that the panel keeps."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QCheckBox, QListWidget, QWidget

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.data.links import CANNOT, MUST, Link, Links
from fibseg.io.links import load_links
from fibseg_napari.ensemble.canvas import Canvas
from fibseg_napari.ensemble.source import Source
from fibseg_napari.files.asking import start_folder
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import button, fill_with, row, text_label

_FILTER = "Tables (*.csv *.tsv *.txt);;All files (*)"


class LinkEditor(QWidget):
    said = Signal(str, str)  # as `Workspace.said`

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        super().__init__()
        self.workspace, self.canvas = workspace, canvas
        self._source: Source | None = None
        self._links = Links()
        self._picked: tuple[int, ...] = ()
        self.prompt = text_label(role="hint")
        self.same = button("Same", partial(self._link, MUST), "Must-link the two")
        self.different = button("Different", partial(self._link, CANNOT), "Cannot-link the two")
        self.load = button("From file…", self._load, "CSV with the columns kind,object_a,object_b")
        self.remove = button("Remove", self._remove, "Remove the links chosen in the list")
        self.listed = QListWidget(selectionMode=QListWidget.SelectionMode.ExtendedSelection)
        self.listed.setFixedHeight(70)
        self.used = QCheckBox("Use the links", checked=True)
        buttons = row(self.same, self.different, self.load, self.remove)
        fill_with(self, self.prompt, buttons, self.listed, self.used)
        self.listed.itemSelectionChanged.connect(self._enable)
        canvas.clicked.connect(self._pick)
        workspace.changed.connect(self._follow_case)
        workspace.view.events.picked.connect(self._follow_case)

    @property
    def links(self) -> Links:
        seg = self.workspace.segmentation
        return seg.links if self._on_fibers and seg is not None else self._links

    @property
    def picked(self) -> tuple[int, ...]:
        return self.workspace.view.picked if self._on_fibers else self._picked

    def suit(self, source: Source | None, *, is_new: bool) -> None:
        self._source = source
        if is_new:
            if self._links:
                self.said.emit("note", "The objects changed, so their links were dropped.")
            self._links, self._picked = Links(), ()
        self._redraw(layers=is_new)

    @property
    def _on_fibers(self) -> bool:
        return self._source is not None and self._source.problem is None

    def _follow_case(self) -> None:
        if self._on_fibers:
            self._redraw(layers=False)

    def _pick(self, number: int) -> None:
        others = [picked for picked in self._picked if picked != number]
        self._picked = tuple(others if number in self._picked else [*others[-1:], number])
        self._redraw()

    def _link(self, kind: str) -> None:
        a, b = self.picked
        if self._add(lambda: Links([(kind, a, b)])):
            self._picked = ()
            self.workspace.view.pick(()) if self._on_fibers else self._redraw()

    def _load(self) -> None:
        source, seg = self._source, self.workspace.segmentation
        path = dialogs.file_to_open("Open links", start_folder(self.workspace), _FILTER)
        if path and source:
            count = source.problem.count if source.problem else len(seg.fibers) if seg else 0
            self._add(lambda: load_links(path, count, noun=source.noun))

    def _add(self, new: Callable[[], Links]) -> bool:
        def add() -> None:
            if self._on_fibers and self.workspace.segmentation is not None:
                self.workspace.segmentation.add_links(list(new()))
            else:
                self._links = Links([*self._links, *new()])

        return self._change(add)

    def _remove(self) -> None:
        gone: list[Link] = [self.links[index.row()] for index in self.listed.selectedIndexes()]

        def remove() -> None:
            if self._on_fibers and (seg := self.workspace.segmentation) is not None:
                with seg.step("Remove links"):
                    for link in gone:
                        seg.remove_link(link.a, link.b)
            else:
                self._links = Links(link for link in self._links if link not in gone)

        self._change(remove)

    def _change(self, change: Callable[[], None]) -> bool:
        try:
            if self._on_fibers and self.workspace.busy:
                raise InputError(
                    "Wait until the running task ends, or cancel it.", kind=Kind.IN_USE
                )
            change()
        except InputError as error:
            self.said.emit("error", str(error))
            return False
        self.said.emit("note", "")
        self._redraw()
        return True

    def _redraw(self, *, layers: bool = True) -> None:
        noun = self._source.noun if self._source else "object"
        place = "in the 3D view" if self._on_fibers else "in the canvas"
        picked = " and ".join(map(str, self.picked))
        prompts = (
            f"Click two {noun}s {place}.",
            f"Picked {noun} {picked}; click a second.",
            f"Picked {noun}s {picked}.",
        )
        self.prompt.setText(prompts[len(self.picked)])
        with QSignalBlocker(self.listed):
            self.listed.clear()
            self.listed.addItems(list(map(str, self.links)))
        for part in (self.listed, self.used):
            part.setVisible(bool(self.links))
        self._enable()
        if layers:
            self.canvas.draw_links(self._links, self._picked)

    def _enable(self) -> None:
        for linker in (self.same, self.different):
            linker.setEnabled(len(self.picked) == 2)
        self.load.setEnabled(self._source is not None)
        self.remove.setEnabled(bool(self.listed.selectedIndexes()))
