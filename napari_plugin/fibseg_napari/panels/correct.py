"""The picked fibers and the buttons that link them; the list of links."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from fibseg.data.links import CANNOT, MUST
from fibseg_napari._review import Review
from fibseg_napari._workspace import Workspace
from fibseg_napari.panels.parts import button, fill_with, row, swatch, text_label
from fibseg_napari.views.marks import LINK_COLORS


class CorrectPanel(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review, self.workspace = review, review.workspace
        self.prompt = text_label()
        self.prompt.setMinimumHeight(3 * self.fontMetrics().lineSpacing())
        self.prompt.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.same = button("Same (M)", lambda: review.link(MUST), "Must-link: one bundle")
        self.different = button("Different (C)", lambda: review.link(CANNOT), "Cannot-link")
        self.ask = button("", review.ask, "Show the pair whose answer would change most")
        self.undo = button("Undo", review.undo, "Ctrl+Z")
        self.redo = button("Redo", review.redo, "Ctrl+Shift+Z")
        fill_with(
            self, self.prompt, row(self.same, self.different), row(self.ask, self.undo, self.redo)
        )
        for signal in (
            self.workspace.changed,
            self.workspace.view.events.picked,
            review.asking_changed,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        seg, picked = self.workspace.segmentation, self.workspace.view.picked
        asking = self.review.question is not None
        self.same.setEnabled(len(picked) == 2)
        self.different.setEnabled(len(picked) == 2)
        self.ask.setText("Skip (N)" if asking else "Ask me (N)")
        self.undo.setEnabled(seg is not None and seg.can_undo)
        self.redo.setEnabled(seg is not None and seg.can_redo)
        lines = [
            f"{color}: fiber {fiber}, {self.review.home_of(fiber)}"
            for color, fiber in zip(("White", "Yellow"), picked, strict=False)
        ]
        prompts = (
            "Click two fibers in the 3D view, then say whether they belong to the same bundle.",
            "Now click a second fiber.",
            "Same bundle? Esc stops the questions." if asking else "Same bundle, or different?",
        )
        self.prompt.setText("\n".join([*lines, prompts[len(picked)]]))


class LinksPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.links = QListWidget(maximumHeight=130)
        self.remove = button("Remove link", self._remove)
        fill_with(self, self.links, self.remove)
        self.links.itemClicked.connect(lambda item: workspace.view.pick(self._pair(item)))
        self.links.itemSelectionChanged.connect(self._enable)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.links.clear()
        seg = self.workspace.segmentation
        for kind, a, b in seg.links if seg is not None else ():
            item = QListWidgetItem(swatch(LINK_COLORS[kind]), f"{kind}-link: fibers {a} and {b}")
            item.setData(Qt.ItemDataRole.UserRole, [a, b])
            self.links.addItem(item)
        self.links.scrollToBottom()
        self._enable()

    def _enable(self) -> None:
        self.remove.setEnabled(bool(self.links.selectedItems()))

    def _remove(self) -> None:
        seg, (a, b) = self.workspace.segmentation, self._pair(self.links.selectedItems()[0])
        if seg is not None and self.workspace.act(lambda: seg.remove_link(a, b), "Link removed."):
            self.workspace.view.pick(())

    @staticmethod
    def _pair(item: QListWidgetItem) -> list[int]:
        return item.data(Qt.ItemDataRole.UserRole)
