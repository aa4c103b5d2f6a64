"""Files that do not say where they lie: a stop, and each answer to it."""

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fibseg import Fibers, FibsegWarning, load_fibers, save_fibers
from fibseg._base.errors import A_FILE, MissingFact
from fibseg.data.volume import Grid
from fibseg.io.tractograms import needs_space
from tests.io.tractograms.other_writers import write_trk

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


def stop_of(path, match, **keywords):
    with pytest.raises(MissingFact, match=match) as caught:
        load_fibers(path, **keywords)
    assert path.name in caught.value.question
    return caught.value


def without_sides(path, **keywords):
    with pytest.warns(FibsegWarning, match="sides are unknown") as caught:
        fibers = load_fibers(path, space="unknown", **keywords)
    assert not fibers.sides_known
    assert str(path.parent) not in str(caught[0].message)
    return fibers


@pytest.mark.parametrize(
    ("name", "space", "side"),
    [("UF_left.vtk", "LPS", -1), ("UF_left.vtp", "LPS", -1), ("tract.FAT_R.vtk", "RAS", 1)],
)
def test_untagged_vtk_stops_until_the_space_is_given(data, name, space, side):
    path = data / "formats" / name
    assert needs_space(path)
    fibers = load_fibers(path, **stop_of(path, "--space").answers[space])
    assert fibers.sides_known
    assert (side * fibers.points[:, 0] > 0).all()


def test_untagged_vtk_opens_without_sides(data):
    assert len(without_sides(data / "formats/tract.FAT_R.vtk")) == 5


@pytest.mark.parametrize("fault", ["no matrix", "version 1", "identity", "no origin"])
def test_trk_without_a_real_matrix(tmp_path, fibers, grid, fault):
    no_origin = grid.affine.copy()
    no_origin[:3, 3] = 0
    change = {
        "no matrix": {"voxel_to_rasmm": 0},
        "version 1": {"version": 1},
        "identity": {"voxel_to_rasmm": np.eye(4)},
        "no origin": {"voxel_to_rasmm": no_origin},
    }[fault]
    path = write_trk(tmp_path / "a.trk", fibers, grid, **change)
    answers = stop_of(path, "--reference").answers
    assert list(answers.values()) == [{"reference": A_FILE}, {"space": "unknown"}]
    stop_of(path, "--reference", space="ras")

    adrift = without_sides(path)
    assert_allclose(adrift.lengths, fibers.lengths, atol=1e-3)
    steps = [np.diff(each.points, axis=0) for each in (adrift, fibers)]
    assert ((steps[0] * steps[1]).sum(axis=0) > 0).all()  # the voxel order is followed

    image = nib.Nifti1Image(np.zeros(grid.shape, np.uint8), grid.affine)
    for stored in (image, image.as_reoriented([[1, -1], [2, 1], [0, -1]])):
        placed = load_fibers(path, reference=Grid(stored.shape, stored.affine))
        assert placed.sides_known
        assert_allclose(placed.points, fibers.points, atol=1e-3)
    stop_of(path, "tracked on 80×70×60", reference=Grid((10, 10, 10), np.eye(4)))


@pytest.mark.parametrize("change", [{}, {"voxel_to_rasmm": 0}])
def test_trk_without_a_voxel_order(tmp_path, fibers, grid, change):
    path = write_trk(tmp_path / "a.trk", fibers, grid, voxel_order=b"", **change)
    stop_of(path, "--reference")
    assert_allclose(without_sides(path).lengths, fibers.lengths, atol=1e-3)
    with pytest.warns(FibsegWarning, match="read along the axes of the image"):
        placed = load_fibers(path, reference=grid)
    assert placed.sides_known
    assert_allclose(placed.points, fibers.points, atol=1e-3)


def test_real_placeholder_matrices(data):
    path, clean = data / "faults/identity_matrix.trk", load_fibers(data / "faults/clean.trk")
    stop_of(path, "scale contradicts")
    placed = load_fibers(path, reference=data / "faults/clean.nii.gz")
    assert_allclose(placed.points, clean.points, atol=0.01)
    assert placed.lengths.mean() == pytest.approx(53, abs=1)

    path, atlas = data / "formats/F_L.trk", load_fibers(data / "formats/tract.IFOF_R.trk").grid
    stop_of(path, "no origin")
    fornix = load_fibers(path, reference=atlas)
    copy = load_fibers(data / "bundles/hcp842/fibers.tck")
    labels = np.array((data / "bundles/hcp842/labels.txt").read_text().split())
    copy = copy[labels == "F_L"]
    # DSI Studio counts from a voxel's centre and TrackVis from its corner.
    assert_allclose(fornix.points.mean(axis=0), copy.points.mean(axis=0), atol=1)


def test_world_coordinates_under_a_placeholder_are_not_moved_by_a_reference(tmp_path, fibers):
    path = write_trk(tmp_path / "a.trk", fibers, Grid((100, 100, 100), np.eye(4)))
    image = Grid((100, 100, 100), nib.affines.from_matvec(np.eye(3), [-50, -50, -50]))
    stop_of(path, "outside its own grid", reference=image)
    assert_allclose(without_sides(path, reference=image).points, fibers.points, atol=1e-3)


def test_a_matrix_that_its_writer_meant_is_no_placeholder(tmp_path):
    fibers = Fibers([[[1, 1, 1], [5, 7, 9]]])
    save_fibers(fibers, tmp_path / "ours.trk", reference=Grid((10, 10, 10), np.eye(4)))
    tractogram = nib.streamlines.Tractogram(list(fibers), affine_to_rasmm=np.eye(4))
    nib.streamlines.save(tractogram, tmp_path / "without image.trk")
    for path in tmp_path.iterdir():
        read = load_fibers(path)
        assert read.sides_known
        assert_allclose(read.points, fibers.points, atol=1e-3)
