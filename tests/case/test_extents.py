"""A tract's possible extent in a case: its distances, and what links and edits do to it."""

import re

import numpy as np
import pytest

import fibseg
from fibseg import Fibers, Region, Segmentation, Sphere, Volume
from fibseg.io.images import load_volume
from fibseg.pipeline.dicom_input import add_dicom_anatomy
from fibseg.tracts.atlas import Finding
from fibseg.tracts.extent import Extent
from tests import dicom_forms as forms
from tests.io.dicom import judges
from tests.scans import rigid

HEIGHTS = np.linspace(0, 80, 81)
LEEWAY = Volume(np.full((2, 2, 2), 2, np.float32), np.diag([200.0, 200, 200, 1]))
BLOCK = Volume(np.ones((6, 6, 6), bool), rigid([0, 0, 0], [24.5, -2.5, 76]))  # from x = 24


def bending(x, y, toward):
    """An upright fiber whose top quarter leans to the side by so many millimetres."""
    lean = toward * np.clip(HEIGHTS / 20 - 3, 0, 1)
    return np.column_stack([x + lean, np.full(81, y), HEIGHTS])


@pytest.fixture
def case():
    """Three near misses lean toward a lesion, to x = 18, 17 and 16, and three lean away."""
    case = Segmentation([bending(-60, y, 0) for y in range(3)], method="average", min_size=1)
    case.add_image(Volume(np.ones((120, 20, 90), "f4"), rigid([0] * 3, [-70, -10, -5])), role="fa")
    case.regions = [Region(BLOCK, role="lesion")]
    drawn = Fibers([bending(x, y, 0) for x in range(-2, 3) for y in range(-2, 3)])
    misses = Fibers([bending(0, 0, toward) for toward in (-16, -17, -18, 16, 17, 18)])
    extent = Extent(misses, np.array([0.45, 0.4, 0.3, 0.25, 0.25, 0.25]), LEEWAY)
    finding = Finding("CST", "Motor", "#20c040", "found", 0.9, fibers=drawn, extent=extent)
    case.add_findings([finding], "Find", lock=False)
    return case


def distances(case):
    row = next(row for row in fibseg.measure(case).rows() if row["name"] == "Motor")
    return row["lesion_distance_mm"], row["lesion_possible_distance_mm"]


def brute_force(case):
    """The least distance from a voxel of the extent's image to the block."""
    image = case.extent("CST")
    points = image.grid.to_world(np.argwhere(image.data > 0))
    return np.linalg.norm((np.abs(points - [27, 0, 78.5]) - 3).clip(0), axis=1).min()


def test_every_distance_has_two_figures_and_near_misses_are_in_no_bundle(case, tmp_path):
    case.margin = 5
    case.threshold = 40
    case.save(tmp_path / "case.fibseg")
    case = Segmentation.load(tmp_path / "case.fibseg")
    drawn, possible = distances(case)
    assert drawn == pytest.approx(22) and possible == pytest.approx(brute_force(case), abs=0.7)
    tract, loose, _ = fibseg.measure(case).rows()
    assert (tract["lesion_flag"], tract["lesion_possible_flag"]) == ("", "in margin")
    assert np.isnan(loose["lesion_possible_distance_mm"]) and case.extent(1) is None
    assert len(case.bundle("CST").fibers) == 25 and (case.labels[28:] == -1).all()
    assert case.near_misses("CST", 6).tolist() == list(range(28, 34))
    case.regions = [Region(Sphere((27, 0, 80), 3), role="lesion")]
    assert distances(case)[1] == pytest.approx(possible, abs=0.1)


def test_the_near_miss_nearest_the_lesion_is_asked_first_and_no_rules_out_its_branch(case):
    before, ((anchor, asked),) = distances(case), case.suggest(tract="CST")
    assert asked == 33
    case.cannot_link(anchor, asked)
    assert distances(case) == pytest.approx((22, 20), abs=0.1)
    assert case.near_misses("CST", 3).tolist() == [28, 29, 30]
    assert not {31, 32} & {fiber for _, fiber in case.suggest(40, tract="CST")}
    case.remove_link(anchor, asked)
    assert distances(case) == before


def test_yes_draws_the_near_miss(case):
    before, (pair,) = case.labels, case.suggest(tract="CST")
    case.must_link(*pair)
    assert distances(case) == pytest.approx((6, 4), abs=0.1)
    assert not np.isin([28, 29, 30], case.bundle("CST").fibers).any()
    case.remove_link(*pair)
    assert np.array_equal(case.labels, before)


def test_a_cut_takes_the_extent_along_and_a_dissolved_tract_leaves_none(case):
    case.cut("CST", plane=((0, 0, 50), (0, 0, 1)))
    image = case.extent("CST")
    assert image.grid.to_world(np.argwhere(image.data))[:, 2].max() < 53
    case.dissolve("CST")
    assert not case.extents and (case.labels[28:34] == -1).all()


def test_the_extent_is_exported_on_the_anatomy_and_in_the_segmentation(case, tmp_path):
    t1 = forms.ramp(shape=(70, 20, 60), size=(1.5, 1.5, 3))
    forms.write_classic(tmp_path / "study", t1)
    add_dicom_anatomy(case, tmp_path / "study", aligned=True)
    case.align("t1", matrix=rigid([0, 0, 0], [9, 0, 0]))
    fibseg.export(case, tmp_path / "out", what=["extent", "mask", "dicom-seg"], bundles=["CST"])
    extent, mask = (
        load_volume(tmp_path / f"out/{name}.nii.gz") for name in ("extent/CST", "bundles/CST_mask")
    )
    assert extent.grid.matches(mask.grid) and np.array_equal(extent.data == 1, mask.data > 0)
    points = extent.grid.to_world(np.argwhere(extent.data > 0))
    assert extent.data.min() == 0 and points[:, 0].max() + 9 == pytest.approx(19, abs=1.5)
    segments = judges.segment_points(tmp_path / "out/dicom/dicom-seg/segmentation.dcm")
    assert list(segments) == ["Motor", "lesion", "Motor (possible extent)"]
    assert judges.voxels_apart(segments["Motor (possible extent)"], points, t1.grid) < 0.01


def test_the_extent_of_an_earlier_export_is_not_left_in_silence(case, tmp_path):
    fibseg.export(case, tmp_path, what="extent")
    (tmp_path / "extent/CST.nii.gz").rename(tmp_path / "extent/AF.nii.gz")
    with pytest.warns(fibseg.FibsegWarning, match="extent/AF"):
        fibseg.export(case, tmp_path, what="extent")


def test_no_file_stands_for_an_extent_that_is_unknown(tmp_path):
    case = Segmentation([bending(0, y, 0) for y in range(3)], method="average", min_size=1)
    case.rename(0, "Mine")
    with pytest.warns(fibseg.FibsegWarning, match="no possible extent is known"):
        fibseg.export(case, tmp_path, what="extent")
    assert not (tmp_path / "extent").exists()


def test_a_tract_whose_extent_alone_comes_near_is_at_risk_in_the_report(case, tmp_path):
    case.margin = 5
    fibseg.export(case, tmp_path, what="report", pictures=False)
    text = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text("utf-8")).split())
    assert f"1. Motor found 22.0 in margin {np.floor(10 * distances(case)[1]) / 10:.1f}" in text
    assert "haze is the possible extent" in text and "Around the lesion" not in text


def test_tips_that_end_just_past_the_scan_are_kept_inside_its_box():
    fibers = Fibers([bending(9, y, 0) for y in range(3)])
    fibers.grid = Volume(np.zeros((20, 20, 81)), np.eye(4)).grid
    case = Segmentation(fibers, method="average", min_size=1)
    tracked = Fibers([np.add(bending(5, 5, 0), (0, 0, 0.7))])
    case.add_findings([Finding("A", "A", "#20c040", "found", 0.9, "", tracked)], "", lock=False)
    assert fibers.grid.contains(case.fibers.points).all()
    assert case.fibers[3][-2:, 2] == pytest.approx([79.7, 80.5], abs=0.005)
