"""Partitions and data tables, an object a row: CSV, NumPy and MATLAB files."""

import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from fibseg._base.errors import InputError, MissingFact, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.settings import Settings
from fibseg.data.identifiers import are_whole, is_identifier, is_named_id, may_be_identifier
from fibseg.io._cells import CellColumn, has_header, parse_columns
from fibseg.io._table_kind import are_partitions
from fibseg.io.tables import read_rows

MAX_CELLS = 100_000_000
EMPTY_CELL_ANSWERS = {"Leave such rows out": {"missing": "drop"}, "Fill them": {"missing": "fill"}}

_TRUTH = re.compile(r"(ground|true)?[ _.-]?(truth|label|class|target)s?", re.IGNORECASE)
_FORMULA_ERROR = re.compile(
    r"#(div/0|value|ref|name|num|null|spill|calc|wert|bezug|zahl)[!?]|err:\d+"
)
_INFINITE = re.compile(r"[-+]?(inf|infinity|∞)")
_PADDED = re.compile(r"0\d+")


class TableFacts(Settings):
    """What the user has said about a table. None leaves a fact to be found out."""

    is_data: bool | None = None
    header: bool | None = None
    truth: str | None = None  # the column of true classes, if it is not called label or the like
    identifiers: tuple[str, ...] = ()
    measurements: tuple[str, ...] = ()  # columns that are no identifiers, whatever they look like
    missing: Literal["refuse", "drop", "fill"] = "refuse"


@dataclass(frozen=True, eq=False)
class ObjectTable:
    """Attributes to generate from if ``is_data``, else partitions with -1 for no label."""

    values: np.ndarray
    names: list[str]
    is_data: bool
    truth: np.ndarray | None = None
    truth_name: str = ""
    identifiers: dict[str, Sequence[object]] = field(default_factory=dict)


_Columns = list[tuple[str, CellColumn]]


def load_table(path: str | os.PathLike[str], **known: Any) -> ObjectTable:
    """Read a table, given the fields of `TableFacts` that are known.

    It is data if it holds fractions, and partitions if its whole numbers plainly are labels.
    Whatever could be read in two ways raises `MissingFact`.
    """
    path, facts = Path(path), TableFacts(**known)
    suffix = path.suffix.lower()
    if suffix in (".npy", ".mat"):
        if facts.truth is not None:
            raise InputError(
                "has no named columns",
                about=path,
                way_out="give the truth as a file",
                kind=Kind.UNREADABLE,
            )
        array = _load_array(path)
        columns = [(f"column {n}", one) for n, one in enumerate(_columns_of(path, array), 1)]
        lines: Sequence[int] = range(1, len(array) + 1)
    else:
        columns, lines = _read_columns(path, facts.header)
    if len(lines) < 2:
        raise InputError(
            "holds fewer than 2 objects",
            about=path,
            way_out="give each object a row",
            kind=Kind.UNREADABLE,
        )
    columns = [(name, c) for name, c in columns if c.is_text.any() or not np.isnan(c.numbers).all()]
    _refuse_units_and_errors(path, columns, lines)
    truth_name, classes = _take_truth(path, columns, facts.truth)
    identifiers = _take_identifiers(path, columns, facts)
    if not columns and classes is not None:  # the classes are the table's one partition
        return ObjectTable(classes[:, None], [truth_name], False, identifiers=identifiers)
    # A MATLAB file's variable EM holds partitions by its name.
    is_data = _holds_data(path, columns, facts.is_data, bool(truth_name), named=suffix == ".mat")
    if is_data:
        identifiers |= _take_further_identifiers(path, columns, facts)
        numeric = [column.numbers[0] for _, column in columns if not column.mostly_text]
        if facts.missing == "refuse" and len(numeric) > 1 and np.isnan(numeric).all():
            found = f"row {lines[0]} has no number, and may hold units"
            raise MissingFact(
                found,
                f"In {path.name}, {found}. Is it an object? If not, remove it.",
                {"It is an object; leave it out": {"missing": "drop"}},
                about=path,
                way_out="remove it, or pass --missing drop if it is an object",
            )
    kept = {}
    for place, (name, column) in enumerate(columns):
        if column.mostly_text and (is_data or (column.labels.max() == 0 and len(columns) > 1)):
            warn(Kind.LEFT_OUT, f"{name!r} holds text and was left out", about=path.name)
        else:
            kept[place] = (_numbers if is_data else _labels)(path, name, column, lines, facts)
    if not kept:
        raise InputError(
            f"has no column of {'numbers' if is_data else 'labels'}",
            about=path,
            kind=Kind.UNREADABLE,
        )
    values = np.column_stack(list(kept.values()))
    names = [columns[place][0] or f"column {place + 1}" for place in kept]
    if not is_data:
        if facts.is_data is None and not any(
            c.is_text[0] or np.isfinite(c.numbers[0]) for _, c in columns
        ):
            raise MissingFact(
                f"row {lines[0]} has no label, and may hold units",
                f"Row {lines[0]} of {path.name} has no label. Is it an object? If not, remove it.",
                {"It is an object": {"is_data": False}},
                about=path,
                way_out="remove it, or pass --partitions if it is an object",
            )
        _check_rows(path, values, names, lines, told=facts.is_data is not None)
    return ObjectTable(values, names, is_data, classes, truth_name, identifiers)


def names_truth(name: str) -> bool:
    return bool(_TRUTH.fullmatch(name))


def load_labels(path: str | os.PathLike[str], like: ObjectTable | None = None) -> np.ndarray:
    """Read one partition: a table's only column, or the one called label, class or the like.

    If it shares an identifier with the table ``like``, the labels come in that table's order.
    """
    table = load_table(path, is_data=False)
    if table.truth is None and table.values.shape[1] > 1:
        raise InputError(
            "has several columns",
            about=path,
            way_out="call the one with the classes 'label'",
            kind=Kind.UNREADABLE,
        )
    labels = table.values[:, 0] if table.truth is None else table.truth
    ours = {name.casefold(): cells for name, cells in table.identifiers.items()}
    for name, theirs in like.identifiers.items() if like else ():
        by_name = dict(zip(ours.get(name.casefold(), ()), labels.tolist(), strict=False))
        if len(by_name) == len(labels):
            if absent := [one for one in theirs if one not in by_name]:
                raise InputError(
                    f"has no row whose {name!r} is {absent[0]}",
                    about=path,
                    way_out="add it",
                    kind=Kind.UNREADABLE,
                )
            return np.array([by_name[one] for one in theirs])
    return labels


def _load_array(path: Path) -> np.ndarray:
    array: Any
    try:
        if path.suffix.lower() == ".npy":
            array = np.lib.format.open_memmap(path, "r")
        else:
            with path.open("rb") as stream:
                array = loadmat(stream, variable_names=["EM"])["EM"]
    except KeyError:
        raise InputError(
            "has no variable EM",
            about=path,
            way_out="save the partitions under it",
            kind=Kind.UNREADABLE,
        ) from None
    except NotImplementedError:
        raise InputError(
            "is a MATLAB 7.3 file",
            about=path,
            way_out="save it again with -v7",
            kind=Kind.UNREADABLE,
        ) from None
    except (OSError, ValueError, TypeError, IndexError, MatReadError, zlib.error) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(
                f"cannot be read ({cause})",
                about=path,
                way_out="check the path",
                kind=Kind.UNREADABLE,
            ) from error
        raise InputError(
            f"holds no plain array ({error})",
            about=path,
            way_out="save it again",
            kind=Kind.UNREADABLE,
        ) from error
    if array.dtype.kind not in "biufU" or array.ndim not in (1, 2) or 0 in array.shape:
        raise InputError(
            f"holds {array.dtype} of shape {array.shape}",
            about=path,
            way_out="save a matrix of numbers, an object a row",
            kind=Kind.UNREADABLE,
        )
    if np.prod(array.shape) > MAX_CELLS:
        raise InputError(
            f"is past the limit of {MAX_CELLS:,} values",
            about=path,
            way_out="take a sample",
            kind=Kind.TOO_LARGE,
        )
    return array.toarray() if sparse.issparse(array) else np.array(array).reshape(len(array), -1)


def _columns_of(path: Path, array: np.ndarray) -> list[CellColumn]:
    if array.dtype.kind == "U":
        return parse_columns(path, array.astype(object))
    no_words = np.full(len(array), "", object)
    return [
        CellColumn(numbers.astype(np.int64) if are_whole(numbers) else numbers, numbers, no_words)
        for numbers in array.T.astype(float)
    ]


def _read_columns(path: Path, header: bool | None) -> tuple[_Columns, list[int]]:
    """Return a text table's columns with their names, and each object's line in the file."""
    report("Reading the table")
    rows = read_rows(path)
    if len(rows) < 2:
        return [], []
    first = rows[0].cells
    if len(first) == len(rows[1].cells) - 1 and all(cell[:1].isalpha() for cell in first):
        first.insert(0, "")  # R writes no name above its row names
    for line, cells in rows:
        if len(cells) != len(first):
            raise InputError(
                f"row {line} has {len(cells)} cells and row {rows[0].line} has {len(first)}",
                about=path,
                way_out="complete or remove it",
                kind=Kind.UNREADABLE,
            )
    columns = parse_columns(path, np.array([row.cells for row in rows], object))
    is_named = has_header(columns) if header is None else header
    if is_named is None:
        raise MissingFact(
            f"row {rows[0].line} may be a header or an object",
            f"Does row {rows[0].line} of {path.name} name the columns?",
            {"It names the columns": {"header": True}, "It is an object": {"header": False}},
            about=path,
            way_out="give each column a name of its own, or pass --header or --no-header",
        )
    names = first if is_named else [f"column {n + 1}" for n in range(len(first))]
    objects = np.arange(int(is_named), len(rows))
    if is_named and header is None and all(np.isnan(column.numbers[0]) for column in columns):
        objects = objects[[rows[n].cells != first for n in objects]]  # tables joined end to end
    named = [(name, column[objects]) for name, column in zip(names, columns, strict=True)]
    return named, [rows[n].line for n in objects]


def _refuse_units_and_errors(path: Path, columns: _Columns, lines: Sequence[int]) -> None:
    """Stop at text that would otherwise pass for an object or a cluster."""
    for name, column in columns:
        faults = {word for word in set(column.words) if _FORMULA_ERROR.fullmatch(word)}
        if not column.mostly_text:  # among words, inf may stand for inferior
            faults |= {word for word in set(column.words) if _INFINITE.fullmatch(word)}
        if len(rows := np.flatnonzero(np.isin(column.words, [*faults]) | np.isinf(column.numbers))):
            raise InputError(
                f"row {lines[rows[0]]}: {name!r} is {str(column.cells[rows[0]])!r}, the result of "
                "a failed calculation",
                about=path,
                way_out="correct it, or empty the cell",
                kind=Kind.UNREADABLE,
            )
    numeric = [column for _, column in columns if not column.mostly_text]
    is_bare = all(np.isnan(column.numbers[0]) for column in numeric)
    if is_bare and any(c.is_text[0] and c.words[0] not in c.words[1:] for c in numeric):
        raise InputError(
            f"row {lines[0]} has text where the other rows have numbers, such as units or a "
            "second header",
            about=path,
            way_out="remove the row",
            kind=Kind.UNREADABLE,
        )


def _holds_data(
    path: Path, columns: _Columns, told: bool | None, has_truth: bool, *, named: bool
) -> bool:
    numeric = [(name, column.numbers) for name, column in columns if not column.mostly_text]
    if told or not numeric:
        return bool(told)
    numbers = np.column_stack([values for _, values in numeric])
    fractions = numbers[np.isfinite(numbers) & (np.floor(numbers) != numbers)]
    if len(fractions) and told is False:
        raise InputError(
            f"{fractions[0]:g} is no label; labels are whole numbers or text",
            about=path,
            kind=Kind.UNREADABLE,
        )
    if len(fractions) or told is False or named:
        return bool(len(fractions))
    if are_partitions(numbers, [name for name, _ in numeric], has_truth=has_truth):
        return False
    raise MissingFact(
        "its whole numbers may be measurements or the labels of partitions",
        f"Are the whole numbers in {path.name} measurements, or the labels of clusters?",
        {"Measurements": {"is_data": True}, "Labels": {"is_data": False}},
        about=path,
        way_out="pass --data or --partitions",
    )


def _take_truth(path: Path, columns: _Columns, truth: str | None) -> tuple[str, np.ndarray | None]:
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
                f"the truth {truth!r} is no file, nor one of the columns {', '.join(names[:20])}",
                about=path,
            )
    name, column = columns.pop(places[0])
    # In a truth, -1 is a class as often as it is a gap: two classes are often coded -1 and 1.
    if set(column.numbers) == {-1, 1}:
        return name, column.labels + 1
    return name, column.labels


def _take_identifiers(
    path: Path, columns: _Columns, facts: TableFacts
) -> dict[str, Sequence[object]]:
    """Remove the columns that name the objects from the list, and return their cells."""
    names = [name for name, _ in columns]
    for name in (*facts.identifiers, *facts.measurements):
        if not _among(name, names):
            raise InputError(f"{name!r} is none of the columns {', '.join(names[:20])}", about=path)

    def names_objects(name: str, column: CellColumn) -> bool:
        if _among(name, (*facts.identifiers, *facts.measurements)):
            return _among(name, facts.identifiers)
        numbers = None if column.mostly_text else column.numbers
        if is_identifier(name, numbers, distinct=_all_distinct(column)):
            return True
        padded = any(_PADDED.fullmatch(str(cell)) for cell in column.cells[:100])
        coded = padded or (numbers is None and len(column.cells) > 10)
        return coded and _all_distinct(column)

    return _take(columns, [names_objects(name, column) for name, column in columns])


def _take_further_identifiers(
    path: Path, columns: _Columns, facts: TableFacts
) -> dict[str, Sequence[object]]:
    """Do the same for those that only data can have, since a partition may be called run_id."""
    taken = []
    for place, (name, column) in enumerate(columns):
        is_open = not _among(name, facts.measurements)
        named = is_named_id(name) or (column.mostly_text and _all_distinct(column))
        taken.append(is_open and named)
        if is_open and not named and may_be_identifier(column.numbers, is_first=place == 0):
            raise MissingFact(
                f"the column {name!r} may name the objects or measure them",
                f"Does the column {name!r} of {path.name} name the objects, or measure them?",
                {
                    "It names them": {"identifiers": (*facts.identifiers, name)},
                    "It measures them": {"measurements": (*facts.measurements, name)},
                },
                about=path,
                way_out="pass it to --identifier or to --measurement",
            )
    return _take(columns, taken)


def _take(columns: _Columns, chosen: list[bool]) -> dict[str, Sequence[object]]:
    taken: dict[str, Sequence[object]] = {}
    for name, column in (pair for pair, take in zip(columns, chosen, strict=True) if take):
        title = name or "id"
        taken[f"{title} {len(taken) + 1}" if title in taken else title] = column.cells.tolist()
    columns[:] = [pair for pair, take in zip(columns, chosen, strict=True) if not take]
    return taken


def _all_distinct(column: CellColumn) -> bool:
    return len(np.unique(column.labels)) == len(column.labels)


def _among(name: str, names: Sequence[str]) -> bool:
    return name.casefold() in map(str.casefold, names)


def _labels(
    path: Path, name: str, column: CellColumn, lines: Sequence[int], facts: TableFacts
) -> np.ndarray:
    words = column.is_text
    if words.any() and not column.mostly_text and facts.is_data is None:
        first = int(words.argmax())
        word = str(column.cells[first])
        found = f"row {lines[first]}: {word!r} is text among the numbers of {name!r}"
        raise MissingFact(
            found,
            f"In {path.name}, {found}. Does it name a cluster? If not, correct the file.",
            {"It names a cluster": {"is_data": False}},
            about=path,
            way_out="correct it, or pass --partitions if it names a cluster",
        )
    if len(set(column.words[words])) < len(set(column.cells[words])):
        warn(
            Kind.INTERPRETED,
            f"in {name!r}, labels that differ only in case or spacing count as one",
            about=path.name,
        )
    return column.labels


def _numbers(
    path: Path, name: str, column: CellColumn, lines: Sequence[int], facts: TableFacts
) -> np.ndarray:
    if len(faults := np.flatnonzero(column.is_text)):
        raise InputError(
            f"row {lines[faults[0]]}: {name!r} is {str(column.cells[faults[0]])!r}, not a number",
            about=path,
            way_out="correct it, or empty the cell",
            kind=Kind.UNREADABLE,
        )
    if facts.missing == "refuse" and len(empty := np.flatnonzero(np.isnan(column.numbers))):
        found = f"row {lines[empty[0]]}: {name!r} is empty"
        raise MissingFact(
            found,
            f"In {path.name}, {found}. What should happen to empty cells?",
            EMPTY_CELL_ANSWERS,
            about=path,
            way_out="pass --missing drop to leave such rows out, or --missing fill",
        )
    return column.numbers


def _check_rows(
    path: Path, partitions: np.ndarray, names: list[str], lines: Sequence[int], *, told: bool
) -> None:
    count, width = partitions.shape
    reading = f"{width:,} partitions of {count:,} objects"
    if width > count and not told and names[0].startswith("column "):
        if width > 3 * count:
            raise MissingFact(
                f"reads as {reading}",
                f"Does {path.name} hold {reading}? If its rows are the partitions, transpose it.",
                {"Each row is an object": {"is_data": False}},
                about=path,
                way_out="give each object a row, or pass --partitions if each has one",
            )
        warn(
            Kind.INTERPRETED, f"was read as {reading}, since each object is a row", about=path.name
        )
    for name in np.array(names)[partitions.max(axis=0) == 0][:1].tolist():
        warn(Kind.INTERPRETED, f"{name!r} counts as a partition with one cluster", about=path.name)
    if len(bare := np.flatnonzero((partitions < 0).all(axis=1))):
        warn(
            Kind.INTERPRETED,
            f"row {lines[bare[0]]} has no label at all, but counts as an object",
            about=path.name,
        )
