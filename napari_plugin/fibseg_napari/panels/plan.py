"""The step Plan: the few tracts that lead the results, and the paths with their distances."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from fibseg.case import Segmentation
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.tracts.bundles import MISSING
from fibseg.tracts.lesion import rounded_down
from fibseg_napari.editing.edits import edit
from fibseg_napari.panels.table import Table
from fibseg_napari.state.planning import Planning
from fibseg_napari.widgets import dialogs
from fibseg_napari.widgets.controls import (
    button,
    choice,
    column,
    fill,
    fill_with,
    named,
    narrow,
    row,
    text_label,
    tip,
    toggle,
)
from fibseg_napari.widgets.wording import counted, listed

_MOST_NAMED = 4
_ENTRY = "Click the entry, on the brain's surface or on a slice."
_TARGET = "Click the target on a slice."


def plan_text(planning: Planning) -> str:
    if (plan := planning.plan) is None or (case := planning.workspace.segmentation) is None:
        return "Plan: …"
    titles = {tract.id: tract.title for tract in case.tracts}
    titles |= {bundle.id: bundle.title for bundle in planning.workspace.bundles}
    names = [titles[id_] for id_ in plan if id_ in titles]  # the plan follows the case a bit later
    if not planning.is_chosen:
        kind = "tract" if case.tracts else "bundle"
        return f"Plan: by default {counted(len(names), kind)}. {listed(names, 2)}."
    numbered = [f"{place}. {name}" for place, name in enumerate(names, 1)]
    return f"Plan: {listed(numbered, _MOST_NAMED)}."


class PlanPage(QWidget):
    def __init__(self, planning: Planning) -> None:
        super().__init__()
        self.planning, self.workspace = planning, planning.workspace
        self.text = text_label()
        self.hint = text_label("Click + in the list for each tract, in your order.", "hint")
        self.take = button("Plan those shown", self._take_shown, "In the order of the list")
        self.show_plan = button("Show the plan", self._show_plan)
        self.reset = button("Default", self._reset, "The surgical tracts at risk")
        self.paths = PathsPanel(planning)
        buttons = row(self.take, self.show_plan, self.reset)
        fill_with(self, self.text, self.hint, buttons, self.paths, None)
        planning.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.text.setText(plan_text(self.planning))
        self.hint.setVisible(not self.planning.is_chosen)
        self.reset.setEnabled(self.planning.is_chosen)
        self.show_plan.setEnabled(bool(self.planning.plan))

    def _take_shown(self) -> None:
        workspace, case = self.workspace, self.workspace.segmentation
        assert case is not None
        tracts = [tract for tract in case.tracts if len(tract.fibers)]
        if shown := [one for one in tracts or workspace.bundles if workspace.view.is_shown(one.id)]:
            edit(workspace, lambda case: setattr(case, "plan", shown))
        else:
            workspace.refuse("Tick a tract in the list first.")

    def _show_plan(self) -> None:
        self.workspace.view.show_alone(self.planning.plan or ())

    def _reset(self) -> None:
        edit(self.workspace, lambda case: setattr(case, "plan", None))


class PathsPanel(QWidget):
    def __init__(self, planning: Planning) -> None:
        super().__init__()
        self.planning, self.workspace, self.view = (
            planning,
            planning.workspace,
            planning.workspace.view,
        )
        self.new = button("New path", self._add, "From an entry to a target, as for a biopsy")
        self.choice = narrow(choice({}, lambda _: self._refresh()))
        self.along = toggle("Look along", self._look_along, "The wheel then steps along the path")
        self.buttons = {
            "entry": button("Entry", lambda: self._move("entry"), "Move it to the next click"),
            "target": button("Target", lambda: self._move("target"), "Move it to the next click"),
            "name": button("Name", self._rename),
            "remove": button("✕", self._remove, "Remove the path"),
        }
        self.surface = toggle("Surface", self._show_surface, "Show the brain's surface in 3D")
        self.table, self.missing = Table(most=4), text_label(role="hint")
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # a name's end tells its side
        self.table.header().setToolTip(
            tip("Millimetres from the path: as drawn, and of the possible extent (– if unknown)")
        )
        editing = row(self.along, *(named(made, "small") for made in self.buttons.values()))
        self.details = column(editing, self.table, self.missing)
        heading = row(self.new, self.choice, self.surface)
        heading.layout().setStretchFactor(self.choice, 1)
        fill_with(self, heading, self.details)
        self.table.itemClicked.connect(self._go_to)
        planning.changed.connect(self._refresh)
        self.view.events.shows_surface.connect(lambda shown: self.surface.setChecked(shown))
        self.view.events.tool.connect(self._follow_tool)
        self._is_surface_lent = False  # it is shown only while the entry is asked for
        self._refresh()

    @property
    def path(self) -> SurgicalPath | None:
        paths = self.workspace.segmentation.paths if self.workspace.segmentation else ()
        return next((path for path in paths if path.name == self.choice.currentData()), None)

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous() and not self.workspace.closed:
            self.view.along, self.view.shows_surface = None, False
            self.along.setChecked(False)

    def _refresh(self) -> None:
        case = self.workspace.segmentation
        paths = {p.name: f"{p.name}, {p.length:.1f} mm long" for p in case.paths} if case else {}
        is_new = len(paths) > self.choice.count()
        fill(self.choice, paths, list(paths)[-1] if is_new else self.choice.currentData())
        self.choice.setEnabled(bool(paths))
        self.details.setVisible(bool(paths))
        self.along.setChecked(self.along.isChecked() and bool(paths))
        self._look_along(self.along.isChecked())
        if case is None or (path := self.path) is None:
            return
        nears = (self.planning.path_distances or {}).get(path, ())
        rows = [
            [n.bundle.title, _mm(n.distance), _mm(n.possible_distance), f"{n.depth:.0f}"]
            for n in nears
        ]
        header = ["Tract", "mm", "Possible", "Depth"]
        self.table.set_rows(header, rows or [["Measuring…"]], [n.bundle.color for n in nears])
        missing = [tract.name for tract in case.tracts if tract.status == MISSING]
        self.missing.setText(f"Not found, so not measured: {listed(missing, 1)}.")
        self.missing.setVisible(bool(missing))

    def _go_to(self, item: Any) -> None:
        """Show where a tract comes nearest to the path."""
        if self.path and (nears := (self.planning.path_distances or {}).get(self.path)):
            near, view = nears[self.table.indexOfTopLevelItem(item)], self.view
            ids = {near.bundle.id}
            view.alone, view.hidden = view.alone and view.alone | ids, view.hidden - ids
            view.move_cursor(self.path.at(near.depth))

    def _look_along(self, wanted: bool) -> None:
        if (path := self.path if wanted else None) and path != self.view.along:
            self.view.move_cursor(path.target)
        self.view.along = path

    def _show_surface(self, wanted: bool) -> None:
        self.view.shows_surface, self._is_surface_lent = wanted, False

    def _follow_tool(self) -> None:
        if self._is_surface_lent and self.view.tool is None:
            self._show_surface(False)

    def _ask(self, end: str, then: Callable[[Any], object]) -> None:
        self.view.ask_point(
            lambda point: then(tuple(point.round(2).tolist())),
            _ENTRY if end == "entry" else _TARGET,
        )
        if end == "entry" and not self.view.shows_surface:
            self.view.shows_surface = self._is_surface_lent = True

    def _add(self) -> None:
        def add(target: Any, entry: Any) -> None:
            def work(case: Segmentation) -> None:
                taken = {path.name for path in case.paths}
                name = next(f"Path {n}" for n in count(1) if f"Path {n}" not in taken)
                case.paths = [*case.paths, SurgicalPath(entry, target, name=name)]

            self.view.move_cursor(target)
            edit(self.workspace, work)

        self._ask("target", lambda target: self._ask("entry", lambda entry: add(target, entry)))

    def _move(self, end: str) -> None:
        if path := self.path:
            self._ask(end, lambda point: self._replace(path, lambda: replace(path, **{end: point})))

    def _rename(self) -> None:
        if (path := self.path) and (name := dialogs.text("Name of the path", path.name)):
            self._replace(path, lambda: replace(path, name=name))

    def _remove(self) -> None:
        if path := self.path:
            self._replace(path, lambda: None)

    def _replace(self, old: SurgicalPath, new: Callable[[], SurgicalPath | None]) -> None:
        """``new`` is called in the task, which shows its refusal."""

        def work(case: Segmentation) -> None:
            case.paths = filter(None, [new() if path == old else path for path in case.paths])

        edit(self.workspace, work)


def _mm(distance: float) -> str:
    return "–" if np.isnan(distance) else f"{rounded_down(distance):.1f}"
