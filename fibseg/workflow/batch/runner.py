"""From a study's folder to all its results."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError, collect_warnings, warn
from fibseg._base.threads import thread_map
from fibseg.case import Segmentation, example_of
from fibseg.io.images import PathLike, load_grid
from fibseg.tracts.recognition import FOUND_FROM, Example, checked_confidence
from fibseg.workflow.batch import cluster, summary
from fibseg.workflow.batch.local import run_locally
from fibseg.workflow.batch.records import Outcome, Task
from fibseg.workflow.batch.settings import resolve_settings
from fibseg.workflow.batch.study import find_entries, of_subjects
from fibseg.workflow.batch.supervisor import preview, sweep
from fibseg.workflow.exports import checked_kinds
from fibseg.workflow.kinds import EXTRAS

Listener = Callable[[Outcome, int, int], None]  # an outcome, its place in the run, and the total


def batch(folder: PathLike, out: PathLike, **options: Any) -> list[Outcome]:
    """Do what ``fibseg batch`` does, and return an outcome for each scan.

    The keywords are ``subjects``, ``settings`` (a TOML file), ``like``, ``min_confidence``,
    ``jobs``, ``scheduler``, ``dry_run``, ``space``, ``reference``, ``export``, ``pictures``, and
    the settings of `track` and of `Segmentation`. A scan that fails raises nothing, but warns and
    has the status "failed".
    """

    def tell(outcome: Outcome, *_: int) -> None:
        for message in outcome.warnings:
            warn(f"{outcome.name}: {message}")
        if outcome.status == "failed":
            warn(f"{outcome.name} failed: {outcome.message}")

    return run_study(folder, out, tell, **options)


def run_study(
    folder: PathLike,
    out: PathLike,
    listener: Listener,
    *,
    subjects: str | Iterable[str] = (),
    settings: PathLike | None = None,
    like: PathLike | Segmentation | None = None,
    min_confidence: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    space: str | None = None,
    reference: PathLike | None = None,
    export: Iterable[str] = (),
    pictures: bool = True,
    **options: Any,
) -> list[Outcome]:
    _check_options(jobs, scheduler, space)
    if min_confidence is not None and like is None:
        raise InputError("min_confidence applies to an example's bundles; give one with like")
    limit = FOUND_FROM if min_confidence is None else checked_confidence(min_confidence)
    # Workers have other working folders. Links stay unresolved, or BIDS names would be lost.
    study, out = Path(os.path.abspath(folder)), Path(out).resolve()  # noqa: PTH100
    chosen: dict[str, Any] = resolve_settings(settings, options)
    summary.check_output(out, study)
    with collect_warnings() as warnings:
        entries = find_entries(study, out)
    if reference is not None:
        load_grid(reference := Path(reference).resolve())
    example = None if like is None else example_of(like)
    chosen |= {
        "space": space and space.lower(),
        "export": sorted(set(checked_kinds(export, EXTRAS))),
        "pictures": bool(pictures),
        "like": example and {"bundles": list(example.names), "sha256": _digest(example)},
    }
    if limit != FOUND_FROM:  # a record without it stands for the default, and stays current
        chosen["like"]["min_confidence"] = limit
    everyone = {
        entry: Task(entry, out, _without(chosen, "space"))
        if entry.is_scan
        else Task(entry, out, _without(chosen, "tracking"), reference)
        for entry in entries
    }
    wanted = of_subjects(entries, [subjects] if isinstance(subjects, str) else subjects)
    tasks = [everyone[entry] for entry in wanted]
    outcomes: dict[str, Outcome] = {}
    with _outcomes(tasks, example, jobs, scheduler, dry_run) as coming:
        for outcome in coming:
            outcomes[outcome.name] = outcome
            listener(outcome, len(outcomes), len(tasks))
    if not dry_run:
        named = {"example": os.fspath(like)} if isinstance(like, str | os.PathLike) else {}
        summary.write_summary(study, list(everyone.values()), outcomes, chosen | named, warnings)
    return [outcomes[task.entry.name] for task in tasks]


@contextmanager
def _outcomes(
    tasks: Sequence[Task], example: Example | None, jobs: int | None, address: str | None, dry: bool
) -> Iterator[Iterable[Outcome]]:
    if dry:
        yield thread_map(preview, tasks, "Comparing with earlier results")
        return
    with ExitStack() as stack:
        client = address and stack.enter_context(cluster.connected(address))
        summary.describe_dataset(tasks[0].out)
        stack.callback(_tidy, tasks)
        if client:
            yield stack.enter_context(closing(cluster.run_on_cluster(tasks, example, client)))
        else:
            yield stack.enter_context(closing(run_locally(tasks, example, jobs)))


def _tidy(tasks: Sequence[Task]) -> None:
    for task in tasks:
        sweep(task)
        for folder in task.entry.folder.parents[:-1]:
            with suppress(OSError):  # it holds results, or was never made
                (task.out / folder).rmdir()


def _check_options(jobs: int | None, scheduler: str | None, space: str | None) -> None:
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise InputError(f"jobs is a whole number from 1 up, not {jobs!r}")
    if jobs is not None and scheduler:
        raise InputError("give jobs or a scheduler, not both: Dask runs one scan a worker thread")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler):
        raise InputError(f"scheduler is an address such as tcp://HOST:8786, not {scheduler!r}")
    if space is not None and str(space).lower() not in ("ras", "lps", "unknown"):
        raise InputError(f"space is 'ras' or 'lps', not {space!r}")


def _without(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Leave out what does not apply to a scan, so that changing it redoes nothing."""
    return {key: value for key, value in settings.items() if key != name}


def _digest(example: Example) -> str:
    """Sum up what the example teaches, so that merely saving it again redoes nothing."""
    digest = hashlib.sha256(
        json.dumps([example.names, example.colors, example.sides_known]).encode()
    )
    digest.update(example.curves.tobytes() + example.labels.astype("<i8").tobytes())
    return digest.hexdigest()
