"""The same grid is not the same image."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from scipy import ndimage

import fibseg
from fibseg import InputError, Volume
from fibseg.data.grids import is_same_image
from fibseg.io.images import load_volume, save_volume
from fibseg_samples.tiny import combs
from tests import dicom_forms as forms
from tests.io.dicom import judges
from tests.scans import rigid

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")

GRID = forms.ramp(shape=(60, 50, 40)).grid
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), 2)
T1 = GRID.filled((1000 + 4000 * TEXTURE).astype(np.int16))
MOVED = GRID.filled(np.roll(T1.data, 5, axis=0))


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_volume(T1, "first.nii")
    save_volume(MOVED, "moved.nii")


def test_a_copy_may_be_changed_but_not_moved():
    bias = np.linspace(0.7, 1.3, 40)
    for data in (3.0 * T1.data + 5, T1.data * bias, T1.data * (TEXTURE > 0)):
        assert is_same_image(GRID.filled(data).stored_as_ras(), T1)
    for data in (np.roll(T1.data, 1, axis=1), T1.data[::-1], 0 * T1.data):
        assert not is_same_image(GRID.filled(data), T1)


@pytest.mark.parametrize(("anatomy", "is_shared"), [("first.nii", True), ("moved.nii", False)])
def test_only_a_copy_of_the_studys_t1_is_exported_in_its_frame(anatomy, is_shared):
    forms.write_classic(Path("study"), T1)
    options = {"aligned": True, "identity": "study", "export": "dicom-seg", "pictures": False}
    fibseg.segment(combs(), "out", anatomy=anatomy, **options)
    source = pydicom.dcmread(next(Path("study").iterdir()))
    written = pydicom.dcmread("out/dicom/dicom-seg/segmentation.dcm")
    assert (written.FrameOfReferenceUID == source.FrameOfReferenceUID) == is_shared
    assert (source.SeriesInstanceUID in str(written)) == is_shared
    assert judges.segment_points(Path(written.filename))


def mask_for(case, reference):
    fibseg.export(case, "out", what="mask", bundles=[0], reference=reference)
    return load_volume("out/bundles/bundle_0_mask.nii.gz").data


def test_masks_fit_the_very_image_that_is_their_reference():
    case = fibseg.Segmentation(combs())
    case.add_anatomy("first.nii", role="t1", aligned=True)
    case.align("t1", matrix=rigid([0, 0, 0], [0, 5, 0]))
    first = mask_for(case, "first.nii")
    assert np.array_equal(mask_for(case, Volume(TEXTURE > 0, GRID.affine)), first)
    with pytest.raises(InputError, match="has the grid of t1, but is another image"):
        mask_for(case, "moved.nii")
    case.add_anatomy("moved.nii", role="later", aligned=True)
    case.align("later", matrix=rigid([0, 0, 0], (0, 5, 0) - 5 * GRID.affine[:3, 0]))
    assert first.any() and np.array_equal(mask_for(case, "first.nii"), first)
    assert np.array_equal(mask_for(case, "moved.nii"), np.roll(first, 5, axis=0))
