import os
import stat
import subprocess
import sys
from itertools import pairwise

import nibabel as nib
import numpy as np
import pytest

from fibseg import load_fibers, save_fibers


@pytest.mark.parametrize("scan", ["siemens_sagittal_20dir", "toshiba_oblique_12dir"])
def test_a_chain_through_all_formats_moves_nothing(cli, data, tmp_path, scan):
    first, reference = data / "formats/tract.IFOF_R.trk", data / "dwi" / scan / "dwi.nii.gz"
    names = ["a.trx", "b.vtk", "c.trk.gz", "d.vtp", "e.tck", "f.trk"]
    for source, target in pairwise([first, *(tmp_path / name for name in names)]):
        assert cli("convert", source, target, "--reference", reference).status == 0
    last = nib.streamlines.load(target)
    moved = last.streamlines.get_data() - nib.streamlines.load(first).streamlines.get_data()
    assert np.abs(moved).max() < 0.001
    written = nib.Nifti1Image(np.zeros(last.header["dimensions"], np.uint8), last.affine)
    grids = [
        nib.as_closest_canonical(each) for each in (written, nib.load(reference).slicer[..., 0])
    ]
    np.testing.assert_allclose(grids[0].affine, grids[1].affine, atol=1e-3)


def test_space_and_sample(cli, data, tmp_path):
    source, target = data / "formats/UF_left.vtk", tmp_path / "a.trx"
    refused = cli("convert", source, target)
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert "--space" in refused.err and not any(tmp_path.iterdir())
    unsure = cli("convert", source, target, "--space", "unknown")
    assert (unsure.status, unsure.err.count("\n")) == (0, 1)
    assert "sides are unknown" in unsure.err
    sure = cli("convert", source, target, "--space", "lps", "--sample", 50)
    assert (sure.status, sure.err) == (0, "")
    fibers = load_fibers(target)
    assert len(fibers) == 50
    assert fibers.points[:, 0].max() < 0


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [("surface_no_lines.vtk", "a.tck", "surface"), ("F_L.trk", "a.txt", "must end in")],
)
def test_bad_input_is_one_line_and_writes_nothing(cli, data, tmp_path, source, target, cause):
    outcome = cli("convert", data / "formats" / source, tmp_path / "new" / target)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert not any(tmp_path.iterdir())


def test_a_sample_cannot_replace_its_source(cli, data, tmp_path):
    cli("convert", data / "formats/tract.IFOF_R.trk", tmp_path / "a.tck")
    assert cli("convert", tmp_path / "a.tck", tmp_path / "a.tck", "--sample", 5).status == 2
    assert len(load_fibers(tmp_path / "a.tck")) == 14


@pytest.fixture
def source(tmp_path):
    save_fibers([[[-20, 10, 5], [-30, 40, 5]]], tmp_path / "in.tck")
    return tmp_path / "in.tck"


def test_lps_for_the_file_that_is_written(cli, source, tmp_path):
    mistaken = cli("convert", source, tmp_path / "a.vtk", "--space", "lps")
    assert mistaken.status == 2 and "--out-space lps" in mistaken.err
    assert cli("convert", source, tmp_path / "a.vtk", "--out-space", "lps").status == 0
    content = (tmp_path / "a.vtk").read_bytes()
    assert b"SPACE=LPS" in content and np.array([20, -10, 5], ">f4").tobytes() in content


@pytest.mark.skipif(os.name != "posix", reason="Windows has access lists")
@pytest.mark.parametrize(
    ("of_source", "of_target", "expected"),
    [(0o644, None, 0o644), (0o600, None, 0o600), (0o640, 0o644, 0o640), (0o644, 0o600, 0o600)],
)
def test_the_result_is_no_more_readable(cli, source, tmp_path, of_source, of_target, expected):
    target = tmp_path / "a.trk.gz"
    source.chmod(of_source)
    if of_target:
        target.touch()
        target.chmod(of_target)
    earlier = os.umask(0o022)
    try:
        assert cli("convert", source, target).status == 0
    finally:
        os.umask(earlier)
    assert stat.S_IMODE(target.stat().st_mode) == expected
    assert sorted(tmp_path.iterdir()) == [target, source]


@pytest.mark.parametrize("suffix", [".tck", ".trk", ".trx", ".vtk", ".vtp"])
def test_no_text_of_a_header_is_copied(cli, source, tmp_path, suffix):
    tractogram = nib.streamlines.load(source).tractogram
    for name, field in (("Doe.tck", "comments"), ("Doe.trk", "reserved")):
        nib.streamlines.save(tractogram, tmp_path / name, header={field: "Jane Doe"})
        assert b"Jane Doe" in (tmp_path / name).read_bytes()
        assert cli("convert", tmp_path / name, tmp_path / f"a{suffix}").status == 0
        assert b"Doe" not in (tmp_path / f"a{suffix}").read_bytes()


def test_a_name_that_the_console_cannot_encode(source, tmp_path):
    command = [sys.executable, "-c", "from fibseg.cli import main; main()", "convert", source]
    done = subprocess.run(
        [*command, tmp_path / "Łukasz é.tck"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert "\\u0141ukasz é.tck" in done.stdout.decode("cp1252")
