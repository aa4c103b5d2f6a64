"""The cells of a partitions or data table, as labels and as numbers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."}


@dataclass(frozen=True, eq=False)
class CellColumn:
    """Each of the ``cells`` is a number, a word in one spelling, or missing (NaN and "")."""

    cells: np.ndarray
    numbers: np.ndarray
    words: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "CellColumn":
        return CellColumn(self.cells[rows], self.numbers[rows], self.words[rows])

    @cached_property
    def is_text(self) -> np.ndarray:
        return np.asarray(self.words != "")

    @cached_property
    def labels(self) -> np.ndarray:
        """Labels from 0, and -1 where there is none."""
        numbers = np.where(self.numbers == -1, np.nan, self.numbers)
        keys = np.where(self.is_text, self.words, numbers) if self.is_text.any() else numbers
        return np.asarray(pd.factorize(keys)[0])

    @property
    def mostly_text(self) -> bool:
        return bool(self.is_text.sum() > np.isfinite(self.numbers).sum())


def parse_columns(path: Path, table: np.ndarray) -> list[CellColumn]:
    """Read a matrix of text, with the decimal mark under which most of its cells are numbers."""
    index, distinct = pd.factorize(table.ravel())
    text = pd.Series(distinct, dtype=object).str.normalize("NFKC").str.replace("−", "-")
    by_point, by_comma = _numbers(text, ".", ","), _numbers(text, ",", ".")
    doubtful = text[by_point.notna() & text.str.contains(",")]
    if len(doubtful) and by_point.isna().equals(by_comma.isna()):
        raise InputError(
            f"the comma in {doubtful.iloc[0]!r} may mark decimals or thousands",
            about=path,
            way_out="write the numbers with a decimal point and no grouping",
            kind=Kind.UNREADABLE,
        )
    numbers = max(by_point, by_comma, key=pd.Series.count)
    words = text.where(numbers.isna(), "").str.casefold().str.split().str.join(" ")
    parts = distinct, numbers.to_numpy(), words.mask(words.isin(_MISSING), "").to_numpy(object)
    return [CellColumn(*parts)[rows] for rows in index.reshape(table.shape).T]


def _numbers(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    # read_csv drops a thousands mark wherever it stands, and would read 1,5 as 15.
    mark = f"[{thousands} '’]"
    whole = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+|\d*"
    valid = text.str.fullmatch(rf"[-+]?(?=[.,]?\d)({whole})([{decimal}]\d*)?([eE][-+]?\d+)?")
    plain = text.where(valid, "nan").str.replace(mark, "", regex=True)
    return plain.str.replace(",", ".").astype(float)


def has_header(columns: list[CellColumn]) -> bool | None:
    """Tell whether the first row names the columns, or None if it may also be an object.

    csv.Sniffer goes by types, but labels may be text too: a label comes again, and a name does not.
    """
    first = [column.cells[0] for column in columns]
    below = np.any([c.cells != c.cells[0] for c in columns], axis=0)  # a header may be repeated
    if any(
        c.is_text[0] and not c.is_text[below].any() and np.isfinite(c.numbers).any()
        for c in columns
    ):
        return True
    numeric = not any(column.is_text[0] for column in columns)
    # In a column of names or measurements every value is new, which tells nothing.
    telling = [
        c.labels
        for c in columns
        if (numeric or c.is_text[0]) and pd.Index(c.labels[1:]).has_duplicates
    ]
    is_new = [labels[0] >= 0 and labels[0] not in labels[1:] for labels in telling]
    like_names = all(is_new) and len(set(first)) == len(first)
    named = list(filter(None, first))
    if len(named) > 1 and any(named == [str(n + a) for n in range(len(named))] for a in (0, 1)):
        return not first[0] or (any(is_new) and len(below) > 20) or None  # as pandas names columns
    if numeric:
        return None if like_names and len(is_new) > 2 else False
    if 2 * sum(is_new) <= len(is_new):
        return False
    return (like_names and all(np.isnan(column.numbers[0]) for column in columns)) or None
