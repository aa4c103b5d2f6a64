import subprocess
import sys
import threading

import pytest

import fibseg
from fibseg._base.errors import collect_warnings, warn
from fibseg._base.progress import listening
from fibseg._base.threads import core_count, thread_map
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
        other = threading.Thread(target=warn, args=["theirs"])
        other.start()
        other.join()
        warn("ours")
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
        warn("a cause")
        warn("another")
        warn("a cause")
    assert capsys.readouterr().err == "warning: a cause\nwarning: another\n"
