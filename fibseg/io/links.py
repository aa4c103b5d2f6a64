"""Links as a table with the columns ``kind,fiber_a,fiber_b``."""

import os
import re

from fibseg._base.errors import InputError, LinkConflict
from fibseg._base.notes import Kind
from fibseg.data.links import CANNOT, MUST, Link, Links
from fibseg.io.tables import TableRow, read_rows, write_table

HEADER = ("kind", "fiber_a", "fiber_b")

_KINDS = {"must": MUST, "mustlink": MUST, "cannot": CANNOT, "cannotlink": CANNOT}
_COLUMNS = ("kind", "(fiber|fibre|object)?a", "(fiber|fibre|object)?b")
_LISTED = 10


def load_links(path: str | os.PathLike[str], count: int, *, noun: str = "fiber") -> Links:
    """Read links between ``count`` fibers. A refusal names the rows at fault."""
    columns, width, rows = _find_columns(path, read_rows(path))
    lines: dict[Link, int] = {}
    beyond = []
    for row in rows:
        if any(row.cells[width:]):  # a thousands mark would shift the numbers
            raise InputError(
                f"row {row.line}: has more cells than the header names",
                about=path,
                way_out="name every column, and write whole numbers in digits only",
                kind=Kind.UNREADABLE,
            )
        link = _parse(path, row, columns, noun)
        lines.setdefault(link, row.line)
        if link.a < 0 or link.b >= count:
            beyond.append((row.line, link.a if link.a < 0 else link.b))
    if beyond:
        raise InputError(
            f"{_name_rows([line for line, _ in beyond])}: there is no {noun} {beyond[0][1]}; they "
            f"count from 0 to {count - 1}",
            about=path,
            kind=Kind.UNREADABLE,
        )
    try:
        return Links(lines)
    except LinkConflict as conflict:
        ring = [link for link in (*conflict.links, conflict.refused) if link]
        at_fault = _name_rows(sorted(lines[Link(*link)] for link in ring))
        raise LinkConflict(
            f"{at_fault}: {conflict}",
            conflict.links,
            conflict.refused,
            about=path,
            way_out="remove one",
        ) from None


def save_links(links: Links, path: str | os.PathLike[str]) -> None:
    write_table(path, HEADER, links)


def _find_columns(
    path: str | os.PathLike[str], rows: list[TableRow]
) -> tuple[list[int], int, list[TableRow]]:
    """Return where the three columns are, how many the header names, and the rows below it."""
    for number, row in enumerate(rows):
        names = [_plain(cell) for cell in row.cells]
        if len(names) == 3 and names[0] in _KINDS and number == 0:
            return [0, 1, 2], 3, rows
        found = [[i for i, n in enumerate(names) if re.fullmatch(c, n)] for c in _COLUMNS]
        if all(len(places) == 1 for places in found):
            # Tables that were joined end to end repeat their header.
            below = [other for other in rows[number + 1 :] if other.cells != row.cells]
            width = max(place for place, cell in enumerate(row.cells) if cell) + 1
            return [places[0] for places in found], width, below
        if _KINDS.keys() & names:
            break
    raise InputError(
        f"needs a header row that names once each of {','.join(HEADER)}",
        about=path,
        kind=Kind.UNREADABLE,
    )


def _parse(path: str | os.PathLike[str], row: TableRow, columns: list[int], noun: str) -> Link:
    kind, *ends = (row.cells[column] if column < len(row.cells) else "" for column in columns)
    if _plain(kind) not in _KINDS:
        raise InputError(
            f"row {row.line}: the kind is 'must' or 'cannot', not {kind!r}",
            about=path,
            kind=Kind.UNREADABLE,
        )
    numbers = []
    for end in ends:
        # 12.0 is a number formatted as a decimal, but 12.000 may be twelve thousand.
        digits = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", end)  # these only ever mark thousands
        if not (match := re.fullmatch(r"([-+]?\d{1,18})(?:[.,](?!000$)0+)?", digits)):
            raise InputError(
                f"row {row.line}: {end!r} is not a {noun}'s number",
                about=path,
                way_out="write whole numbers in digits only",
                kind=Kind.UNREADABLE,
            )
        numbers.append(int(match[1]))
    return Link.between(_KINDS[_plain(kind)], *numbers)


def _plain(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell).lower()


def _name_rows(lines: list[int]) -> str:
    more = f" and {len(lines) - _LISTED:,} more" if len(lines) > _LISTED else ""
    return f"row{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_LISTED]))}{more}"
