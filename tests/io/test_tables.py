import csv

import numpy as np
import pytest

from fibseg import FibsegWarning, InputError
from fibseg.io import tables
from fibseg.io.tables import read_rows, safe_file_name, write_table

CLEAN = [["x", "y", "label"], ["1", "2", "a b"], ["3", "", "c"]]


def cells(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return [row.cells for row in read_rows(tmp_path / "t.csv")]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,label\n1,2,a b\n3,,c",
        "\ufeffx;y;label\r\n1;2;a b\r\n3;;c\r\n",
        "x\ty\tlabel\r1\t2\ta b\r3\t\tc\r",
        'sep=;\n"x"; "y"; "label"\n1; 2; a b\n3;;c\n',
        "My table,,,\n,,,\nx,y,label,\n\n1,2,a b,\n3,,c,\n,,,\n",
        "My table\nSaved today\n# a remark, with commas, too\nx,y,label\n1,2,a b\n3,,c\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    assert cells(tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5;2,5\n3,5;4,5\n", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("  1   2\n  3   4\n", [["1", "2"], ["3", "4"]]),
        ("cluster 1\ncluster 2\n", [["cluster 1"], ["cluster 2"]]),
        ("1,\n2,3\n", [["1", ""], ["2", "3"]]),
        ("a,\na,b\n", [["a", ""], ["a", "b"]]),
        ("", []),
        ("a,b\n1,x; y\n2,z\n", [["a", "b"], ["1", "x; y"], ["2", "z"]]),
        ('a,b\n"x; y",1\n"z; w",2\n', [["a", "b"], ["x; y", "1"], ["z; w", "2"]]),
        ("a;b\nBroca's, 'x', y;1\n", [["a", "b"], ["Broca's, 'x', y", "1"]]),
        ("label\nx; y\nz\nz\n", [["label"], ["x; y"], ["z"], ["z"]]),
    ],
)
def test_data_is_not_taken_for_layout(tmp_path, text, expected):
    assert cells(tmp_path, text) == expected


def test_a_row_of_totals_is_no_object_unless_it_is_a_label(tmp_path):
    with pytest.warns(FibsegWarning, match="row 4 holds totals"):
        assert len(cells(tmp_path, "name,x\na,1\nb,2\nTotal,3\n")) == 3
    assert len(cells(tmp_path, "resection,x\ntotal,1\npartial,2\ntotal,3\n")) == 4


def test_rows_know_their_lines(tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\na,b\n\n1,2\n")
    assert [row.line for row in read_rows(tmp_path / "t.csv")] == [3, 5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a,b".encode("utf-16"), "UTF-8"), (b'a,b\n"1,2\n3,4', "quotes"), (b"1,2\n" * 30, "limit")],
)
def test_refusals(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 100)
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        read_rows(tmp_path / "t.csv")


def test_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    row = ["=1+1", " @x", "-a", "a\r=1", "arqué, L", -1, np.float32(-0.1), np.nan, None]
    write_table(tmp_path / "t.csv", ["+h"], [row])
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as stream:
        assert list(csv.reader(stream)) == [
            ["'+h"],
            ["'=1+1", "' @x", "'-a", "a\n=1", "arqué, L", "-1", "-0.1", "", ""],
        ]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("../x", "x"),
        ("<b>", "b"),
        ("=1+1", "1+1"),
        ("Faisceau arque\u0301", "Faisceau_arqué"),
        ("..", "unnamed"),
        ("NUL", "_NUL"),
        ("é" * 300, "é" * 50),
    ],
)
def test_safe_file_name(text, name):
    assert safe_file_name(text) == name
