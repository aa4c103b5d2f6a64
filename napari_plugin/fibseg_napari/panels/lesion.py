"""The step Lesion: marking it, its safety margin, and the tracts at risk."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from qtpy.QtWidgets import QLabel, QWidget

from fibseg.case import Bundle
from fibseg.data.lesion_kinds import OEDEMA
from fibseg.data.regions import foremost_lesions
from fibseg.render.marks import Path3D
from fibseg.results.columns import distance_text, possible_text, robust_text
from fibseg.tracts.bundles import MISSING
from fibseg.tracts.lesion import IN_MARGIN, IN_OEDEMA, NEAR_OEDEMA, TOUCHES
from fibseg_napari.editing.edits import edit
from fibseg_napari.panels.lesion_rows import LesionRow, Segmenter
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
    "Segment the lesion with a few strokes, open its mask or DICOM Segmentation, paint it, or mark "
    "it with a sphere. The list then ranks the tracts by their distance to it."
)


class LesionPage(QWidget):
    def __init__(self, distances: Distances) -> None:
        super().__init__()
        self.distances, self.workspace = distances, (workspace := distances.workspace)
        self.view, self.seeker = workspace.view, Seeker.of(workspace)
        self.maker = RegionMaker(workspace, lambda: "lesion", _RADIUS_MM)
        self.listing = RegionList(workspace, ["lesion"], LesionRow)
        self.segmenter = Segmenter(workspace)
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
        fill_with(self, self.segmenter, self.maker, self.hint, self.listing, self.results, None)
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
        has_oedema = len(foremost_lesions(lesions)) < len(lesions)
        usual = "To all but oedema" if has_oedema else "To the nearest lesion"
        fill(self.lesion, {None: usual} | names, distances.chosen)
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
        return [bundle for bundle in self._candidates() if self.distances.is_at_risk(bundle.id)]

    def _candidates(self) -> Sequence[Bundle]:
        """Return the tracts; in a case with no tract, the loose bundles."""
        bundles = self.workspace.bundles
        return [bundle for bundle in bundles if bundle.tract] or bundles

    def _verdict(self) -> tuple[str, str]:
        case, distances = self.workspace.segmentation, self.distances
        assert case is not None
        at_risk = self._at_risk()
        flags = Counter(distances.risk(bundle.id) for bundle in self._candidates())
        touching, kinds = flags[TOUCHES], {lesion.kind for lesion in distances.measured}
        noun = "tract" if any(bundle.tract for bundle in self.workspace.bundles) else "bundle"
        if kinds == {OEDEMA}:
            text, near = _so_many(flags[IN_OEDEMA], noun, "is", "are") + " in oedema", NEAR_OEDEMA
        else:
            what = "it" if kinds == {""} else "the lesion" if "" in kinds else "the tumour"
            text, near = f"{_so_many(touching, noun, 'touches', 'touch')} {what}", IN_MARGIN
        if distances.margin:
            text += f"; {flags[near] or 'no'} more within {distances.margin:g} mm"
        if OEDEMA in kinds and len(kinds) > 1:
            text += f"; {flags[IN_OEDEMA] or 'none'} in oedema only"
        loose = [None, *(b.id for b in self.workspace.bundles if not b.tract and noun == "tract")]
        text += "."
        if risks := distances.planning.risks:
            text += (
                f" {len(risks)} at risk, as they come or may come within {case.risk_distance:g} mm."
            )
        if any(distances.risk(id_) == TOUCHES for id_ in loose):
            text += " Loose fibers touch it too." if touching else " Loose fibers do."
        if kinds == {OEDEMA} and any(distances.risk(id_) == IN_OEDEMA for id_ in loose):
            text += " Loose fibers run in it."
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
        if oedema := self.distances.to_oedema.get(id_):
            possible += f" To the oedema, {distance_text(oedema)} mm."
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


def _so_many(count: int, noun: str, singular: str, plural: str) -> str:
    number = counted(count, noun) if count else f"No {noun}"
    return f"{number} {plural if count > 1 else singular}"
