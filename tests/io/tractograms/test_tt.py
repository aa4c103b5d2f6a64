"""DSI Studio's TT files."""

import gzip

import numpy as np
import pytest

from fibseg import FibsegWarning, InputError, load_fibers
from fibseg._base.errors import MissingFact
from fibseg.data.volume import Grid
from tests.io.tractograms.other_writers import write_tt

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


VOXELS = [[[1, 2, 3], [2, 2.5, 1]], [[9, 9, 9]], [[4, 4, 4], [3, 3, 3], [3, 1, 5.25]]]
LPS = np.array([[-2.0, 0, 0, 11], [0, -2, 0, 17], [0, 0, 3, -5], [0, 0, 0, 1]])
WORLD = Grid((10, 12, 14), LPS).to_world(np.vstack(VOXELS))


def written(tmp_path, **matrices):
    """Three fibers in two blocks, as DSI Studio writes a file of over 128 MB."""
    header = {"dimension": [10, 12, 14], "voxel_size": [2.0, 2, 3]}
    return write_tt(tmp_path / "a.tt.gz", [VOXELS[:2], VOXELS[2:]], **header, **matrices)


def test_blocks_names_and_a_sample(tmp_path):
    path = written(tmp_path, trans_to_mni=LPS.ravel(), cluster=np.array([1, 0, 1], np.uint16))
    assert list(load_fibers(path).groups) == ["cluster_0", "cluster_1"]
    (tmp_path / "a.tt.gz.txt").write_bytes("\ufeffCST left\r\nFaisceau arqué\r\n".encode())
    fibers = load_fibers(path)
    assert fibers.counts.tolist() == [2, 1, 3]
    np.testing.assert_allclose(fibers.points, WORLD)
    np.testing.assert_equal(fibers.groups, {"CST left": [1], "Faisceau arqué": [0, 2]})
    sample = load_fibers(path, sample=2)
    expected = fibers[sample.per_fiber["source_fiber"]]
    np.testing.assert_equal([sample.points, sample.groups], [expected.points, expected.groups])
    (tmp_path / "a.tt.gz.txt").write_text("one name\n")
    with pytest.raises(InputError, match="1 names for the 2 bundles"):
        load_fibers(path)


@pytest.mark.parametrize(
    "matrices",
    [{}, {"trans_to_mni": [-2.0, 0, 0, 18, 0, -2, 0, 22, 0, 0, 3, 0, 0, 0, 0, 1]}],
    ids=["no matrix", "the matrix that DSI Studio invents"],
)
def test_a_file_in_no_known_place_needs_its_image(tmp_path, matrices):
    path = written(tmp_path, **matrices)
    with pytest.raises(MissingFact, match="--reference"):
        load_fibers(path)
    ras = Grid((10, 12, 14), np.array([[2, 0, 0, -7], [0, 2, 0, -5], [0, 0, 3, -5], [0, 0, 0, 1]]))
    np.testing.assert_allclose(load_fibers(path, reference=ras).points, WORLD)
    with pytest.warns(FibsegWarning, match="sides are unknown"):
        assert not load_fibers(path, space="unknown").sides_known


def test_a_damaged_file_is_refused(tmp_path):
    path = written(tmp_path, trans_to_mni=LPS.ravel(), cluster=np.array([1, 0, 1], np.uint16))
    packed = path.read_bytes()
    plain = gzip.decompress(packed)
    cuts = [packed[:size] for size in range(0, len(packed), 7)]
    cuts += [gzip.compress(plain[:size]) for size in range(len(plain))]
    for content in [*cuts, b"<html>Not found</html>"]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.tt\.gz: "):
            load_fibers(path)
