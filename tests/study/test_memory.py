"""Scans share the machine's memory by what their headers say."""

import threading
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from fibseg.study.running import local, memory, supervisor
from fibseg.study.running.records import Outcome

BATCH = ["batch", "study", "-o", "out", "--jobs", 4]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study").mkdir()


def write_header(name, shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(np.eye(4), "scanner")
    header.set_data_offset(352)
    with Path(f"study/{name}.nii").open("wb") as stream:
        header.write_to(stream)
    np.savetxt(f"study/{name}.bval", np.full((1, shape[3]), 1000))
    np.savetxt(f"study/{name}.bvec", np.ones((3, shape[3])))


def test_small_scans_run_side_by_side_and_a_large_one_alone(cli, monkeypatch):
    for name in "abde":
        write_header(name, (64, 64, 40, 13))
    write_header("c", (145, 174, 145, 288))
    at_work, company, pair = set(), {}, threading.Barrier(2, timeout=60)

    def attend(job, *_):
        at_work.add(name := job.entry.name)
        if name != "sub-c":
            pair.wait()
        company[name] = set(at_work)
        if name != "sub-c":
            pair.wait()
        at_work.remove(name)
        return Outcome.of(job, "failed", "it is only a header")

    monkeypatch.setattr(local, "attend", attend)
    monkeypatch.setattr(memory, "free", lambda: 2.5e9)
    cli(*BATCH)
    assert [len(company[f"sub-{name}"]) for name in "abcde"] == [2, 2, 1, 2, 2]


def test_a_reversed_series_counts_with_its_scan(cli, monkeypatch):
    for name in ("sub-1_dir-AP_dwi", "sub-1_dir-PA_dwi"):
        write_header(name, (145, 174, 145, 144))
    monkeypatch.setattr(local, "attend", lambda job, *_: Outcome.of(job, "failed", "a header"))
    shapes = []
    monkeypatch.setattr(memory, "needed_for", lambda shape, *_, **__: shapes.append(shape) or 1)
    cli(*BATCH)
    assert set(shapes) == {(145, 174, 145, 288)}


@pytest.mark.skipif(not Path("/proc/self/cgroup").exists(), reason="needs control groups")
def test_a_scan_that_cannot_fit_is_refused_before_any_work(cli, tmp_path, monkeypatch):
    write_header("large", (145, 174, 145, 288))
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        (tmp_path / "groups" / file).parent.mkdir(exist_ok=True)
        (tmp_path / "groups" / file).write_text("2000000000\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "groups")
    monkeypatch.setattr(supervisor, "_run_process", None)
    assert "would fail (it needs about" in cli(*BATCH, "--dry-run").out
    outcome = cli(*BATCH)
    assert outcome.status == 1 and "GB of memory, and there are 2.0 GB" in outcome.err
