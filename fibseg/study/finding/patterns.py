"""Finding each scan's own file by one pattern for the whole study."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg.study.finding.entries import StudyEntry

_FIELD = re.compile(r"\{(\w*)\}")
_FIELDS = ("subject", "session", "scan")


def files_by_pattern(
    pattern: str, entries: Sequence[StudyEntry], study: Path
) -> dict[StudyEntry, Path]:
    """Return the file of each entry that has one. Nobody is ever given another person's."""
    if unknown := set(_FIELD.findall(pattern)) - set(_FIELDS):
        raise InputError(
            f"{{{min(unknown)}}} means nothing",
            about=pattern,
            way_out="use {subject}, {session} or {scan}",
        )
    found = {entry: file for entry in entries if (file := _own_file(pattern, entry, study))}
    if not found:
        raise InputError(
            "matches no file of any scan",
            about=pattern,
            way_out="give a path from the study's folder, such as "
            "derivatives/noddi/sub-{subject}/*_ndi.nii.gz",
        )
    owners: dict[Path, str] = {}
    for entry, file in found.items():
        if (owner := owners.setdefault(file, entry.entities["sub"])) != entry.entities["sub"]:
            raise InputError(
                f"gives {file.name} to both sub-{owner} and {entry.name}",
                about=pattern,
                way_out="put {subject} into the pattern",
            )
    return found


def _own_file(pattern: str, entry: StudyEntry, study: Path) -> Path | None:
    beside = entry.source if entry.source.is_dir() else entry.source.parent
    for base in (beside, study, Path.cwd()):
        matches = {
            Path(os.path.abspath(base / name))  # noqa: PTH100
            for text in _filled(pattern, entry)
            for name in glob.glob(os.path.expanduser(text), root_dir=base, recursive=True)  # noqa: PTH111, PTH207
        }
        if files := [file for file in sorted(matches) if _may_be_of(entry, file, study)]:
            shared = [len(Path(os.path.commonpath([file, beside])).parts) for file in files]
            nearest = [f for f, depth in zip(files, shared, strict=True) if depth == max(shared)]
            if len(nearest) > 1:
                raise InputError(
                    f"both {nearest[0]} and {nearest[1]} match it for {entry.name}",
                    about=pattern,
                    way_out="narrow it with {subject}, {session} or {scan}",
                )
            return nearest[0]
    return None


def _filled(pattern: str, entry: StudyEntry) -> set[str]:
    """A label may be meant with its ``sub-`` or without, or as the study's folder spells it."""
    session = entry.entities.get("ses", "")
    subjects = {prefix + label for label in entry.labels for prefix in ("", "sub-")}
    spelt = (part.partition(".")[0] for part in entry.source.parts[-3:])
    subjects |= {part for part in spelt if re.sub(r"[\W_]", "", part) in entry.labels}
    return {
        pattern.replace("{subject}", glob.escape(subject))
        .replace("{session}", visit)
        .replace("{scan}", entry.name)
        for subject in subjects
        for visit in (session, f"ses-{session}" * bool(session))
    }


def _may_be_of(entry: StudyEntry, file: Path, study: Path) -> bool:
    """A wildcard must not pick a file that is named for another subject, visit or run."""
    own = {key: {value} for key, value in entry.entities.items()} | {"sub": set(entry.labels)}
    text = (file.relative_to(study) if study in file.parents else file).as_posix()
    stated = re.findall(r"(?:^|[/_])(sub|ses|run|acq|dir)-([a-zA-Z0-9+]+)", text)
    return all(value in own.get(key, {value}) for key, value in stated)
