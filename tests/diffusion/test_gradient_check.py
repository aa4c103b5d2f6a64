from dataclasses import replace

import numpy as np
import pytest

from fibseg.diffusion.gradient_check import Incoherent, TableFix, check_table, table_changes
from tests.scans import REAL, directions, fitted, real


@pytest.mark.parametrize("name", REAL)
def test_flips_and_swaps_are_found_and_the_true_table_passes(data, name):
    scan, _, tensors = real(data, name)
    axes = scan.table_axes
    assert check_table(tensors, axes) is None
    for fault in table_changes()[1 + REAL.index(name) :: len(REAL)]:
        fix = check_table(replace(tensors, vectors=axes @ fault @ axes.T @ tensors.vectors), axes)
        assert abs(np.trace(fix.matrix @ fault)) == 3


def test_noise_is_incoherent_and_gets_no_fix():
    scan, _, tensors = fitted()
    count = len(tensors.fa)
    values, vectors = np.tile([3.0, 1, 1], (count, 1)), directions(count)[..., None]
    noise = replace(tensors, values=values, vectors=vectors)
    assert isinstance(check_table(noise, scan.table_axes), Incoherent)


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ([[1, 0, 0], [0, -1, 0], [0, 0, 1]], "flip y"),
        ([[0, 0, 1], [0, 1, 0], [1, 0, 0]], "swap x and z"),
        ([[0, -1, 0], [1, 0, 0], [0, 0, 1]], "swap x and y, then flip x"),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], "reorder as y, z, x"),
    ],
)
def test_a_fix_is_put_in_words(matrix, words):
    assert str(TableFix(np.array(matrix), 2)) == words
