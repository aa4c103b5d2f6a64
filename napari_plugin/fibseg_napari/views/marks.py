"""What the views draw beside fibers: lesions, regions, the margin, the glass brain and links."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, Signal

from fibseg.case import Segmentation
from fibseg.data.fibers import Fibers
from fibseg.data.links import MUST
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.render.marks import Body, Mark, Path3D, region_bodies
from fibseg.render.nearness import margin_body
from fibseg.render.paths import path_mark
from fibseg.render.surfaces import glass_brain, prepared
from fibseg_napari.views.background import Background
from fibseg_napari.views.fibers import FiberDisplay

GLASS, PICKED = "glass brain", "picked fibers"
PICKED_COLORS = ("#ffffff", "#ffe14d")
LINK_COLORS = {"must": "#3dff8b", "cannot": "#ffffff"}  # red is the lesion's

_MOST_LINKS = 500  # the newest; a links file can hold thousands
_FULLEST_BRAIN = 0.8  # an FA map with fewer zeros than this leaves was never masked


class MarkDisplay(QObject):
    """A body is among the `marks` only once its mesh is made."""

    changed = Signal(str)

    def __init__(self, fibers: FiberDisplay) -> None:
        super().__init__(fibers)
        self.fibers, self.shown_case, self.view = fibers, fibers.shown_case, fibers.view
        self.marks: dict[str, tuple[Mark, ...]] = {}
        self._sources: dict[str, object] = {}
        self.shown_case.replaced.connect(self._forget)
        self.shown_case.changed.connect(self._follow_case)
        self.view.events.glass_brain.connect(self._follow_case)
        self.view.events.hidden_regions.connect(self._follow_case)
        self.view.events.picked.connect(self._follow_picked)
        self.view.events.marks.connect(self._follow_panels)
        self.view.events.shows_links.connect(self._follow_links)
        fibers.changed.connect(self._follow_links)
        self._follow_case()

    def _forget(self) -> None:
        for key in self._sources.keys() | self.marks.keys():
            self.shown_case.quick.drop(key)
            self.shown_case.slow.drop(key)
            self._set(key, ())
        self._sources.clear()

    def _follow_case(self) -> None:
        if (now := self.shown_case.snapshot) is None or (case := now.case) is None:
            return
        quick, slow = self.shown_case.quick, self.shown_case.slow
        regions = [region for region in now.regions if region.name not in self.view.hidden_regions]
        lesions = [region for region in regions if region.role == "lesion"]
        self._make("regions", regions, quick, partial(region_bodies, regions))
        self._make("margin", (lesions, case.margin), slow, partial(_margin, lesions, case.margin))
        brain = self.view.glass_brain and [r for r in case.image_roles if r in ("mask", "fa")]
        self._make(GLASS, brain, slow, lambda: _glass(case) if brain else ())
        if self._is_new("paths", case.paths):
            self._set(
                "paths",
                [path_mark(path, path.name) for path in case.paths],
            )
        self._follow_picked()

    def _follow_picked(self) -> None:
        now = self.shown_case.snapshot
        if now and now.case and self._is_new(PICKED, (now.fibers, self.view.picked)):
            pairs = zip(now.known(np.array(self.view.picked)), PICKED_COLORS, strict=False)
            self._set(PICKED, [Path3D(now.fibers[n], c, dotted_ends=False) for n, c in pairs])

    def _follow_links(self) -> None:
        if (drawing := self.fibers.drawing) is None:
            return
        snapshot, wanted = drawing.snapshot, drawing.wanted
        finished = np.array([*(bundle.locked for bundle in snapshot.bundles), False])[
            snapshot.labels
        ]
        drawable = snapshot.fibers.usable & ~finished & self.view.shows_links
        links = [
            (kind, a, b)
            for kind, a, b in snapshot.links
            if drawable[a] and drawable[b] and (wanted[a] or wanted[b])
        ][-_MOST_LINKS:]
        if self._is_new("links", links):
            self._set("links", [link_mark(snapshot.fibers, *link) for link in links])

    def _follow_panels(self, new: Mapping[str, tuple], old: Mapping[str, tuple]) -> None:
        for key in new.keys() | old.keys():
            marks = new.get(key, ())
            self._make(f"{key} marks", marks, self.shown_case.quick, partial(tuple, marks))

    def _make(
        self, key: str, source: object, thread: Background, marks: Callable[[], Iterable[Mark]]
    ) -> None:
        def work() -> list[Mark]:
            return [prepared(mark) if isinstance(mark, Body) else mark for mark in marks()]

        if self._is_new(key, source):
            thread.run(key, work, partial(self._set, key))

    def _is_new(self, key: str, source: object) -> bool:
        old, self._sources[key] = self._sources.get(key), source
        return old != source

    def _set(self, key: str, marks: Iterable[Mark]) -> None:
        if (marks := tuple(marks)) or self.marks.get(key):
            self.marks[key] = marks
            self.changed.emit(key)


def _margin(lesions: Iterable[Region], margin: float) -> list[Body]:
    return [body] if (body := margin_body(lesions, margin)) else []


def _glass(case: Segmentation) -> list[Body]:
    return [] if (brain := brain_of(case)) is None else [glass_brain(brain)]


def brain_of(case: Segmentation) -> Volume | None:
    """Return an image that is 0 outside the brain, if the case has one."""
    for role in (role for role in ("mask", "fa") if role in case.image_roles):
        data = (image := case.image(role)).data
        if (
            data.ndim == 3
            and 0 < np.count_nonzero(np.nan_to_num(data)) / data.size < _FULLEST_BRAIN
        ):
            return image
    return None


def link_mark(fibers: Fibers, kind: str, a: int, b: int) -> Mark:
    """Return an arc between the middles of two fibers. A straight line could pass for a needle."""
    start, end = (fibers[n][len(fibers[n]) // 2] for n in (a, b))
    step, along = end - start, np.linspace(0, 1, 17)[:, None]
    sideways = np.cross(step, (0.64, 0.6, 0.48))  # oblique, so that no usual view flattens it
    arc = start + along * step + along * (1 - along) * sideways
    return Path3D(arc, LINK_COLORS[kind], dashed=kind != MUST)
