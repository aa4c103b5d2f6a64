"""From a click to its new picture or its progress bar, beside the start of an empty napari.

A simulated user works on philips_32dir with all its tracts, into which a real glioma is moved with
its T1. An argument is another case file with those tracts, and a second a folder for a picture
of the window after each click.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QObject, QPoint, QPointF, Qt, QTimer
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication, QWidget

import fibseg
from benchmarks import _starts
from benchmarks._common import data_folder, print_table
from benchmarks._starts import new_case, own_home, start
from fibseg.data.lesion_kinds import OEDEMA, TUMOUR
from fibseg.io.images import load_volume
from tests.plugin.user import CONTROL, LEFT, PLAIN, User

CODES = ("CST_R", "AF_R", "IFOF_R")  # they lie beside the glioma
SLOWEST = 5
RIGHT = Qt.MouseButton.RightButton


class Click(NamedTuple):
    """Its times are in seconds."""

    kind: str
    answered: float  # by the new picture or a progress bar, whichever came first
    drawn: float  # the new picture, after any work on the case that the click asked for
    rendering: float  # the part of that in OpenGL


def main() -> None:
    with own_home() as name:
        case = with_glioma(Path(sys.argv[1]) if sys.argv[1:] else new_case(Path(name)), Path(name))
        empty = median(start("empty")["open"] for _ in range(5))
        clicks = session(case, Path(sys.argv[2]) if sys.argv[2:] else None)
    report(clicks, empty)


def report(clicks: list[Click], empty: float) -> None:
    answered, drawn, rendering = np.array([click[1:] for click in clicks]).T
    rows = {
        "Up to the new picture or a progress bar": answered,
        "Up to the new picture": drawn,
        "The same, less OpenGL": drawn - rendering,
    }
    print_table(
        [f"{len(clicks)} clicks; an empty napari takes {empty:.1f} s", "Median", "95%", "Slowest"],
        [
            (title, *(f"{t:.2f} s, {t / empty:.2f}" for t in np.percentile(times, (50, 95, 100))))
            for title, times in rows.items()
        ],
    )
    for time_of in (lambda click: click.answered, lambda click: click.drawn):
        worst = {click.kind: click for click in sorted(clicks, key=time_of)}.values()
        slowest = sorted(worst, key=time_of, reverse=True)[:SLOWEST]
        print_table(
            ["The slowest of its kind", "Answered", "New picture", "Of that, OpenGL"],
            [(kind, *(f"{t:.2f} s" for t in times)) for kind, *times in slowest],
        )


def with_glioma(path: Path, folder: Path) -> Path:
    """Move the other patient's brain onto this one's, by their middles."""
    case = fibseg.Segmentation.load(path)
    t1, labels = (
        load_volume(data_folder() / f"glioma/{name}.nii.gz") for name in ("t1_contrast", "labels")
    )
    there, here = (v.grid.to_world(np.argwhere(v.data)).mean(0) for v in (t1, case.image("mask")))
    affine = t1.affine.copy()
    affine[:3, 3] += here - there
    case.add_anatomy(fibseg.Volume(t1.data, affine), role="t1", aligned=True)
    kinds = {1: TUMOUR, 4: TUMOUR, 2: OEDEMA}
    case.add_lesion(fibseg.Volume(labels.data, affine), kind=kinds, aligned=True)
    case.save(folder / "glioma.fibseg")
    return folder / "glioma.fibseg"


def session(case: Path, pictures: Path | None = None) -> list[Click]:
    clicks: list[Click] = []

    def work(app: Any, _: object) -> None:
        user = TimedUser(app, pictures)
        user.settle()
        for part in (look, choose_tracts, cluster, mark_lesion, correct, divide, plan, hand_over):
            for kind in part(user):  # each part names what it is about to do
                user.kind = kind
        clicks.extend(user.clicks)
        app.workspace.guards.clear()
        app.viewer.close()

    with suppress(SystemExit):
        _starts.view([str(case)], work)
    return clicks


class TimedUser(User, QObject):
    """The clock starts when a button or a key goes down, or when a drag ends."""

    def __init__(self, app: Any, pictures: Path | None) -> None:
        QObject.__init__(self)
        User.__init__(self, app, self._wait)
        self.kind, self.clicks, self._pictures = "", list[Click](), pictures
        self._since: float | None = None
        self._requested = 0  # pictures, before the click
        self._errors: list[str] = []
        self.window.installEventFilter(self)
        app.workspace.said.connect(lambda kind, text: kind == "error" and self._errors.append(text))

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        kind, kinds = event.type(), QEvent.Type
        if kind in (kinds.MouseButtonPress, kinds.KeyPress, kinds.Wheel):
            self._since = time.perf_counter()
        elif kind == kinds.MouseMove and event.buttons():
            self._since = None
        elif kind == kinds.MouseButtonRelease and self._since is None:
            self._since = time.perf_counter()
        return False

    def choose(self, box: Any, text: str) -> None:
        """Opening the list and choosing in it are two clicks."""
        box.view().installEventFilter(self)
        super().choose(box, text)

    def scroll(self, widget: QWidget, notches: int) -> None:
        place = QPointF(self.at(widget))
        rest = QPoint(), QPoint(0, 120 * notches), Qt.MouseButton.NoButton, PLAIN
        on_screen = self.window.mapToGlobal(place)
        wheel = QWheelEvent(place, on_screen, *rest, Qt.ScrollPhase.NoScrollPhase, False)
        QApplication.sendEvent(self.window, wheel)
        self.settle()

    def name_of(self, code: str) -> str:
        return next(t.name for t in self.app.workspace.segmentation.tracts if t.code == code)

    def _wait(self) -> None:
        """Time the last click, and then let all work end, as while a user looks and aims."""
        app, since, self._since = self.app, self._since, None
        if since is not None:
            QApplication.processEvents()  # Qt carries out a shortcut a little later
            self._time(since)
        for _ in range(3):
            _until(
                lambda: (
                    app.workspace.is_idle
                    and app.views.is_drawn
                    and not (app.panel.seeker.is_seeking or app.preparer.is_waiting)
                    and not (app.panel.saver.writer.busy or app.waiting.isVisible())
                )
            )
        self._requested = self._requests()
        assert not self._errors, (self.kind, self._errors)
        if since is not None and self._pictures:
            app.window.grab().save(str(self._pictures / f"{len(self.clicks):03}.png"))

    def _requests(self) -> int:
        views = self.app.views
        return sum(pane.pictures.requested for pane in (*views.slices, views.view3d))

    def _time(self, since: float) -> None:
        """The picture is that of every view, once the case and the panel's figures are ready."""
        workspace, views = self.app.workspace, self.app.views
        panes = [pane for pane in (*views.slices, *views.twins, views.view3d) if pane.isVisible()]
        frames, owed = [views.view3d.frame], list[tuple[Any, int]]()

        def is_drawn() -> bool:
            if views.view3d.frame is not frames[-1]:
                frames.append(views.view3d.frame)
            threads = views.display.shown_case
            is_coming = self._requests() == self._requested and not threads.slow.is_idle
            if not (owed or workspace.is_awaited or is_coming) and threads.quick.is_idle:
                owed.extend((pane.pictures, pane.pictures.requested) for pane in panes)
            return bool(owed) and all(pictures.shown >= request for pictures, request in owed)

        def seconds_until(is_done: Callable[[], bool]) -> float:
            _until(is_done)
            QApplication.processEvents()  # paints
            return time.perf_counter() - since

        bars = self.app.waiting, self.panel.status.progress
        answered = seconds_until(lambda: is_drawn() or any(bar.isVisible() for bar in bars))
        drawn = answered if is_drawn() else seconds_until(is_drawn)
        rendering = min(sum(frame.seconds for frame in frames[1:]), drawn)
        self.clicks.append(Click(self.kind, answered, drawn, rendering))


def _until(is_done: Callable[[], bool]) -> None:
    loop = QEventLoop()
    timer = QTimer(interval=3, timeout=lambda: is_done() and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()


def look(user: TimedUser) -> Iterator[str]:
    views = user.app.views
    yield "Look from a side"
    for side in ("front", "top", "left", "right"):
        user.click(views.bar.sides[side])
    yield "Turn and zoom the 3D view"
    for by in ((60, 10), (-60, -10)):
        user.drag(views.view3d, views.view3d.rect().center(), by)
    for notches in (1, -1):
        user.scroll(views.view3d, notches)
    yield "Click a slice, or step through it"
    for view in views.slices:
        user.click(view, QPointF(0.55 * view.width(), 0.45 * view.height()))
        for notches in (1, -1):
            user.scroll(view, notches)
    yield "Enlarge a view"
    for view in (views.slices[2], views.slices[2], views.view3d):
        user.click(view.enlarge)
    yield "Another image"
    for title in ("FA", "T1"):
        user.choose(views.bar.images, title)
    yield "Another colouring"
    for title in ("direction", "distance", "bundle"):
        user.choose(views.bar.coloring, title)
    yield "Tubes, surfaces or lines"
    for title in ("Tubes", "Surfaces", "Lines"):
        user.choose(views.bar.looks, title)
    yield "Glass brain and extents"
    user.press("G", "G", "E", "E")


def choose_tracts(user: TimedUser) -> Iterator[str]:
    page, tracts = user.go_to("Tracts"), user.panel.tracts
    yield "Show a set of tracts"
    for name in ("Tracts", "All", "Left", "Right"):
        user.click(tracts.presets[name])
    for name in map(user.name_of, CODES):
        yield "Choose a row"
        user.click_row(name)
        yield "Tick a row"
        user.click_row(name, tick=True)
        user.click_row(name, tick=True)
    yield "Lock a tract"
    user.click(page.buttons["lock"])
    user.click(page.buttons["lock"])
    yield "Check the atlas"
    user.click(page.checks["atlas"])
    user.click(page.checks["atlas"])
    yield "Merge tracts"
    user.click_row(user.name_of(CODES[0]), keys=CONTROL)
    user.click(page.buttons["merge"])
    yield "Undo and redo"
    user.click(user.panel.undo)
    yield "Open the measures"
    user.go_to("Measures")
    yield "Another tract's measures"
    for name in map(user.name_of, CODES):
        user.click_row(name)
    yield "Turn to a page"
    for name in ("Warnings", "Keys", "Open"):
        user.go_to(name)


def cluster(user: TimedUser) -> Iterator[str]:
    yield "Turn to Bundles"
    page, case = user.go_to("Bundles"), user.app.workspace.segmentation
    yield "Set T"
    for share in (0.9, 0.1):
        user.click(slider := page.threshold.slider, QPointF(share * slider.width(), 8))
    yield "Set the cutoff"
    for key in ("Up", "Down"):
        page.cutoff.setFocus()
        user.press(key)
    for verdict in (page.clicks.yes, page.clicks.no):
        yield "Pick a loose fiber"
        drawn = user.app.views.display.fibers.drawing.drawn.strands.numbers
        for number in (
            drawn[[len(drawn) // 3, 2 * len(drawn) // 3]] if not case.links else drawn[:2]
        ):
            user.click_fiber(number)
        yield "Link two fibers"
        user.click(verdict)
    yield "Ask me"
    user.click(page.clicks.ask)
    user.press("Esc")
    yield "Turn to a page"
    links = user.go_to("Links").links
    yield "Light up a link"
    user.click(links.viewport(), links.visualItemRect(links.item(0)).center())
    yield "Undo and redo"
    for button in (user.panel.undo, user.panel.redo):
        user.click(button)


def mark_lesion(user: TimedUser) -> Iterator[str]:
    yield "Turn to Lesion"
    page, axial = user.go_to("Lesion"), user.app.views.slices[2]
    yield "Go to a tract's nearest place"
    for name in map(user.name_of, CODES):
        user.click_row(name)
    yield "Show a set of tracts"
    user.click(page.at_risk)
    yield "Set the margin"
    page.margin.setFocus()
    user.press("Up", "Up")
    yield "Begin or end strokes"
    middle = user.app.views.display.shown_case.snapshot.lesion_center
    user.app.workspace.view.move_cursor(middle)
    user.click(page.segmenter.buttons[TUMOUR])
    yield "A lesion stroke"
    turn = np.linspace(0, 2 * np.pi, 17)
    ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    for radius, button in ((6, LEFT), (22, RIGHT)):
        user.draw(axial, [axial.pixel_of(p) for p in middle + radius * ring], button=button)
    yield "Undo and redo"
    user.click(user.panel.undo)
    user.click(user.panel.undo)
    yield "Begin or end strokes"
    user.click(user.app.views.bar.strokes.done)


def correct(user: TimedUser) -> Iterator[str]:
    yield "Turn to Correct"
    page, case = user.go_to("Correct"), user.app.workspace.segmentation
    for code in CODES:
        yield "Take a tract in hand"
        user.click_row(user.name_of(code))
        yield "Pick a fiber of a tract"
        user.click_fiber(case.strays(user.panel.review.in_hand, 0.05)[0], along=0.5)
        yield "Give a verdict"
        user.click(page.clicks.no)
        yield "Undo and redo"
        user.click(user.panel.undo)
    yield "Ask me"
    user.click(page.clicks.ask)
    user.press("Esc")
    yield "Prune strays"
    user.click(slider := page.tools.strays, QPointF(0.9 * slider.width(), 8))
    user.click(page.tools.prune)
    yield "Lasso"
    view3d = user.app.views.view3d
    user.click(page.tools.buttons["lasso"])
    end = view3d.pixel_of(case.fibers[user.panel.review.in_hand.fibers[0]][0])
    user.draw(view3d, [end + 8 * QPointF(*to) for to in ((-1, -1), (1, -1), (1, 1), (-1, 1))])
    yield "Undo and redo"
    user.click(user.panel.undo)


def divide(user: TimedUser) -> Iterator[str]:
    page = user.go_to("Correct")
    yield "Divide a tract"
    user.click(page.tabs["Divide"])
    user.click(slider := page.sub_bundles.threshold.slider, QPointF(4, slider.height() / 2))
    table = page.sub_bundles.table
    for column, kind in ((0, "Choose a sub-bundle"), (2, "Drop a sub-bundle")):
        yield kind
        user.click(table.viewport(), table.visualRect(table.model().index(1, column)).center())
    yield "Place a region"
    user.click(page.tabs["Regions"])
    user.click(page.regions.maker.sphere)
    user.click_fiber(user.panel.review.in_hand.fibers[0])
    yield "Apply a region"
    user.click(page.regions.apply)
    yield "Undo and redo"
    user.click(user.panel.undo)


def plan(user: TimedUser) -> Iterator[str]:
    yield "Turn to a page"
    page, views = user.go_to("Plan"), user.app.views
    yield "Change the plan"
    for name in map(user.name_of, CODES):
        user.click_plan(name)
    yield "Show a set of tracts"
    user.click(page.show_plan)
    yield "Lay a path"
    user.click(page.paths.new)
    user.click_axial_slice(views.display.shown_case.snapshot.lesion_center)
    user.click(views.view3d, views.view3d.rect().center())
    yield "Look along a path"
    user.click(page.paths.along)
    user.scroll(views.slices[2], 1)
    user.click(page.paths.along)


def hand_over(user: TimedUser) -> Iterator[str]:
    yield "Turn to a page"
    page = user.go_to("Hand over")
    yield "Tick an export"
    user.tick(page.kinds["viewer"])
    yield "Save, or export"
    user.click(user.panel.save)
    user.click(page.go)


if __name__ == "__main__":
    main()
