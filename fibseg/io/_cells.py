"""The cells of a partitions or data table, as labels and as numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fibseg._base.errors import MissingFact
from fibseg.io.tables import Row

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."}
# pandas drops a thousands mark wherever it stands, and would read 1,5 as 15.
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group}\s'’]\d{{3}})+([{decimal}]\d*)?")
    for decimal, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_number(cell: str) -> bool:
    return not is_missing(cell) and any(to_number(cell, mark) is not None for mark in ".,")


def to_number(cell: str, decimal: str) -> float | None:
    """Return the cell's value, NaN if it is missing, or None if it is text."""
    cell = cell.replace("−", "-")
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^-\d{decimal}]", "", cell)
    if is_missing(cell):
        return np.nan
    if "_" in cell or (decimal == "," and "." in cell):  # float() would take both
        return None
    try:
        return float(cell.replace(decimal, "."))
    except ValueError:
        return None


def decimal_mark(cells: Iterable[str]) -> tuple[str, str | None]:
    """Return the mark under which most cells are numbers, and a cell that stays in doubt."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    by_point, by_comma = ({c for c in marked if to_number(c, mark) is not None} for mark in ".,")
    doubtful = [cell for cell in by_point if "," in cell] if by_point == by_comma else []
    return "," if len(by_comma) > len(by_point) else ".", min(doubtful, default=None)


class Column:
    """A column as numbers (NaN for text), and as labels from 0 (-1 where there is none)."""

    def __init__(self, cells: Sequence[str], decimal: str) -> None:
        index, distinct = pd.factorize(np.array(cells, object))
        values = [to_number(cell, decimal) for cell in distinct]
        texts = np.array([value is None for value in values], bool)
        numbers = np.array(values, float)
        keys = np.where(numbers == -1, np.nan, numbers).astype(object)
        keys[texts] = [_folded(text) for text in distinct[texts]]
        self.cells = cells
        self.is_text, self.numbers = texts[index], numbers[index]
        self.labels = pd.factorize(keys)[0][index]
        self.mixes_spellings = len(set(keys[texts])) < texts.sum()

    @property
    def mostly_text(self) -> bool:
        return self.is_text.sum() > np.isfinite(self.numbers).sum()

    @property
    def all_distinct(self) -> bool:
        return pd.Index(self.labels).is_unique


def _folded(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def has_header(path: Path, rows: list[Row], decimal: str) -> bool:
    """Tell whether the first row names the columns, and ask where it may also be an object.

    Labels may be text, so the types alone cannot tell: a label comes again, and a name does not.
    """
    first = rows[0].cells
    below = [row.cells for row in rows[1 :: 1 + len(rows) // 5000]]
    columns = [Column(cells, decimal) for cells in zip(first, *below, strict=True)]
    # Tables that were joined end to end repeat their header.
    others = np.flatnonzero([False, *(cells != first for cells in below)])
    for column in columns:
        only_numbers = (
            not column.is_text[others].any() and np.isfinite(column.numbers[others]).any()
        )
        if column.is_text[0] and only_numbers:
            return True
    named = [cell for cell in first if cell]
    numeric = all(map(is_number, named))
    # In a column of names or measurements every value is new, which tells nothing.
    is_new = [
        column.labels[0] >= 0 and column.labels[0] not in column.labels[1:]
        for column in columns
        if (numeric or column.is_text[0]) and not pd.Index(column.labels[1:]).is_unique
    ]
    like_names = all(is_new) and len(set(first)) == len(first)
    counting = [[str(start + n) for n in range(len(named))] for start in (0, 1)]
    if len(named) > 1 and named in counting:  # as pandas names columns
        if not first[0] or (any(is_new) and len(rows) > 20):
            return True
    elif numeric:
        if not (like_names and len(is_new) > 2):
            return False
    elif 2 * sum(is_new) <= len(is_new):
        return False
    elif like_names and not any(map(is_number, first)):
        return True
    raise MissingFact(
        f"{path}: row {rows[0].line} may be a header or an object; give each column a name of "
        "its own, or pass --header or --no-header",
        f"Does row {rows[0].line} of {path.name} name the columns?",
        {"It names the columns": {"header": True}, "It is an object": {"header": False}},
    )
