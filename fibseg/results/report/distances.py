"""The report's tables of distances to lesions."""

from collections.abc import Iterable, Sequence

import numpy as np

from fibseg.results.columns import RISK_COLORS, distance_text, possible_text, risk_of, robust_text
from fibseg.results.report.document import Label, Row, Table
from fibseg.results.report.entries import Entry
from fibseg.tracts.lesion import Approach, Lesion, possible_risk_of
from fibseg.tracts.measures import Measures

MEANING_OF_LOOSE = (
    "Distances run in 3D to the lesion’s outer face, and are rounded down. One stray fiber can "
    "decide the least distance; the robust one is reached by 1% of the fibers, and by at least "
    "three."
)
_OF_EXTENTS = (
    "The possible distance is that of the tract’s possible extent, where it may also run. It is "
    "unknown for a tract that was not sought in the scan."
)
MEANING = f"{MEANING_OF_LOOSE} {_OF_EXTENTS}"

_MOST_SIDE_BY_SIDE = 4  # lesions


def lesion_name(measures: Measures, number: int) -> str:
    return measures.lesions[number].name or f"Lesion {number + 1}"


def lesion_facts(lesion: Lesion) -> str:
    """Return its size, and its kind unless its name says so."""
    return f"{lesion.kind}, " * (lesion.kind not in lesion.name.lower()) + str(lesion.size)


def place_text(point: Iterable[float]) -> str:
    return "{:z.0f}, {:z.0f}, {:z.0f}".format(*point).replace("-", "−")


def risk_table(entries: Sequence[Entry], measures: Measures, first: str = "Tract") -> Table:
    """Return a row for each bundle. A few lesions stand side by side; else the gravest counts."""
    count, margin = len(measures.lesions), measures.margin
    side_by_side = 1 < count <= _MOST_SIDE_BY_SIDE
    headings = [(first, ""), ("Status", ""), *[("Lesion", "")] * (count > _MOST_SIDE_BY_SIDE)]
    words, of_tracts = len(headings), any(entry.tract for entry in entries)
    for number in range(count if side_by_side else 0):
        headings += [(lesion_name(measures, number), "least, mm"), *[("", "possible")] * of_tracts]
    headings += [] if side_by_side else _headings(measures, of_tracts)
    rows = []
    for entry in entries:
        cells: list[Label | str] = [entry.numbered_label, entry.verdict]
        if entry.bundle and entry.nearest:
            number, near = entry.nearest
            cells += [lesion_name(measures, number)] * (words - 2)
            if side_by_side:
                for each in entry.bundle.approaches:
                    cells += _both(each, margin)[: 1 + of_tracts]
            else:
                cells += _cells(near, entry.bundle.figures["fibers"], margin, of_tracts)
        cells += ["–"] * (len(headings) - len(cells))
        rows.append(Row(cells, remark(entry)))
    return Table(headings, rows, words)


def lesion_table(entry: Entry, measures: Measures) -> Table:
    """Return a row for each lesion, of one tract."""
    assert entry.bundle is not None
    rows = []
    for number, near in enumerate(entry.bundle.approaches):
        if near is not None:
            place = place_text(near.on_fiber)
            cells = _cells(near, entry.bundle.figures["fibers"], measures.margin, True)
            rows.append(Row([lesion_name(measures, number), *cells, place]))
    return Table(
        [("Lesion", ""), *_headings(measures, True), ("Nearest point", "scan’s RAS+ mm")], rows
    )


def remark(entry: Entry) -> str:
    """Say why a tract is not sure, and if its usual course is nearer than what was found of it."""
    text = entry.reason if entry.doubt else ""
    if (risk := entry.risk) is None:
        return text
    for distance, opening in (
        (risk.expected, "Its usual course runs"),
        (risk.removed, "Before it was edited, it ran"),
    ):
        if distance < risk.drawn:
            where = f"within {distance:.1f} mm of" if distance else "through"
            text += f" {opening} {where} {entry.hazard}."
    return text.strip()


def possible_label(near: Approach | None, margin: float) -> Label:
    """Return a tract's second figure, with its flag."""
    if near is not None and np.isnan(near.possible_distance):
        return Label("unknown")
    flag = possible_risk_of(near, margin)
    return Label(f"{flag} {possible_text(near)}".strip(), ink=RISK_COLORS.get(flag, ""))


def _headings(measures: Measures, of_tracts: bool) -> list[tuple[str, str]]:
    margin = [("In margin", f"fibers, {measures.margin:g} mm")] if measures.margin else []
    possible = [("Possible", "mm")] * of_tracts
    return [("Least", "mm"), *possible, ("Robust", "mm"), ("In lesion", "fibers"), *margin]


def _cells(near: Approach, fibers: float, margin: float, of_tracts: bool) -> list[Label | str]:
    flag = risk_of(near, margin)
    least = Label(f"{flag} {distance_text(near)}".strip(), ink=RISK_COLORS.get(flag, ""))
    possible = [possible_label(near, margin)] * of_tracts
    in_margin = [f"{len(near.in_margin):,}"] if margin else []
    through = f"{len(near.through):,} of {fibers:,.0f}"
    return [least, *possible, robust_text(near), through, *in_margin]


def _both(near: Approach | None, margin: float) -> list[Label]:
    """The flag stands once, unless the extent's is another."""
    flag, possible = risk_of(near, margin), possible_label(near, margin)
    if flag and flag == possible_risk_of(near, margin):
        possible = possible._replace(text=possible_text(near))
    return [Label(f"{flag} {distance_text(near)}".strip(), ink=RISK_COLORS.get(flag, "")), possible]
