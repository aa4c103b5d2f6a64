"""What Python says of a faulty scan, the app says too, and keeps with the case."""

import nibabel as nib
import numpy as np
import pytest

import fibseg
from tests.scans import BVALS, BVECS, REAL, directions, fitted, signal, write_scan

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")

SHELLS = np.r_[BVALS, np.full(8, 3000)]


def test_a_scan_that_gives_no_tensor_is_refused(user, workspace, combs, errors, tmp_path):
    scans = {
        "is a b0": {"bvals": BVALS[1:], "bvecs": BVECS[1:]},
        "5 independent": {"bvals": BVALS[:11], "bvecs": np.vstack([BVECS[:6], -BVECS[1:6]])},
        "12 volumes, 13 b-values": {"data": signal()[..., :12]},
        "0 to 1 ": {"data": signal(), "bvals": BVALS / 1000},
    }
    for number, (cause, scan) in enumerate(scans.items()):
        workspace.open_path(write_scan(tmp_path / str(number), **scan))
        user.settle()
        assert cause in errors.pop() and workspace.segmentation is combs


def test_a_scan_s_warnings_are_shown_and_leave_with_it(app, user, workspace, tmp_path):
    scans = {
        "b = 3000 is left out": {"bvals": SHELLS, "bvecs": np.vstack([BVECS, directions(8, 1)])},
        "unit length": {"data": signal(), "bvecs": BVECS * np.r_[1, 0.5, np.ones(11)][:, None]},
        "trace": {"bvals": np.r_[BVALS, 1000], "bvecs": BVECS[[*range(13), 0]]},
        "sides": {},
    }
    scans["trace"]["data"] = signal()[..., [*range(13), 1]]
    paths = {cause: write_scan(tmp_path / cause[:1], **scan) for cause, scan in scans.items()}
    nib.save(nib.Nifti1Image(signal(), None), paths["sides"])
    workspace.tracking_options = settings = {"fibers": 30, "min_length": 10}
    for cause, path in paths.items():
        workspace.open_path(path)
        user.settle()
        said = fibseg.track(path, **settings).warnings
        assert cause in app.panel.warnings.text() and app.panel.warnings.isVisible()
        assert workspace.segmentation.warnings == workspace.warnings == said


def test_with_nothing_to_track_the_maps_open_with_the_cause(app, user, viewer, workspace, tmp_path):
    workspace.tracking_options = {"fa_stop": 0.9}
    workspace.open_path(write_scan(tmp_path))
    user.settle()
    assert "no fibers could be tracked" in app.panel.warnings.text() and "FA" in viewer.layers


def test_a_flipped_table_is_named_and_fixed_from_the_panel(app, user, workspace, data, tmp_path):
    path, bvec = data / "dwi" / REAL[2] / "dwi.nii.gz", tmp_path / "wrong.bvec"
    np.savetxt(bvec, np.loadtxt(path.with_name("dwi.bvec")).T * [1, -1, 1])
    panel = app.panel.tracking
    panel._files["dwi"].value, panel._files["bvec"].value = path, bvec
    panel._settings["fibers"].value = 50
    user.click(panel["track"].native)
    assert "looks wrong" in app.panel.warnings.text() and "flip y" in app.panel.warnings.text()
    panel._settings["fix_gradients"].value = True
    user.unfold("Tracking")
    user.click(panel["track"].native)
    assert "looks wrong" not in app.panel.warnings.text()
    true = fitted(path)[2].maps()["tensor"].data
    np.testing.assert_allclose(workspace.volumes["tensor"].data, true, atol=1e-8)
