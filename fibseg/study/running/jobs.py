"""From a study's folder and the user's choices to one job for each scan."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.settings import Settings
from fibseg.io.images import is_image, load_grid
from fibseg.pipeline.further_maps import named_maps
from fibseg.pipeline.scan_files import names_a_series
from fibseg.results.kinds import ON_REQUEST, checked_kinds, has_dicom
from fibseg.study.finding.dicom_entries import SeriesChoice
from fibseg.study.finding.entries import StudyEntry
from fibseg.study.finding.folders import find_entries
from fibseg.study.finding.patterns import files_by_pattern
from fibseg.study.running.records import MAP, ScanJob

STUDY_EXPORTS = (*ON_REQUEST, "afq")

_BIDS_T1 = "../anat/sub-{subject}*_T1w.nii*"


class StudyOptions(Settings):
    """How each scan is read and written. ``reverse`` and ``anatomy`` may be patterns."""

    noun = "option of batch"

    series: str | None = None
    reverse: str = "auto"
    anatomy: str | None = None
    aligned: bool = False
    anonymous: bool = True
    space: Literal["ras", "lps", "unknown"] | None = None
    out_space: Literal["ras", "lps"] = "ras"
    export: list[str] = Field(default_factory=list)
    pictures: bool = True

    @field_validator("series", "reverse", "anatomy", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int | os.PathLike) else value

    @field_validator("space", "out_space", mode="before")
    @classmethod
    def _in_lower_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("export", mode="before")
    @classmethod
    def _known_kinds(cls, value: str | Iterable[str]) -> list[str]:
        return sorted(set(checked_kinds(value, STUDY_EXPORTS)))

    @property
    def recorded(self) -> dict[str, Any]:
        """A pattern is a path, and the files that it finds are recorded in its place."""
        patterns = (key for key in ("reverse", "anatomy") if not names_a_series(getattr(self, key)))
        return self.model_dump() | dict.fromkeys(patterns, "file")


@dataclass(frozen=True)
class StudyInputs:
    """The files that are not found in the study itself. ``maps`` holds a pattern by name."""

    maps: Mapping[str, Any]
    reference: Path | None
    example: Path | None


def make_jobs(
    study: Path, out: Path, options: StudyOptions, settings: dict[str, Any], inputs: StudyInputs
) -> list[ScanJob]:
    keys = (options.reverse, options.anatomy or "auto")
    choice = SeriesChoice(options.series, *(k if names_a_series(k) else "none" for k in keys))
    entries = find_entries(study, out, choice, anonymous=options.anonymous)
    if inputs.reference is not None:
        load_grid(inputs.reference)
    files: dict[str, dict[StudyEntry, Path]] = {}
    if not names_a_series(options.reverse):
        files["reverse"] = files_by_pattern(options.reverse, _scans(entries), study)
        entries = [entry for entry in entries if entry.source not in files["reverse"].values()]
    if not names_a_series(options.anatomy):
        files["anatomy"] = files_by_pattern(str(options.anatomy), entries, study)
    elif options.anatomy == "auto" and (images := [e for e in entries if is_image(e.source)]):
        files["anatomy"] = files_by_pattern(_BIDS_T1, images, study)
    needed = {role: getattr(options, role) for role in files if getattr(options, role) != "auto"}
    for name, pattern in named_maps(inputs.maps).items():
        files[MAP + name] = found = files_by_pattern(str(pattern), entries, study)
        if without := [entry.name for entry in entries if entry not in found]:
            warn(
                Kind.INCOMPLETE,
                f"no map {name!r} was found for {', '.join(without)}, so its cells are empty there",
            )
    _refuse_what_needs_dicom(study, entries, options, files.get("anatomy", {}).values())
    jobs = []
    for entry in entries:
        own = {role: found[entry] for role, found in files.items() if entry in found}
        if inputs.reference and not entry.is_scan:
            own["reference"] = inputs.reference
        lacking = [r for r in needed if r not in own and (entry.is_scan or r != "reverse")]
        refusal = lacking and f"no file matches --{lacking[0]} for it; add one, or leave it out"
        chosen = _settings_of(entry, settings)
        jobs.append(ScanJob(entry, study, out, chosen, own, inputs.example, refusal or ""))
    return jobs


def _scans(entries: Iterable[StudyEntry]) -> list[StudyEntry]:
    return [entry for entry in entries if entry.is_scan]


def _refuse_what_needs_dicom(
    study: Path, entries: list[StudyEntry], options: StudyOptions, anatomies: Iterable[Path]
) -> None:
    if any(entry.dicom for entry in entries):
        return
    for name in ("series", "reverse", "anatomy"):
        if (value := getattr(options, name)) not in (None, "auto", "none") and names_a_series(
            value
        ):
            raise InputError(
                f"holds no DICOM, so it has no series {value} for --{name}", about=study
            )
    if has_dicom(options.export) and all(map(is_image, anatomies)):
        raise InputError(
            "DICOM results join each patient's own study, and it holds none",
            about=study,
            way_out="give the DICOM scans, or each one's study with --anatomy PATTERN",
        )


def _settings_of(entry: StudyEntry, settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out what does not apply to a scan, so that changing it redoes nothing."""
    own = settings | {"export": [kind for kind in settings["export"] if kind != "afq"]}
    if not entry.dicom:  # the numbers of series are for the study's DICOM
        own["reverse"] = own["reverse"] if own["reverse"] in ("none", "file") else "auto"
        own["anatomy"] = None
    unused = ("series", "space") if entry.is_scan else ("series", "tracking", "reverse")
    return {key: value for key, value in own.items() if key not in unused}
