"""Damaged files, and files past the limits."""

import gzip
import json
import re
import struct
import tracemalloc
import zipfile
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import pyvista as pv
from trx import trx_file_memmap
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from fibseg import Fibers, FibsegWarning, InputError, load_fibers, save_fibers
from fibseg.io.tractograms import WRITTEN_SUFFIXES, TooLarge, limits

every_format = pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)


@pytest.fixture
def saved(tmp_path, fibers):
    def save(suffix):
        save_fibers(Fibers(fibers), tmp_path / f"a{suffix}")
        return tmp_path / f"a{suffix}"

    return save


def refusal(path):
    """Return the message of a refusal that takes little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as caught:
            load_fibers(path, space="ras")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def rezip(path, changes, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | changes).items():
            archive.writestr(name, content)


@every_format
def test_a_file_cut_anywhere_is_refused(saved, suffix, capfd):
    path = saved(suffix)
    content = path.read_bytes()
    step = len(content) // 4 + 1 if ".vt" in suffix else 7  # VTK takes a process each time
    for size in range(0, len(content), step):
        path.write_bytes(content[:size])
        refusal(path)
    assert capfd.readouterr().err == ""


@every_format
@pytest.mark.filterwarnings("ignore")
def test_stray_bytes_never_crash(saved, suffix):
    path, rng = saved(suffix), np.random.default_rng(0)
    content, refused = path.read_bytes(), 0
    for _ in range(5 if ".vt" in suffix else 150):
        changed = bytearray(content)
        changed[rng.integers(len(changed))] = rng.choice([0, 57, 127, 255])
        path.write_bytes(changed)
        try:
            load_fibers(path)
        except InputError:
            refused += 1
    assert refused


def test_a_file_that_crashes_vtk(saved):
    path = saved(".vtp")
    packer = vtkXMLPolyDataWriter(input_data=pv.read(path), file_name=str(path))
    packer.SetHeaderTypeToUInt64()
    packer.Write()
    content = path.read_bytes()
    start = content.index(b"_", content.index(b"<AppendedData")) + 1
    # Sizes of 0 for the packed blocks of the points, which VTK divides by.
    start += int(re.search(rb'Name="Points".*?offset="(\d+)"', content)[1])
    path.write_bytes(content[:start] + b"AQ" + b"A" * 28 + content[start + 30 :])
    assert "damaged" in refusal(path)


@every_format
def test_some_other_file_and_no_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert "No such file" in refusal(path)
    path.write_text("<html>Not found</html>")
    assert "whatever its name says" in refusal(path)


@pytest.mark.parametrize("suffix", [".trk", ".tck", ".trx", ".vtk", ".vtp"])
def test_no_fibers(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    if suffix == ".trx":
        trx_file_memmap.save(trx_file_memmap.TrxFile(), str(path))
    elif suffix in (".vtk", ".vtp"):
        pv.PolyData().save(path)
    else:
        nib.streamlines.save(nib.streamlines.Tractogram(affine_to_rasmm=np.eye(4)), path)
    assert "no fibers" in refusal(path)
    with pytest.raises(InputError, match="no fibers"):
        save_fibers(Fibers([]), path)


@pytest.mark.parametrize(
    ("suffix", "true", "false"),
    [
        (".tck", b"count: 0000000004", b"count: 9000000004"),
        (".trk", struct.pack("<3i", 4, 2, 1000), struct.pack("<3i", 2**31 - 1, 2, 1000)),
        (".trk", struct.pack("<2i", 1000, 5), struct.pack("<2i", 1000, 2**31 - 1)),
        (".vtk", b"POINTS 20", b"POINTS 9000000000"),
        (".vtk", b"LINES 4 24", b"LINES 4 9000000000"),
        (".vtk", b"24\n\0\0\0\5", b"24\n\x7f\0\0\5"),
        (".vtp", b'NumberOfPoints="20"', b'NumberOfPoints="9000000000"'),
    ],
)
def test_a_header_that_claims_more_than_the_file_holds(saved, suffix, true, false):
    path = saved(suffix)
    assert true in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(true, false))
    assert "damaged" in refusal(path)


def test_a_trx_header_that_claims_more(saved):
    path = saved(".trx")
    header = json.loads(zipfile.ZipFile(path).read("header.json"))
    rezip(path, {"header.json": json.dumps(header | {"NB_VERTICES": 10**11})})
    assert "has 20 rows" in refusal(path)


def test_archives_that_unpack_to_too_much(saved):
    path = saved(".trx")
    rezip(path, {"groups/all.uint32": bytes(80 * 2**20)}, zipfile.ZIP_DEFLATED)
    assert "unpack" in refusal(path)
    header = saved(".trk").read_bytes()[:1000]
    path = path.with_name("b.trk.gz")
    path.write_bytes(gzip.compress(header + struct.pack("<i", 10**8) + bytes(80 * 2**20)))
    assert "unpack" in refusal(path)


def test_member_names_reach_nothing_outside(saved, tmp_path, monkeypatch):
    path = saved(".trx")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    members = {"../out.uint8": b"x", str(tmp_path / "root.uint8"): b"x"}
    rezip(path, members, zipfile.ZIP_DEFLATED)
    with pytest.warns(FibsegWarning, match="2 in all"):
        assert len(load_fibers(path)) == 4
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["a.trx", "here"]


@every_format
def test_past_the_limit_a_sample_is_offered_and_opens(saved, fibers, monkeypatch, suffix):
    path = saved(suffix)
    monkeypatch.setattr(limits, "MAX_FIBERS", 3)
    with pytest.raises(TooLarge, match=r"limit of 3 fibers.*--sample"):
        load_fibers(path)
    sample = load_fibers(path, sample=2)
    assert len(sample) == 2
    expected = fibers.take(sample.per_fiber["source_fiber"])
    np.testing.assert_allclose(sample.points, expected.points, atol=1e-3)


@pytest.mark.parametrize("suffix", [".trx", ".trk", ".vtp"])
def test_a_sample_keeps_its_data(tmp_path, fibers, suffix):
    fibers.groups = {"odd": np.array([1, 3])} if suffix == ".trx" else {}
    save_fibers(fibers, tmp_path / f"a{suffix}")
    sample = load_fibers(tmp_path / f"a{suffix}", sample=2)
    expected = fibers.take(sample.per_fiber.pop("source_fiber"))
    for part in ("per_point", "per_fiber", "groups"):
        np.testing.assert_equal(getattr(sample, part), getattr(expected, part))


@every_format
def test_a_file_that_memory_cannot_hold(saved, monkeypatch, suffix):
    path = saved(suffix)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(available=100))
    assert "of memory" in refusal(path)
