from pathlib import Path

import numpy as np
import pytest

from fibseg._base.errors import MissingFact
from fibseg.io._cells import Column, decimal_mark, has_header, to_number
from fibseg.io.tables import Row


@pytest.mark.parametrize(
    ("cell", "by_point", "by_comma"),
    [
        ("1,5", None, 1.5),
        ("1.5", 1.5, None),
        ("1,234", 1234, 1.234),
        ("−1.234,5", None, -1234.5),
        ("+1’234.5", 1234.5, None),
        ("1\u202f234", 1234, 1234),
        ("0,125", None, 0.125),
        ("1,2E-3", None, 0.0012),
        ("1_2", None, None),
        ("1 2", None, None),
        ("N/A", np.nan, np.nan),
    ],
)
def test_a_number_under_each_decimal_mark(cell, by_point, by_comma):
    np.testing.assert_equal([to_number(cell, mark) for mark in ".,"], [by_point, by_comma])


def test_one_clear_number_settles_the_decimal_mark():
    assert decimal_mark(["1,234", "7", "a.b"]) == (".", "1,234")
    assert decimal_mark(["1,234", "0,5"]) == (",", None)
    assert decimal_mark(["1,234", "0.5"]) == (".", None)


def test_labels_of_text_and_numbers():
    column = Column(["b", "2", "", "B", "2.0", "-1", "a"], ".")
    assert column.labels.tolist() == [0, 1, -1, 0, 1, -1, 2]
    assert column.mixes_spellings


@pytest.mark.parametrize("first", ["0 1 2", "10 20 30"])
def test_numbers_that_may_name_the_columns_are_asked_about(first):
    lines = [first, *["0 1 2", "1 1 0", "1 0 0"] * 2]
    rows = [Row(number + 1, line.split()) for number, line in enumerate(lines)]
    with pytest.raises(MissingFact, match="--no-header") as caught:
        has_header(Path("t.csv"), rows, ".")
    assert list(caught.value.answers.values()) == [{"header": True}, {"header": False}]
