"""Partitions and data tables, an object a row: CSV, NumPy and MATLAB files."""

import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg.io._cells import Column, decimal_mark, has_header, is_number
from fibseg.io.tables import Row, read_rows

MAX_CELLS = 100_000_000

_TRUTH = re.compile(r"(ground|true)?[ _.-]?(truth|label|class|target)s?", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"|#|unnamed: 0|no\.?|nr\.?|(\w+[ _.])?(id|index|name)|object|fiber|row|sample", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class ObjectTable:
    """Attributes to generate from if ``is_data``, else partitions with -1 for no label."""

    values: np.ndarray
    names: list[str]
    is_data: bool
    truth: np.ndarray | None = None
    truth_name: str = ""


def load_table(
    path: str | os.PathLike[str],
    *,
    is_data: bool | None = None,
    header: bool | None = None,
    truth: str | None = None,
) -> ObjectTable:
    """Read a table. Unless told, it is data if it holds fractions, and else partitions.

    ``truth`` names the column of true classes, if that is not called label, class or the like.
    """
    path = Path(path)
    if path.suffix.lower() in (".npy", ".mat"):
        if truth is not None:
            raise InputError(f"{path}: has no named columns; give the truth as a file")
        table = _from_array(path, _load_array(path), is_data)
    else:
        table = _from_text(path, is_data, header, truth)
    count, width = table.values.shape
    if count < 2:
        raise InputError(f"{path}: holds fewer than 2 objects; give each object a row")
    if width > count and not table.is_data:
        warn(f"{path}: read as {width} partitions of {count} objects; each object must be a row")
    return table


def names_truth(name: str) -> bool:
    return bool(_TRUTH.fullmatch(name))


def load_labels(path: str | os.PathLike[str], *, header: bool | None = None) -> np.ndarray:
    """Read one partition: a table's only column, or the one called label, class or the like."""
    table = load_table(path, is_data=False, header=header)
    if table.truth is not None:
        return table.truth
    if table.values.shape[1] > 1:
        raise InputError(f"{path}: has several columns; call the one with the classes 'label'")
    return table.values[:, 0]


def _load_array(path: Path) -> np.ndarray:
    array: Any
    try:
        if path.suffix.lower() == ".npy":
            array = np.lib.format.open_memmap(path, "r")
        else:
            with path.open("rb") as stream:
                array = loadmat(stream, variable_names=["EM"])["EM"]
    except KeyError:
        raise InputError(f"{path}: has no variable EM; save the partitions under it") from None
    except NotImplementedError:
        raise InputError(f"{path}: is a MATLAB 7.3 file; save it again with -v7") from None
    except (OSError, ValueError, TypeError, IndexError, MatReadError, zlib.error) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path}: cannot be read ({cause}); check the path") from error
        raise InputError(f"{path}: holds no plain array ({error}); save it again") from error
    if array.dtype.kind not in "biufU" or array.ndim not in (1, 2) or 0 in array.shape:
        raise InputError(
            f"{path}: holds {array.dtype} of shape {array.shape}; "
            "save a matrix of numbers, an object a row"
        )
    if np.prod(array.shape) > MAX_CELLS:
        raise InputError(f"{path}: is past the limit of {MAX_CELLS:,} values; take a sample")
    return array.toarray() if sparse.issparse(array) else np.array(array).reshape(len(array), -1)


def _from_array(path: Path, array: np.ndarray, is_data: bool | None) -> ObjectTable:
    names = [f"column {number + 1}" for number in range(array.shape[1])]
    if array.dtype.kind == "U":
        columns = [Column(cells, ".") for cells in array.T.tolist()]
        rows = [Row(line + 1, []) for line in range(len(array))]
        return _from_columns(path, list(zip(names, columns, strict=True)), rows, is_data)
    if _holds_data(path, array, is_data):
        if not np.isfinite(array).all():
            row, column = np.argwhere(~np.isfinite(array))[0] + 1
            raise InputError(f"{path}: row {row}, column {column} has no value; fill it in")
        return ObjectTable(array.astype(float), names, True)
    partitions = np.full(array.shape, -1)
    for labels, values in zip(partitions.T, array.T, strict=True):
        given = np.isfinite(values) & (values != -1)
        labels[given] = np.unique(values[given], return_inverse=True)[1]
    return ObjectTable(partitions, names, False)


def _holds_data(path: Path, numbers: np.ndarray, is_data: bool | None) -> bool:
    fractions = numbers[np.isfinite(numbers) & (np.floor(numbers) != numbers)]
    if len(fractions) and is_data is False:
        raise InputError(f"{path}: {fractions[0]:g} is no label; labels are whole numbers or text")
    return bool(is_data or len(fractions))


def _from_text(
    path: Path, is_data: bool | None, header: bool | None, truth: str | None
) -> ObjectTable:
    report("Reading the table")
    rows = read_rows(path)
    if len(rows) < 2:
        raise InputError(f"{path}: holds fewer than 2 objects; give each object a row")
    if len(rows[0].cells) == len(rows[1].cells) - 1 and not any(map(is_number, rows[0].cells)):
        rows[0].cells.insert(0, "")  # R writes no name above its row names
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            raise InputError(
                f"{path}: row {row.line} has {len(row.cells)} cells and row {rows[0].line} has "
                f"{width}; complete or remove it"
            )
    decimal, doubtful = decimal_mark({cell for row in rows for cell in row.cells})
    if doubtful:
        raise InputError(
            f"{path}: the comma in {doubtful!r} may mark decimals or thousands; "
            "write the numbers with a decimal point and no grouping"
        )
    names = [f"column {number + 1}" for number in range(width)]
    if has_header(path, rows, decimal) if header is None else header:
        names = rows[0].cells
        rows = rows[1:]
        if not any(map(is_number, names)) and header is None:
            rows = [row for row in rows if row.cells != names]  # tables joined end to end
    if len(rows) < 2:
        raise InputError(f"{path}: holds fewer than 2 objects; give each object a row")
    cells = zip(*(row.cells for row in rows), strict=True)
    columns = [(name, Column(column, decimal)) for name, column in zip(names, cells, strict=True)]
    return _from_columns(path, columns, rows, is_data, truth)


def _from_columns(
    path: Path,
    columns: list[tuple[str, Column]],
    rows: list[Row],
    is_data: bool | None,
    truth: str | None = None,
) -> ObjectTable:
    columns = [
        (name, column)
        for name, column in columns
        if not (_IDENTIFIER.fullmatch(name) and column.all_distinct)
        and (column.is_text.any() or not np.isnan(column.numbers).all())
    ]
    truth_name, classes = _take_truth(path, columns, truth)
    numbers = [column.numbers for _, column in columns if not column.mostly_text]
    told, is_data = is_data is not None, _holds_data(path, np.array(numbers), is_data)
    if truth_name and numbers and not told and not is_data:
        warn(
            f"{path}: its whole numbers were read as partitions; "
            "if they are attributes, pass --data (--partitions if they are not)"
        )
    kept = {}
    for place, (name, column) in enumerate(columns):
        if is_data and column.mostly_text:
            warn(f"{path}: {name!r} holds text and was left out")
        elif not is_data and column.all_distinct and place == 0 and len(rows) > 10:
            warn(f"{path}: {name!r} gives each object a label of its own and was left out")
        else:
            kept[place] = (_numbers if is_data else _labels)(path, name, column, rows)
    if not kept:
        raise InputError(f"{path}: has no column of {'numbers' if is_data else 'labels'}")
    values = np.column_stack(list(kept.values()))
    if not is_data and len(bare := np.flatnonzero((values < 0).all(axis=1))):
        warn(f"{path}: row {rows[bare[0]].line} has no label at all, but counts as an object")
    names = [columns[place][0] or f"column {place + 1}" for place in kept]
    return ObjectTable(values, names, is_data, classes, truth_name)


def _take_truth(
    path: Path, columns: list[tuple[str, Column]], truth: str | None
) -> tuple[str, np.ndarray | None]:
    """Remove the column of true classes from the list, and return its name and labels."""
    names = [name for name, _ in columns]
    if truth is None:
        places = [place for place, name in enumerate(names) if names_truth(name)]
        if len(places) != 1 or len(columns) == 1:
            return "", None
    else:
        places = [place for place, name in enumerate(names) if name.casefold() == truth.casefold()]
        if len(places) != 1:
            raise InputError(
                f"{path}: the truth {truth!r} is no file, nor one of the columns "
                f"{', '.join(names[:20])}"
            )
    name, column = columns.pop(places[0])
    # In a truth, -1 is a class as often as it is a gap: two classes are often coded -1 and 1.
    if set(column.numbers) == {-1, 1}:
        return name, column.labels + 1
    return name, column.labels


def _labels(path: Path, name: str, column: Column, rows: list[Row]) -> np.ndarray:
    if column.is_text.any() and not column.mostly_text:
        first = column.is_text.argmax()
        warn(
            f"{path}: row {rows[first].line}: {column.cells[first]!r} is text among the numbers "
            f"of {name!r}, and counts as a cluster of its own"
        )
    if column.mixes_spellings:
        warn(f"{path}: in {name!r}, labels that differ only in case or spacing count as one")
    if column.labels.max() == 0:
        warn(f"{path}: {name!r} has one label only; remove it if it is no partition")
    return column.labels


def _numbers(path: Path, name: str, column: Column, rows: list[Row]) -> np.ndarray:
    if len(faults := np.flatnonzero(~np.isfinite(column.numbers))):
        raise InputError(
            f"{path}: row {rows[faults[0]].line}: {name!r} is {column.cells[faults[0]]!r}, "
            "not a number; fill it in or remove the row"
        )
    return column.numbers
