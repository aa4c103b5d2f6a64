"""Finding each scan's own file by one pattern for the whole study."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.study.finding.entries import StudyEntry

_FIELD = re.compile(r"\{(\w*)\}")
_FIELDS = ("subject", "session", "scan")


def files_by_pattern(
    pattern: str, entries: Sequence[StudyEntry], study: Path
) -> dict[StudyEntry, Path | InputError]:
    """Return the file of each entry that has one, or the refusal where it has several."""
    if unknown := set(_FIELD.findall(pattern)) - set(_FIELDS):
        raise InputError(
            f"{{{min(unknown)}}} means nothing",
            about=pattern,
            way_out="use {subject}, {session} or {scan}",
        )
    found: dict[StudyEntry, Path | InputError] = {}
    owners: dict[Path, str] = {}
    for entry in entries:
        files = nearest_matches(pattern, entry, study)
        if len(files) > 1:
            found[entry] = InputError(
                f"both {files[0]} and {files[1]} match it for {entry.name}",
                about=pattern,
                way_out="narrow it with {subject}, {session} or {scan}",
            )
        elif files:
            found[entry] = files[0]
            if (owner := owners.setdefault(files[0], entry.subject)) != entry.subject:
                raise InputError(
                    f"gives {files[0].name} to both {owner} and {entry.name}",
                    about=pattern,
                    way_out="put {subject} into the pattern",
                    kind=Kind.MISMATCH,
                )
    if owners:
        return found
    raise next(
        (error for error in found.values() if isinstance(error, InputError)), None
    ) or InputError(
        "matches no file of any scan",
        about=pattern,
        way_out="give a path from the study's folder, such as "
        "derivatives/noddi/sub-{subject}/*_ndi.nii.gz",
    )


def nearest_matches(pattern: str, entry: StudyEntry, study: Path) -> list[Path]:
    """Return the matches that lie nearest to a scan, and may be its own."""
    beside = entry.source if entry.source.is_dir() else entry.source.parent
    for base, label in product((beside, study, Path.cwd()), entry.labels):
        matches = {
            Path(os.path.abspath(base / name))  # noqa: PTH100
            for text in _filled(pattern, entry, label)
            for name in glob.glob(os.path.expanduser(text), root_dir=base, recursive=True)  # noqa: PTH111, PTH207
        }
        if files := [file for file in sorted(matches) if _may_be_of(entry, file, study)]:
            shared = [len(Path(os.path.commonpath([file, beside])).parts) for file in files]
            return [file for file, depth in zip(files, shared, strict=True) if depth == max(shared)]
    return []


def _filled(pattern: str, entry: StudyEntry, label: str) -> set[str]:
    """A label may be meant with its ``sub-`` or without, or as the study's folder spells it."""
    spelt = (part.partition(".")[0] for part in entry.source.parts[-3:])
    subjects = {label, f"sub-{label}", *(p for p in spelt if re.sub(r"[\W_]", "", p) == label)}
    visits = [prefix + session for session in entry.sessions for prefix in ("", "ses-")]
    return {
        pattern.replace("{subject}", glob.escape(subject))
        .replace("{session}", visit)
        .replace("{scan}", entry.name)
        for subject in subjects
        for visit in visits or [""]
    }


def _may_be_of(entry: StudyEntry, file: Path, study: Path) -> bool:
    """A wildcard must not pick a file that is named for another subject, visit or run."""
    own = {key: [value] for key, value in entry.entities.items()}
    own |= {"sub": entry.labels, "ses": entry.sessions}
    text = (file.relative_to(study) if study in file.parents else file).as_posix()
    stated = re.findall(r"(?:^|[/_])(sub|ses|run|acq|dir)-([a-zA-Z0-9+]+)", text)
    return all(value in (own.get(key) or [value]) for key, value in stated)
