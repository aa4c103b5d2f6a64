from itertools import pairwise

import nibabel as nib
import numpy as np
import pytest

from fibseg import load_fibers


@pytest.mark.parametrize("scan", ["siemens_sagittal_20dir", "toshiba_oblique_12dir"])
def test_a_chain_through_all_formats_moves_nothing(cli, data, tmp_path, scan):
    first, reference = data / "formats/tract.IFOF_R.trk", data / "dwi" / scan / "dwi.nii.gz"
    names = ["a.trx", "b.vtk", "c.trk.gz", "d.vtp", "e.tck", "f.trk"]
    for source, target in pairwise([first, *(tmp_path / name for name in names)]):
        assert cli("convert", source, target, "--reference", reference).status == 0
    last = nib.streamlines.load(target)
    moved = last.streamlines.get_data() - nib.streamlines.load(first).streamlines.get_data()
    assert np.abs(moved).max() < 0.001
    np.testing.assert_allclose(last.affine, nib.load(reference).affine, atol=1e-4)


def test_space_and_sample(cli, data, tmp_path):
    source, target = data / "formats/UF_left.vtk", tmp_path / "a.trx"
    unsure = cli("convert", source, target)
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
    cli("convert", data / "formats/F_L.trk", tmp_path / "a.tck")
    assert cli("convert", tmp_path / "a.tck", tmp_path / "a.tck", "--sample", 5).status == 2
    assert len(load_fibers(tmp_path / "a.tck")) == 72
