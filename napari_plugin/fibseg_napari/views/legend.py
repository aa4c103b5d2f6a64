"""The words over the 3D view: what is shown, and what its colours mean."""

from collections.abc import Mapping

from qtpy.QtCore import QRectF
from qtpy.QtGui import QColor, QLinearGradient, QPainter

from fibseg.render.marks import Body
from fibseg.render.nearness import DISTANCE_COLORS
from fibseg.render.strands import CONFIDENCE_COLORS
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.palette import LESION_COLOR
from fibseg_napari.views.display import Display
from fibseg_napari.views.drawing import JOINING_COLOR, LEAVING_COLOR, NEAR_MISS_COLOR, Drawing
from fibseg_napari.views.pane import write

_ROW = 16
_MOST_NAMES = 12
_DIRECTIONS = {"left–right": "#ff5555", "front–back": "#44dd44", "up–down": "#6688ff"}
_SMALLEST_FOR_NAMES = 300  # pixels of height


def legend_rows(display: Display, *, names: bool = True) -> list[tuple[str, str]]:
    """Return lines of text, each with the colour that it explains, or with none."""
    if (drawing := display.fibers.drawing) is None:
        return []
    rows = [(drawing.caption, "")] * bool(drawing.caption) + _tract_rows(drawing, names)
    if (change := display.fibers.change) is not None:
        verbs = (
            ("joined", "left") if display.view.preview is None else ("would join", "would leave")
        )
        counted = zip(change, verbs, (JOINING_COLOR, LEAVING_COLOR), strict=True)
        rows += [(f"{len(part):,} {verb}", color) for part, verb, color in counted if len(part)]
    if names:
        if any(not layer.in_front for layer in display.fibers.accents):
            rows.append(("Near misses", NEAR_MISS_COLOR))
        marks = display.marks.marks
        lesions = [lesion.name or "Lesion" for lesion in drawing.of.lesions]
        words = [*lesions[:2], *(m.label for m in marks.get("margin", ()) if isinstance(m, Body))]
        rows += [(", ".join(words), LESION_COLOR)] * bool(words)
    return rows


def draw_legend(painter: QPainter, display: Display, width: int, height: int) -> None:
    for number, (text, color) in enumerate(
        legend_rows(display, names=height > _SMALLEST_FOR_NAMES)
    ):
        y = 12 + _ROW * number
        if color:
            painter.fillRect(QRectF(7, y - 4, 9, 9), QColor(color))
        write(painter, 17 if color else 4, y, text)
    coloring = display.fibers.drawing.coloring if display.fibers.drawing else ""
    box = QRectF(width - 128, height - 29, 120, 8)
    if coloring == "confidence":
        _draw_scale(painter, box, CONFIDENCE_COLORS, {0: "unsure", 1: "sure"})
    elif coloring == "distance":
        _draw_scale(painter, box, DISTANCE_COLORS, {0: "0", 0.5: "10", 1: "20"})
        write(painter, box.right(), box.top() - 10, "mm to the lesion", anchor=1)
    elif coloring == "direction":
        for row, (text, color) in enumerate(_DIRECTIONS.items()):
            write(painter, width - 6, height - 12 - _ROW * (2 - row), text, color, anchor=1)


def _tract_rows(drawing: Drawing, names: bool) -> list[tuple[str, str]]:
    tracts = [bundle for bundle in drawing.bundles if bundle.name or bundle.candidate]
    tracts.sort(key=lambda bundle: bundle.id)
    if names and len(tracts) <= _MOST_NAMES:
        own = drawing.coloring == "bundle"
        return [(tract.title, drawing.color(tract) if own else "") for tract in tracts]
    doubtful = sum(tract.status == DOUBTFUL for tract in tracts)
    return [(f"Doubtful: {doubtful} of {len(tracts)} tracts", "")] * bool(doubtful)


def _draw_scale(
    painter: QPainter, box: QRectF, colors: Mapping[float, str], words: Mapping[float, str]
) -> None:
    ramp = QLinearGradient(box.topLeft(), box.topRight())
    for value, color in colors.items():
        ramp.setColorAt(value / max(colors), QColor(color))
    painter.fillRect(box, ramp)
    for share, word in words.items():
        write(painter, box.left() + share * box.width(), box.bottom() + 10, word, anchor=share)
