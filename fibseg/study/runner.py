"""From a study's folder to all its results."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from fibseg._base.errors import InputError, collect_warnings, silenced, warn
from fibseg._base.notes import Kind, Note
from fibseg._base.options import with_keywords
from fibseg._base.threads import thread_map
from fibseg.case import Segmentation
from fibseg.io.atomic import unwinding_on_sigterm
from fibseg.io.images import PathLike
from fibseg.pipeline.inputs import refuse_unknown_plan
from fibseg.pipeline.recipe import SETTINGS, Recipe
from fibseg.study import study_folder
from fibseg.study.finding.participants import read_participants
from fibseg.study.running import cluster
from fibseg.study.running.jobs import StudyJobs, make_jobs
from fibseg.study.running.local import run_locally
from fibseg.study.running.naming import Naming
from fibseg.study.running.options import StudyOptions, StudyRequest
from fibseg.study.running.overrides import OVERRIDABLE, is_usual
from fibseg.study.running.records import Outcome, ScanJob, flat, record_files
from fibseg.study.running.renaming import move_results, names_alone
from fibseg.study.running.supervisor import preview, sweep
from fibseg.study.settings import resolve_settings
from fibseg.study.summary.scans import gather
from fibseg.study.summary.writing import write_summary
from fibseg.study.verdicts import join_verdicts, rejected_in

Listener = Callable[[Outcome, int, int], None]  # an outcome, its place in the run, and the total


@with_keywords(SETTINGS)
def batch(
    folder: PathLike,
    out: PathLike,
    *,
    subjects: str | Iterable[str] = (),
    settings: PathLike | None = None,
    tracts: bool = False,
    atlas: PathLike | Segmentation | None = None,
    only: str | Iterable[str] | None = None,
    like: PathLike | Segmentation | None = None,
    min_confidence: float | None = None,
    maps: Mapping[str, PathLike] | None = None,
    verdicts: PathLike | None = None,
    plan: str | Iterable[str] | None = None,
    series: int | str | None = None,
    reverse: int | PathLike | None = None,
    anatomy: int | PathLike | None = None,
    aligned: bool | None = None,
    trust_anatomy: bool | None = None,
    anonymous: bool = True,
    keep_columns: str | Iterable[str] = (),
    space: Literal["ras", "lps", "unknown"] | None = None,
    reference: PathLike | None = None,
    export: str | Iterable[str] = (),
    out_space: Literal["ras", "lps"] = "ras",
    pictures: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    **options: Any,
) -> list[Outcome]:
    """Track, divide and measure every scan of a study, as ``fibseg batch`` does.

    A second run redoes only what is missing or changed, and keeps corrected cases.

    Parameters
    ----------
    folder
        A BIDS dataset, or any folder of scans, DICOM studies and tractograms.
    out
        The folder for the results.
    subjects
        Work only on these. The study's tables still list the others' earlier results. What lifts a
        check or chooses an image then stays with their scans, until their files change.
    settings
        A TOML file of tracking and clustering settings. Keywords win over it.
    tracts, atlas, only
        Find an atlas's tracts in every scan. See `Segmentation.find_tracts`.
    like, min_confidence
        Find this case's named bundles in every scan. See `name_like`.
    maps
        A pattern for each scan's own further map, by the map's name. A pattern is a path from the
        study's folder, with wildcards and any of ``{subject}``, ``{session}`` and ``{scan}``.
    verdicts
        A file that the study's page saved. Its verdicts are added to the study's own.
    plan
        As for `run`. A corrected case that has a plan keeps it.
    series
        The one series to take from each DICOM study. The default is every diffusion scan.
    reverse, anatomy
        A series' number, a pattern, ``"auto"`` or ``"none"``.
    aligned, trust_anatomy
        The anatomy lies on the scan already; or is the patient's, though it fits like another's.
    anonymous
        Keep patients' names, ids, scan dates and DICOM folders out of all results but DICOM.
    keep_columns
        Columns of participants.tsv to keep, although they could identify people.
    space, reference
        For tractograms, as for `load_fibers`.
    export, out_space, pictures
        As for `run`. ``"afq"`` writes the profiles as pyAFQ's statistics tools read them.
    jobs, scheduler
        How many scans to work on at a time, or else the address of a Dask scheduler.
    dry_run
        Only say what would be done.

    Returns
    -------
    list of Outcome
        One for each scan. A scan that fails raises nothing, but warns and has the status "failed".

    Examples
    --------
    >>> import fibseg
    >>> from fibseg_samples.tiny import combs
    >>> fibseg.save_fibers(combs(), "study/anna.tck")
    >>> [(scan.name, scan.status) for scan in fibseg.batch("study", "out", pictures=False)]
    [('sub-anna', 'done')]
    """
    named = {name: value for name, value in locals().items() if name != "options"}
    given = {k: v for k, v in (named | options).items() if v is not None or k == "n_points"}
    return run_study(listener=_warn_of, **given)


@unwinding_on_sigterm()  # its threads unpack DICOM, and only the main one gets the signal
def run_study(
    folder: PathLike,
    out: PathLike,
    listener: Listener,
    *,
    subjects: str | Iterable[str] = (),
    settings: PathLike | None = None,
    tracts: bool = False,
    atlas: PathLike | Segmentation | None = None,
    only: str | Iterable[str] | None = None,
    like: PathLike | Segmentation | None = None,
    min_confidence: float | None = None,
    maps: Mapping[str, PathLike] | None = None,
    verdicts: PathLike | None = None,
    keep_columns: str | Iterable[str] = (),
    reference: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    **others: Any,
) -> list[Outcome]:
    """``others`` are the fields of `StudyOptions`, and the tracking and clustering settings."""
    _check_workers(jobs, scheduler)
    named = {name: value for name, value in others.items() if value is not None}
    options = StudyOptions(**{k: v for k, v in named.items() if k in StudyOptions.model_fields})
    flags = {k: v for k, v in others.items() if k not in StudyOptions.model_fields}
    chosen: dict[str, Any] = resolve_settings(settings, flags)
    # Workers have other working folders. Links stay unresolved, or BIDS names would be lost.
    study, out = Path(os.path.abspath(folder)), Path(out).resolve()  # noqa: PTH100
    study_folder.check_output(out, study)
    naming = Naming.of(tracts, atlas, only, like, min_confidence)
    if naming.atlas and not like:
        sought = Recipe(tracts=True, atlas=naming.atlas, only=naming.only, plan=options.plan)
        refuse_unknown_plan(sought)
    chosen |= options.recorded | naming.settings
    unusual = (k for k, v in flat(chosen).items() if k in OVERRIDABLE and not is_usual(k, v))
    request = StudyRequest(
        study=study,
        out=out,
        options=options,
        settings=chosen,
        given=frozenset([*named, *unusual, *["reference"] * bool(reference)]),
        subjects=_listed(subjects),
        maps=maps or {},
        reference=_resolved(reference),
        example=_resolved(like),
    )
    with collect_warnings() as warnings:
        found = make_jobs(request)
        entries = [job.entry for job in found.everyone]
        keep = _listed(keep_columns)
        participants = read_participants(study, entries, anonymous=options.anonymous, keep=keep)
        _warn_of_strangers(out, found)
        new_names = names_alone(entries) | {old: new for new, old in found.former.items()}
        judged = join_verdicts(out, Path(verdicts) if verdicts else None, new_names)
    everyone = [replace(j, rejected=rejected_in(judged.rows, j.entry.name)) for j in found.everyone]
    todo = [job for job in everyone if job.entry.name in found.wanted]
    outcomes: dict[str, Outcome] = {}

    def follow(coming: Iterable[Outcome]) -> list[Outcome]:
        for outcome in coming:
            outcomes[outcome.name] = outcome
            listener(outcome, len(outcomes), len(todo))
        return [outcomes[job.entry.name] for job in todo]

    if dry_run:
        previewed = partial(preview, former=found.former)
        return follow(thread_map(previewed, todo, "Comparing with earlier results"))
    with ExitStack() as stack:
        client = scheduler and stack.enter_context(cluster.connected(scheduler))
        stack.enter_context(study_folder.claimed(out, afq="afq" in options.export))
        judged.store(out)
        for job in (job for job in everyone if job.entry.name in found.former):
            move_results(job, found.former[job.entry.name])
        with _working(todo, naming, jobs, client) as coming:
            ended = follow(coming)
        with silenced():  # a person may have judged during the run
            (judged := join_verdicts(out, None, new_names)).store(out)
        with collect_warnings() as later:
            scans = gather(everyone, outcomes)
        write_summary(scans, participants, judged, chosen, [*warnings, *later])
    return ended


@contextmanager
def _working(
    todo: Sequence[ScanJob], naming: Naming, at_once: int | None, client: Any
) -> Iterator[Iterable[Outcome]]:
    try:
        if client:
            coming = cluster.run_on_cluster(todo, naming, client)
        else:
            coming = run_locally(todo, naming, at_once)
        with closing(coming):
            yield coming
    finally:
        for job in todo:
            sweep(job)


def _warn_of(outcome: Outcome, *_: int) -> None:
    for message in outcome.warnings:
        warn(Note.of(message).kind, message, about=outcome.name)
    if outcome.status == "failed":
        warn(Kind.FAILED, f"{outcome.name} failed: {outcome.message}")


def _warn_of_strangers(out: Path, found: StudyJobs) -> None:
    """They are counted and not named: they may be from a run that was not anonymous."""
    ours = {*(job.entry.name for job in found.everyone), *found.former.values()}
    if strangers := record_files(out).keys() - ours:
        warn(
            Kind.LEFT_OUT,
            f"holds the results of {len(strangers)} scan(s) that the study no longer has under "
            "that name; they stay there, and are left out of the tables",
            about=out,
        )


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _resolved(path: object) -> Path | None:
    return Path(path).resolve() if isinstance(path, str | os.PathLike) else None


def _check_workers(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs is a whole number from 1 up, not {jobs!r}")
    if jobs is not None and scheduler:
        raise InputError("give jobs or a scheduler, not both: Dask runs one scan a worker thread")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler):
        raise InputError(f"scheduler is an address such as tcp://HOST:8786, not {scheduler!r}")
