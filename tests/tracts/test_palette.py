import numpy as np
import pytest

from fibseg.tracts.atlas.catalogue import SOURCES
from fibseg.tracts.palette import (
    CLEAR_DIFFERENCE,
    LESION_COLOR,
    color_of,
    differences,
    distinct_colors,
)

FIXED = {tract.code.removesuffix("_L").removesuffix("_R"): tract.color for tract in SOURCES}


def least_difference(colors):
    gaps = differences(colors)
    return gaps[np.triu_indices(len(gaps), 1)].min()


def test_what_the_red_green_blind_confuse_counts_as_alike():
    assert least_difference(["#c04040", "#708020"]) < CLEAR_DIFFERENCE  # brick and olive
    assert least_difference(["#3060ff", "#9040ff"]) < CLEAR_DIFFERENCE  # blue and violet
    assert least_difference(["#0072b2", "#e69f00"]) > 2 * CLEAR_DIFFERENCE
    assert least_difference(["#000000", "#ffffff"]) == pytest.approx(100, abs=0.1)


def test_the_surgical_tracts_differ_clearly_from_each_other_and_from_a_lesion():
    colors = [FIXED[code] for code in ("CST", "AF", "IFOF", "ILF", "UF", "OR", "FAT")]
    assert least_difference([*colors, LESION_COLOR]) >= CLEAR_DIFFERENCE


@pytest.mark.parametrize("seed", range(5))
def test_any_ten_tracts_in_view_get_colours_that_differ_clearly(seed):
    codes = np.random.default_rng(seed).choice(list(FIXED), 10, replace=False)
    colors = distinct_colors({code: FIXED[code] for code in codes})
    assert least_difference([*colors.values(), LESION_COLOR]) >= CLEAR_DIFFERENCE
    assert sum(colors[code] == FIXED[code] for code in codes) >= 4


def test_a_chosen_colour_stays_and_so_does_a_pair_s_likeness():
    given = {"left": "#2080ff", "right": "#2080ff", "own": "#2585ff"}
    colors = distinct_colors(given, fixed=["own"])
    assert colors["own"] == "#2585ff" and colors["left"] == colors["right"] != "#2080ff"


def test_loose_bundles_keep_the_colours_that_saved_cases_rely_on():
    assert [color_of(id_) for id_ in (0, 1, 2)] == ["#ff6726", "#5c86f2", "#24c70a"]
