import numpy as np
import pytest

import fibseg
from fibseg import Region, Segmentation, Sphere, Volume
from fibseg.tracts.sides import named_pairs, split_side

AFFINE = np.array([[-2.0, 0, 0, 60], [0, 2, 0, -20], [0, 0, 2, -10], [0, 0, 0, 1]])
X, _, Z = np.moveaxis(
    Volume(np.zeros((61, 21, 36)), AFFINE).grid.to_world(
        np.moveaxis(np.indices((61, 21, 36)), 0, -1)
    ),
    -1,
    0,
)
HEIGHT, ASIDE = Volume(Z, AFFINE), Volume(np.abs(X), AFFINE)


def comb(start, end, count):
    """Parallel fibers 2 mm apart, with uneven steps, every other one stored backwards."""
    line = np.array(start) + np.array([0, 0.01, 0.02, 0.5, 1])[:, None] * np.subtract(end, start)
    return [(line + np.array([0, 2 * n, 0]))[:: (-1) ** n] for n in range(count)]


@pytest.fixture
def seg():
    left, right = comb((-30, 0, 0), (-30, 0, 40), 4), comb((30, 0, 0), (30, 0, 20), 3)
    seg = Segmentation([*left, *right, [(0, 0, 0), (0, 0, 2)]], method="average", min_size=2)
    seg.rename(0, "CST left")
    seg.rename(1, "cst_R")
    return seg


def test_figures_do_not_depend_on_where_the_points_lie(seg):
    left, right, outliers = fibseg.measure(seg, maps={"z": HEIGHT}).rows()
    assert left == {
        "bundle": 0,
        "name": "CST left",
        "fibers": 4,
        "length_mm": pytest.approx(40),
        "volume_mm3": pytest.approx(4 * 21 * 8),
        "z_mean": pytest.approx(20),
        "z_sd": pytest.approx(40 / 12**0.5, rel=0.01),
        "z_covered": 1,
        "candidate": "",
        "status": "",
        "edited": 0,
    }
    assert right["z_mean"] == pytest.approx(10)
    assert (outliers["bundle"], outliers["fibers"]) == (-1, 1)


def test_a_profile_runs_upwards_however_the_fibers_are_stored(seg):
    along = fibseg.measure(seg, maps={"z": HEIGHT}).bundles[0].profile
    assert along.ends == ("inferior", "superior")
    heights = np.linspace(0, 40, 100)
    np.testing.assert_allclose(along.mean["z"][20:80], heights[20:80], atol=1e-3)
    np.testing.assert_allclose(along.mean["z"], heights, atol=1.6)  # smoothing draws the ends in
    np.testing.assert_allclose(along.sd["z"], 0, atol=1e-3)


def test_left_against_right(seg):
    (pair,) = fibseg.measure(seg).pairs
    figures = {name: values for name, *values in pair.figures()}
    assert figures["fibers"] == pytest.approx([4, 3, np.nan], nan_ok=True)
    assert figures["length_mm"] == pytest.approx([40, 20, 1 / 3])


def test_profiles_of_a_pair_that_runs_sideways_are_mirrored():
    lines = [*comb((-50, 0, 0), (-10, 0, 0), 3), *comb((10, 0, 0), (50, 0, 0), 2)]
    seg = Segmentation(lines, method="average", min_size=1)
    left, right = (b.profile for b in fibseg.measure(seg, maps={"x": ASIDE}).bundles)
    np.testing.assert_allclose(right.mirroring(left).mean["x"], left.mean["x"], atol=1e-3)


def test_names_on_the_wrong_side_are_called_out(seg):
    brain = {"fa": Volume(np.ones(Z.shape), AFFINE)}
    assert not fibseg.measure(seg, maps=brain).warnings
    seg.rename(0, "Right arcuate")
    (warning,) = fibseg.measure(seg, maps=brain).warnings
    assert "'Right arcuate' has its centre 30 mm to the patient's left" in warning
    seg.rename(1, "Left arcuate")
    (warning,) = fibseg.measure(seg).warnings
    assert "'Left arcuate' lies to the patient's right of 'Right arcuate'" in warning


def test_the_cutoff_hides_no_fiber_near_a_lesion(seg):
    seg.regions = [Region(Sphere((1, 0, 1), 2), role="lesion")]
    rows = fibseg.measure(seg).rows()
    assert [row["lesion_distance_mm"] for row in rows] == pytest.approx([29, 27, 0])
    assert [row["lesion_fibers_through"] for row in rows] == [0, 0, 1]
    assert rows[-1]["lesion_nearest_fiber"] == 7


def test_each_of_several_lesions_has_its_columns_and_a_stray_one_a_warning(seg):
    seg.regions = [Region(Sphere((x, 0, 1), 2), role="lesion", name=str(x)) for x in (1, 200)]
    measures = fibseg.measure(seg, maps={"fa": ASIDE})
    row = measures.rows()[1]
    assert (row["lesion1_distance_mm"], row["lesion2_distance_mm"]) == pytest.approx((27, 168))
    assert ["'200' lies outside the scan" in warning for warning in measures.warnings] == [True]


def test_what_a_map_does_not_cover_is_left_out_with_a_warning(seg):
    holed = Volume(np.where(X < 0, 5.0, np.nan), AFFINE)
    measures = fibseg.measure(seg, maps={"half": holed})
    left, right, _ = measures.rows()
    assert left["half_mean"] == pytest.approx(5) and np.isnan(right["half_mean"])
    assert (left["half_covered"], right["half_covered"]) == (1, 0)
    assert "the map 'half' covers under 95% of the length of 2" in measures.warnings[0]
    (warning,) = fibseg.measure(seg, maps={"a": holed, "b": holed}).warnings
    assert "the maps 'a', 'b'" in warning


@pytest.mark.parametrize(
    ("name", "side"),
    [
        *((name, "left") for name in ("CST_L", "Left CST", "cst (left)", "lh.cst", "CSTLeft")),
        *((name, "right") for name in ("R CST", "cst-r", "RightCST")),
        *((name, None) for name in ("ILF", "Bright", "Left to right", "")),
    ],
)
def test_the_side_in_a_name(name, side):
    assert split_side(name)[0] == side


def test_only_an_unambiguous_pair_is_compared():
    names = ["AF_L", "left AF", "AF_R", "SLF 1 L", "SLF 2 R", "slf 1 r"]
    assert named_pairs(dict(enumerate(names))) == [("SLF 1", 3, 5)]
