"""Scans side by side on this machine."""

import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import psutil

from fibseg._base.progress import report
from fibseg._base.threads import core_count
from fibseg.study.running.naming import Naming
from fibseg.study.running.records import Outcome, ScanJob
from fibseg.study.running.supervisor import attend

_BYTES_A_JOB = 2 * 2**30


def run_locally(
    jobs: Sequence[ScanJob], naming: Naming, at_once: int | None
) -> Generator[Outcome, None, None]:
    """Yield the outcomes as they come. Closing the iterator stops the work."""
    if at_once is None:
        at_once = min(core_count(), max(1, psutil.virtual_memory().available // _BYTES_A_JOB))
    at_once = min(at_once, len(jobs))
    threads = max(1, core_count() // at_once)
    stopped, stages = threading.Event(), dict[str, str]()

    def work(job: ScanJob) -> Outcome:
        def watcher(stage: str, fraction: float) -> bool:
            stages[job.entry.name] = f"{job.entry.name}: {stage} {fraction:.0%}"
            return not stopped.is_set()

        try:
            return attend(job, naming, threads, watcher)
        finally:
            stages.pop(job.entry.name, None)

    pool = ThreadPoolExecutor(at_once)  # the threads only wait for processes
    try:
        waiting = {pool.submit(work, job) for job in jobs}
        while waiting:
            done = len(jobs) - len(waiting)
            busy = list(stages.values())[:1]
            report(" · ".join([f"{done} of {len(jobs)} scans", *busy]), done / len(jobs))
            finished, waiting = wait(waiting, 0.25, FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
