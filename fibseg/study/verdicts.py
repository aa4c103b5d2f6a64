"""What a person accepted and rejected. The file is theirs: it is added to, and never replaced."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.atomic import staged_file
from fibseg.io.tables import read_rows, write_table

VERDICTS = "verdicts.csv"
ACCEPTED, REJECTED = "accepted", "rejected"
COLUMNS = ("scan", "tract", "verdict", "time", "seen", "note")

# By scan and tract; the tract is empty for the whole scan. ``seen`` sums up what was judged.
Verdicts = dict[tuple[str, str], dict[str, str]]


def verdict_files(out: Path) -> list[Path]:
    """Return the file, then the further downloads beside it, such as ``verdicts (1).csv``."""
    return sorted(out.glob("verdicts*.csv"), key=lambda file: (file.name != VERDICTS, file.name))


def load_verdicts(files: Iterable[Path]) -> Verdicts:
    """Join files. Of two verdicts on one thing the later holds, or else that of the first file."""
    verdicts: Verdicts = {}
    for file in files:
        for key, row in _read(file).items():
            if key not in verdicts or row["time"] > verdicts[key]["time"]:
                older = verdicts.get(key, {})
                verdicts[key] = older | row | {"note": row["note"] or older.get("note", "")}
    return verdicts


def take_in_verdicts(out: Path, files: Sequence[Path]) -> None:
    """Add to the study's own file what only the other ``files`` hold."""
    own, verdicts = out / VERDICTS, load_verdicts(files)
    if verdicts != load_verdicts([own] if own.exists() else []):
        columns = list(
            dict.fromkeys([*COLUMNS, *(key for row in verdicts.values() for key in row)])
        )
        with staged_file(own, sources=[out / "index.html"]) as file:
            write_table(
                file, columns, (map(verdicts[key].get, columns) for key in sorted(verdicts))
            )


def deciding(verdicts: Verdicts, scan: str, tract: str) -> dict[str, str] | None:
    """Return the verdict that holds for a tract. A rejected scan takes all its tracts along."""
    whole, own = verdicts.get((scan, "")), verdicts.get((scan, tract))
    if own and own["verdict"] and not (whole and whole["verdict"] == REJECTED):
        return own
    return whole if whole and whole["verdict"] else None


def plain_text(cell: str) -> str:
    """Take off the mark that keeps a spreadsheet from reading a name as a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _read(file: Path) -> Verdicts:
    if not (rows := read_rows(file)):
        return {}
    header = [cell.lower() if cell.lower() in COLUMNS else cell for cell in rows[0].cells]
    if not {"scan", "verdict"} <= set(header):
        raise InputError(
            "needs the columns scan, tract and verdict",
            about=file,
            way_out="correct its first row",
            kind=Kind.UNREADABLE,
        )
    verdicts: Verdicts = {}
    for line, cells in rows[1:]:
        row = dict.fromkeys(COLUMNS, "") | dict(zip(header, map(plain_text, cells), strict=False))
        word = row["verdict"].lower()
        row["verdict"] = {"accept": ACCEPTED, "reject": REJECTED}.get(word, word)
        if row["verdict"] not in ("", ACCEPTED, REJECTED):
            raise InputError(
                f"row {line} has the verdict {word!r}",
                about=file,
                way_out="write accepted, rejected or nothing",
                kind=Kind.UNREADABLE,
            )
        verdicts[row["scan"], row["tract"]] = row | {"time": _sortable(row["time"])}
    return verdicts


def _sortable(time: str) -> str:
    """Return a time as the page writes it. One that a spreadsheet garbled counts as the oldest."""
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        return ""
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"
