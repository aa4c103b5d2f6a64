import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from fibseg import FibsegWarning, InputError
from fibseg._base.errors import MissingFact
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
        ("x,y\n1.5,2\n,3\n2,2\n", "row 3: 'x' is empty; pass --missing drop"),
        ("x,y\n-,-\n1.5,2\n2,2\n", "row 2 has no number, and may hold units"),
        ("x,y\n1.5,2\n1..5,3\n2,2\n", "row 3: 'x' is '1..5'"),
        ("x;y\n1,234;2\n3;4\n", "decimals or thousands"),
        (CLEAN.replace("-1", "(1)"), "row 4: .* is text among the numbers"),
        (CLEAN.replace("-1", "inf"), "row 4: 'c' is 'inf', the result of a failed"),
        (CLEAN.replace("c\n", "c\n-,-,-\n"), "row 2 has no label, and may hold units"),
        ("a,b,label\n1,5,0\n2,7,1\n", "pass --data or --partitions"),
        ("0,0,0,1,1,1,1,0\n1,0,0,0,1,1,0,0\n", "reads as 8 partitions of 2 objects"),
        ("u,u\nx,y\nx,y\n", "may be a header"),
    ],
)
def test_refusals_name_the_file_and_the_cause(load, text, cause):
    with pytest.raises(InputError, match=f"t.csv.*{cause}"):
        load(text)


@pytest.mark.parametrize("facts", [{}, {"is_data": False}, {"is_data": True, "missing": "fill"}])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("c\n", "c\nmm,%,\n"), "row 2 has text .* such as units"),
        (CLEAN.replace("-1", "#DIV/0!"), "row 4: 'c' is '#DIV/0!'"),
        (CLEAN.replace("-1", "-Inf"), "row 4: 'c' is '-Inf'"),
        ("a,b,c\n" + WORDS.replace("NA", "#REF!"), "row 4: 'c' is '#REF!'"),
        ("x,y\n0.5,#DIV/0!\n1.5,#DIV/0!\n2,3\n", "row 2: 'y' is '#DIV/0!'"),
    ],
)
def test_units_and_failed_calculations_stop_whatever_the_table_holds(load, text, cause, facts):
    with pytest.raises(InputError, match=cause):
        load(text, **facts)


def test_inf_among_words_is_a_label(load):
    assert load("a,b\nsup,x\ninf,y\ninf,y\n").values.tolist() == [[0, 0], [1, 1], [1, 1]]


@pytest.mark.parametrize("first", ["0,1,2", "10,20,30"])
def test_numbers_that_may_name_the_columns_are_asked_about(load, first):
    with pytest.raises(MissingFact, match="--no-header") as caught:
        load(f"{first}\n" + "0,1,2\n1,1,0\n1,0,0\n" * 2)
    assert list(caught.value.answers.values()) == [{"header": True}, {"header": False}]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (CLEAN + "-1,-1,-1\n", "row 7 has no label at all"),
        ("a,note\n0,ok\n1,ok\n", "'note' holds text and was left out"),
        ("a,b\nx y,0\nX\u00a0y,0\nz,1\n", "count as one"),
    ],
)
def test_what_may_be_misread_is_said(load, text, doubt):
    with pytest.warns(FibsegWarning, match=f"^t.csv: .*{doubt}"):
        load(text)


def as_csv(columns, header=True):
    rows = [list(columns)] * header + list(zip(*columns.values(), strict=True))
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


RNG = np.random.default_rng(0)
MEASURED = {"fa": RNG.random(40).round(3), "age": RNG.integers(20, 80, 40)}
SCATTERED = RNG.choice(900_000, 40, replace=False) + 100_000


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, SCATTERED) for name in ("subject", "SubjectID", "patient", "case", "MRN")),
        *((name, SCATTERED // 50_000) for name in ("participant_id", "Patient No.", "FamilyID")),
        ("Teilnehmer", RNG.permutation(40) + 1001),
        ("Teilnehmer", RNG.choice(60, 40, replace=False)),
        ("Teilnehmer", [f"{number:08}" for number in SCATTERED]),
        ("Teilnehmer", [f"sub-{number}" for number in SCATTERED]),
    ],
)
def test_an_identifier_is_told_by_its_name_or_its_values(load, name, cells):
    table = load(as_csv({**MEASURED, name: cells}))
    assert table.names == ["fa", "age"]
    assert list(table.identifiers[name]) == list(map(str, cells))


@pytest.mark.parametrize("name", ["volume", "lipid", "body_mass_index", "cell_number"])
def test_distinct_whole_measurements_are_no_identifier(load, name):
    assert load(as_csv({**MEASURED, name: SCATTERED})).names == ["fa", "age", name]


@pytest.mark.parametrize("cells", [SCATTERED, np.sort(SCATTERED) - 99_000])
def test_a_doubtful_identifier_is_asked_about(load, cells):
    text = as_csv({"icv": cells, **MEASURED})
    with pytest.raises(MissingFact, match=r"'icv'.*--identifier") as stop:
        load(text)
    names, measures = (load(text, **facts) for facts in stop.value.answers.values())
    assert names.names == ["fa", "age"] and measures.names == ["icv", "fa", "age"]


def test_the_user_overrules_the_guess_of_an_identifier(load):
    text = as_csv({"case": SCATTERED, **MEASURED})
    assert load(text, measurements=("Case",), identifiers=("age",)).names == ["case", "fa"]
    with pytest.raises(InputError, match="'site' is none of the columns"):
        load(text, identifiers=("site",))


def test_a_truth_file_is_matched_by_its_identifier(load, tmp_path):
    table = load("subject,x\ns1,0.5\ns2,1.5\ns3,2.5\n")
    (tmp_path / "truth.csv").write_text("Subject,label\ns3,b\ns1,a\ns2,a\n")
    assert load_labels(tmp_path / "truth.csv", table).tolist() == [1, 1, 0]


@pytest.mark.parametrize("name", ["breast", "haberman", "transfusion", "tae", "balance", "spect"])
def test_real_whole_number_measurements_are_not_taken_for_partitions(load, data, name):
    lines = (data / "uci" / f"{name}.csv").read_text().splitlines()
    bare = [line.rpartition(",")[0] for line in lines]
    # Without names, independent scales and yes-or-no answers are just like partitions.
    for rows in (lines, bare, *[bare[1:]] * (name not in ("balance", "spect"))):
        with pytest.raises(MissingFact, match="pass --data or --partitions") as stop:
            load("\n".join(rows))
    assert [load("\n".join(lines), **f).is_data for f in stop.value.answers.values()] == [1, 0]


@pytest.mark.parametrize(
    ("names", "step", "noise"),
    [("a b c d", 1, 0.7), ("anna ben cem dora", 10, 0.05), ("ward kmeans run_id gmm", 7, 0.7)],
)
def test_plain_partitions_need_no_flag(load, names, step, noise):
    rng = np.random.default_rng(0)
    labels = np.where(
        rng.random((4, 200)) < noise, rng.integers(5, size=(4, 200)), np.arange(200) % 5
    )
    table = load(as_csv(dict(zip(names.split(), step * labels, strict=True))))
    assert not table.is_data and same_partitions(table.values, labels.T)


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
    with pytest.warns(FibsegWarning) as caught:
        load_table(tmp_path / "turned.npy")
    assert "5 partitions of 3 objects" in str(caught[0].message)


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
