"""The step Correct: verdicts and direct tools, sub-bundles, regions, and tracking more."""

from functools import partial

from qtpy.QtWidgets import QWidget

from fibseg_napari.editing.review import Review
from fibseg_napari.panels.clicks import ClicksPanel
from fibseg_napari.panels.regions import RegionsPanel
from fibseg_napari.panels.sub_bundles import SubBundlesPanel
from fibseg_napari.panels.tools import ToolsPanel
from fibseg_napari.panels.track_more import TrackMorePanel
from fibseg_napari.panels.tracts import confirm
from fibseg_napari.widgets.controls import (
    button,
    column,
    fill_with,
    named,
    row,
    text_label,
    tip,
    toggle,
)
from fibseg_napari.widgets.wording import counted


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
        self.sub_bundles = SubBundlesPanel(review)
        self.parts = {
            "Clicks": column(self.clicks, self.tools),
            "Divide": self.sub_bundles,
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
        if self.review.is_dividing:
            self.sub_bundles.drop_chosen()
        else:
            self.tools.delete_picked()

    def ask(self) -> None:
        self._turn_to("Clicks")
        self.review.ask()

    def _start_over(self) -> None:
        self._handled, self._shown_before = set(), None
        self._turn_to("Clicks")

    def _turn_to(self, name: str, _: bool = True) -> None:
        for other, part in self.parts.items():
            if other != name:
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
