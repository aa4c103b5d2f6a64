import numpy as np
import pytest

from fibseg import InputError, Volume
from fibseg.diffusion.align import align_rigid
from tests.scans import LAS, SHAPE, mean_shift, phantom, real, rigid


@pytest.mark.parametrize(
    "moved", [rigid([4, -3, 6], [5, -8, 3]), rigid([-20, 5, 10], [40, 90, -70])]
)
def test_a_moved_t1_returns_to_the_b0(moved):
    t1 = phantom().t1
    found = align_rigid(Volume(t1.data, moved @ t1.affine), phantom().scan.b0)
    assert mean_shift(found @ moved, phantom().fibers.points) < 0.3


def test_a_real_head_in_another_contrast_is_found_from_afar(data):
    scan, mask, tensors = real(data, "siemens_sagittal_20dir")
    # White matter bright and fluid dark, as in a T1.
    t1 = tensors.image((0.5 + tensors.fa) * np.exp(-1000 * tensors.values.mean(axis=1)))
    moved = rigid([12, -6, 8], [-30, 25, 60])
    found = align_rigid(Volume(t1.data, moved @ t1.affine), scan.b0)
    assert mean_shift(found @ moved, mask.grid.to_world(np.argwhere(mask.data))) < 1


@pytest.mark.parametrize("values", [np.ones(SHAPE), np.ones((9, 9, 1)), np.ones((*SHAPE, 3))])
def test_what_shows_no_head_is_refused(values):
    with pytest.raises(InputError, match="cannot be aligned"):
        align_rigid(Volume(values, LAS), phantom().scan.b0)
