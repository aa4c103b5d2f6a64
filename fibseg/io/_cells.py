"""The cells of a partitions or data table, as labels and as numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg.io.tables import Row

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."}
_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)[\d.,]+(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_SPACED = re.compile(r"[-+]?\d{1,3}([\s'’]\d{3})+([.,]\d*)?")
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?")
    for decimal, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def _folded(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def _bare(cell: str) -> str:
    cell = cell.replace("−", "-")
    return re.sub(r"[\s'’]", "", cell) if _SPACED.fullmatch(cell) else cell


def to_number(cell: str, decimal: str) -> float | None:
    """Return the cell's value, NaN if it is missing, or None if it is text."""
    if is_missing(cell):
        return np.nan
    if not _NUMBER.fullmatch(cell := _bare(cell)):
        return None
    group = "," if decimal == "." else "."
    if group in cell and not _GROUPED[decimal].fullmatch(cell):
        return None
    try:
        return float(cell.replace(group, "").replace(decimal, "."))
    except ValueError:
        return None


def decimal_mark(cells: Iterable[str]) -> tuple[str, str | None]:
    """Return the mark under which most cells are numbers, and a cell that stays in doubt."""
    votes, doubtful = {".": 0, ",": 0}, None
    for cell in cells:
        if "," in cell or "." in cell:
            by_point, by_comma = to_number(cell, "."), to_number(cell, ",")
            votes["."] += by_point is not None and by_comma is None
            votes[","] += by_comma is not None and by_point is None
            if "," in cell and by_point is not None and by_comma is not None:
                doubtful = cell
    return max(votes, key=votes.__getitem__), None if any(votes.values()) else doubtful


class Column:
    """One column, read once for each distinct cell."""

    def __init__(self, cells: Sequence[str], decimal: str) -> None:
        places: dict[str, int] = {}
        index = np.array([places.setdefault(cell, len(places)) for cell in cells])
        values = [to_number(cell, decimal) for cell in places]
        self.cells = cells
        self.is_text = np.array([value is None for value in values])[index]
        self.numbers = np.array(values, float)[index]
        keys = [_folded(c) if v is None else v for c, v in zip(places, values, strict=True)]
        codes: dict[str | float, int] = {}
        missing = [key != key or key == -1 for key in keys]
        self.labels = np.array(
            [
                -1 if gone else codes.setdefault(key, len(codes))
                for key, gone in zip(keys, missing, strict=True)
            ]
        )[index]
        texts = [key for key in keys if isinstance(key, str)]
        self.mixes_spellings = len(set(texts)) < len(texts)

    @property
    def mostly_text(self) -> bool:
        return self.is_text.sum() > np.isfinite(self.numbers).sum()

    @property
    def all_distinct(self) -> bool:
        return len(np.unique(self.labels)) == len(self.labels)


def is_number(cell: str) -> bool:
    return not is_missing(cell) and any(to_number(cell, mark) is not None for mark in ".,")


def has_header(path: Path, rows: list[Row], decimal: str) -> bool:
    """Tell names from an object's values: they are text above numbers, or do not come again."""
    first = rows[0].cells
    sample = [row.cells for row in rows[1 :: 1 + len(rows) // 5000]]
    others = [cells for cells in sample if cells != first] or sample
    if any(
        to_number(name, decimal) is None
        and any(map(is_number, cells[:50]))
        and all(to_number(cell, decimal) is not None for cell in set(cells))
        for name, *cells in zip(first, *others, strict=True)
    ):
        return True
    columns = [Column(cells, decimal) for cells in zip(first, *sample, strict=True)]
    new = [c.labels[0] >= 0 and c.labels[0] not in c.labels[1:] for c in columns]
    doubt = f"{path}: row {rows[0].line} may be a header or an object"
    numbers = [cell for cell in first if cell]
    if len(numbers) > 1 and any(
        numbers == [str(n) for n in range(start, start + len(numbers))] for start in (0, 1)
    ):  # as pandas names columns
        if not first[0] or (any(new) and len(rows) > 20):
            return True
        warn(f"{doubt}; it was read as an object, so name the columns if it is not")
        return False
    if all(map(is_number, numbers)):
        repeating = [is_new for is_new, c in zip(new, columns, strict=True) if _repeats(c)]
        if len(repeating) > 2 and all(repeating) and len(set(first)) == len(first):
            warn(f"{doubt}; it was read as an object, so name the columns if it is not")
        return False
    # Text. In a column of names or measurements every value is new, which tells nothing.
    votes = [is_new for is_new, c in zip(new, columns, strict=True) if c.is_text[0] and _repeats(c)]
    if votes and all(votes):
        if not any(map(is_number, first)) and len(set(first)) == len(first):
            return True
    elif 2 * sum(votes) <= len(votes):
        return False
    raise InputError(
        f"{doubt}; give each column a name of its own, or pass --header or --no-header"
    )


def _repeats(column: Column) -> bool:
    below = column.labels[1:]
    return len(np.unique(below)) < len(below)
