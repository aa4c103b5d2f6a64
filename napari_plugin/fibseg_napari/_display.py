"""What the 3D view and the slices both draw: which fibers, in which colours, and the marks."""

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.data.fibers import Fibers
from fibseg.data.links import MUST
from fibseg.render.marks import Body, Mark, Path3D
from fibseg.render.strands import (
    MAX_DRAWN,
    Strands,
    bundle_colors,
    confidence_colors,
    fair_sample,
)
from fibseg_napari._workspace import Workspace

COLORINGS = ("bundle", "direction", "confidence")
PICKED_COLORS = ("#ffffff", "#ffe14d")
LINK_COLORS = {"must": "#3dff8b", "cannot": "#ff4d4d"}

_MAX_SELECTED = 50_000
_MOST_LINKS = 500  # the newest; a links file can hold thousands
_LEAST_OF_A_NAMED_BUNDLE = 10


class Display(QObject):
    """A copy of the case's looks, so that the views can draw while a task changes the case."""

    fibers_changed = Signal()
    marks_changed = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.coloring = "bundle"
        self.fibers: Fibers | None = None
        self.strands: Strands | None = None
        self.shown = np.zeros(0, bool)  # of each strand
        self.rgba = np.zeros((0, 4), np.uint8)  # of each point
        self.caption = ""
        self.marks: dict[str, tuple[Mark, ...]] = {}
        self._colors: np.ndarray | None = None
        self._whole: Strands | None = None
        self._drawn_from: dict[str, object] = {}
        self._stale = False
        workspace.opened.connect(self._forget)
        workspace.changed.connect(self._follow)
        events = workspace.view.events
        for signal in (events.hidden, events.alone, events.selection, events.context):
            signal.connect(self._repaint)
        workspace.view.events.picked.connect(self._mark_picked)
        events.marks.connect(self._pass_marks_on)
        workspace.tasks.busy_changed.connect(self._catch_up)
        self._follow()

    def set_coloring(self, coloring: str) -> None:
        self.coloring = coloring
        self._repaint()

    def shown_points(self) -> np.ndarray:
        return self.strands.points[self.rgba[:, 3] > 0] if self.strands else np.zeros((0, 3))

    def sketch(self, count: int) -> tuple[Strands | None, np.ndarray | None]:
        """Return about ``count`` of the shown strands, to draw while the view is turned."""
        rows = np.flatnonzero(self.shown)
        if self.strands is None or self.fibers is None or len(rows) < 1.5 * count:
            return self.strands, self.rgba
        rows = rows[:: len(rows) // count]
        few = Strands(self.fibers, self.strands.numbers[rows])
        return few, few.paint(
            None if self._colors is None else self._colors[rows], self.shown[rows]
        )

    def _forget(self) -> None:
        self._whole = self.strands = None
        self._drawn_from.clear()
        self._follow()

    def _catch_up(self) -> None:
        if self._stale:
            self._repaint()

    def _repaint(self) -> None:
        self._stale = self.workspace.tasks.working
        if not self._stale:
            self._paint()

    def _follow(self) -> None:
        self._paint()
        self._mark_picked()
        seg = self.workspace.segmentation
        regions = tuple(seg.regions) if seg else ()
        if self._is_new("regions", [id(region) for region in regions]):
            self._regions = regions  # keeps these ids taken
            self._set_marks("regions", [Body.of(r) for r in regions if r.role != "off"])

    def _paint(self) -> None:
        seg = self.workspace.segmentation
        if seg is None:
            self.fibers, self.strands, self.caption = None, None, ""
            self.shown, self.rgba = np.zeros(0, bool), np.zeros((0, 4), np.uint8)
            self._set_marks("links", [])
        else:
            if seg.fibers is not self.fibers:
                self.fibers, self._whole, self.strands = seg.fibers, None, None
            wanted, apart, self.caption = self._wanted()
            self.strands = self._strands_for(wanted, apart)
            numbers = self.strands.numbers
            self._colors = None
            if self.coloring == "bundle":
                self._colors = bundle_colors(seg.labels[numbers], seg.bundles)
            elif self.coloring == "confidence":
                self._colors = confidence_colors(seg.confidence[numbers])
            self.shown = wanted[numbers]
            self.rgba = self.strands.paint(self._colors, self.shown)
            if self.shown.sum() < wanted.sum():
                self.caption += f"{self.shown.sum():,} of {wanted.sum():,} fibers drawn"
            self.caption = self.caption.removesuffix(" · ")
            self._mark_links(wanted)
        self.fibers_changed.emit()

    def _wanted(self) -> tuple[np.ndarray, bool, str]:
        """Return which fibers to show, whether they are shown apart from the rest, and why."""
        workspace, seg = self.workspace, self.workspace.segmentation
        assert seg is not None
        ids, usable = [*(bundle.id for bundle in seg.bundles), None], seg.fibers.usable
        if workspace.view.context is None and workspace.view.alone & set(ids):
            alone = np.array([id_ in workspace.view.alone for id_ in ids])
            titles = [*(bundle.title for bundle in seg.bundles), "Outliers"]
            what = titles[alone.argmax()] if alone.sum() == 1 else f"{alone.sum()} bundles"
            return alone[seg.labels] & usable, True, f"{what} alone · "
        wanted = np.array([id_ not in workspace.view.hidden for id_ in ids])[seg.labels] & usable
        if workspace.view.context is not None:
            return _only(workspace.view.context, usable), True, "The bundles of this pair · "
        if workspace.view.selection is not None:
            caption = f"{len(workspace.view.selection):,} selected fibers · "
            return _only(workspace.view.selection, wanted), True, caption
        return wanted, False, ""

    def _strands_for(self, wanted: np.ndarray, apart: bool) -> Strands:
        seg = self.workspace.segmentation
        assert seg is not None
        if apart and len(seg.fibers) > MAX_DRAWN:
            most = len(wanted) if self.workspace.view.alone else _MAX_SELECTED
            numbers = fair_sample(seg.labels, wanted, most)
            if self.strands is not None and np.array_equal(numbers, self.strands.numbers):
                return self.strands
            return Strands(seg.fibers, numbers)
        if self._whole is not None:
            drawn = np.bincount(seg.labels[self._whole.numbers] + 1, minlength=len(seg.bundles) + 1)
            kept = [bundle for bundle in seg.bundles if bundle.name or bundle.locked]
            least = _LEAST_OF_A_NAMED_BUNDLE
            if all(drawn[b.label + 1] >= min(len(b.fibers), least) for b in kept):
                return self._whole
        self._whole = Strands(seg.fibers, fair_sample(seg.labels, seg.fibers.usable))
        return self._whole

    def _mark_picked(self) -> None:
        fibers, picked = self.fibers, self.workspace.view.picked
        if self._is_new("picked", picked):
            pairs = zip(picked, PICKED_COLORS, strict=False)
            self._set_marks(
                "picked",
                [Path3D(fibers[n], color, dotted_ends=False) for n, color in pairs if fibers],
            )

    def _mark_links(self, wanted: np.ndarray) -> None:
        seg = self.workspace.segmentation
        assert seg is not None
        finished = np.array([*(bundle.locked for bundle in seg.bundles), False])[seg.labels]
        drawable = seg.fibers.usable & ~finished
        links = [
            (kind, a, b)
            for kind, a, b in seg.links
            if drawable[a] and drawable[b] and (wanted[a] or wanted[b])
        ][-_MOST_LINKS:]
        if self._is_new("links", links):
            self._set_marks("links", [_link_mark(seg.fibers, *link) for link in links])

    def _pass_marks_on(self, new: dict, old: dict) -> None:
        for key in new.keys() | old.keys():
            if new.get(key) is not old.get(key):
                self._set_marks(f"panel {key}", list(new.get(key, ())))

    def _is_new(self, key: str, source: object) -> bool:
        old, self._drawn_from[key] = self._drawn_from.get(key), source
        return old != source

    def _set_marks(self, key: str, marks: list[Mark]) -> None:
        self.marks[key] = tuple(marks)
        self.marks_changed.emit(key)


def _only(numbers: np.ndarray, among: np.ndarray) -> np.ndarray:
    chosen = np.zeros(len(among), bool)
    chosen[numbers[numbers < len(among)]] = True
    return chosen & among


def _link_mark(fibers: Fibers, kind: str, a: int, b: int) -> Mark:
    middles = np.array([fibers[n][len(fibers[n]) // 2] for n in (a, b)])
    return Path3D(middles, LINK_COLORS[kind], dashed=kind != MUST)
