"""The study's participants.tsv, whose columns its tables carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.io.tables import read_rows
from fibseg.study.finding.entries import StudyEntry, label_of

ID, _SESSION = "participant_id", "session_id"


@dataclass(frozen=True)
class Participants:
    """``rows`` holds each scan's cells by the scan's name. They are empty for an unlisted one."""

    file: Path | None
    columns: list[str]
    rows: dict[str, list[str]]


def read_participants(study: Path, entries: Sequence[StudyEntry]) -> Participants:
    places = [study, *([study.parents[1]] if study.parent.name == "derivatives" else [])]
    file = next(filter(Path.is_file, (place / "participants.tsv" for place in places)), None)
    if file is None:
        return Participants(None, [], {entry.name: [] for entry in entries})
    table = read_rows(file)
    header = [_column(cell) for row in table[:1] for cell in row.cells]
    if ID not in header or len(set(header)) < len(header):
        raise InputError(
            f"needs a column {ID}, and no name twice",
            about=file,
            way_out="correct its first row",
            kind=Kind.UNREADABLE,
        )
    listed: dict[tuple[str, str], dict[str, str]] = {}
    for line, cells in table[1:]:
        row = dict(zip(header, ("" if cell == "n/a" else cell for cell in cells), strict=False))
        key = (
            label_of(row.get(ID, "").removeprefix("sub-")),
            row.get(_SESSION, "").removeprefix("ses-"),
        )
        if len(cells) > len(header) or listed.setdefault(key, row) != row:
            fault = (
                "more cells than the first" if len(cells) > len(header) else "an earlier one's id"
            )
            raise InputError(
                f"row {line} has {fault}", about=file, way_out="correct it", kind=Kind.UNREADABLE
            )
    columns, rows, unlisted = [name for name in header if name], {}, []
    subjects = {label for entry in entries for label in entry.labels}
    for entry in entries:
        labels = [label_of(label) for label in entry.labels]
        # A spreadsheet drops the zeros in front of a number.
        labels += [label.lstrip("0") for label in labels if label.lstrip("0") not in subjects]
        keys = [(label, visit) for label in labels for visit in (entry.entities.get("ses", ""), "")]
        own = next((listed[key] for key in keys if key in listed), {})
        subject = f"sub-{entry.entities['sub']}"  # the file's own id may be a DICOM folder's name
        rows[entry.name] = [subject if name == ID else own.get(name, "") for name in columns]
        unlisted += [] if own else [subject]
    if unlisted:
        warn(
            Kind.INCOMPLETE, f"participants.tsv has no row for {', '.join(dict.fromkeys(unlisted))}"
        )
    return Participants(file, columns, rows)


def _column(title: str) -> str:
    plain = title.lower().replace(" ", "_")
    return plain if plain in (ID, _SESSION) else title
