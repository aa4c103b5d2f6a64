"""The step Lesion: marking it, its safety margin, and the tracts at risk."""

import numpy as np
from qtpy.QtWidgets import QLabel, QWidget

from fibseg.case import Bundle
from fibseg.render.marks import Path3D
from fibseg.results.columns import distance_text, possible_text, robust_text
from fibseg.tracts.bundles import MISSING
from fibseg.tracts.lesion import IN_MARGIN, TOUCHES
from fibseg_napari.editing.edits import edit
from fibseg_napari.panels.region_rows import RegionList, RegionMaker
from fibseg_napari.state.distances import Distances
from fibseg_napari.state.seeking import Seeker
from fibseg_napari.widgets.controls import (
    button,
    choice,
    column,
    fill,
    fill_with,
    named,
    narrow,
    number_box,
    row,
    set_quietly,
    text_label,
    toggle,
)
from fibseg_napari.widgets.wording import counted, listed

_MARK = "lesion distance"
_RADIUS_MM = 10.0
_HINT = (
    "Open the lesion's mask or DICOM Segmentation, paint it on a few slices, or mark it with a "
    "sphere. The list then ranks the tracts by their distance to it."
)


class LesionPage(QWidget):
    def __init__(self, distances: Distances) -> None:
        super().__init__()
        self.distances, self.workspace = distances, (workspace := distances.workspace)
        self.view, self.seeker = workspace.view, Seeker.of(workspace)
        self.maker = RegionMaker(workspace, lambda: "lesion", _RADIUS_MM)
        self.listing = RegionList(workspace, ["lesion"])
        self.hint = text_label(_HINT, "hint")
        self.margin = number_box(0, 0, 50, suffix=" mm")
        self.margin.setToolTip("A safety margin around the lesion")
        self.coloring = toggle("Colour by distance", self._color)
        self.lesion = narrow(choice({}, distances.choose, "What the distances are measured to"))
        self.at_risk = button("Show those at risk", self._show_at_risk)
        self.verdict, self.about = text_label(), text_label()
        self.results = column(
            row(QLabel("Margin"), self.margin, self.coloring),
            self.verdict,
            row(self.lesion, self.at_risk),
            self.about,
        )
        self.lesion.parentWidget().layout().setStretchFactor(self.lesion, 1)
        fill_with(self, self.maker, self.hint, self.listing, self.results, None)
        self.margin.valueChanged.connect(self._set_margin)
        for signal in (distances.changed, self.seeker.changed):
            signal.connect(self._refresh)
        self.view.events.current.connect(self._describe)
        self.view.events.coloring.connect(self._refresh)
        self._refresh()

    def showEvent(self, event: object) -> None:
        self._describe()

    def hideEvent(self, event: object) -> None:
        self._describe()

    def go_to(self, id_: int | None) -> None:
        """Show where a row of the list comes nearest to the lesion, and by which fiber."""
        view = self.view
        view.alone, view.hidden = view.alone and view.alone | {id_}, view.hidden - {id_}
        if near := (self.distances.approaches or {}).get(id_):
            view.lit = np.array([near.fiber])
            view.move_cursor(near.on_fiber)
        self._describe(outliers=id_ is None)

    def _refresh(self) -> None:
        distances, lesions = self.distances, self.distances.lesions
        self.hint.setVisible(not lesions)
        self.results.setVisible(bool(lesions))
        set_quietly(self.margin, distances.margin)
        self.coloring.setChecked(self.view.coloring == "distance")
        names = {place: f"To {lesion.name}" for place, lesion in enumerate(lesions)}
        fill(self.lesion, {None: "To the nearest lesion"} | names, distances.chosen)
        self.lesion.setVisible(len(lesions) > 1)
        self.at_risk.setEnabled(bool(self._at_risk()))
        is_measured = distances.approaches is not None and distances.planning.risks is not None
        text, look = self._verdict() if is_measured else ("Measuring…", "note")
        self.verdict.setText(text)
        if self.seeker.is_seeking:
            self.verdict.setText(f"{text} The tracts beside it are being sought again…")
        named(self.verdict, look)
        self._describe()

    def _at_risk(self) -> list[Bundle]:
        """Return the tracts with a flag; in a case with no tract, the loose bundles."""
        bundles = self.workspace.bundles
        tracts = [bundle for bundle in bundles if bundle.tract] or bundles
        return [bundle for bundle in tracts if self.distances.is_at_risk(bundle.id)]

    def _verdict(self) -> tuple[str, str]:
        case, distances = self.workspace.segmentation, self.distances
        assert case is not None
        at_risk = self._at_risk()
        touching, near = (
            [bundle for bundle in at_risk if distances.risk(bundle.id) == risk]
            for risk in (TOUCHES, IN_MARGIN)
        )
        noun = "tract" if any(bundle.tract for bundle in self.workspace.bundles) else "bundle"
        verb = "touches" if len(touching) == 1 else "touch"
        text = f"{counted(len(touching), noun)} {verb} it" if touching else f"No {noun} touches it"
        if distances.margin:
            text += f"; {len(near) or 'no'} more within {distances.margin:g} mm"
        loose = [None, *(b.id for b in self.workspace.bundles if not b.tract and noun == "tract")]
        text += "."
        if risks := distances.planning.risks:
            text += (
                f" {len(risks)} at risk, as they come or may come within {case.risk_distance:g} mm."
            )
        if any(distances.risk(id_) == TOUCHES for id_ in loose):
            text += " Loose fibers touch it too." if touching else " Loose fibers do."
        if missing := [tract.name for tract in case.tracts if tract.status == MISSING]:
            text += f" Not found, so not measured: {listed(missing, 1)}."
        return text, "error" if touching else "warning" if at_risk else "note"

    def _describe(self, *, outliers: bool = False) -> None:
        bundles = self.workspace.current_bundles
        id_, title = (bundles[0].id, bundles[0].title) if bundles else (None, "Outliers")
        near = (self.distances.approaches or {}).get(id_)
        if near is None or not self.isVisible() or not (outliers or len(bundles) == 1):
            self.about.setText("Click a row to go to where it comes nearest.")
            if self.view.marks.get(_MARK):
                self.view.set_marks(_MARK, ())
            return
        through = f"; {counted(len(near.through), 'fiber')} inside" * bool(len(near.through))
        figures = f"{distance_text(near)} mm, and {robust_text(near)} mm without single strays"
        possible = "Its possible extent is unknown." * bool(bundles and bundles[0].tract)
        if not np.isnan(near.possible_distance):
            possible = f"Possibly {possible_text(near)} mm."
        if (before := self.distances.before_editing(id_)) is not None:
            possible += f" Before editing, {before:.1f} mm."
        self.about.setText(f"{title}: {figures}{through}. {possible}".strip())
        ends = np.array([near.on_fiber, near.on_lesion])
        self.view.set_marks(_MARK, [Path3D(ends, label=f"{distance_text(near)} mm")])

    def _set_margin(self, margin: float) -> None:
        edit(self.workspace, lambda case: setattr(case, "margin", margin), failed=self._refresh)

    def _color(self, by_distance: bool) -> None:
        self.view.coloring = "distance" if by_distance else "bundle"

    def _show_at_risk(self) -> None:
        self.view.show_alone(bundle.id for bundle in self._at_risk())
