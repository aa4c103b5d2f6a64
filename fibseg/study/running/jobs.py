"""From a study's folder and the user's choices to one job for each scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError, silenced, warn
from fibseg._base.notes import Kind, Note
from fibseg.io.images import is_image, load_grid
from fibseg.pipeline.further_maps import named_maps
from fibseg.pipeline.scan_files import names_a_series
from fibseg.results.kinds import has_dicom
from fibseg.study.finding.anatomy import bids_anatomy, no_anatomy
from fibseg.study.finding.dicom_entries import SeriesChoice, with_choice
from fibseg.study.finding.entries import StudyEntry, of_subjects
from fibseg.study.finding.folders import find_entries
from fibseg.study.finding.patterns import files_by_pattern
from fibseg.study.running.inputs import option_of
from fibseg.study.running.options import StudyRequest
from fibseg.study.running.overrides import (
    BY_FILE,
    OVERRIDABLE,
    as_flags,
    is_usual,
    kept_series,
    overrides_of,
)
from fibseg.study.running.records import MAP, Inputs, ScanJob, flat, read_record
from fibseg.study.running.renaming import former_names, under

Found = Mapping[StudyEntry, Path | InputError]


@dataclass(frozen=True)
class StudyJobs:
    """``wanted`` names the scans to work on. ``former`` gives the names that results still have."""

    everyone: list[ScanJob]
    wanted: set[str]
    former: dict[str, str]


def make_jobs(request: StudyRequest) -> StudyJobs:
    entries = _entries(request)
    files = _further_files(request, entries)
    entries = [entry for entry in entries if entry.source not in files.get("reverse", {}).values()]
    wanted = {entry.name for entry in of_subjects(entries, request.subjects)}
    former = former_names(entries, request.out, anonymous=request.options.anonymous)
    jobs = [_job(request, entry, files) for entry in entries]
    for at, job in enumerate(jobs):
        if job.entry.name in wanted:
            jobs[at] = _with_overrides(job, request, former.get(job.entry.name, job.entry.name))
    partners = {job.files.get("reverse") for job in jobs}
    jobs = _with_anatomy([job for job in jobs if job.entry.source not in partners], request)
    _refuse_what_needs_dicom(request, jobs)
    return StudyJobs(jobs, wanted, former)


def _entries(request: StudyRequest) -> list[StudyEntry]:
    study, out, anonymous = request.study, request.out, request.options.anonymous
    choice = _series_choice(request.settings)
    with_kept = choice._replace(kept=kept_series(out))
    if not (request.subjects and choice.series):
        return find_entries(study, out, with_kept, anonymous=anonymous)
    entries = find_entries(study, out, choice, anonymous=anonymous)
    # The number of one subject's series means nothing for the others.
    sources = {entry.source for entry in of_subjects(entries, request.subjects)}
    with silenced():
        others = find_entries(study, out, with_kept._replace(series=None), anonymous=anonymous)
    return [e for e in entries if e.source in sources] + [
        e for e in others if e.source not in sources
    ]


def _series_choice(settings: Mapping[str, Any]) -> SeriesChoice:
    keys = settings["reverse"], settings["anatomy"] or "auto"
    reverse, anatomy = ("none" if key == BY_FILE else key for key in keys)
    return SeriesChoice(settings.get("series"), reverse, anatomy)


def _further_files(request: StudyRequest, entries: Sequence[StudyEntry]) -> dict[str, Found]:
    def by_pattern(pattern: object, among: Sequence[StudyEntry]) -> Found:
        try:
            return files_by_pattern(str(pattern), among, request.study)
        except InputError as error:
            if not (request.subjects and error.note.kind == Kind.MISMATCH):
                raise
        own = of_subjects(entries, request.subjects)  # it is the path of one subject's file
        return files_by_pattern(str(pattern), [e for e in among if e in own], request.study)

    options, files = request.options, dict[str, Found]()
    if not names_a_series(options.reverse):
        files["reverse"] = by_pattern(options.reverse, [e for e in entries if e.is_scan])
        entries = [entry for entry in entries if entry.source not in files["reverse"].values()]
    if not names_a_series(options.anatomy):
        files["anatomy"] = by_pattern(options.anatomy, entries)
    if request.reference is not None:
        load_grid(request.reference)
        files["reference"] = {entry: request.reference for entry in entries if not entry.is_scan}
    for name, pattern in named_maps(request.maps).items():
        files[MAP + name] = found = files_by_pattern(str(pattern), entries, request.study)
        if without := [entry.name for entry in entries if entry not in found]:
            warn(
                Kind.INCOMPLETE,
                f"no map {name!r} was found for {', '.join(without)}, so its cells are empty there",
            )
    return files


def _job(request: StudyRequest, entry: StudyEntry, files: Mapping[str, Found]) -> ScanJob:
    own = {role: found[entry] for role, found in files.items() if entry in found}
    paths = {role: file for role, file in own.items() if isinstance(file, Path)}
    refusals = [
        error.note.reworded(option=role)
        for role, error in own.items()
        if isinstance(error, InputError)
    ]
    settings = _settings_of(entry, request.settings)
    for role in ("reverse", "anatomy"):
        if role in files and role not in own and (entry.is_scan or role != "reverse"):
            cause, way_out = f"no file matches --{role} for it", "add one, or leave it out"
            refusals.append(Note(Kind.MISSING_FACT, cause, way_out=way_out, option=role))
    return ScanJob(
        entry,
        request.study,
        request.out,
        settings,
        files=paths,
        example=request.example,
        refusals=tuple(refusals),
    )


def _with_overrides(job: ScanJob, request: StudyRequest, name_of_results: str) -> ScanJob:
    values = flat(job.settings) | ({"reference": BY_FILE} if "reference" in job.files else {})
    values |= {"series": request.options.series} if job.entry.dicom else {}
    names = [name for name in OVERRIDABLE if name in values]
    given = {name: values[name] for name in names if request.subjects and name in request.given}
    record = read_record(under(job, name_of_results))
    overrides = overrides_of(job, record, given)
    kept = {name: value for name, value in overrides.items() if name not in given}
    if not (record and kept):
        return replace(job, overrides=overrides)
    settings, files, absent = _laid_over(job.settings, kept), dict(job.files), Inputs()
    for name in kept:
        files.pop(name, None)
        if kept[name] == BY_FILE:
            inputs = {
                role: one for role, one in record["inputs"].items() if option_of(role) == name
            }
            file = job.study / inputs[name]["path"]
            if file.is_file() and f"{name} 2" not in inputs:
                files[name] = file
            else:
                absent |= inputs
    entry = job.entry
    if entry.dicom and kept.keys() & {"reverse", "anatomy"}:
        entry = with_choice(entry, _series_choice(settings))
    differing = {k: v for k, v in kept.items() if not is_usual(k, values.get(k, "auto"))}
    differing = {
        k: v for k, v in differing.items() if v != values[k] or files.get(k) != job.files.get(k)
    }
    cause = f"it keeps {as_flags(differing)}, which was given for it, in place of the study's"
    note = Note(Kind.OVERRIDDEN, cause, way_out="to change that, give the option with --subject")
    return replace(
        job,
        entry=entry,
        settings=settings,
        overrides=overrides,
        files=files,
        absent=absent,
        notes=(note,) if differing else (),
        refusals=tuple(note for note in job.refusals if note.facts["option"] not in kept),
    )


def _laid_over(settings: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    laid = {name: values.get(name, value) for name, value in settings.items()}
    if "tracking" in laid:
        laid["tracking"] = _laid_over(laid["tracking"], values)
    return laid


def _with_anatomy(jobs: Sequence[ScanJob], request: StudyRequest) -> list[ScanJob]:
    """Find each BIDS scan's T1, and say so where a visit lacks the anatomy that others have."""
    with_series = {job.entry.subject for job in jobs if _has_anatomy_series(job.entry)}
    done = []
    for job in jobs:
        entry, files, notes = job.entry, job.files, list[Note]()
        is_free = "anatomy" not in job.overrides
        if entry.dicom:
            is_sought = is_free and request.options.anatomy in (None, "auto")
            lacks = is_sought and not _has_anatomy_series(entry)
            is_missed = entry.subject in with_series or entry.dicom.anatomy == "none"
            notes = [*entry.dicom.notes, *[no_anatomy()] * (lacks and is_missed)]
        elif is_free and request.options.anatomy == "auto" and is_image(entry.source):
            file, notes = bids_anatomy(entry, aligned=job.settings["aligned"])
            files = {**files, "anatomy": file} if file else files
        done.append(replace(job, files=files, notes=(*job.notes, *notes)))
    return done


def _has_anatomy_series(entry: StudyEntry) -> bool:
    return entry.dicom is not None and "anatomy" in dict(entry.dicom.checksums)


def _refuse_what_needs_dicom(request: StudyRequest, jobs: Sequence[ScanJob]) -> None:
    if any(job.entry.dicom for job in jobs):
        return
    options, study = request.options, request.study
    for name in ("series", "reverse", "anatomy"):
        value = getattr(options, name)
        if value not in (None, "auto", "none") and names_a_series(value):
            cause = f"holds no DICOM, so it has no series {value} for --{name}"
            raise InputError(cause, about=study)
    anatomies = [job.files["anatomy"] for job in jobs if "anatomy" in job.files]
    if has_dicom(options.export) and all(map(is_image, anatomies)):
        raise InputError(
            "DICOM results join each patient's own study, and it holds none",
            about=study,
            way_out="give the DICOM scans, or each one's study with --anatomy PATTERN",
        )


def _settings_of(entry: StudyEntry, settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out what does not apply to a scan, so that changing it redoes nothing."""
    exports = [kind for kind in settings["export"] if kind != "afq"]
    own = settings | {"name": entry.name, "export": exports}
    if not entry.dicom:  # the numbers of series are for the study's DICOM
        for name, usual in (("reverse", "auto"), ("anatomy", None)):
            own[name] = own[name] if own[name] in ("none", BY_FILE) else usual
    unused = ("series", "space") if entry.is_scan else ("series", "tracking", "reverse")
    return {key: value for key, value in own.items() if key not in unused}
