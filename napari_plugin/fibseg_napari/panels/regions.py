"""Regions that trim the tract in hand, add to it, or select fibers for a new one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.case import Bundle, Segmentation
from fibseg.data.regions import Region
from fibseg.tracts.selection import SELECTING_ROLES, select
from fibseg_napari.editing.edits import edit, reshape
from fibseg_napari.editing.review import Review
from fibseg_napari.files.functional import ask_blob, open_points
from fibseg_napari.panels.region_rows import ROLES, RegionList, RegionMaker
from fibseg_napari.state.view_state import Change
from fibseg_napari.widgets.controls import (
    button,
    choice,
    column,
    fill_with,
    named,
    row,
    text_label,
    tip,
)
from fibseg_napari.widgets.wording import counted

_RADIUS_MM = 6.0
_PART_HINT = "Of the fibers of the tract in hand that the regions select. The tract stays whole"
_NONE = np.empty(0, int)


class Effect(NamedTuple):
    """The fibers that the regions select, and what that means for the tract in hand."""

    selected: np.ndarray
    joining: np.ndarray
    leaving: np.ndarray


class RegionsPanel(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self.review, self.workspace = review, (workspace := review.workspace)
        self.view = workspace.view
        self.effect: Effect | None = None
        self._is_showing = False
        roles = {role: ROLES[role] for role in SELECTING_ROLES}
        self.role = choice(roles, lambda _: None, "What fibers must do at the next region")
        self.maker = RegionMaker(workspace, self.role.currentData, _RADIUS_MM)
        self.blob = button(
            "fMRI blob",
            lambda: ask_blob(workspace, self.role.currentData()),
            "Then click a blob. With no map in colour, it opens one",
        )
        self.points = button(
            "TMS points…",
            lambda: open_points(workspace, self.role.currentData()),
            "A table of points, with 5 mm around each",
        )
        self.listing = RegionList(workspace, ROLES)
        self.hint = text_label(role="hint")
        self.trim, self.grow = QCheckBox(checked=True), QCheckBox()
        self.apply = named(
            button("Apply", self._apply, "Change the tract in hand as shown"), "main"
        )
        self.cut = button("Cut", self._cut, "Instead, cut its fibers short at the newest region")
        self.name = QLineEdit()
        self.make = button("", self._make)
        self.on_tract = row(self.trim, self.grow, None, self.apply, self.cut)
        self.actions = column(self.on_tract, row(self.name, self.make))
        makers = row(self.role, self.maker), row(self.blob, self.points)
        fill_with(self, *makers, self.hint, self.listing, self.actions)
        self.name.returnPressed.connect(self.make.click)
        for box in (self.trim, self.grow):
            box.toggled.connect(self._show)
        workspace.changed.connect(self._select)
        self.view.events.current.connect(self._select)

    def showEvent(self, event: object) -> None:
        self._select()

    def hideEvent(self, event: object) -> None:
        self.workspace.cancel_computation(self)
        self._clear_views()

    @property
    def _regions(self) -> list[Region]:
        case = self.workspace.segmentation
        return [r for r in case.regions if r.role in SELECTING_ROLES] if case else []

    def _select(self) -> None:
        if not self.isVisible():
            return
        self.effect = None
        self.workspace.cancel_computation(self)
        if self._regions:
            self.workspace.compute_on_copy(
                self, partial(_effect, tract=self.review.in_hand), self._take
            )
        else:
            self._clear_views()
        self._show()

    def _take(self, effect: Effect) -> None:
        self.effect = effect
        self._show()

    def _clear_views(self) -> None:
        if self._is_showing:
            self._is_showing, self.view.preview = False, None
            self.view.select(None)

    def _change(self) -> Change:
        _, joining, leaving = self.effect or (_NONE, _NONE, _NONE)
        return Change(
            *(
                f if box.isChecked() else _NONE
                for f, box in ((joining, self.grow), (leaving, self.trim))
            )
        )

    def _show(self) -> None:
        effect, in_hand = self.effect, self.review.in_hand is not None
        self.hint.setText(
            "Regions trim the tract in hand, add to it, or mark a part of it."
            if in_hand
            else "Regions select fibers, of which you can make a tract."
        )
        self.hint.setVisible(not self.listing.rows)
        self.actions.setVisible(bool(self._regions))
        self.actions.setEnabled(effect is not None)
        self.on_tract.setVisible(in_hand)
        if effect is None:
            return
        self.trim.setText(f"{len(effect.leaving):,} leave")
        self.grow.setText(f"{len(effect.joining):,} join")
        self.apply.setEnabled(any(map(len, self._change())))
        tract = self.review.in_hand
        count = len(tract.fibers) - len(effect.leaving) if tract else len(effect.selected)
        self.make.setText(f"Name a part of {count:,}" if tract else f"New tract of {count:,}")
        self.make.setToolTip(tip(_PART_HINT if tract else "A tract of all that the regions select"))
        self.make.setEnabled(count > 0)
        self.name.setPlaceholderText(f"Name, such as {'Hand' if tract else 'CST'} left")
        self._is_showing = True
        self.view.preview = self._change() if in_hand else None
        self.view.select(None if in_hand else effect.selected)

    def _apply(self) -> None:
        if (tract := self.review.in_hand) is None:
            return

        def change(case: Segmentation, drop_links: bool) -> None:
            if case.bundle(tract).locked:
                raise InputError(
                    f"{tract.title} is locked", way_out="unlock it to change it", kind=Kind.LOCKED
                )
            if len(joining):
                case.add_to_bundle(joining, tract, drop_links=drop_links)
            if len(leaving):
                case.remove_from_bundle(leaving, tract, drop_links=drop_links, lock=False)

        joining, leaving = self._change()
        action = _using_up_regions(f"Apply regions to {tract.title}", change)
        reshape(self.workspace, tract, action, may_drop_links=True)

    def _cut(self) -> None:
        if (tract := self.review.in_hand) is None:
            return

        def done(count: int) -> None:
            self.workspace.say(f"Cut {counted(count, 'fiber')} of {tract.title} at {region.name}.")

        region = self._regions[-1]
        action = _using_up_regions(f"Cut {tract.title}", lambda case, _: case.cut(tract, region))
        edit(self.workspace, action, done)

    def _make(self) -> None:
        def make(case: Segmentation, drop_links: bool) -> Bundle:
            return case.make_bundle(selected, name=name, drop_links=drop_links, lock=False)

        def done(tract: Bundle) -> None:
            self.name.clear()
            self.view.current = (tract.id,)
            self.view.show_alone([tract.id, *([whole.id] if whole else [])])
            self.workspace.say(f"{tract.title} has {counted(len(tract.fibers), 'fiber')}.")

        def make_part(case: Segmentation, _: bool) -> Bundle:
            assert whole is not None
            return case.make_part(whole, selected, name=name or f"Part of {whole.title}")

        if self.effect is not None:
            whole = self.review.in_hand
            name, selected = self.name.text().strip(), self.effect.selected
            action = _using_up_regions(
                f"Make {name or 'a tract'} from regions", make_part if whole else make
            )
            edit(self.workspace, action, done, may_drop_links=True)


def _effect(case: Segmentation, tract: Bundle | None) -> Effect:
    selected = select(case.fibers, case.regions)
    if tract is None:
        return Effect(selected, _NONE, _NONE)
    taken = np.concatenate([other.fibers for other in case.tracts])
    leaving = np.setdiff1d(case.bundle(tract).fibers, selected)
    return Effect(selected, np.setdiff1d(selected, taken), leaving)


def _using_up_regions(
    description: str, action: Callable[[Segmentation, bool], Any]
) -> Callable[..., Any]:
    """Return the action as one step that also switches its regions off, for the next tract."""

    def work(case: Segmentation, drop_links: bool = False) -> Any:
        with case.step(description):
            result = action(case, drop_links)
            case.regions = [
                replace(r, role="off") if r.role in SELECTING_ROLES else r for r in case.regions
            ]
        return result

    return work
