"""Scans side by side on this machine, as many as its cores and its memory allow."""

import statistics
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from fibseg._base.progress import report
from fibseg._base.threads import core_count
from fibseg.study.running import memory
from fibseg.study.running.naming import Naming
from fibseg.study.running.records import Outcome, ScanJob
from fibseg.study.running.supervisor import attend


def run_locally(
    jobs: Sequence[ScanJob], naming: Naming, at_most: int | None
) -> Generator[Outcome, None, None]:
    """Yield the outcomes as they come. Closing the iterator stops the work."""
    free, waiting = memory.free(), [(job, memory.needed(job)) for job in jobs]
    fitting = max(1, int(free // statistics.median(need for _, need in waiting)))
    at_once = min(at_most or core_count(), len(jobs), fitting)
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

    running: dict[Future[Outcome], float] = {}

    def has_room(need: float) -> bool:
        return not running or (len(running) < at_once and sum(running.values()) + need <= free)

    pool = ThreadPoolExecutor(at_once)  # the threads only wait for processes
    try:
        while waiting or running:
            while waiting and has_room(waiting[0][1]):
                job, need = waiting.pop(0)
                running[pool.submit(work, job)] = need
            done = len(jobs) - len(waiting) - len(running)
            busy = list(stages.values())[:1]
            report(" · ".join([f"{done} of {len(jobs)} scans", *busy]), done / len(jobs))
            for future in wait(running, 0.25, FIRST_COMPLETED).done:
                del running[future]
                yield future.result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
