"""BIDS's participants.tsv, as people and spreadsheets write it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fibseg._base.errors import InputError, silenced
from fibseg._base.notes import Kind
from fibseg.io.tables import read_rows

FILE, ID, SESSION = "participants.tsv", "participant_id", "session_id"

_AGE = re.compile(r"age(at(scan|mri|visit))?(in)?(y|yrs?|years?)?")
_YEARS = re.compile(r"(\d{1,3}([.,]\d+)?) ?(\+|y|yrs?|years?)?", re.IGNORECASE)
_OLDEST = 120


def read_participant_rows(file: Path) -> tuple[list[str], dict[int, dict[str, str]]]:
    """Return the columns, and the rows by their lines. A cell of "n/a" is empty."""
    table = read_rows(file)
    header = [_column(cell) for row in table[:1] for cell in row.cells]
    titles = [name for name in header if name]
    if ID not in header or len(set(titles)) < len(titles):
        raise InputError(
            f"needs a column {ID}, and no name twice",
            about=file,
            way_out="correct its first row",
            kind=Kind.UNREADABLE,
        )
    rows = {}
    for line, cells in table[1:]:
        if len(cells) > len(header):
            raise InputError(
                f"row {line} has more cells than the first",
                about=file,
                way_out="correct it",
                kind=Kind.UNREADABLE,
            )
        texts = ("" if cell == "n/a" else cell for cell in cells)
        rows[line] = dict(zip(header, texts, strict=False))
    return titles, rows


def age_column(columns: Iterable[str]) -> str | None:
    """Return the column that holds ages in years, such as ``age`` or ``Age (years)``."""
    return next(
        (name for name in columns if _AGE.fullmatch(re.sub(r"[\W_]", "", name.lower()))), None
    )


def years_of(cell: str) -> float | None:
    """Read an age such as ``61``, ``61,5``, ``061Y`` or BIDS's ``89+``."""
    years = float(match[1].replace(",", ".")) if (match := _YEARS.fullmatch(cell)) else None
    return years if years is not None and years <= _OLDEST else None


def checked_age(age: object) -> float:
    if (years := years_of(str(age))) is None:
        raise InputError(f"age is a number of years from 0 to {_OLDEST}, not {age!r}")
    return years


def listed_age(scan: Path) -> float | None:
    """Return the age that a BIDS dataset lists for the subject of one of its files."""
    folder = next((place for place in scan.parents[:3] if place.name.startswith("sub-")), None)
    if folder is None:
        return None
    visit = scan.relative_to(folder).parts[0].removeprefix("ses-")
    with suppress(InputError), silenced():
        columns, rows = read_participant_rows(folder.with_name(FILE))
        for row in rows.values() if (column := age_column(columns)) else ():
            is_own = row.get(ID, "").removeprefix("sub-") == folder.name.removeprefix("sub-")
            if is_own and row.get(SESSION, "").removeprefix("ses-") in ("", visit):
                return years_of(row.get(column or "", ""))
    return None


def _column(title: str) -> str:
    plain = title.lower().replace(" ", "_")
    return plain if plain in (ID, SESSION) else title
