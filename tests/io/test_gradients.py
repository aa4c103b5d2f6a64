import numpy as np
import pytest
from dipy.io.gradients import read_bvals_bvecs

from fibseg import FibsegWarning, InputError
from fibseg.io.bids import find_gradients
from fibseg.io.gradients import load_table
from fibseg.io.scans import load_scan
from tests.scans import BVALS, BVECS, LAS, assert_true_tensor, signal, write_scan

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

STYLES = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "commas and spaces": lambda text: text.replace(" ", ", "),
    "semicolons and decimal commas": lambda text: text.replace(" ", ";").replace(".", ","),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "comment": lambda text: "# made by hand, 2020\n" + text,
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("columns", [False, True])
def test_every_way_to_write_a_table_gives_the_same_tensor(tmp_path, style, columns):
    path = write_scan(tmp_path)
    for file in (tmp_path / "dwi.bval", tmp_path / "dwi.bvec"):
        if columns:
            np.savetxt(file, np.loadtxt(file).T, "%.7g")
        file.write_bytes(STYLES[style](file.read_text()).encode())
    assert_true_tensor(path)


@pytest.mark.parametrize(
    "name",
    ["bids_ds000117_crlf", "dipy_small_64D", "dipy_small_101D", "ge_6dir", "philips_tiny_b0s"],
)
def test_real_tables_read_as_in_dipy(data, name):
    files = [data / "gradients" / f"{name}.{kind}" for kind in ("bval", "bvec")]
    bvals, bvecs = read_bvals_bvecs(*map(str, files))
    table = load_table(*files, LAS, len(bvals))
    np.testing.assert_allclose(table.bvals, bvals)
    np.testing.assert_allclose(table.vectors @ table.axes.T, bvecs * [-1, 1, 1])


def test_vectors_slightly_off_unit_length_are_normalised_in_silence(tmp_path):
    assert_true_tensor(write_scan(tmp_path, data=signal(), bvecs=BVECS * 1.02))


@pytest.mark.parametrize("short", [[3, 7], list(range(1, 13))])
@pytest.mark.parametrize("lower_b", [True, False])
def test_the_signal_tells_whether_a_short_vector_stands_for_a_lower_b(tmp_path, short, lower_b):
    bvals, bvecs = BVALS.copy(), BVECS.copy()
    bvecs[short] *= 0.71
    bvals[short] /= 0.71**2 if lower_b else 1
    verdict = "scaled by the length squared" if lower_b else "only normalised"
    with pytest.warns(FibsegWarning, match=f"volumes {short[0]}, {short[1]}.* far off .*{verdict}"):
        assert_true_tensor(write_scan(tmp_path, data=signal(), bvals=bvals, bvecs=bvecs))


@pytest.mark.parametrize("named", [False, True])
def test_a_table_of_mrtrix_is_in_world_axes(tmp_path, named):
    path = write_scan(tmp_path, data=signal(), bvecs=BVECS[::-1])
    table = tmp_path / ("grad.b" if named else "dwi.b")
    np.savetxt(table, np.c_[BVECS * [-1, 1, 1], BVALS], header="command_history: mrinfo")
    if not named:
        (tmp_path / "dwi.bval").unlink()
        (tmp_path / "dwi.bvec").unlink()
    assert_true_tensor(path, bvec=table if named else None)


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("bval", b"", "no numbers"),
        ("bval", b"b-values\n0 1000", "not a table of numbers.*'b-values'"),
        ("bval", b"0 1000\n0 1000\n", "2 rows of 2 numbers are no b-values"),
        ("bval", b"0 -1000 nan", "volumes 1, 2 .* negative or missing"),
        ("bval", b"0 " * 13, "no diffusion weighting"),
        ("bval", "0 1000".encode("utf-16"), "UTF-8"),
        pytest.param("bval", b"0 " * 600_000, "too large", id="large"),
        ("bvec", b"0 1 0 0\n0 0 1\n0 0 0 1", "columns changed from 4 to 3"),
        ("bvec", b"0 1000 1000 1000", "are no vectors"),
    ],
)
def test_a_bad_table_is_refused_with_its_name_and_the_cause(tmp_path, kind, content, cause):
    path = write_scan(tmp_path)
    (tmp_path / f"dwi.{kind}").write_bytes(content)
    with pytest.raises(InputError, match=rf"dwi\.{kind}: .*{cause}"):
        load_scan(path)


@pytest.mark.parametrize(("factor", "numbers"), [(1e-3, "0 to 1 "), (1e6, r"0 to 1e\+09")])
def test_b_in_other_units_is_refused(tmp_path, factor, numbers):
    with pytest.raises(InputError, match=f"{numbers}.*not in s/mm²"):
        load_scan(write_scan(tmp_path, data=signal(), bvals=BVALS * factor))


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


SCAN = "sub-01/ses-a/dwi/sub-01_ses-a_acq-x_dwi.nii.gz"


@pytest.mark.parametrize(
    ("scan", "table", "others"),
    [
        ("a.b/my.scan.nii.gz", "a.b/my.scan.{}", ["a.b/{}s"]),
        ("data.nii.gz", "{}s", ["other.{}"]),
        ("DWI.NII.GZ", "DWI.{}", []),
        (SCAN, "dwi.{}", ["acq-y_dwi.{}", "sub-02/sub-02_dwi.{}"]),
        (SCAN, "acq-x_dwi.{}", ["dwi.{}", "sub-01/ses-a/dwi/sub-01_ses-a_acq-y_dwi.{}"]),
        (SCAN, "sub-01/sub-01_dwi.{}", ["acq-x_dwi.{}"]),
    ],
)
def test_the_table_is_found_beside_the_scan_or_inherited(tmp_path, scan, table, others):
    kinds = ("bval", "bvec")
    touch(tmp_path, scan, *(name.format(kind) for name in [table, *others] for kind in kinds))
    assert find_gradients(tmp_path / scan) == tuple(tmp_path / table.format(k) for k in kinds)


def test_a_linked_scan_finds_the_table_beside_the_link(tmp_path):
    touch(tmp_path, "store/abc.nii.gz", "dwi.bval", "dwi.bvec")
    (tmp_path / "dwi.nii.gz").symlink_to(tmp_path / "store/abc.nii.gz")
    assert find_gradients(tmp_path / "dwi.nii.gz")[1] == tmp_path / "dwi.bvec"


def test_nothing_is_inherited_from_outside_the_dataset(tmp_path):
    touch(tmp_path, f"study/{SCAN}", "dwi.bval", "dwi.bvec")
    with pytest.raises(InputError, match=r"looked for sub-01_ses-a_acq-x_dwi\.bval and bvals"):
        find_gradients(tmp_path / "study" / SCAN)


def test_two_tables_that_apply_alike_are_refused(tmp_path):
    touch(tmp_path, SCAN, "acq-x_dwi.bval", "ses-a_dwi.bval")
    with pytest.raises(InputError, match="both apply"):
        find_gradients(tmp_path / SCAN)
