import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from fibseg import FibsegWarning, InputError
from fibseg.io.partitions import load_labels, load_table

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

CLEAN = "a,b,c\n0,1,0\n0,1,1\n1,0,-1\n1,0,1\n2,0,0\n"
PARTITIONS = np.array([[0, 0, 0], [0, 0, 1], [1, 1, -1], [1, 1, 1], [2, 1, 0]])
BODY = CLEAN.split("\n", 1)[1]
WORDS = "x,y,x\nx,y,y\ny,x,NA\ny,x,y\nz z,x,x\n"


def same_partitions(a, b):
    def together(table):
        return table[:, None] == table[None]

    return np.array_equal(together(a), together(b)) and np.array_equal(a < 0, b < 0)


@pytest.fixture
def load(tmp_path):
    def load_text(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
        return load_table(tmp_path / "t.csv", **options)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "My partitions,,\n\n" + CLEAN + ",,\n",
        BODY.replace(",", " "),
        BODY.replace("0", "0.000000e+00").replace("-1", "nan"),
        CLEAN.replace("-1", ""),
        CLEAN.replace(",", ";").replace("0", "0,0"),
        "k-means,ward,mixture\n" + WORDS,
        ",0,1,2\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
        '"a","b","c"\n' + "".join(f'"{n + 1}",{row}\n' for n, row in enumerate(BODY.split())),
        "ID,a,b,c\n" + "".join(f"s{n},{row}\n" for n, row in enumerate(BODY.split())),
    ],
)
def test_partitions_as_people_save_them(load, text):
    table = load(text)
    assert not table.is_data
    assert same_partitions(table.values, PARTITIONS)


def test_text_labels_need_no_header(load):
    assert same_partitions(load(WORDS).values, PARTITIONS)


def test_numbered_columns_are_a_header_only_where_they_cannot_be_an_object(load):
    assert len(load("0,1,2,3\n" + "0,0,1,1\n1,1,0,0\n" * 15).values) == 30
    with pytest.raises(InputError, match="row 1 may be a header"):
        load("0,1\n" + "0,0\n1,1\n" * 15)
    assert len(load("0,1\n" + "0,0\n1,1\n" * 15, header=True).values) == 30


@pytest.mark.parametrize(
    "text",
    [
        "x,y,label\n1.5,2000.25,u\n-3,4,v\n0.125,6,u\n",
        "x;y;Class\n1,5;2.000,25;u\n−3;4;v\n0,125;6;u\n",
        'x,y,label\n1.5,"2,000.25",1\n-3,4,-1\n.125,6,1\n',
        "name\tx\ty\ttruth\nA\t1,5\t2 000,25\t7\nB\t-3\t4\t8\nC\t1,25E-1\t6\t7\n",
    ],
)
def test_fractions_make_a_data_table_and_the_classes_are_no_attribute(load, text):
    table = load(text)
    assert table.is_data and table.names == ["x", "y"]
    assert table.values.tolist() == [[1.5, 2000.25], [-3, 4], [0.125, 6]]
    assert table.truth[0] == table.truth[2] != table.truth[1] >= 0


def test_whole_numbers_are_data_when_told_and_text_is_left_out_aloud(load):
    with pytest.warns(FibsegWarning, match="'kind' holds text"):
        table = load("x,kind,y,g\n1,u,-1,1\n2,u,5,2\n", is_data=True, truth="G")
    assert table.values.tolist() == [[1, -1], [2, 5]] and table.truth_name == "g"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "fewer than 2 objects"),
        ("a,b\n1,2\n", "fewer than 2 objects"),
        ("a,b\n1,2\n1\n2,2\n", "row 3 has 1 cells"),
        ("x,y\n1.5,2\n,3\n2,2\n", "row 3: 'x' is ''"),
        ("x,y\n1.5,2\n1..5,3\n2,2\n", "row 3: 'x' is '1..5'"),
        ("x;y\n1,234;2\n3;4\n", "decimals or thousands"),
        ("u,u\nx,y\nx,y\n", "may be a header"),
    ],
)
def test_refusals_name_the_file_and_the_cause(load, text, cause):
    with pytest.raises(InputError, match=f"t.csv.*{cause}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (CLEAN.replace("-1", "(1)"), "row 4: .* is text among the numbers"),
        (CLEAN.replace("c\n", "c\n-,-,-\n"), "row 2 has no label at all"),
        ("a,note\n0,ok\n1,ok\n", "'note' has one label only"),
        ("a,b\nx y,0\nX\u00a0y,0\nz,1\n", "count as one"),
        ("a,b,label\n1,5,0\n2,7,1\n", "pass --data"),
    ],
)
def test_what_may_be_misread_is_said(load, text, doubt):
    with pytest.warns(FibsegWarning, match=doubt):
        load(text)


def test_numpy_and_matlab(tmp_path):
    as_matlab = np.where(PARTITIONS < 0, np.nan, PARTITIONS + 1.0)
    np.save(tmp_path / "p.npy", PARTITIONS)
    np.save(tmp_path / "words.npy", [row.split(",") for row in WORDS.splitlines()])
    savemat(tmp_path / "p.MAT", {"K": 3, "EM": as_matlab}, appendmat=False, do_compression=True)
    savemat(tmp_path / "sparse.mat", {"EM": sparse.csc_array(PARTITIONS * 1.0)})
    for name in ("p.npy", "words.npy", "p.MAT", "sparse.mat"):
        assert same_partitions(load_table(tmp_path / name).values, PARTITIONS)
    np.save(tmp_path / "one.npy", [5, 5, 7])
    assert load_labels(tmp_path / "one.npy").tolist() == [0, 0, 1]
    np.save(tmp_path / "turned.npy", PARTITIONS.T)
    with pytest.warns(FibsegWarning, match="5 partitions of 3 objects"):
        load_table(tmp_path / "turned.npy")


def test_arrays_that_cannot_be_used(tmp_path):
    savemat(tmp_path / "other.mat", {"X": PARTITIONS})
    np.save(tmp_path / "pickle.npy", np.array([{}, {}]))
    np.save(tmp_path / "cube.npy", np.zeros((2, 2, 2)))
    np.save(tmp_path / "gap.npy", [[0.5, 1], [np.nan, 1]])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cube.npy").read_bytes()[:-9])
    (tmp_path / "text.mat").write_text(CLEAN * 9)
    (tmp_path / "empty.mat").touch()
    (tmp_path / "empty.npy").touch()
    for path in [*tmp_path.iterdir(), tmp_path / "absent.mat"]:
        with pytest.raises(InputError, match=path.name):
            load_table(path)


def test_the_uci_tables_equal_numpys_reading(data):
    for path in (data / "uci").glob("*.csv"):
        table = load_table(path, is_data=True)
        cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
        assert np.array_equal(table.values, cells[:, :-1].astype(float))
        assert len(set(table.truth)) == len(set(cells[:, -1])) and table.truth.min() == 0
