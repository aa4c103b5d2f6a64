"""The words over the 3D view: what is shown, and what its colours mean."""

from collections.abc import Mapping
from typing import NamedTuple

from qtpy.QtCore import QRectF
from qtpy.QtGui import QColor, QLinearGradient, QPainter

from fibseg.render.marks import Body, region_color
from fibseg.render.nearness import DISTANCE_COLORS
from fibseg.render.strands import CONFIDENCE_COLORS
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.sides import split_side
from fibseg_napari.views.accents import NEAR_MISS_COLOR
from fibseg_napari.views.display import Display
from fibseg_napari.views.drawing import Drawing
from fibseg_napari.views.pane import write

Line = tuple[str, str]  # a text, and the colour that it explains or ""

_ROW = 16
_MOST_NAMES = 12
_DIRECTIONS = {"left–right": "#ff5555", "front–back": "#44dd44", "up–down": "#6688ff"}
_SMALLEST_FOR_NAMES = 300  # pixels of height


class Legend(NamedTuple):
    lines: list[Line]
    coloring: str

    @classmethod
    def of(cls, display: Display, drawing: Drawing, height: int) -> "Legend":
        roomy = height > _SMALLEST_FOR_NAMES
        lines = _tract_lines(drawing, _MOST_NAMES if roomy else 1)
        if drawing.caption and (roomy or not drawing.are_whole):
            lines.insert(0, (drawing.caption, ""))
        if roomy and display.extents.bodies:
            lines.append(("Haze: where it may also run", ""))
        elif roomy and display.extents.are_too_many:
            lines.append(("Show fewer tracts to see where they may also run", ""))
        meanings = display.fibers.accents.meanings
        lines += [line for line in meanings if roomy or line[1] != NEAR_MISS_COLOR]
        if roomy and (lesions := drawing.snapshot.lesions):
            hidden = display.view.hidden_regions
            margins = [m for m in display.marks.marks.get("margin", ()) if isinstance(m, Body)]
            for color in dict.fromkeys(map(region_color, lesions)):
                own = [one.name for one in lesions if region_color(one) == color]
                names = [(name or "Lesion") + " (hidden)" * (name in hidden) for name in own]
                names = names if len(names) < 3 else [f"{len(names)} lesions"]
                names += [margin.label for margin in margins if margin.color == color]
                lines.append((", ".join(names), color))
        return cls(lines, drawing.coloring)

    def draw(self, painter: QPainter, width: int, height: int) -> None:
        # A small view has no room beside the letter at its top.
        top, most = (12, width / 2 - 34) if width > 600 else (42, width - 24)
        for number, (text, color) in enumerate(self.lines):
            y = top + _ROW * number
            if color:
                painter.fillRect(QRectF(7, y - 4, 9, 9), QColor(color))
            write(painter, 17 if color else 4, y, text, most=most if number < 2 else width - 24)
        box = QRectF(width - 128, height - 29, 120, 8)
        if self.coloring == "confidence":
            _draw_scale(painter, box, CONFIDENCE_COLORS, {0: "unsure", 1: "sure"})
        elif self.coloring == "distance":
            _draw_scale(painter, box, DISTANCE_COLORS, {0: "0", 0.5: "10", 1: "20+"})
            write(painter, box.right(), box.top() - 10, "mm to the lesion", anchor=1)
        elif self.coloring == "direction":
            for row, (text, color) in enumerate(_DIRECTIONS.items()):
                write(painter, width - 6, height - 12 - _ROW * (2 - row), text, color, anchor=1)


def _tract_lines(drawing: Drawing, most: int) -> list[Line]:
    """Name the tracts in view; of many, a left and a right one together. Doubt is always said."""
    named = [b for b in sorted(drawing.bundles, key=lambda b: b.id) if b.name or b.candidate]
    colors = [drawing.color(b) if drawing.coloring == "bundle" else "" for b in named]
    if len(named) <= min(most, _MOST_NAMES // 2):
        return [(bundle.title, color) for bundle, color in zip(named, colors, strict=True)]
    pairs: dict[Line, list[tuple[str | None, str, str]]] = {}
    for bundle, color in zip(named, colors, strict=True):
        side, stem = split_side(name := bundle.name or bundle.candidate)
        if name.endswith(f" {side}"):
            stem = name.removesuffix(f" {side}")  # with its hyphens and commas
        doubt = bundle.tract.doubt if bundle.tract else ""
        pairs.setdefault((stem, color), []).append((side, doubt, bundle.title))
    lines = []
    for (stem, color), tracts in pairs.items():
        if len(tracts) == 2 and {side for side, *_ in tracts} == {"left", "right"}:
            doubts = [f"{side} {doubt}" for side, doubt, _ in tracts if doubt]
            doubts = [f"both {tracts[0][1]}"] if doubts and tracts[0][1] == tracts[1][1] else doubts
            lines.append((stem + f" ({', '.join(doubts)})" * bool(doubts), color))
        else:
            lines += [(title, color) for *_, title in tracts]
    if len(lines) <= most:
        return lines
    doubtful = sum(bundle.status == DOUBTFUL for bundle in named)
    return [(f"{len(named)} tracts" + f", {doubtful} of them doubtful" * bool(doubtful), "")]


def _draw_scale(
    painter: QPainter, box: QRectF, colors: Mapping[float, str], words: Mapping[float, str]
) -> None:
    ramp = QLinearGradient(box.topLeft(), box.topRight())
    for value, color in colors.items():
        ramp.setColorAt(value / max(colors), QColor(color))
    painter.fillRect(box, ramp)
    for share, word in words.items():
        write(painter, box.left() + share * box.width(), box.bottom() + 10, word, anchor=share)
