import nibabel as nib
import numpy as np
import pytest
from dipy.io.streamline import load_tractogram

from fibseg.io.output_folder import LEDGER
from tests.scans import LAS, LOWER, MAIN, SHAPE, signal, write_scan

MAPS = {"fa", "md", "ra", "color_fa", "tensor", "v1", "mask", "b0"}


def names(folder):
    return {path.name.removesuffix(".nii.gz") for path in folder.iterdir()} - {LEDGER}


def test_track_writes_maps_and_fibers_that_others_read(cli, tmp_path):
    scan, out = write_scan(tmp_path / "mes données", name="DWI.NII.GZ"), tmp_path / "o é"
    result = cli("track", scan, "-o", out, "--fibers", 25, "--step", 0.5, "--extra-maps")
    assert (result.status, result.err) == (0, "")
    assert "none of 13 volumes left out" in result.out
    assert names(out) == MAPS | {"ad", "rd", "vr", "cl", "cp", "cs", "tracks.trx"}
    tensor = nib.load(out / "tensor.nii.gz")
    assert tensor.shape == (*SHAPE, 6)
    np.testing.assert_allclose(tensor.affine, LAS)
    np.testing.assert_allclose(tensor.dataobj[1, 2, 3], LOWER, rtol=1e-4)
    lines = load_tractogram(str(out / "tracks.trx"), "same").streamlines
    assert len(lines) == 25
    np.testing.assert_allclose(lines[0][1] - lines[0][0], MAIN / 2, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--bvec", "absent.bvec"], "absent.bvec"),
        (["--mask", "absent.nii"], "absent.nii"),
        (["--fibers", "0"], "fibers"),
        (["--angle", "wide"], "--angle"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(cli, tmp_path, options, named):
    result = cli("track", write_scan(tmp_path), "-o", tmp_path / "out", *options)
    assert result.status == 2
    assert result.err.count("\n") == 1
    assert named in result.err
    assert not (tmp_path / "out").exists()


def test_an_unusable_folder_is_found_before_the_scan_is_read(cli, tmp_path):
    (tmp_path / "file").touch()
    result = cli("track", tmp_path / "absent.nii", "-o", tmp_path / "file")
    assert result.status == 2
    assert "cannot write there" in result.err


def test_with_no_fibers_the_maps_are_written_and_no_earlier_fibers_stay(cli, tmp_path):
    arguments = "track", write_scan(tmp_path), "-o", tmp_path / "out", "--fibers", 5
    assert cli(*arguments).status == 0
    result = cli(*arguments, "--fa-stop", 0.95)
    assert result.status == 2
    assert "lower the FA stop" in result.err
    assert names(tmp_path / "out") == MAPS


def test_a_scan_without_orientation_stops_until_it_is_given(cli, tmp_path):
    scan, out = write_scan(tmp_path), tmp_path / "out"
    image = nib.Nifti1Image(signal(), None)
    image.header.set_zooms((2, 2, 2, 1))
    nib.save(image, scan)
    result = cli("track", scan, "-o", out, "--fibers", 5)
    assert (result.status, out.exists()) == (2, False)
    assert "--orientation" in result.err
    result = cli("track", scan, "-o", out, "--fibers", 5, "--orientation", "las")
    assert result.status == 0
    assert result.err.count("taken to run LAS") == 1
    np.testing.assert_allclose(nib.load(out / "tensor.nii.gz").dataobj[1, 2, 3], LOWER, rtol=1e-4)
