"""Work spread over the cores by threads; it pays only for code that releases the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fibseg._base.errors import InputError
from fibseg._base.progress import report

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """Return ``FIBSEG_THREADS`` if it is set, else the number of cores this process may use."""
    if setting := os.environ.get("FIBSEG_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"FIBSEG_THREADS must be a whole number from 1 up, not {setting!r}")
        return int(setting)
    import joblib  # slow to import, but it knows a container's CPU quota

    return joblib.cpu_count()


def spans(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def thread_map(
    work: Callable[[Item], Result], items: Sequence[Item], stage: str | None = None
) -> list[Result]:
    """Return ``work(item)`` for each item in order, reporting progress under ``stage``."""
    workers = min(core_count(), len(items)) if len(items) > 1 else 1
    pool = ThreadPoolExecutor(workers)
    results = []
    try:
        for result in pool.map(work, items) if workers > 1 else map(work, items):
            results.append(result)
            if stage:
                report(stage, len(results) / len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return results
