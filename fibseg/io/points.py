"""Tables of stimulated points, as navigators, 3D Slicer and spreadsheets save them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fibseg._base.errors import A_NUMBER, InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.io.tables import TableRow, read_rows

_MOST_POINTS = 10_000
_PREAMBLE_BYTES = 20_000
_NO_AXIS = r"\b(mm|ras|lps|coord\w*)\b"
_RESPONSE = re.compile(r"\b(meps?|ampl?\w*|[uµμm]v|response\w*|positive|peak\w*|result|effect)\b")
_NO_RESPONSE = re.compile(r"\b(lat\w*|ms|time|stim\w*|mso|intensity|coil|ef|field|v m)\b")
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "positive", "pos", "+", "x", "ja"), 1.0),
    **dict.fromkeys(("no", "n", "false", "negative", "neg", "-", "", "nein", "none", "na"), 0.0),
}

Triples = dict[tuple[int, ...], str]  # three columns, and RAS or LPS if their titles say so


def load_points(
    path: str | os.PathLike[str],
    *,
    axes: str | None = None,
    columns: Sequence[str] | None = None,
    least_response: float | None = None,
) -> np.ndarray:
    """Return (n, 3) points in RAS+ millimetres. What the table leaves open is a `MissingFact`."""
    if not (rows := read_rows(path)) or len(rows) > _MOST_POINTS:
        raise InputError(f"holds {len(rows):,} rows, not 1 to {_MOST_POINTS:,} points", about=path)
    lines = Path(path).read_bytes()[:_PREAMBLE_BYTES].decode("utf-8-sig", "replace").splitlines()
    header, rows = _header(rows, lines[: rows[0].line - 1])
    if not rows:
        raise InputError("holds no point", about=path)
    chosen, stated = _chosen(path, header, rows, columns)
    titles = " ".join(header[place] for place in chosen if place < len(header))
    # The other titles of the header may speak of other columns.
    notes = [line for line in lines[: rows[0].line - 1] if not _triples(_cells(line))]
    words = _words(" ".join([*notes, titles, *rows[0].cells]))
    if other := re.search(r"\b(mni\d*|talairach|tal|cm)\b", words) or re.search(
        r"\b(voxels?|vox|index|pixels?|m)\b", _words(titles)
    ):
        raise InputError(
            f"its points are not in the patient's millimetres, as it says {other[0]!r}",
            about=path,
            way_out="export them in the millimetres of the image that they were recorded on",
        )
    rows = _responding(path, header, rows, chosen, least_response)
    points = np.array([point for row in rows if (point := _point(path, row, chosen))])
    if not len(points):
        raise InputError(
            "holds no point" + " with such a response" * bool(least_response), about=path
        )
    return points * ((-1, -1, 1) if _axes(path, axes, stated, words) == "LPS" else 1)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[XYZ]\b)", " ", text).lower()))


def _cells(line: str) -> list[str]:
    line = re.sub(r"^#\s*(columns\s*=)?", "", line)
    return [
        cell.strip() for cell in re.split(r"[\t;,]" if re.search(r"[\t;,]", line) else " +", line)
    ]


def _number(cell: str) -> float | None:
    text = re.sub(r"\s*(mm|[uµμm]V)$", "", cell).replace("−", "-").replace(",", ".")
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text) else None


def _header(rows: list[TableRow], above: list[str]) -> tuple[list[str], list[TableRow]]:
    """Slicer and Brainsight write the titles in a comment."""
    counts = [sum(_number(cell) is not None for cell in row.cells) for row in rows]
    first = next((place for place, count in enumerate(counts) if count >= 2), len(rows))
    for place, row in reversed(list(enumerate(rows[:first]))):
        if _triples(row.cells):
            lacks_corner = first < len(rows) and len(row.cells) == len(rows[first].cells) - 1
            is_from_r = lacks_corner and rows[first].cells[0] == "1"
            is_units = place + 1 < first and "mm" in _words(" ".join(rows[place + 1].cells))
            return [""] * is_from_r + row.cells, rows[place + 1 + is_units :]
    if titled := [cells for cells in map(_cells, above) if _triples(cells)]:
        return titled[-1], rows
    return (rows[0].cells, rows[1:]) if counts[0] == 0 else ([], rows)


def _triples(header: list[str]) -> Triples:
    """Find each three titles that differ in their axis alone, such as Loc. X, Loc. Y and Loc. Z."""
    titles, found = [re.sub(_NO_AXIS, "", _words(title)).split() for title in header], Triples()
    for letters, stated in (("xyz", ""), ("ras", "RAS"), ("lps", "LPS")):
        for title in (title for title in titles if letters[0] in title):
            three = [[axis if word == letters[0] else word for word in title] for axis in letters]
            if all(each in titles for each in three):
                places = [[n for n, own in enumerate(titles) if own == each] for each in three]
                found |= dict.fromkeys(zip(*places, strict=False), stated)
    return found


def _chosen(
    path: object, header: list[str], rows: list[TableRow], columns: Sequence[str] | None
) -> tuple[tuple[int, ...], str]:
    triples = _triples(header)
    if columns is not None:
        titles = _told_apart(header)
        if len(columns) != 3 or not set(columns) <= set(titles):
            raise InputError(f"columns are three of its titles: {', '.join(titles)}", about=path)
        chosen = tuple(map(titles.index, columns))
        return chosen, triples.get(chosen, "")
    if len(triples) > 1:
        names = [[_told_apart(header)[place] for place in triple] for triple in triples]
        raise MissingFact(
            "it has several sets of coordinates",
            "Which columns hold the stimulated places on the cortex?",
            {", ".join(three): {"columns": three} for three in names},
            about=path,
            way_out="name three with columns",
        )
    if triples:
        return next(iter(triples.items()))
    numeric = [n for n, cell in enumerate(rows[0].cells) if _number(cell) is not None]
    counted = [row.cells[0] for row in rows] == [str(n + 1) for n in range(len(rows))]
    numeric = numeric[counted and len(numeric) == 4 and len(rows) > 1 :]
    if header or len(numeric) != 3:
        raise InputError(
            "it is not clear which columns hold the points' millimetres",
            about=path,
            way_out="give three of them the titles x, y and z",
            kind=Kind.UNREADABLE,
        )
    return tuple(numeric), ""


def _told_apart(header: list[str]) -> list[str]:
    return [f"{t} ({n})" if header.count(t) > 1 else t for n, t in enumerate(header, 1)]


def _responding(
    path: object,
    header: list[str],
    rows: list[TableRow],
    chosen: tuple[int, ...],
    least: float | None,
) -> list[TableRow]:
    """A mapping also lists the places at which nothing answered. Any one muscle's answer counts."""
    places = [
        place
        for place, title in enumerate(map(_words, header))
        if _RESPONSE.search(title) and not _NO_RESPONSE.search(title)
    ]
    if least and not places:
        raise InputError("no column holds a response", about=path, way_out="give one the title MEP")
    if not places or least == 0:
        return rows
    cells = [[row.cells[n].lower() if n < len(row.cells) else "" for n in places] for row in rows]
    if least is None:
        is_yes_or_no = {cell for row in cells for cell in row} <= {*_ANSWERS, "0", "1"}
        some = ("Those that answered", 1) if is_yes_or_no else ("From a response of…", A_NUMBER)
        raise MissingFact(
            f"it gives each point's response, as {', '.join(header[n] for n in places)}",
            "Which points count?",
            {some[0]: {"least_response": some[1]}, "All": {"least_response": 0}},
            about=path,
            way_out="say from which response on a point counts with least_response; 0 takes all",
        )
    marks = {
        mark
        for row in rows
        for n in chosen
        for mark in ".,"
        if mark in "".join(row.cells[n : n + 1])
    }
    kept = []
    for row, own in zip(rows, cells, strict=True):
        values = [_response(cell, marks) for cell in own]
        if None in values:
            raise InputError(
                f"the response {own[values.index(None)]!r} in row {row.line} is unclear",
                about=path,
                way_out="write yes, no, or a number with no mark between the thousands",
            )
        kept += [row] * any(value >= least for value in filter(None, values))
    return kept


def _response(cell: str, decimal_marks: set[str]) -> float | None:
    """The coordinates' decimal mark tells whether 1,250 is over a thousand."""
    text = re.sub(r"\s|[uµμm]v$", "", cell)
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}([.,]\d+)?", text):
        if len(decimal_marks) != 1:
            return None
        text = text if grouped[1] in decimal_marks else text.replace(grouped[1], "")
    return _ANSWERS.get(text, _number(text))


def _point(path: object, row: TableRow, chosen: tuple[int, ...]) -> list[float]:
    """A pulse for which the navigator saw no coil has no place, and gives no point."""
    cells = [row.cells[place] if place < len(row.cells) else "" for place in chosen]
    if all(cell.lower() in ("", "-", "na", "nan", "(null)") for cell in cells):
        return []
    if len(point := [n for n in map(_number, cells) if n is not None]) < 3:
        cause = f"row {row.line} has {', '.join(map(repr, cells))} in place of three numbers"
        raise InputError(cause, about=path, kind=Kind.UNREADABLE)
    return point


def _axes(path: object, given: str | None, stated: str, words: str) -> str:
    numbered = re.search(r"\bcoordinatesystem ([01])\b", words)  # as older Slicer wrote it
    said = {stated, *map(str.upper, re.findall(r"\b(?:ras|lps)\b", words))} - {""}
    said |= {("RAS", "LPS")[int(numbered[1])]} if numbered else set()
    if given is not None:
        if (axes := str(given).upper()) not in ("RAS", "LPS"):
            raise InputError(f"axes is 'RAS' or 'LPS', not {given!r}")
        if len(said) == 1 and axes not in said:
            raise InputError(f"it says that its points are {said.pop()}, not {axes}", about=path)
        return axes
    if len(said) != 1:
        raise MissingFact(
            "it does not say whether x grows to the patient's right or left",
            "Are its points RAS or LPS? The wrong answer puts them on the other side.",
            {
                "RAS, as NIfTI: x to the right": {"axes": "RAS"},
                "LPS, as DICOM: x to the left": {"axes": "LPS"},
            },
            about=path,
            way_out="say so with axes='RAS' or axes='LPS'",
        )
    return said.pop()
