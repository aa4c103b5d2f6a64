"""One scan from plan to outcome. Its work gets a process of its own, so a crash ends only that."""

import json
import os
import pickle
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress

from fibseg._base.errors import InputError
from fibseg.tracts.recognition import Example
from fibseg.workflow.batch.records import Outcome, Plan, Task, make_plan, read_record

Watcher = Callable[[str, float], bool]  # is told the progress, and answers whether to go on

# fibseg's own threads get the job's cores. Libraries' pools would multiply with them.
_OWN_THREADS = ("FIBSEG_THREADS", "LP_NUM_THREADS")  # the second is software OpenGL's
_ONE_THREAD = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_GRACE_SECONDS = 5
_LAST_WORDS_BYTES = 4096


def preview(task: Task) -> Outcome:
    try:
        plan = make_plan(task)
    except (InputError, OSError) as error:
        return Outcome.of(task, "failed", str(error))
    if plan.action == "keep":
        return _settled(task, plan)
    what = "; its tables and report are written again" if plan.corrected else ""
    return Outcome.of(task, "to do", plan.reason + what)


def attend(task: Task, example: Example | None, threads: int, watcher: Watcher) -> Outcome:
    try:
        plan = make_plan(task)
        if plan.action != "keep":
            _run_process(task, plan, example, threads, watcher)
    except (InputError, OSError) as error:
        return Outcome.of(task, "failed", str(error))
    return _settled(task, plan)


def sweep(task: Task) -> None:
    """Remove what killed processes have left of this scan."""
    for stage in (task.out / task.entry.folder).parent.glob(f".fibseg-{task.entry.name}.*"):
        shutil.rmtree(stage, ignore_errors=True)


def _settled(task: Task, plan: Plan) -> Outcome:
    record = read_record(task)
    warnings = list(record["warnings"]) if record else []
    if plan.outdated:
        warnings.append(
            f"{plan.outdated}, but its corrected case is kept; move that away to have it redone"
        )
    status = "corrected" if plan.corrected else "done" if plan.action == "run" else "unchanged"
    return Outcome.of(task, status, "", *warnings)


def _run_process(
    task: Task, plan: Plan, example: Example | None, threads: int, watcher: Watcher
) -> None:
    # Beside the final folder, so that the case's relative path to the scan holds for both.
    name = f".fibseg-{task.entry.name}.{secrets.token_hex(4)}"
    stage = (task.out / task.entry.folder).with_name(name)
    limits = dict.fromkeys(_OWN_THREADS, str(threads)) | dict.fromkeys(_ONE_THREAD, "1")
    sweep(task)
    with tempfile.TemporaryFile() as order, tempfile.TemporaryFile() as log:
        pickle.dump((task, plan, stage, example), order)
        order.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fibseg.workflow.batch._process"],
            stdin=order,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | limits | {"PYTHONIOENCODING": "utf-8"},
        )
        try:
            _watch(process, watcher)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        printed = log.read().decode(errors="replace").strip().splitlines()
    if process.returncode < 0:
        hint = ", perhaps for lack of memory" if process.returncode == -signal.SIGKILL else ""
        cause = signal.strsignal(-process.returncode)
        raise InputError(f"its worker was killed (signal {-process.returncode}, {cause}){hint}")
    if process.returncode:
        raise InputError(printed[-1] if printed else f"its worker ended with {process.returncode}")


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
