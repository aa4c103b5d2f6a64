"""The study's participants.tsv, whose columns its tables carry."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io.participants import FILE, ID, SESSION, age_column, read_participant_rows
from fibseg.study.finding.entries import StudyEntry, label_of
from fibseg.study.finding.identifying import identifies, words_of

Row = dict[str, str]


@dataclass(frozen=True)
class Participants:
    """``rows`` holds each scan's cells by the scan's name. They are empty for an unlisted one."""

    file: Path | None
    columns: list[str]
    rows: dict[str, list[str]]


def read_participants(
    study: Path, entries: Sequence[StudyEntry], *, anonymous: bool = True, keep: Sequence[str] = ()
) -> Participants:
    """With ``anonymous``, a column that could identify people is left out, unless in ``keep``."""
    places = [study, *([study.parents[1]] if study.parent.name == "derivatives" else [])]
    file = next(filter(Path.is_file, (place / FILE for place in places)), None)
    columns, listed = _listed(file) if file else ([], {})
    wanted = {name.casefold() for name in keep}
    if unknown := wanted - {name.casefold() for name in columns}:
        raise InputError(
            f"has no column {min(unknown)!r} to keep",
            about=study / FILE,
            way_out=f"its columns are {', '.join(columns) or 'none'}",
        )
    rows = _rows_by_scan(listed, entries)
    if file and (unlisted := [entry.subject for entry in entries if not rows[entry.name]]):
        warn(Kind.INCOMPLETE, f"{FILE} has no row for {', '.join(dict.fromkeys(unlisted))}")
    if anonymous:
        asked = [name for name in columns if name != ID and name.casefold() not in wanted]
        hidden = _identifying(asked, listed, entries)
        columns = [name for name in columns if name not in hidden]
    for entry in entries:  # the file's own id may be a DICOM folder's name
        rows[entry.name] = rows[entry.name] | {ID: entry.subject}
    if ages := {
        entry.name: entry.dicom.age for entry in entries if entry.dicom and entry.dicom.age
    }:
        if (title := age_column(columns)) is None:
            columns.append(title := "age")
        for name, age in ages.items():
            rows[name][title] = rows[name].get(title) or f"{age:g}"
    cells = {name: [row.get(column, "") for column in columns] for name, row in rows.items()}
    return Participants(file, columns, cells)


def _listed(file: Path) -> tuple[list[str], dict[tuple[str, str], Row]]:
    columns, rows = read_participant_rows(file)
    listed: dict[tuple[str, str], Row] = {}
    for line, row in rows.items():
        subject = label_of(row.get(ID, "").removeprefix("sub-"))
        if listed.setdefault((subject, row.get(SESSION, "").removeprefix("ses-")), row) != row:
            raise InputError(
                f"row {line} has an earlier one's id",
                about=file,
                way_out="correct it",
                kind=Kind.UNREADABLE,
            )
    return columns, listed


def _rows_by_scan(
    listed: dict[tuple[str, str], Row], entries: Sequence[StudyEntry]
) -> dict[str, Row]:
    subjects, rows = {label for entry in entries for label in entry.labels}, {}
    for entry in entries:
        labels = [label_of(label) for label in entry.labels]
        # A spreadsheet drops the zeros in front of a number.
        labels += [label.lstrip("0") for label in labels if label.lstrip("0") not in subjects]
        keys = [(label, visit) for label in labels for visit in (*entry.sessions, "")]
        rows[entry.name] = next((listed[key] for key in keys if key in listed), {})
    # A patient with several DICOM folders may be listed by one of them.
    of_person = {e.subject: row for e in entries if (row := rows[e.name]) and not row.get(SESSION)}
    return {e.name: rows[e.name] or of_person.get(e.subject, {}) for e in entries}


def _identifying(
    columns: Sequence[str], listed: dict[tuple[str, str], Row], entries: Sequence[StudyEntry]
) -> list[str]:
    texts = [text for entry in entries if entry.dicom for text in entry.dicom.identity[:2]]
    known = {word for text in texts for word in (text, *words_of(text)) if len(word) > 3}
    people = defaultdict(list)
    for (subject, _), row in listed.items():
        people[subject].append(row)
    hidden = [
        name
        for name in columns
        if identifies(name, [{row.get(name, "") for row in own} for own in people.values()], known)
    ]
    if hidden:
        warn(
            Kind.LEFT_OUT,
            f"these columns could identify people, and are left out: {', '.join(hidden)}",
            about=FILE,
            way_out="--keep-column NAME keeps one",
            columns=hidden,
        )
    return hidden
