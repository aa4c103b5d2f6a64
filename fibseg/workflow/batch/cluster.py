"""Scans on the workers of a Dask scheduler."""

import secrets
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fibseg import __version__
from fibseg._base.errors import InputError, warn
from fibseg._base.progress import report
from fibseg.tracts.recognition import Example
from fibseg.workflow.batch.records import Outcome, Task
from fibseg.workflow.batch.study import is_own_output
from fibseg.workflow.batch.supervisor import attend

_CONNECT_SECONDS = 15
_IDLE_SECONDS = 10  # with no worker, before the user is told


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: pip install 'fibseg[cluster]'") from error
    # The example is sent once, as one large task.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{address}: no Dask scheduler answers there ({error}); check the address"
            ) from error
        with client:
            yield client


def run_on_cluster(
    tasks: Sequence[Task], example: Example | None, client: Any
) -> Generator[Outcome, None, None]:
    """Yield the outcomes as they come. Closing the iterator stops the work."""
    from distributed import Event

    run = f"fibseg-{secrets.token_hex(8)}"
    # Unlike scattered data, a task's result is made again if the worker that holds it is lost.
    shared = client.submit(_same, example, key=f"{run}-example")
    waiting = {
        client.submit(_attend, task, shared, run, __version__, key=f"{run}-{number}"): task
        for number, task in enumerate(tasks)
    }
    staffed: float | None = time.monotonic()
    try:
        while waiting:
            done = len(tasks) - len(waiting)
            report(f"{done} of {len(tasks)} scans", done / len(tasks))
            lost = client.status != "running"
            for future in [future for future in waiting if lost or future.done()]:
                yield _outcome(future, waiting.pop(future))
            if staffed and _has_workers(client):
                staffed = time.monotonic()
            elif staffed and waiting and time.monotonic() - staffed > _IDLE_SECONDS:
                warn("the scheduler has no worker; the scans wait until one joins, or Ctrl-C")
                staffed = None
            time.sleep(0.25)
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))
            Event(run, client).set()  # Dask cannot stop a task that has begun


def _has_workers(client: Any) -> bool:
    with suppress(OSError, AttributeError):  # the scheduler is gone, as the next round will see
        return bool(client.nthreads())
    return False


def _outcome(future: Any, task: Task) -> Outcome:
    from distributed import KilledWorker

    if future.status not in ("finished", "error"):
        return Outcome.of(task, "failed", "the connection to the scheduler was lost")
    try:
        return future.result()
    except KilledWorker:
        return Outcome.of(task, "failed", "every Dask worker that took it was killed")
    except Exception as error:
        return Outcome.of(task, "failed", f"on its Dask worker: {error!r}")


def _same(example: Example | None) -> Example | None:
    return example


def _attend(task: Task, example: Example | None, run: str, version: str) -> Outcome:
    from distributed import Event, get_client

    if version != __version__:
        return Outcome.of(task, "failed", f"its worker has fibseg {__version__}, not {version}")
    if not is_own_output(task.out):
        cause = f"its worker does not see {task.out}; workers need a shared file system"
        return Outcome.of(task, "failed", cause)
    stopped = Event(run, get_client())
    # Dask gives each task one of a worker's threads.
    return attend(task, example, 1, lambda *_: not stopped.is_set())
