"""Files as other tools write them."""

import zipfile

import nibabel as nib
import numpy as np
import pytest
import pyvista as pv
from nibabel.streamlines import Tractogram, TrkFile
from nibabel.streamlines.trk import header_2_dtype
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

from fibseg import FibsegWarning, InputError, load_fibers, save_fibers
from fibseg.data.volume import Grid
from fibseg.io.tractograms import is_tractogram, needs_space

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


def write_trk(path, fibers, grid, **changes):
    """Write with nibabel, then change fields of the header."""
    header = {
        "dimensions": grid.shape,
        "voxel_sizes": grid.voxel_size,
        "voxel_to_rasmm": grid.affine,
        "voxel_order": "".join(nib.aff2axcodes(grid.affine)),
    }
    TrkFile(Tractogram(list(fibers), affine_to_rasmm=np.eye(4)), header).save(path)
    content = bytearray(path.read_bytes())
    for name, value in changes.items():
        np.frombuffer(content, header_2_dtype, 1)[name] = value
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    "name", ["F_L.trk", "stroke.trk.gz", "tract.IFOF_R.trk", "tract.SLF1_R.tck"]
)
def test_real_files_lie_where_nibabel_puts_them(data, name):
    ours, theirs = (
        load_fibers(data / "formats" / name),
        nib.streamlines.load(data / "formats" / name),
    )
    assert ours.counts.tolist() == [len(line) for line in theirs.streamlines]
    assert_allclose(ours.points, theirs.streamlines.get_data(), atol=1e-3)


def test_trx_stored_packed_in_a_folder_and_zipped_by_hand(data, tmp_path):
    stored = load_fibers(data / "formats/afq_groups.trx")
    assert stored.points[stored.offsets[stored.groups["ARC_L"]], 0].max() < 0
    assert stored.points[stored.offsets[stored.groups["ARC_R"]], 0].min() > 0
    source = zipfile.ZipFile(data / "formats/afq_groups.trx")
    source.extractall(tmp_path / "folder")
    for name, root in (("packed.trx", ""), ("by hand.trx", "folder/")):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member in source.namelist():
                archive.writestr(root + member, source.read(member))
    for name in ("folder", "packed.trx", "by hand.trx"):
        assert is_tractogram(tmp_path / name)
        other = load_fibers(tmp_path / name)
        assert_array_equal(other.points, stored.points)
        np.testing.assert_equal(other.groups, stored.groups)


def test_the_older_trx_layout_opens(data):
    old = load_fibers(data / "formats/colby.trx")
    with pytest.warns(FibsegWarning, match="--reference"):
        twin = load_fibers(data / "formats/colby.trk")
    assert_array_equal(old.offsets, twin.offsets)
    np.testing.assert_equal(old.per_point, twin.per_point)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dpsv.trx", "offsets"),
        ("surface_no_lines.vtk", "a surface"),
        ("dsistudio.fib.gz", "no fibers"),
    ],
)
def test_real_files_that_are_refused(data, name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load_fibers(data / "formats" / name)


@pytest.mark.parametrize(
    ("name", "space", "side"),
    [("UF_left.vtk", "lps", -1), ("UF_left.vtp", "LPS", -1), ("tract.FAT_R.vtk", "ras", 1)],
)
def test_untagged_vtk_has_unknown_sides_until_the_space_is_given(data, name, space, side):
    path = data / "formats" / name
    assert needs_space(path)
    with pytest.warns(FibsegWarning, match="sides are unknown.*--space"):
        assert not load_fibers(path).sides_known
    fibers = load_fibers(path, space=space)
    assert fibers.sides_known
    assert (side * fibers.points[:, 0] > 0).all()


def test_real_vtk_keeps_its_data(data):
    fibers = load_fibers(data / "formats/seeds_tc.vtk", space="ras")
    np.testing.assert_equal(
        fibers.per_point, dict(pv.read(data / "formats/seeds_tc.vtk").point_data)
    )


def lps_mesh(fibers):
    """The fibers in LPS, their points stored backwards, after one vertex cell."""
    last = len(fibers.points) - 1
    runs = [last - np.arange(*fibers.offsets[i : i + 2]) for i in range(len(fibers))]
    lines = np.concatenate([[len(run), *run] for run in runs])
    mesh = pv.PolyData(fibers.points[::-1] * [-1, -1, 1], lines=lines, verts=[1, 0])
    mesh.point_data["fa"] = fibers.per_point["fa"][::-1]
    mesh.cell_data["weight"] = [9, *fibers.per_fiber["weight"]]
    return mesh


@pytest.mark.parametrize("kind", ["old binary", "old text", "new binary", "new text", "vtp"])
def test_tagged_lps_is_turned_whatever_the_user_says(tmp_path, fibers, kind):
    mesh, path = lps_mesh(fibers), tmp_path / ("a.vtp" if kind == "vtp" else "a.vtk")
    if kind == "vtp":
        mesh.field_data["SPACE"] = ["LPS"]
        mesh.save(path)
    else:
        writer = vtkPolyDataWriter(input_data=mesh, file_name=str(path))
        writer.SetHeader("3D Slicer output. SPACE=LPS")
        writer.SetFileVersion(42 if "old" in kind else 51)
        writer.SetFileType(2 if "binary" in kind else 1)
        writer.Write()
    if "text" in kind:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert not needs_space(path)
    with pytest.warns(FibsegWarning) as caught:
        read = load_fibers(path, space="ras")
    assert "not lines" in str(caught[0].message)
    assert "SPACE=LPS" in str(caught[1].message)
    assert_allclose(read.points, fibers.points, atol=1e-3)
    assert_allclose(read.per_point["fa"], fibers.per_point["fa"], atol=1e-5)
    assert_array_equal(read.per_fiber["weight"], fibers.per_fiber["weight"])


def test_tensors_left_in_lps_are_named(tmp_path):
    mesh = pv.Line()
    mesh.point_data["tensors"] = np.ones((2, 9))
    mesh.save(tmp_path / "a.vtp")
    with pytest.warns(FibsegWarning, match="'tensors'"):
        load_fibers(tmp_path / "a.vtp", space="lps")


@pytest.mark.parametrize("change", [{"voxel_to_rasmm": 0}, {"version": 1}])
def test_trk_without_a_matrix(tmp_path, fibers, grid, change):
    path = write_trk(tmp_path / "a.trk", fibers, grid, **change)
    with pytest.warns(FibsegWarning, match="--reference"):
        adrift = load_fibers(path)
    assert not adrift.sides_known
    assert_allclose(adrift.lengths, fibers.lengths, atol=1e-3)
    steps = [np.diff(each.points, axis=0) for each in (adrift, fibers)]
    assert ((steps[0] * steps[1]).sum(axis=0) > 0).all()  # the voxel order is followed

    image = nib.Nifti1Image(np.zeros(grid.shape, np.uint8), grid.affine)
    for stored in (image, image.as_reoriented([[1, -1], [2, 1], [0, -1]])):
        placed = load_fibers(path, reference=Grid(stored.shape, stored.affine))
        assert placed.sides_known
        assert_allclose(placed.points, fibers.points, atol=1e-3)
    with pytest.raises(InputError, match="tracked on 80×70×60"):
        load_fibers(path, reference=Grid((10, 10, 10), np.eye(4)))


@pytest.mark.parametrize("count", [0, 2])
def test_trk_that_counts_too_few(tmp_path, fibers, grid, count):
    path = write_trk(tmp_path / "a.trk", fibers, grid, nb_streamlines=count)
    with pytest.warns(FibsegWarning, match="holds 4.*--reference"):
        assert_allclose(load_fibers(path).points, fibers.points, atol=1e-3)


def test_trk_without_a_voxel_order(tmp_path, fibers, grid):
    path = write_trk(tmp_path / "a.trk", fibers, grid, voxel_order=b"")
    with pytest.warns(FibsegWarning, match="no voxel order"):
        assert not load_fibers(path).sides_known


def test_big_endian_trk_and_one_that_was_unpacked_on_download(tmp_path, fibers, grid):
    content = write_trk(tmp_path / "a.trk", fibers, grid).read_bytes()
    header = np.frombuffer(content, header_2_dtype, 1).byteswap().tobytes()
    body = np.frombuffer(content, "u4", offset=1000).byteswap().tobytes()
    (tmp_path / "b.trk.gz").write_bytes(header + body)
    assert_allclose(load_fibers(tmp_path / "b.trk.gz").points, fibers.points, atol=1e-3)


def test_tck_whose_nan_point_splits_a_fiber(tmp_path, fibers):
    fibers.points[2] = np.nan
    nib.streamlines.save(Tractogram(list(fibers), affine_to_rasmm=np.eye(4)), tmp_path / "a.tck")
    with pytest.warns(FibsegWarning, match="counts 4 fibers, but it holds 5"):
        load_fibers(tmp_path / "a.tck")


def test_space_does_not_turn_a_format_with_its_own_axes(tmp_path, fibers):
    save_fibers(fibers, tmp_path / "a.trx")
    with pytest.warns(FibsegWarning, match="ignored"):
        assert_array_equal(load_fibers(tmp_path / "a.trx", space="lps").points, fibers.points)
