"""Files as other tools write them."""

import zipfile

import nibabel as nib
import numpy as np
import pytest
import pyvista as pv
from nibabel.streamlines import Tractogram
from nibabel.streamlines.trk import header_2_dtype
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

from fibseg import FibsegWarning, InputError, load_fibers, save_fibers
from fibseg.io.tractograms import is_tractogram, needs_space
from tests.io.tractograms.other_writers import write_trk

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


@pytest.mark.parametrize("name", ["stroke.trk.gz", "tract.IFOF_R.trk", "tract.SLF1_R.tck"])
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
    with pytest.warns(FibsegWarning, match="sides are unknown"):
        twin = load_fibers(data / "formats/colby.trk", space="unknown")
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
    assert "SPACE=LPS" in str(caught[0].message)
    assert "not lines" in str(caught[1].message)
    assert_allclose(read.points, fibers.points, atol=1e-3)
    assert_allclose(read.per_point["fa"], fibers.per_point["fa"], atol=1e-5)
    assert_array_equal(read.per_fiber["weight"], fibers.per_fiber["weight"])


def test_tensors_and_vectors_turn_with_their_points(tmp_path):
    step = np.array([1.0, 2, 3])
    mesh = pv.Line((0, 0, 0), step)
    mesh.point_data["tensors"] = [np.outer(step, step).ravel()] * 2
    mesh.point_data.set_vectors([step] * 2, "direction")
    mesh.point_data["colour"] = [[0.1, 0.2, 0.3]] * 2
    mesh.point_data["unmarked"] = [-step] * 2
    mesh.save(tmp_path / "a.vtp")
    with pytest.warns(FibsegWarning, match="not the values of 'unmarked',"):
        read = load_fibers(tmp_path / "a.vtp", space="lps")
    turned = read.points[1] - read.points[0]
    assert turned.tolist() == [-1, -2, 3]
    assert_array_equal(read.per_point["direction"][0], turned)
    assert_array_equal(read.per_point["tensors"][0], np.outer(turned, turned).ravel())
    assert read.per_point["colour"][0].tolist() == [0.1, 0.2, 0.3]


TEXT_VTK = """# vtk DataFile Version {version}
SPACE=RAS
ASCII
DATASET POLYDATA
POINTS 12 float
{points}
{block}LINES 2 14
5 0 1 2 3 4
7 5 6 7 8 9 10 11
"""
METADATA = """METADATA
INFORMATION 2
NAME L2_NORM_RANGE LOCATION vtkDataArray
DATA 2 0 60
NAME UNITS_OF_ANOTHER_PROGRAM LOCATION vtkItsOwnClass
DATA mm

"""


def text_vtk(version="4.2", block=""):
    return TEXT_VTK.format(version=version, points=" ".join(map(str, range(36))), block=block)


@pytest.mark.parametrize(
    "text", [text_vtk(block=METADATA), text_vtk().rstrip()], ids=["metadata", "no last line break"]
)
def test_what_vtk_merely_warns_of_is_no_damage(tmp_path, text):
    (tmp_path / "a.vtk").write_text(text)
    read = load_fibers(tmp_path / "a.vtk")
    assert read.counts.tolist() == [5, 7]
    assert read.points.ravel().tolist() == list(range(36))


@pytest.mark.parametrize(
    "text", [text_vtk()[:-2], text_vtk() + "POINT_DATA 12\nSCALARS fa float\nLOOKUP_TABLE a\n1 2\n"]
)
def test_text_that_is_cut_in_its_last_line_is_refused(tmp_path, text):
    (tmp_path / "a.vtk").write_text(text)
    with pytest.raises(InputError, match="cut short"):
        load_fibers(tmp_path / "a.vtk")


def test_trk_that_counts_no_fibers_or_too_few(tmp_path, fibers, grid):
    path = write_trk(tmp_path / "a.trk", fibers, grid, nb_streamlines=0)
    assert_allclose(load_fibers(path).points, fibers.points, atol=1e-3)
    write_trk(path, fibers, grid, nb_streamlines=2)
    with pytest.warns(FibsegWarning, match="holds 4, and all were read"):
        assert_allclose(load_fibers(path).points, fibers.points, atol=1e-3)


def test_real_float64_tck(data):
    read, clean = (load_fibers(data / "faults" / name) for name in ("float64.tck", "clean.trk"))
    assert_array_equal(read.offsets, clean.offsets)
    assert_allclose(read.points, clean.points, atol=1e-3)


@pytest.mark.parametrize(
    ("datatype", "dtype"), [("Float32BE", ">f4"), ("Float64LE", "<f8"), ("Float64BE", ">f8")]
)
def test_tck_of_any_datatype_with_latin1_in_its_header(tmp_path, fibers, datatype, dtype):
    lines = ["mrtrix tracks    ", "source: é.mif", f"datatype: {datatype}", "file: . 100", "END\n"]
    rows = np.insert(fibers.points, fibers.offsets[1:], np.nan, axis=0)
    body = np.vstack([rows, [np.inf] * 3]).astype(dtype).tobytes()
    (tmp_path / "a.tck").write_bytes("\n".join(lines).encode("latin1").ljust(100, b"\0") + body)
    np.testing.assert_equal(list(load_fibers(tmp_path / "a.tck")), list(fibers))


def test_big_endian_trk_and_one_that_was_unpacked_on_download(tmp_path, fibers, grid):
    content = write_trk(tmp_path / "a.trk", fibers, grid).read_bytes()
    header = np.frombuffer(content, header_2_dtype, 1).byteswap().tobytes()
    body = np.frombuffer(content, "u4", offset=1000).byteswap().tobytes()
    (tmp_path / "b.trk.gz").write_bytes(header + body)
    assert_allclose(load_fibers(tmp_path / "b.trk.gz").points, fibers.points, atol=1e-3)


def test_tck_whose_nan_point_splits_a_fiber(tmp_path, fibers):
    fibers.points[2] = np.nan
    nib.streamlines.save(
        Tractogram(list(fibers), affine_to_rasmm=np.eye(4)), str(tmp_path / "a.tck")
    )
    with pytest.warns(FibsegWarning, match="counts 4 fibers, but it holds 5"):
        load_fibers(tmp_path / "a.tck")


def test_space_does_not_turn_a_format_with_its_own_axes(tmp_path, fibers):
    save_fibers(fibers, tmp_path / "a.trx")
    with pytest.warns(FibsegWarning, match="ignored"):
        assert_array_equal(load_fibers(tmp_path / "a.trx", space="lps").points, fibers.points)
