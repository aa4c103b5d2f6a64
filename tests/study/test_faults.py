"""Killed workers and Ctrl-C, here and on Dask. Only processes that a test starts are signalled."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import fibseg
from fibseg._base.threads import core_count
from fibseg.study.running import cluster
from fibseg.study.running._process import _BEAT_SECONDS
from fibseg_samples.phantom import true_fibers

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

FLAGS = ["--method", "average", "--no-pictures"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def study(tmp_path):
    fibers = true_fibers()
    for first, name in enumerate(["a.tck", "b.trk"]):
        fibseg.save_fibers(fibseg.Fibers(list(fibers)[first::6]), tmp_path / "study" / name)
    return tmp_path / "study"


@pytest.fixture
def start(tmp_path):
    """Start a Python module in a process group of its own, which ends with the test."""
    started = []

    def run(*arguments, **options):
        command = [sys.executable, "-m", *map(str, arguments)]
        with (tmp_path / f"{len(started)}.log").open("w") as log:
            options |= {"stdout": log, "stderr": log, "start_new_session": True}
            started.append(psutil.Popen(command, **options))
        started[-1].log = tmp_path / f"{len(started) - 1}.log"
        return started[-1]

    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield run
    signal.signal(signal.SIGINT, inherited)
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def at_work(parent):
    """Return the processes in which this one has scans worked on."""
    with suppress(psutil.NoSuchProcess):
        return [c for c in parent.children() if "fibseg.study.running._process" in c.cmdline()]


def scheduler(start, folder, **options):
    contact = folder / "scheduler.json"
    flags = [*LOOPBACK, "--port", 0, "--scheduler-file", contact]
    start("distributed.cli.dask_scheduler", *flags, **options)
    until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    return json.loads(contact.read_text())["address"]


def stages(out):
    return list(filter(Path.is_dir, out.glob("sub-*/dwi/.fibseg-*")))


@pytest.mark.usefixtures("in_process")
def test_a_killed_worker_fails_its_scan_alone_and_a_second_run_mends_it(
    start, cli, study, tmp_path
):
    out = tmp_path / "out"
    batch = start("fibseg", "batch", study, "-o", out, "--jobs", 1, *FLAGS)
    until(lambda: stages(out))
    (worker,) = at_work(batch)
    limits = worker.environ()
    assert (limits["OPENBLAS_NUM_THREADS"], limits["FIBSEG_THREADS"]) == ("1", str(core_count()))
    worker.kill()
    assert batch.wait(240) == 1
    assert f"error: sub-a: {study / 'a.tck'}: its worker was killed" in batch.log.read_text()
    assert [folder.name for folder in out.glob("sub-*")] == ["sub-b"]
    again = cli("batch", study, "-o", out, *FLAGS)
    assert again.status == 0
    assert "1 done, 1 unchanged" in again.out


@pytest.mark.parametrize("how", ["ctrl-c", "kill the command"])
def test_a_stopped_run_leaves_no_process_and_no_half_result(start, cli, study, tmp_path, how):
    out = tmp_path / "out"
    (study / "b.trk").unlink()
    batch = start("fibseg", "batch", study, "-o", out, "--export", "density", *FLAGS)
    until(lambda: stages(out))
    (worker,) = at_work(batch)
    worker.suspend()
    second = cli("batch", study, "-o", out, *FLAGS)
    assert second.status == 2 and "another fibseg is writing there" in second.err
    assert stages(out)
    worker.resume()
    if how == "ctrl-c":
        os.killpg(batch.pid, signal.SIGINT)
        assert batch.wait(240) == 130
        assert "Traceback" not in batch.log.read_text()
    else:
        batch.kill()
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    left = [file.name for file in out.rglob("*") if file.is_file() and file.stat().st_size]
    assert left == ["dataset_description.json"]
    assert not stages(out)


@pytest.mark.parametrize("victim", ["the command", "its worker"])
def test_no_unpacked_dicom_outlasts_a_signal(start, data, tmp_path, victim):
    temporary, study = tmp_path / "temporary", tmp_path / "dicom"
    temporary.mkdir(), study.mkdir()
    for name in ("a.zip", "b.zip")[: 2 if victim == "the command" else 1]:
        (study / name).symlink_to(data / "dicom/siemens_mosaic.zip")
    environment = os.environ | {"TMPDIR": str(temporary), "FIBSEG_THREADS": "2"}
    batch = start("fibseg", "batch", study, "-o", tmp_path / "out", *FLAGS, env=environment)
    workers = until(lambda: at_work(batch)) if victim == "its worker" else []
    until(lambda: list(temporary.glob(".fibseg-*/*")))
    if workers:
        workers[0].kill()
    else:
        batch.terminate()
    assert batch.wait(240) == (1 if workers else 128 + signal.SIGTERM)
    assert not list(temporary.glob(".fibseg-*"))


@pytest.mark.usefixtures("in_process")
def test_dask_gives_the_same_results_though_a_worker_is_killed(start, cli, study, tmp_path):
    pytest.importorskip("distributed")
    address, out = scheduler(start, tmp_path), tmp_path / "out"
    options = [*LOOPBACK, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path]
    workers = [start("distributed.cli.dask_worker", address, *options) for _ in range(2)]
    until(lambda: all("Registered to" in worker.log.read_text() for worker in workers))
    (study / "c.tck").write_text("no tractogram")

    batch = start("fibseg", "batch", study, "-o", out, "--scheduler", address, *FLAGS)
    until(lambda: stages(out))
    worker, scan = until(lambda: [(one, scan) for one in workers for scan in at_work(one)])[0]
    scan.suspend()  # or a small scan may be finished before its next beat finds the worker gone
    worker.kill()
    worker.wait()
    time.sleep(_BEAT_SECONDS)
    scan.resume()
    assert batch.wait(240) == 1
    assert "2 done, 1 failed" in batch.log.read_text()
    assert "error: sub-c: " in batch.log.read_text()
    assert not stages(out)

    assert cli("batch", study, "-o", tmp_path / "local", *FLAGS).status == 1
    compared = ["bundles.csv", "sub-a/dwi/sub-a_labels.csv", "sub-b/dwi/sub-b_bundles.trx"]
    for name in compared:
        assert (out / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_a_scheduler_without_fibseg_is_named_as_the_cause(start, cli, study, tmp_path):
    pytest.importorskip("distributed")
    (tmp_path / "fibseg.py").write_text("raise ModuleNotFoundError('fibseg')")
    address = scheduler(start, tmp_path, cwd=tmp_path)
    outcome = cli("batch", study, "-o", tmp_path / "out", "--scheduler", address)
    assert outcome.status == 2 and "the scheduler has no fibseg" in outcome.err


def test_a_scheduler_that_does_not_answer(cli, study, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))  # held, so that nobody else listens there
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}"
        outcome = cli("batch", study, "-o", tmp_path / "out", "--scheduler", address)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert "no Dask scheduler answers" in outcome.err
    assert not (tmp_path / "out").exists()
