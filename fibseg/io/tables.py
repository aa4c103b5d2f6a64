"""CSV as spreadsheets save it and as they can safely open it, and users' text as file names."""

import csv
import io
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple

from fibseg._base.errors import InputError, warn
from fibseg.io.atomic import staged_file

MAX_TABLE_BYTES = 200 * 2**20

_SNIFFED_ROWS, _SNIFFED_LENGTH = 100, 1000
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # in the file, from 1
    cells: list[str]


def read_rows(path: str | os.PathLike[str]) -> list[Row]:
    """Return a table's rows, the header too if it has one, as stripped text.

    Cells may be parted by commas, semicolons, tabs or spaces. Title rows above the table, empty
    rows, ``#`` comment lines, a last row of totals and columns left empty at the right are dropped.
    """
    try:
        if Path(path).stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path}: is past the limit of {MAX_TABLE_BYTES >> 20} MB for a table")
        # Other encodings differ only in labels, which stay distinct when escaped.
        text = Path(path).read_text("utf-8-sig", "backslashreplace")
        if "\0" in text:
            raise InputError(f"{path}: is not a text table; save it as CSV (UTF-8)")
        rows = list(_rows(text, _delimiter(text), strict=True))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from error
    except csv.Error as error:
        raise InputError(f"{path}: is not valid CSV ({error}); check its quotes") from error
    rows = rows[_count_titles(rows) :]
    if _ends_in_totals(rows):
        warn(f"{Path(path).name}: row {rows.pop().line} holds totals, and was left out")
    width = max((_filled_width(row.cells) for row in rows), default=0)
    for row in rows:
        del row.cells[width:]
    return rows


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        if any(cells) and not re.match(r"#\s\S", delimiter.join(raw)):
            yield Row(reader.line_num, cells)


def _delimiter(text: str) -> str:
    """Return the delimiter of most rows. Each is sniffed alone, since titles have other marks."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;, ")  # commas come late, because they may be decimal marks
    votes: Counter[str] = Counter()
    lines = list(islice(filter(str.strip, io.StringIO(text)), _SNIFFED_ROWS))
    for line in lines:
        # Labels hold spaces too, so spaces count only between numbers.
        spaced = sum(bool(_NUMBER.fullmatch(word)) for word in line.split(maxsplit=20)) > 1
        with suppress(csv.Error):
            votes[sniffer.sniff(line[:_SNIFFED_LENGTH], "\t;," + " " * spaced).delimiter] += 1
    return next((mark for mark in sniffer.preferred if 2 * votes[mark] >= len(lines)), ",")


def _filled_width(cells: list[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def _count_titles(rows: list[Row]) -> int:
    """Count the leading rows of text that is narrower than the table and is no label in it."""
    if len(rows) < 2:
        return 0
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    filled = max(_filled_width(row.cells) for row in rows[-200:])
    for count, (_, cells) in enumerate(rows[:20]):
        # R writes a header one cell short, above row names.
        narrow = len(cells) < width - 1 or (_filled_width(cells) == 1 and filled > 1)
        if not narrow or _NUMBER.fullmatch(cells[0]):
            return count
        if any(row.cells[0] == cells[0] for row in rows[count + 1 :]):
            return count
    return 0


def _ends_in_totals(rows: list[Row]) -> bool:
    """Tell whether the last row is called a total, which no other row has for a label."""
    if len(rows) < 3 or not _TOTAL.fullmatch(name := rows[-1].cells[0]):
        return False
    return all(row.cells[0] != name for row in rows[:-1])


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
    if isinstance(value, int | Integral):
        return value
    if isinstance(value, Real):
        return "" if math.isnan(value) else f"{float(value):.7g}"
    # The csv module would leave a lone carriage return unquoted.
    text = "" if value is None else re.sub(r"\r\n?", "\n", str(value))
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return "'" + text if formula else text


def safe_file_name(text: str) -> str:
    """Return a name that is one plain file on any system. Different texts may give the same."""
    name = re.sub(r"[^\w.+-]+", "_", unicodedata.normalize("NFC", text)).strip("._-+")
    name = name.encode()[:100].decode(errors="ignore").rstrip(".")
    return f"_{name}" if _DEVICE.match(name) else name or "unnamed"
