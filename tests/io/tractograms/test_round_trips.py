"""What is written comes back, here and in other tools."""

import shutil
import subprocess
import warnings
import zipfile

import nibabel as nib
import numpy as np
import pytest
import pyvista as pv
from dipy.io.streamline import load_tractogram
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from trx import trx_file_memmap

from fibseg import Fibers, FibsegWarning, InputError, Volume, load_fibers, save_fibers
from fibseg.io.images import save_volume
from fibseg.io.tractograms import WRITTEN_SUFFIXES, _reading, _writing

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

every_format = pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
with_data = pytest.mark.parametrize("suffix", sorted({*WRITTEN_SUFFIXES} - {".tck"}))
lines = st.lists(
    arrays(
        np.float32,
        st.tuples(st.integers(0, 6), st.just(3)),
        elements=st.floats(-250, 250, width=32),
    ),
    min_size=1,
    max_size=8,
).filter(lambda lines: any(map(len, lines)))


def assert_same_lines(found, expected):
    assert [len(line) for line in found] == [len(line) for line in expected]
    assert_allclose(np.concatenate(list(found)), np.concatenate(list(expected)), atol=1e-3)


@every_format
def test_any_tractogram_survives_any_format(tmp_path, suffix):
    @settings(max_examples=6 if ".vt" in suffix else 30)  # VTK takes a process each time
    @given(lines=lines)
    def survives(lines):
        save_fibers(Fibers(lines), tmp_path / f"a{suffix}")
        assert_same_lines(load_fibers(tmp_path / f"a{suffix}"), lines)

    survives()


@with_data
def test_data_survives_across_blocks(tmp_path, monkeypatch, fibers, suffix):
    monkeypatch.setattr(_reading, "BLOCK_BYTES", 48)
    monkeypatch.setattr(_writing, "_CHUNK", 3)
    save_fibers(fibers, tmp_path / f"a{suffix}")
    back = load_fibers(tmp_path / f"a{suffix}")
    assert_same_lines(back, fibers)
    np.testing.assert_equal(back.per_point, fibers.per_point)
    np.testing.assert_equal(back.per_fiber, fibers.per_fiber)


@pytest.mark.parametrize("suffix", [".trk", ".tck", ".trx"])
def test_other_tools_find_the_fibers_in_place(tmp_path, fibers, grid, suffix):
    image, path = tmp_path / "b0.nii.gz", tmp_path / f"a{suffix}"
    save_volume(Volume(np.zeros(grid.shape, np.uint8), grid.affine), image)
    save_fibers(Fibers(fibers), path, reference=image)
    reordered = suffix == ".trk" and nib.aff2axcodes(grid.affine) == tuple("PSL")
    in_dipy = load_tractogram(str(path), "same" if reordered else str(image))
    assert_same_lines(in_dipy.streamlines, fibers)
    peer = trx_file_memmap.load(str(path)) if suffix == ".trx" else nib.streamlines.load(path)
    assert_same_lines(peer.streamlines, fibers)
    assert suffix == ".tck" or reordered or load_fibers(path).grid.matches(grid)


def test_flips_of_x_and_y_are_all_that_a_trk_needs(tmp_path, fibers, grid):
    """DSI Studio lays the stored points on its LPS copy of the image, and turns nothing else."""
    save_fibers(Fibers(fibers), tmp_path / "a.trk", reference=grid)
    content = (tmp_path / "a.trk").read_bytes()
    header = np.frombuffer(content, nib.streamlines.trk.header_2_dtype, 1)[0]
    voxels = np.frombuffer(content, "<f4", 15, 1004).reshape(5, 3) / header["voxel_sizes"] - 0.5
    for axis, flipped in enumerate(b"RA"):
        if header["voxel_order"][axis] == flipped:
            voxels[:, axis] = header["dimensions"][axis] - 1 - voxels[:, axis]
    image = nib.as_closest_canonical(nib.Nifti1Image(np.zeros(grid.shape, np.uint8), grid.affine))
    image = image.as_reoriented([[0, -1], [1, -1], [2, 1]])
    assert_allclose(nib.affines.apply_affine(image.affine, voxels), fibers[0], atol=1e-3)


@pytest.mark.parametrize("suffix", [".vtk", ".vtp"])
def test_lps_on_request(tmp_path, fibers, suffix):
    fibers.per_point["tensors"] = np.einsum("ni,nj->nij", *[fibers.points] * 2).reshape(-1, 9)
    save_fibers(fibers, tmp_path / f"a{suffix}", space="lps")
    mesh = pv.read(tmp_path / f"a{suffix}")
    assert_array_equal(mesh.points, fibers.points * [-1, -1, 1])
    assert_array_equal(mesh["tensors"][0], np.outer(mesh.points[0], mesh.points[0]).ravel())
    back = load_fibers(tmp_path / f"a{suffix}")
    assert_array_equal(back.points, fibers.points)
    np.testing.assert_equal(back.per_point, fibers.per_point)
    with pytest.raises(InputError, match="its own axes"):
        save_fibers(fibers, tmp_path / "a.tck", space="lps")


def test_a_tck_timestamp_follows_from_the_content(tmp_path, fibers):
    stamps = []
    for part in (fibers, fibers[:], fibers[1:]):
        save_fibers(Fibers(part), tmp_path / "a.tck")
        stamps.append(float(nib.streamlines.load(tmp_path / "a.tck").header["timestamp"]))
    assert stamps[0] == stamps[1] != stamps[2]


@pytest.mark.skipif(not shutil.which("tsfvalidate"), reason="MRtrix3 is not installed")
def test_mrtrix_pairs_values_with_our_tck(tmp_path, fibers, grid):
    save_fibers(Fibers(fibers), tmp_path / "a.tck")
    nib.Nifti1Image(np.ones(grid.shape, np.uint8), grid.affine).to_filename(tmp_path / "a.nii")
    for line in (
        "tcksample a.tck a.nii a.tsf",
        "tsfvalidate a.tsf a.tck",
        "tsfmult a.tsf a.tsf b.tsf",
    ):
        done = subprocess.run(line.split(), cwd=tmp_path, capture_output=True, check=True)
        assert b"WARNING" not in done.stderr


@pytest.mark.parametrize("suffix", [".trk", ".trx"])
def test_dipy_accepts_the_box_made_without_a_reference(tmp_path, fibers, suffix):
    save_fibers(fibers, tmp_path / f"a{suffix}")
    peer = load_tractogram(str(tmp_path / f"a{suffix}"), "same")
    assert_same_lines(peer.streamlines, fibers)
    assert_array_equal(peer.data_per_point["pair"].get_data(), fibers.per_point["pair"])
    assert_array_equal(peer.data_per_streamline["weight"].ravel(), fibers.per_fiber["weight"])


@pytest.mark.skipif(not shutil.which("tckconvert"), reason="MRtrix3 is not installed")
@pytest.mark.parametrize(("ours", "theirs"), [(".tck", ".vtk"), (".vtk", ".tck"), (".tck", ".tck")])
def test_mrtrix_reads_ours_and_we_read_its(tmp_path, fibers, ours, theirs):
    save_fibers(Fibers(fibers), tmp_path / f"a{ours}")
    subprocess.run(["tckconvert", "-quiet", f"a{ours}", f"b{theirs}"], cwd=tmp_path, check=True)
    assert_same_lines(load_fibers(tmp_path / f"b{theirs}", space="ras"), fibers)


def test_the_tag_is_always_written(tmp_path, fibers):
    save_fibers(fibers, tmp_path / "a.vtk")
    save_fibers(fibers, tmp_path / "a.vtp")
    assert b"SPACE=RAS" in (tmp_path / "a.vtk").read_bytes().split(b"\n")[1]
    assert list(pv.read(tmp_path / "a.vtp").field_data["SPACE"]) == ["RAS"]
    assert_array_equal(pv.read(tmp_path / "a.vtp").points, fibers.points)


def test_any_text_names_a_trx_group(tmp_path, fibers):
    names = ["=1+1", "<b>", "../x", "Faisceau arqué", "v1.2", "50%25"]
    fibers.groups = {name: np.array([number % 4]) for number, name in enumerate(names)}
    save_fibers(fibers, tmp_path / "a.trx")
    np.testing.assert_equal(load_fibers(tmp_path / "a.trx").groups, fibers.groups)
    peer = trx_file_memmap.load(str(tmp_path / "a.trx"))
    assert len(peer.groups) == len(names)
    assert "Faisceau arqué" in peer.groups
    assert not any(".." in name for name in zipfile.ZipFile(tmp_path / "a.trx").namelist())


@pytest.mark.parametrize(
    ("suffix", "lost"),
    [
        (".tck", "'fa'.*'weight'.*groups"),
        (".trk", "a name of over twenty.*groups"),
        (".vtp", "groups"),
    ],
)
def test_what_a_format_cannot_hold_is_named(tmp_path, fibers, suffix, lost):
    fibers.groups = {"left": np.array([0])}
    fibers.per_fiber["a name of over twenty letters"] = np.ones(4)
    with pytest.warns(FibsegWarning, match=lost):
        save_fibers(fibers, tmp_path / f"a{suffix}")
    assert_same_lines(load_fibers(tmp_path / f"a{suffix}"), fibers)


@every_format
def test_unusable_fibers_keep_their_numbers(tmp_path, suffix):
    line = [[0, 0, 0], [1, 2, 3]]
    odd = [line, [[1, 1, 1]], [[2, 2, 2]] * 3, [[np.nan] * 3, [1, 1, 1]], np.empty((0, 3)), line]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        save_fibers(Fibers(odd), tmp_path / f"a{suffix}")
    assert ["not finite" in str(warning.message) for warning in caught] == [True] * (
        suffix == ".tck"
    )
    assert load_fibers(tmp_path / f"a{suffix}").usable.tolist() == [1, 0, 0, 0, 0, 1]


@every_format
def test_names_with_spaces_accents_and_capitals(tmp_path, fibers, suffix):
    path = tmp_path / "étude 1" / f"Faisceau arqué{suffix.upper()}"
    save_fibers(Fibers(fibers), path)
    assert_same_lines(load_fibers(path), fibers)


@every_format
def test_unknown_sides_stay_unknown(tmp_path, fibers, suffix):
    plain = Fibers(fibers)
    plain.sides_known = False
    save_fibers(Fibers(plain)[:3], tmp_path / f"a{suffix}")
    with pytest.warns(FibsegWarning, match="sides are unknown"):
        assert not load_fibers(tmp_path / f"a{suffix}").sides_known


@pytest.mark.parametrize(("shift", "message"), [(500, "miss"), (0, "1 of 4 fibers leave the box")])
@pytest.mark.parametrize("suffix", [".trk", ".trx"])
def test_fibers_outside_the_box_are_saved_with_a_warning(
    tmp_path, fibers, grid, suffix, shift, message
):
    fibers.points += shift
    fibers.points[6] = 400
    with pytest.warns(FibsegWarning, match=message):
        save_fibers(fibers, tmp_path / f"a{suffix}", reference=grid)
    with pytest.warns(FibsegWarning, match=message):
        assert_same_lines(load_fibers(tmp_path / f"a{suffix}", reference=grid), fibers)


@every_format
def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"a{suffix}"
    path.write_bytes(b"earlier")
    large = Fibers(np.random.default_rng(0).normal(size=(2000, 100, 3)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write there"):
            save_fibers(large, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]
