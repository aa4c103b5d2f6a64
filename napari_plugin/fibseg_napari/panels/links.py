"""The list of links."""

import numpy as np
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from fibseg.data.links import MUST
from fibseg_napari.editing.edits import edit
from fibseg_napari.editing.review import Review
from fibseg_napari.widgets.controls import button, fill_with, text_label

_MOST_LISTED = 500  # the newest; a links file can hold thousands


class LinksPage(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self.workspace = review.workspace
        self._pairs: list[tuple[int, int]] = []
        self.hint = text_label(role="hint")
        self.links = QListWidget(minimumHeight=80)
        self.remove = button("Remove this link", self._remove, "Its effect goes with it")
        fill_with(self, self.hint, self.links, self.remove)
        self.links.itemSelectionChanged.connect(self._light_up)
        self.workspace.changed.connect(self._refresh)

    def showEvent(self, event: object) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if (case := self.workspace.segmentation) is None or not self.isVisible():
            return
        inner = {link for tract in case.tracts for link in tract.inner_links}
        links, labels, lit = [*case.links, *sorted(inner)], case.labels, self.workspace.view.lit
        titles = [*(bundle.title for bundle in case.bundles), "an outlier"]
        self.links.clear()
        self._pairs = [(a, b) for _, a, b in links[-_MOST_LISTED:]]
        for kind, a, b in links[-_MOST_LISTED:]:
            places = " and ".join(dict.fromkeys(titles[labels[end]] for end in (a, b)))
            mark = "● " * bool(lit is not None and a in lit and b in lit)
            text = f"{mark}{'Together' if kind == MUST else 'Apart'}: {places}"
            text += ", in its sub-bundles" * ((kind, a, b) in inner)
            QListWidgetItem(text, self.links).setToolTip(f"{kind}-link of fibers {a} and {b}")
        self.links.scrollToBottom()
        newest = f" These are the newest {_MOST_LISTED}." * (len(links) > _MOST_LISTED)
        hint = f"Click a link to light up its two fibers.{newest}"
        self.hint.setText(
            hint
            if links
            else "Each link under Bundles, and each verdict under Correct, is listed here."
        )
        self.remove.setEnabled(False)

    def _light_up(self) -> None:
        self.remove.setEnabled(bool(self.links.selectedItems()))
        if self.links.selectedItems():
            self.workspace.view.lit = np.array(self._pairs[self.links.currentRow()])

    def _remove(self) -> None:
        pair, self.workspace.view.lit = self._pairs[self.links.currentRow()], None
        edit(self.workspace, lambda case: case.remove_link(*pair), "The link is removed.")
