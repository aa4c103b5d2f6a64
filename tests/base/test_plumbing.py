import json
import pickle
import subprocess
import sys
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fibseg
from fibseg._base.errors import collect_warnings, warn
from fibseg._base.notes import Kind, Note
from fibseg._base.progress import listening
from fibseg._base.threads import core_count, one_blas_thread, thread_map
from fibseg.cli._terminal import plain_warnings
from fibseg.io.atomic import staged_folder


@pytest.mark.parametrize("package", [fibseg, fibseg.ensemble])
def test_every_public_name_loads_and_is_documented(package):
    assert all(getattr(package, name).__doc__ for name in package.__all__)


def test_help_needs_no_numeric_stack_and_the_library_no_window():
    script = """
import contextlib, sys, fibseg.cli
for command in ([], *([name] for name in fibseg.cli._COMMANDS)):
    with contextlib.suppress(SystemExit):
        fibseg.cli.main([*command, "--help"])
assert "numpy" not in sys.modules
fibseg.Segmentation, fibseg.load_fibers
assert not {"napari", "qtpy", "vtkmodules"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Usage:") == 12


def test_threads_keep_the_order_and_report(monkeypatch):
    monkeypatch.setenv("FIBSEG_THREADS", "3")
    reports = []
    with listening(lambda *report: reports.append(report)):
        assert thread_map(abs, [-3, 2, -1, 0], "Work") == [3, 2, 1, 0]
    assert reports == [("Work", done / 4) for done in range(1, 5)]
    monkeypatch.setenv("FIBSEG_THREADS", "all")
    with pytest.raises(fibseg.InputError, match="FIBSEG_THREADS"):
        core_count()


def test_a_cpu_quota_limits_the_threads(monkeypatch):
    monkeypatch.delenv("FIBSEG_THREADS", raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert core_count() == 1


def test_warnings_are_collected_by_thread():
    with pytest.warns(fibseg.FibsegWarning), collect_warnings() as collected:
        other = threading.Thread(target=warn, args=[Kind.PLAIN, "theirs"])
        other.start()
        other.join()
        warn(Kind.PLAIN, "ours")
    assert collected == ["ours"]


def test_a_failed_write_leaves_things_as_they_were(tmp_path):
    (tmp_path / "old").write_text("whole")
    for folder in (tmp_path, tmp_path / "new/deep"):
        with pytest.raises(fibseg.InputError, match="No space"), staged_folder(folder) as scratch:
            (scratch / "old").write_text("half")
            raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "whole")]


def test_a_command_prints_a_warning_once(capsys):
    with plain_warnings():
        warn(Kind.PLAIN, "a cause")
        warn(Kind.PLAIN, "another")
        warn(Kind.PLAIN, "a cause")
    assert capsys.readouterr().err == "warning: a cause\nwarning: another\n"


def test_a_refusal_keeps_its_kind_and_facts_in_json_and_between_processes():
    error = fibseg.InputError(
        "is cut short; 3 of 9", about="a: b.trk", way_out="copy it", kind=Kind.UNREADABLE, fibers=3
    )
    assert str(error) == "a: b.trk: is cut short; 3 of 9; copy it"
    stored = Note.of(json.loads(json.dumps(error.note.record)))
    for note in (stored, pickle.loads(pickle.dumps(error)).note):
        assert (note, note.kind, note.facts) == (str(error), Kind.UNREADABLE, {"fibers": 3})
        assert note.without_way_out == "a: b.trk: is cut short; 3 of 9"


def test_one_cause_gives_one_warning_within_a_job():
    with pytest.warns(fibseg.FibsegWarning) as heard, collect_warnings():
        warn(Kind.MOTION, "the head moved")
        with collect_warnings() as of_a_stage:
            warn(Kind.MOTION, "the head moved")
    assert [warning.message.args[0].kind for warning in heard] == [Kind.MOTION]
    assert of_a_stage == ["the head moved"]


def test_maps_within_a_map_share_the_cores(monkeypatch):
    def threads_within(_):
        def slowly(_):
            time.sleep(0.01)
            return threading.get_ident()

        return len(set(thread_map(slowly, range(8))))

    monkeypatch.setenv("FIBSEG_THREADS", "4")
    assert thread_map(threads_within, range(4)) == [1] * 4
    assert max(thread_map(threads_within, range(2))) <= 2


def test_blas_gets_its_threads_back_from_work_that_overlaps():
    def counts():
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        return {pool["filepath"]: pool["num_threads"] for pool in pools}

    with one_blas_thread():  # loads them all
        pass
    with threadpool_limits(2, "blas"):
        before = counts()  # the BLAS of scs, if it is loaded, can have only one
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert set(counts().values()) == {1}
        second.__exit__(None, None, None)
        assert counts() == before and 2 in before.values()
