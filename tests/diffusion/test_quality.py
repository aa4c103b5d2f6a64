import numpy as np
import pytest

import fibseg
from fibseg.diffusion.quality import sides_cut
from tests.scans import BVALS, BVECS, directions, fitted, real, signal, write_scan


def test_a_scan_that_ends_below_the_top_of_the_brain_is_cut_off(data):
    assert sides_cut(real(data, "philips_15dir")[1]) == ("bottom", "top")
    assert sides_cut(fitted()[1]) == ()


@pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")
def test_the_first_page_gives_directions_and_voxels_and_what_they_limit(tmp_path):
    bvals, bvecs = np.tile(BVALS, 3), np.tile(BVECS, (3, 1))
    table = {"data": signal(bvals, bvecs), "bvals": bvals, "bvecs": bvecs}
    scan = write_scan(tmp_path, affine=np.diag([-2.0, 2, 5, 1]), **table)
    fibseg.run(scan, tmp_path / "out", fibers=20, pictures=False)
    page = (tmp_path / "out/report.html").read_text("utf-8").split("Tracking")[0]
    assert "12 directions; voxels of 2 × 2 × 5 mm" in page
    assert "crossing fibers poorly" in page and "up to 5 mm, and a thin tract" in page


def test_many_directions_in_fine_voxels_limit_only_the_edge(tmp_path):
    bvals, bvecs = np.r_[0, np.full(40, 1000)], np.vstack([np.zeros(3), directions(40)])
    scan = write_scan(tmp_path, data=signal(bvals, bvecs), bvals=bvals, bvecs=bvecs)
    limits = fibseg.track(scan, fibers=5).quality.limits
    assert "up to 2 mm." in limits and "crossing" not in limits
