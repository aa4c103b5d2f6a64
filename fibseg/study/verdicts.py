"""What a person accepted and rejected. The file is theirs: it is added to, and never replaced."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io.atomic import staged_file
from fibseg.io.checksums import checksum
from fibseg.io.tables import read_rows, write_table
from fibseg.study.study_folder import PAGE, last_provenance

VERDICTS = "verdicts.csv"
ACCEPTED, REJECTED = "accepted", "rejected"
COLUMNS = ("scan", "tract", "verdict", "time", "seen", "note")

# By scan and tract; the tract is empty for the whole scan. ``seen`` sums up what was judged.
Verdicts = dict[tuple[str, str], dict[str, str]]


@dataclass(frozen=True)
class JoinedVerdicts:
    """The verdicts of all ``files``. ``is_new`` says that the study's own file lacks some."""

    rows: Verdicts
    files: dict[Path, str]  # with their checksums
    is_new: bool

    def store(self, out: Path) -> None:
        if not self.is_new:
            return
        rows = [self.rows[key] for key in sorted(self.rows)]
        columns = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
        with staged_file(out / VERDICTS, sources=[out / PAGE]) as file:
            write_table(file, columns, (map(row.get, columns) for row in rows))


def join_verdicts(
    out: Path, given: Path | None = None, new_names: Mapping[str, str] = {}
) -> JoinedVerdicts:
    """Read the study's own file, downloads beside it such as ``verdicts (1).csv``, and ``given``.

    Of two verdicts on one thing the later holds. Where the times do not tell, it is that of the
    file that came later. ``new_names`` gives the scans that have been renamed.
    """
    own, taken = out / VERDICTS, last_provenance(out).get("verdict_files", ())
    beside = sorted(out.glob("verdicts*.csv"), key=lambda file: (file.stat().st_mtime_ns, file))
    stored = _read(own, {}) if own in beside else {}
    verdicts = _read(own, new_names) if own in beside else {}
    files = {file: checksum(file) for file in beside}
    for place, file in enumerate(beside):
        if file != own and files[file] not in taken:
            _add(verdicts, file, new_names, wins_ties=own not in beside[place:])
    if given is not None:
        _add(verdicts, given, new_names, wins_ties=True)
    return JoinedVerdicts(verdicts, files, verdicts != stored)


def deciding(verdicts: Verdicts, scan: str, tract: str) -> dict[str, str] | None:
    """Return the verdict that holds for a tract. A rejected scan takes all its tracts along."""
    whole, own = verdicts.get((scan, "")), verdicts.get((scan, tract))
    if own and own["verdict"] and not (whole and whole["verdict"] == REJECTED):
        return own
    return whole if whole and whole["verdict"] else None


def rejected_in(verdicts: Verdicts, scan: str) -> dict[str, str]:
    """Return the note on each of a scan's rejected tracts. The whole scan has an empty name."""
    rows = ((tract, row) for (name, tract), row in verdicts.items() if name == scan)
    return {tract: row["note"] for tract, row in rows if row["verdict"] == REJECTED}


def note_on(verdicts: Verdicts, scan: str, tract: str) -> str:
    """Return the tract's note, and then its scan's."""
    rows = (verdicts.get((scan, name)) for name in dict.fromkeys((tract, "")))
    return "; ".join(row["note"] for row in rows if row and row["note"])


def plain_text(cell: str) -> str:
    """Take off the mark that keeps a spreadsheet from reading a name as a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _add(verdicts: Verdicts, file: Path, new_names: Mapping[str, str], *, wins_ties: bool) -> None:
    overruled = []
    for key, row in _read(file, new_names).items():
        old = verdicts.get(key, dict.fromkeys(COLUMNS, ""))
        # The page passes a note on, so an empty one in a later row of its own was deleted.
        keeps_note = not row["note"] and not (row["seen"] and row["time"])
        new = old | row | ({"note": old["note"]} if keeps_note else {})
        if row["time"] > old["time"]:
            verdicts[key] = new
        elif (new["verdict"], new["note"]) == (old["verdict"], old["note"]):
            continue
        elif key not in verdicts or (wins_ties and _is_tie(row["time"], old["time"])):
            verdicts[key] = new | {"time": old["time"] if row["time"] else _now()}
        elif new["verdict"] != old["verdict"]:
            overruled.append(key)
    if overruled:
        warn(
            Kind.IGNORED,
            f"{len(overruled)} of its verdicts are older than the study's own, which hold, "
            f"such as that on {' '.join(overruled[0]).strip()!r}",
            about=file.name,
            way_out="to have a row hold, empty its time and give the file with --verdicts",
        )


def _is_tie(time: str, other: str) -> bool:
    """Tell an empty or an equal time. A spreadsheet drops the milliseconds, or the seconds too."""
    return other.startswith(time.removesuffix(".000Z").removesuffix(":00"))


def _read(file: Path, new_names: Mapping[str, str]) -> Verdicts:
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
        row["scan"] = new_names.get(row["scan"], row["scan"])
        verdicts[row["scan"], row["tract"]] = row | {"time": _sortable(row["time"])}
    return verdicts


def _now() -> str:
    return _sortable(datetime.now(UTC).isoformat())


def _sortable(time: str) -> str:
    """Return a time as the page writes it. One that a spreadsheet garbled counts as empty."""
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        return ""
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"
