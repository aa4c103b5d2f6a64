from pathlib import Path

import numpy as np
import pytest

from fibseg import InputError
from fibseg.io._cells import parse_columns


def column_of(*cells):
    return parse_columns(Path("t.csv"), np.array(cells, object)[:, None])[0]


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
    for clear, expected in ((["0.5", "0.25"], by_point), (["0,5", "0,25"], by_comma)):
        column = column_of(cell, *clear)
        np.testing.assert_equal(None if column.is_text[0] else column.numbers[0], expected)


def test_a_comma_that_no_other_number_explains_is_refused():
    with pytest.raises(InputError, match="'1,234' may mark decimals or thousands"):
        column_of("1,234", "7", "a.b")


def test_labels_of_text_and_numbers():
    column = column_of("b", "2", "", "B", "2.0", "-1", "a")
    assert column.labels.tolist() == [0, 1, -1, 0, 1, -1, 2]
