"""One scan from plan to outcome. Its work gets a process of its own, so a crash ends only that."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.atomic import remove_abandoned
from fibseg.io.output_folder import sole_writer
from fibseg.study.running import memory
from fibseg.study.running.naming import Naming
from fibseg.study.running.plans import Plan, make_plan
from fibseg.study.running.records import Outcome, ScanJob, read_record
from fibseg.study.running.renaming import under

Watcher = Callable[[str, float], bool]  # is told the progress, and answers whether to go on

# fibseg's own threads get the job's cores. Libraries' pools would multiply with them.
_OWN_THREADS = ("FIBSEG_THREADS", "LP_NUM_THREADS")  # the second is software OpenGL's
_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_WHAT_STAYS = {
    "revise": "; its maps and fibers are kept",
    "refresh": "; its tables and report are written again",
    "mark": "; only its report is written again",
}
_GRACE_SECONDS = 5
_LAST_WORDS_BYTES = 4096


def preview(job: ScanJob, former: Mapping[str, str]) -> Outcome:
    """``former`` gives the names under which scans' results still lie."""
    try:
        plan = make_plan(under(job, former.get(job.entry.name, job.entry.name)))
        _refuse_what_cannot_fit(job, plan)
    except (InputError, OSError) as error:
        return Outcome.of(job, "failed", str(error))
    if plan.action == "keep" and job.entry.name not in former:
        return _settled(job, plan)
    reason = f"it was {former[job.entry.name]}" if job.entry.name in former else plan.reason
    return Outcome.of(job, "to do", reason + _WHAT_STAYS.get(plan.action, ""))


def attend(job: ScanJob, naming: Naming, threads: int, watcher: Watcher) -> Outcome:
    try:
        plan = make_plan(job)
        _refuse_what_cannot_fit(job, plan)
        if plan.action != "keep":
            _run_process(job, plan, naming, threads, watcher)
    except (InputError, OSError) as error:
        return Outcome.of(job, "failed", str(error))
    return _settled(job, plan)


def sweep(job: ScanJob) -> None:
    """Remove what killed processes have left of this scan, and its folders if they are empty."""
    remove_abandoned(job.folder)
    if job.folder.is_dir():
        with suppress(InputError, OSError), sole_writer(job.folder, job.prefix):
            pass  # taking a lock and leaving it removes its file
    for folder in (job.entry.folder, *job.entry.folder.parents[:-1]):
        with suppress(OSError):  # it holds results, or was never made
            (job.out / folder).rmdir()


def _refuse_what_cannot_fit(job: ScanJob, plan: Plan) -> None:
    if plan.action == "run":  # the other actions do not read the scan
        memory.refuse_what_cannot_fit(job)


def _settled(job: ScanJob, plan: Plan) -> Outcome:
    record = read_record(job)
    warnings = list(dict.fromkeys([*job.notes, *(record["warnings"] if record else ())]))
    if plan.outdated:
        warnings.append(
            f"{plan.outdated}, but its corrected case is kept; move that away to have it redone"
        )
    is_kept = plan.action in ("keep", "mark")
    status = "corrected" if plan.corrected else "unchanged" if is_kept else "done"
    return Outcome.of(job, status, "", *warnings)


def _run_process(job: ScanJob, plan: Plan, naming: Naming, threads: int, watcher: Watcher) -> None:
    limits = dict.fromkeys(_OWN_THREADS, str(threads)) | dict.fromkeys(_ONE_THREAD, "1")
    with tempfile.TemporaryFile() as order, tempfile.TemporaryFile() as log:
        pickle.dump((job, plan, naming), order)
        order.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fibseg.study.running._process"],
            stdin=order,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | limits | {"PYTHONIOENCODING": "utf-8"},
        )
        try:
            _watch(process, watcher)
        finally:
            remove_abandoned(job.folder)
            remove_abandoned(Path(tempfile.gettempdir()))  # a killed one leaves its DICOM there
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        printed = log.read().decode(errors="replace").strip().splitlines()
    if process.returncode < 0:
        hint = ", perhaps for lack of memory" if process.returncode == -signal.SIGKILL else ""
        cause = signal.strsignal(-process.returncode)
        raise InputError(
            f"its worker was killed (signal {-process.returncode}, {cause}){hint}", kind=Kind.FAILED
        )
    if process.returncode:
        raise InputError(
            printed[-1] if printed else f"its worker ended with {process.returncode}",
            kind=Kind.FAILED,
        )


def _watch(process: subprocess.Popen[bytes], watcher: Watcher) -> None:
    assert process.stdout is not None
    try:
        for line in process.stdout:
            if not watcher(*json.loads(line)["progress"]):
                break
    finally:
        process.stdout.close()  # which tells a process that still works to clear up and end
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        process.kill()
        process.wait()
