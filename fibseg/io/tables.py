"""CSV as spreadsheets save it and as they can safely open it, and users' text as file names."""

import csv
import io
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile, islice
from numbers import Integral, Real
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from fibseg._base.errors import InputError, unreadable, warn
from fibseg._base.notes import Kind
from fibseg.io.atomic import staged_file

MAX_TABLE_BYTES = 200 * 2**20

_SNIFFED_ROWS, _SNIFFED_LENGTH = 100, 1000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class TableRow(NamedTuple):
    line: int  # in the file, from 1
    cells: list[str]


def read_rows(path: str | os.PathLike[str]) -> list[TableRow]:
    """Return a table's rows, the header too if it has one, as stripped text.

    Cells may be parted by commas, semicolons, tabs or spaces. Title rows above the table, empty
    rows, ``#`` comment lines, a last row of totals and columns left empty at the right are dropped.
    """
    try:
        if Path(path).stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"is past the limit of {MAX_TABLE_BYTES >> 20} MB for a table",
                about=path,
                kind=Kind.TOO_LARGE,
            )
        # Other encodings differ only in labels, which stay distinct when escaped.
        text = Path(path).read_text("utf-8-sig", "backslashreplace")
        if "\0" in text:
            raise InputError(
                "is not a text table",
                about=path,
                way_out="save it as CSV (UTF-8)",
                kind=Kind.UNREADABLE,
            )
        mark = _delimiter(text)
        reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True, strict=True)
        rows = [
            TableRow(reader.line_num, cells)
            for raw in reader
            if any(cells := list(map(str.strip, raw))) and not re.match(r"#\s\S", mark.join(raw))
        ]
    except OSError as error:
        raise unreadable(path, error) from error
    except csv.Error as error:
        raise InputError(
            f"is not valid CSV ({error})",
            about=path,
            way_out="check its quotes",
            kind=Kind.UNREADABLE,
        ) from error
    starts = Counter(row.cells[0] for row in rows)  # a label comes again, a title or total does not
    usual = median_high([len(row.cells) for row in rows] or [0])
    has_columns = any(any(row.cells[1:]) for row in rows)

    def is_title(row: TableRow) -> bool:
        first, *rest = row.cells
        # R writes a header one cell short, above row names.
        narrow = len(row.cells) < usual - 1 or (has_columns and not any(rest))
        return narrow and starts[first] == 1 and not _NUMBER.fullmatch(first)

    rows = list(dropwhile(is_title, rows))
    if len(rows) > 2 and _TOTAL.fullmatch(last := rows[-1].cells[0]) and starts[last] == 1:
        warn(
            Kind.LEFT_OUT,
            f"row {rows.pop().line} holds totals, and was left out",
            about=Path(path).name,
        )
    width = max((n for row in rows for n, cell in enumerate(row.cells, 1) if cell), default=0)
    return [TableRow(line, cells[:width]) for line, cells in rows]


def _delimiter(text: str) -> str:
    """Return the delimiter of most rows. Each is sniffed alone, since titles have other marks."""
    sniffer, votes = csv.Sniffer(), Counter[str]()
    sniffer.preferred = list("\t;, ")  # commas come late, because they may be decimal marks
    lines = list(islice(filter(str.strip, io.StringIO(text)), _SNIFFED_ROWS))
    for line in lines:
        # Labels hold spaces too, so spaces count only between numbers.
        spaced = sum(bool(_NUMBER.fullmatch(word)) for word in line.split(maxsplit=20)) > 1
        with suppress(csv.Error):
            votes[sniffer.sniff(line[:_SNIFFED_LENGTH], "\t;," + " " * spaced).delimiter] += 1
    return next((mark for mark in sniffer.preferred if 2 * votes[mark] >= len(lines)), ",")


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Iterable[object]]
) -> None:
    """Write CSV in UTF-8. None and NaN become empty cells, and text never becomes a formula."""
    with (
        staged_file(path) as scratch,
        # A file name that is not valid Unicode may be among the cells.
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):  # first, since most cells are, and asking Real is slow
        return "" if math.isnan(value) else f"{value:.7g}"
    if isinstance(value, int | Integral):
        return value
    if isinstance(value, Real):
        return _cell(float(value))
    # The csv module would leave a lone carriage return unquoted.
    text = "" if value is None else re.sub(r"\r\n?", "\n", str(value))
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return "'" + text if formula else text


def safe_file_name(text: str) -> str:
    """Return a name that is one plain file on any system. Different texts may give the same."""
    name = re.sub(r"[^\w.+-]+", "_", unicodedata.normalize("NFC", text)).strip("._-+")
    name = name.encode()[:100].decode(errors="ignore").rstrip(".")
    return f"_{name}" if _DEVICE.match(name) else name or "unnamed"
