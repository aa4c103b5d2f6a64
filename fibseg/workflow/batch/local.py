"""Scans side by side on this machine."""

import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import psutil

from fibseg._base.progress import report
from fibseg._base.threads import core_count
from fibseg.tracts.recognition import Example
from fibseg.workflow.batch.records import Outcome, Task
from fibseg.workflow.batch.supervisor import attend

_BYTES_A_JOB = 2 * 2**30


def run_locally(
    tasks: Sequence[Task], example: Example | None, jobs: int | None
) -> Generator[Outcome, None, None]:
    """Yield the outcomes as they come. Closing the iterator stops the work."""
    if jobs is None:
        jobs = min(core_count(), max(1, psutil.virtual_memory().available // _BYTES_A_JOB))
    jobs = min(jobs, len(tasks))
    threads = max(1, core_count() // jobs)
    stopped, stages = threading.Event(), dict[str, str]()

    def work(task: Task) -> Outcome:
        def watcher(stage: str, fraction: float) -> bool:
            stages[task.entry.name] = f"{task.entry.name}: {stage} {fraction:.0%}"
            return not stopped.is_set()

        try:
            return attend(task, example, threads, watcher)
        finally:
            stages.pop(task.entry.name, None)

    pool = ThreadPoolExecutor(jobs)  # the threads only wait for processes
    try:
        waiting = {pool.submit(work, task) for task in tasks}
        while waiting:
            done = len(tasks) - len(waiting)
            busy = list(stages.values())[:1]
            report(" · ".join([f"{done} of {len(tasks)} scans", *busy]), done / len(tasks))
            finished, waiting = wait(waiting, 0.25, FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
