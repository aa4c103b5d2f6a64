"""Each scan's T1 in a BIDS dataset."""

import re
from collections.abc import Sequence
from pathlib import Path

from fibseg._base.notes import Kind, Note
from fibseg.io.images import image_stem
from fibseg.study.finding.entries import StudyEntry, entities_of

_WAY_OUT = "to choose one, give --anatomy FILE with --subject"


def bids_anatomy(entry: StudyEntry, *, aligned: bool) -> tuple[Path | None, list[Note]]:
    """Return the scan's T1, and what to say of the choice.

    A visit without one takes another's, unless the anatomy is said to lie on the scan already.
    """
    visit = entry.source.parent.parent
    if files := _t1s(visit, entry):
        if len(files) == 1:
            return files[0], []
        cause = f"of {len(files)} T1 images, {files[0].name} was taken as the anatomy"
        return files[0], [Note(Kind.INTERPRETED, cause, way_out=_WAY_OUT)]
    if visit.name.startswith("ses-") and not aligned:
        for other in _others_by_nearness(visit):
            if files := _t1s(other, entry):
                cause = f"this visit has no T1, so its anatomy is {files[0].name}, of another visit"
                return files[0], [Note(Kind.INTERPRETED, cause, way_out=_WAY_OUT)]
    return None, [no_anatomy()]


def no_anatomy() -> Note:
    return Note(Kind.INCOMPLETE, "this visit has no T1, and so no anatomy", way_out=_WAY_OUT)


def _t1s(folder: Path, entry: StudyEntry) -> list[Path]:
    """Return the fittest first: in the scan's space, without contrast, and of its own run."""

    def unfitness(file: Path) -> tuple[object, ...]:
        stated, own = entities_of(image_stem(file)), entry.entities
        differs = [stated.get(key) != own.get(key) for key in ("space", "run")]
        has_contrast = re.search(r"_ce-|_(acq|rec)-[^_]*(post|gad|gd|contrast)", file.name.lower())
        is_before = re.search(r"-(pre|no|native|without)", file.name.lower())
        return differs[0], bool(has_contrast and not is_before), differs[1], file

    files = (folder / "anat").glob(f"{entry.subject}_*T1w.nii*")
    return sorted((file for file in files if "_part-phase" not in file.name), key=unfitness)


def _others_by_nearness(visit: Path) -> Sequence[Path]:
    """Return the subject's own folder, the visits that sort before this one, then the rest."""

    def numbered(folder: Path) -> list[str]:
        return [
            part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", folder.name)
        ]

    visits = sorted(visit.parent.glob("ses-*"), key=numbered)
    at = visits.index(visit)
    return [visit.parent, *visits[:at][::-1], *visits[at + 1 :]]
