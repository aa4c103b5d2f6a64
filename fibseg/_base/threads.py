"""Work spread over the cores by threads; it pays only for code that releases the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from fibseg._base.errors import InputError
from fibseg._base.progress import report

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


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
    work: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str | None = None,
    on_result: Callable[[Result], object] | None = None,
) -> list[Result]:
    """Return ``work(item)`` for each item in order, reporting progress under ``stage``.

    ``on_result`` hears of each in that order, on the caller's thread.
    """
    cores = (getattr(_this_thread, "cores", 0) or core_count()) if len(items) > 1 else 1
    workers = min(cores, len(items))
    # Each worker gets its share of the cores, for the maps within its own work.
    share = _this_thread, "cores", cores // max(workers, 1)
    pool = ThreadPoolExecutor(max(workers, 1), initializer=setattr, initargs=share)
    results = []
    try:
        for result in pool.map(work, items) if workers > 1 else map(work, items):
            results.append(result)
            if on_result:
                on_result(result)
            if stage:
                report(stage, len(results) / len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on its caller's thread. Its own spin after each product, on the cores of ours."""
    import scipy.linalg  # noqa: F401 (it brings a second BLAS, which must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    # The limit is the whole process's, so the last to leave restores what the first found.
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
