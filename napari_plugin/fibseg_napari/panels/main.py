"""The panel: the patient, the steps, and below them the tracts, the messages and Undo."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QWidget

from fibseg.data.links import CANNOT, MUST
from fibseg.io.dicom import Identity
from fibseg_napari.editing.review import Mode, Review
from fibseg_napari.files.saving import CaseSaver
from fibseg_napari.panels import open_page
from fibseg_napari.panels.bundles import BundlesPage
from fibseg_napari.panels.correct import CorrectPage
from fibseg_napari.panels.hand_over import HandOverPage
from fibseg_napari.panels.lesion import LesionPage
from fibseg_napari.panels.links import LinksPage
from fibseg_napari.panels.measures import MeasuresPage
from fibseg_napari.panels.messages import KeysPage, Status, Warnings, WarningsPage
from fibseg_napari.panels.plan import PlanPage
from fibseg_napari.panels.tract_list import Order, TractList
from fibseg_napari.panels.tracts import TractsPage
from fibseg_napari.state.distances import Distances
from fibseg_napari.state.seeking import Seeker
from fibseg_napari.state.workspace import Workspace
from fibseg_napari.widgets.controls import button, column, fill_with, named, row, text_label, tip
from fibseg_napari.widgets.keys import Key
from fibseg_napari.widgets.wording import counted

# The lesion comes before the corrections, since the tracts beside it are sought again.
STEPS = ("Open", "Bundles", "Tracts", "Lesion", "Correct", "Plan", "Hand over")

_WIDTH, _PAGE_HEIGHT = 392, 230
_SIDE_PAGES = {
    "Links": "The links that you made",
    "Measures": "The chosen tract's figures and profile",
    "Warnings": "What needs a look",
    "Keys": "The keys and the mouse (F1)",
}
_MODES: dict[str, Mode] = {"Bundles": "bundles", "Correct": "tract"}
_ORDERS: dict[str, Order] = {
    "Bundles": "bundles",
    "Lesion": "distance",
    "Plan": "plan",
    "Hand over": "plan",
}
_WITH_LINKS = ("Open", "Bundles", "Tracts", "Correct")
_WITHOUT_A_CASE = ("Open", "Warnings", "Keys")


class MainPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(minimumWidth=_WIDTH)
        self.workspace, self.seeker = workspace, Seeker.of(workspace)
        self.saver = CaseSaver.of(workspace)
        self.review, self.distances = Review(workspace), Distances(workspace)
        self.status = Status(workspace)
        self.warnings = Warnings(workspace, self.status)
        self.title, self.summary = text_label(role="title"), text_label(role="hint")
        self.save = button("Save", self.save_case, "Save the case, to go on later (Ctrl+S)")
        self.undo = button("Undo", self.review.undo)
        self.redo = button("Redo", self.review.redo, "Ctrl+Shift+Z")
        self.tabs = {name: self._tab(name, "step") for name in STEPS}
        self.tabs |= {name: self._tab(name, "small", hint) for name, hint in _SIDE_PAGES.items()}
        self.page_holder = _PageHolder()
        self.tracts = TractList(workspace, self.distances)
        self.shown, self._step = "", STEPS[0]
        self._pages: dict[str, Any] = {}
        self._listed_keys: tuple[Mapping[str, str], Sequence[Key]] = {}, ()
        self._lay_out()
        for signal in (workspace.changed, workspace.case_edited, self.saver.changed):
            signal.connect(self._refresh)
        workspace.shown.connect(self._start)
        self.status.blocked_changed.connect(self._enable)
        self.warnings.changed.connect(self._count_warnings)
        self.tracts.activated.connect(self._take_row)
        self.show_page("Open")
        self._refresh()

    def page(self, name: str) -> Any:
        """Return a page. Each is built when first wanted, so that the window opens sooner."""
        if name not in self._pages:
            workspace = self.workspace
            makers: dict[str, Callable[[], QWidget]] = {
                "Open": lambda: open_page.OpenPage(workspace),
                "Bundles": lambda: BundlesPage(self.review, self.tracts),
                "Tracts": lambda: TractsPage(self.tracts),
                "Correct": lambda: CorrectPage(self.review),
                "Lesion": lambda: LesionPage(self.distances),
                "Plan": lambda: PlanPage(self.distances.planning),
                "Hand over": lambda: HandOverPage(
                    self.saver, self.distances.planning, self._controls
                ),
                "Links": lambda: LinksPage(self.review),
                "Measures": lambda: MeasuresPage(workspace),
                "Warnings": lambda: WarningsPage(self.warnings, self.status),
                "Keys": lambda: KeysPage(*self._listed_keys),
            }
            self._pages[name] = makers[name]()
            self.page_holder.add(self._pages[name])
        return self._pages[name]

    def show_page(self, name: str) -> None:
        if name != self.shown:
            self.shown = name
            if name in STEPS and name != self._step:
                self._leave_step()
                self._step = name
                if name == "Bundles":
                    self.tracts.show_bundles()
            self.saver.step = self._step
            self.review.set_mode(_MODES.get(self._step, "looking"))
            self.workspace.view.shows_links = self._step in _WITH_LINKS or name == "Links"
            self.tracts.set_order(_ORDERS.get(self._step, "tracts"))
            self.page_holder.turn_to(self.page(name))
        for other, tab in self.tabs.items():
            tab.setChecked(other == name)
        self._enable()

    def save_case(self) -> None:
        if self.save.isEnabled():
            self.saver.save()

    def keys(self) -> list[Key]:
        review, tracts, choose = self.review, self.tracts, open_page.choose_files
        return [
            Key("M", "It belongs; of two fibers, the same bundle", partial(review.link, MUST)),
            Key("C", "It does not; of two, different bundles", partial(review.link, CANNOT)),
            Key("N", "Ask me, or skip a question", self._ask),
            Key(
                "Del",
                "Delete the picked fiber or sub-bundle",
                lambda: self.page("Correct").delete_picked(),
            ),
            Key("Esc", "Leave a tool, a question or a choice", review.stop),
            Key("Ctrl+Z", "Undo", review.undo, on_own_layers=True),
            Key("Ctrl+Shift+Z", "Redo", review.redo, on_own_layers=True),
            Key("A", "Show the chosen ones alone", tracts.show_alone),
            Key("H", "Hide the chosen ones", tracts.hide_chosen),
            Key("S", "Show all", self.workspace.view.show_all),
            Key("F2", "Name the chosen one", tracts.rename),
            Key("Ctrl+O", "Open", partial(choose, self.workspace), always=True),
            Key("Ctrl+S", "Save the case", self.save_case, always=True),
            Key("F1", "This list", partial(self._turn, "Keys"), always=True),
        ]

    def list_keys(self, gestures: Mapping[str, str], keys: Sequence[Key]) -> None:
        self._listed_keys = gestures, keys

    def _tab(self, name: str, look: str, hint: str = "") -> Any:
        tab = named(button(name, partial(self._turn, name), hint), look)
        tab.setCheckable(True)
        return tab

    def _turn(self, name: str) -> None:
        """A second click on a side page goes back to the step."""
        takes_in_hand = name == "Correct" != self._step
        self.show_page(self._step if name == self.shown else name)
        if takes_in_hand and (tract := self.review.in_hand):
            self.page(name).go_to(tract.id)

    def _lay_out(self) -> None:
        steps = row(*(self.tabs[name] for name in STEPS))
        steps.layout().setSpacing(1)
        for label in (self.title, self.summary):
            label.setWordWrap(False)
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        notice = text_label("Research only; not a medical device.", "hint")
        notice.setWordWrap(False)
        heading, foot = row(self.title, self.save), row(self.undo, self.redo, None, notice)
        heading.layout().setStretchFactor(self.title, 1)
        side_pages = row(*(self.tabs[name] for name in _SIDE_PAGES))
        top = column(heading, self.summary)
        top.layout().setSpacing(0)
        fill_with(self, top, steps, self.page_holder, self.tracts, self.status, side_pages, foot)
        self.layout().setStretchFactor(self.tracts, 1)
        self.layout().setContentsMargins(6, 0, 4, 2)

    def _controls(self) -> Any:
        return self._pages["Measures"].controls if "Measures" in self._pages else None

    def _ask(self) -> None:
        """Ask about the chosen tract, or else about the bundles."""
        if self.workspace.segmentation is None:
            return
        has_tract = any(bundle.tract for bundle in self.workspace.current_bundles)
        step = "Correct" if has_tract else "Bundles"
        self.show_page(self._step if self._step in _MODES else step)
        (self.page("Correct") if self._step == "Correct" else self.review).ask()

    def _take_row(self, id_: int | None) -> None:
        """What a click in the list does depends on the step."""
        if self._step in ("Correct", "Lesion"):
            self.page(self._step).go_to(id_)
        else:
            self.tracts.set_shown([id_], True)

    def _leave_step(self) -> None:
        view = self.workspace.view
        view.cancel_tool()
        view.check = ""
        self.review.set_mode("looking")
        if self._step == "Bundles":
            self.tracts.leave_bundles()
        if self._step == "Correct":
            self.page("Correct").show_handled()
        self.workspace.say("")

    def _start(self) -> None:
        """Go to the step at which a saved case was left, or to a new one's tracts or bundles."""
        case = self.workspace.segmentation
        step = "Open" if case is None else case.view.get("step")
        has_tracts = any(bundle.tract for bundle in self.workspace.bundles)
        self._step = step if step in STEPS else "Tracts" if has_tracts else "Bundles"
        self.shown = ""
        self.workspace.view.shows_near_misses = False  # until the page for clicks is shown
        self.show_page(self._step)
        if case is not None and not case.view:
            self.tracts.show_first()

    def _refresh(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        title, summary, patient = "No case is open", "", None
        if case is not None:
            title, tracts = case.name or "Unnamed case", sum(1 for b in case.bundles if b.tract)
            summary = " · ".join(
                (
                    counted(len(case.fibers), "fiber"),
                    counted(tracts, "tract"),
                    counted(len(case.bundles) - tracts, "loose bundle"),
                )
            )
            if patient := case.provenance.patient:
                title = patient["name"] or title
                summary = str(Identity(id=patient["id"], date=patient["date"]))
        for label, text in ((self.title, title), (self.summary, summary)):
            label.setText(text)
            label.setToolTip(tip(text))
        whose = Identity(**patient) if patient else title
        workspace.viewer.title = "fibseg" if case is None else f"{whose} – fibseg"
        links = len(case.links) + sum(len(t.inner_links) for t in case.tracts) if case else 0
        self.tabs["Links"].setText(f"Links {links}" if links else "Links")
        self.save.setText("Save •" if self.saver.unsaved else "Save")
        self.undo.setToolTip(tip(f"{case.history[-1]} (Ctrl+Z)" if case and case.can_undo else ""))
        self._enable()

    def _enable(self) -> None:
        case, idle = self.workspace.segmentation, not self.status.blocked
        for name, tab in self.tabs.items():
            tab.setEnabled(case is not None or name in _WITHOUT_A_CASE)
        self.page_holder.widget().setEnabled(idle or self.shown in ("Warnings", "Keys"))
        self.save.setEnabled(idle and case is not None)
        self.undo.setEnabled(idle and case is not None and case.can_undo)
        self.redo.setEnabled(idle and case is not None and case.can_redo)

    def _count_warnings(self) -> None:
        count, tab = len(self.warnings.messages), self.tabs["Warnings"]
        tab.setText(f"Warnings {count}" if count else "Warnings")
        named(tab, "alert" if count else "small")


class _PageHolder(QScrollArea):
    """Holds the pages, and asks for the height of the one shown. It scrolls only if denied that."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setWidget(column())
        self.widget().layout().setContentsMargins(0, 2, 0, 0)
        self.widget().installEventFilter(self)
        self._page: QWidget | None = None

    def add(self, page: QWidget) -> None:
        page.hide()
        self.widget().layout().addWidget(page)

    def turn_to(self, page: QWidget) -> None:
        if self._page is not None:
            self._page.hide()
        self._page = page
        page.show()
        self.updateGeometry()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().eventFilter(watched, event)

    def sizeHint(self) -> QSize:
        content = self.widget()
        wanted = max(content.heightForWidth(self.width()), content.minimumSizeHint().height())
        return QSize(_WIDTH, max(wanted + 2 * self.frameWidth(), _PAGE_HEIGHT))
