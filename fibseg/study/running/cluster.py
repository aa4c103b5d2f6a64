"""Scans on the workers of a Dask scheduler."""

import pkgutil
import secrets
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fibseg import __version__
from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.study.running.naming import Naming
from fibseg.study.running.records import Outcome, ScanJob
from fibseg.study.running.supervisor import attend
from fibseg.study.study_folder import is_own_output

_CONNECT_SECONDS = 15
_IDLE_SECONDS = 10  # with no worker, before the user is told


@contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "a scheduler needs Dask",
            way_out="install it beside fibseg with pip install 'dask[distributed]'",
            kind=Kind.UNAVAILABLE,
        ) from error
    # The atlas and the example are sent once, as one large task.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers there ({error})",
                about=address,
                way_out="check the address",
                kind=Kind.UNAVAILABLE,
            ) from error
        with client:
            _require_fibseg_on_scheduler(client, address)
            yield client


def _require_fibseg_on_scheduler(client: Any, address: str) -> None:
    """The scheduler unpacks every task, so without fibseg they would all fail at once."""
    try:
        found = client.run_on_scheduler(pkgutil.resolve_name, "fibseg:__version__")
    except ImportError:
        found = None
    if found != __version__:
        raise InputError(
            f"the scheduler has {f'fibseg {found}' if found else 'no fibseg'}",
            about=address,
            way_out=f"it needs fibseg {__version__}, as its workers do, so install that there",
            kind=Kind.UNAVAILABLE,
        )


def run_on_cluster(
    jobs: Sequence[ScanJob], naming: Naming, client: Any
) -> Generator[Outcome, None, None]:
    """Yield the outcomes as they come. Closing the iterator stops the work."""
    from distributed import Event

    run = f"fibseg-{secrets.token_hex(8)}"
    # Unlike scattered data, a task's result is made again if the worker that holds it is lost.
    shared = client.submit(_same, naming, key=f"{run}-naming")
    waiting = {
        client.submit(_attend, job, shared, run, __version__, key=f"{run}-{number}"): job
        for number, job in enumerate(jobs)
    }
    staffed: float | None = time.monotonic()
    try:
        while waiting:
            done = len(jobs) - len(waiting)
            report(f"{done} of {len(jobs)} scans", done / len(jobs))
            lost = client.status != "running"
            for future in [future for future in waiting if lost or future.done()]:
                yield _outcome(future, waiting.pop(future))
            if staffed and _has_workers(client):
                staffed = time.monotonic()
            elif staffed and waiting and time.monotonic() - staffed > _IDLE_SECONDS:
                warn(
                    Kind.UNAVAILABLE,
                    "the scheduler has no worker; the scans wait until one joins, or Ctrl-C",
                )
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


def _outcome(future: Any, job: ScanJob) -> Outcome:
    from distributed import KilledWorker

    if future.status not in ("finished", "error"):
        return Outcome.of(job, "failed", "the connection to the scheduler was lost")
    try:
        return future.result()
    except KilledWorker:
        return Outcome.of(job, "failed", "every Dask worker that took it was killed")
    except ImportError as error:
        return Outcome.of(job, "failed", f"{error}; the scheduler and all workers need fibseg")
    except Exception as error:
        return Outcome.of(job, "failed", f"Dask could not run it: {error!r}")


def _same(naming: Naming) -> Naming:
    return naming


def _attend(job: ScanJob, naming: Naming, run: str, version: str) -> Outcome:
    from distributed import Event, get_client

    if version != __version__:
        return Outcome.of(job, "failed", f"its worker has fibseg {__version__}, not {version}")
    if not is_own_output(job.out):
        cause = f"its worker does not see {job.out}; workers need a shared file system"
        return Outcome.of(job, "failed", cause)
    stopped = Event(run, get_client())
    # Dask gives each task one of a worker's threads.
    return attend(job, naming, 1, lambda *_: not stopped.is_set())
