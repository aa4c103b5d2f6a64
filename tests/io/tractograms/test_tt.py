"""DSI Studio's TT files."""

import numpy as np
import pytest

from fibseg import load_fibers

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


def test_the_atlas_has_the_ends_and_names_of_its_tck_copy(data):
    atlas = load_fibers(data / "atlas/ICBM152_adult.tt.gz")
    copy = load_fibers(data / "bundles/hcp1065/fibers.tck")
    for ends in (lambda fibers: fibers.offsets[:-1], lambda fibers: fibers.offsets[1:] - 1):
        np.testing.assert_allclose(atlas.points[ends(atlas)], copy.points[ends(copy)], atol=1e-3)
    labels = np.array((data / "bundles/hcp1065/labels.txt").read_text().split())
    expected = {name: np.flatnonzero(labels == name) for name in set(labels)}
    np.testing.assert_equal(atlas.groups, expected)
    assert atlas.sides_known
