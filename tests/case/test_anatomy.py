"""Images, alignments and lesions give the same result on every route."""

import csv
import shutil

import nibabel as nib
import numpy as np
import pytest

import fibseg
from fibseg import FibsegWarning, InputError, Region, Segmentation, Volume
from fibseg.io.images import load_volume, save_volume
from fibseg_samples.tiny import combs, ramp
from tests.scans import rigid

# The T1 lies 10 mm to the left of the scan. Its mask is at x = -30, and so at x = -20 in the scan.
T1 = np.array([[0.5, 0, 0, -60], [0, 1, 0, -2], [0, 0, 1, -2], [0, 0, 0, 1]])
SHIFT = rigid([0, 0, 0], [10, 0, 0])
MASK = np.indices((202, 5, 35))[0] == 60
TRUE_MM = 10.75


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_volume(ramp(), "fa.nii.gz")
    save_volume(Volume(np.ones(MASK.shape), T1), "t1.nii.gz")
    save_volume(Volume(MASK, T1), "tumour.nii.gz")
    case = Segmentation(combs(), method="average")
    case.add_image("fa.nii.gz")
    case.add_image("t1.nii.gz")
    return case


def distance(case):
    return fibseg.measure(case).rows()[0]["lesion_distance_mm"]


def table(path):
    with open(path, encoding="utf-8-sig") as stream:  # noqa: PTH123
        return list(csv.DictReader(stream))


def test_a_mask_moves_with_its_image_on_every_route(case, cli):
    case.align("t1", matrix=SHIFT)
    case.save("case.fibseg")
    outcome = cli(
        "segment", "case.fibseg", "-o", "out", "--lesion", "tumour.nii.gz", "--no-pictures"
    )
    assert outcome.status == 0
    assert float(table("out/bundles.csv")[0]["lesion_distance_mm"]) == pytest.approx(TRUE_MM)
    for add in (
        lambda: case.add_lesion("tumour.nii.gz"),
        lambda: case.add_lesion(Volume(MASK[50:70], T1 + 25 * np.eye(4, k=3))),  # cropped
        lambda: case.add_lesion(load_volume("tumour.nii.gz").stored_as_ras()),
        lambda: setattr(case, "regions", [Region(Volume(MASK, T1), role="lesion")]),
    ):
        add()
        assert distance(case) == pytest.approx(TRUE_MM)
        case.undo()


def test_aligning_afterwards_moves_the_mask_and_undo_moves_both_back(case):
    case.regions = [Region(Volume(MASK, T1), role="lesion")]
    for matrix in (rigid([0, 0, 0], [4, 0, 0]), SHIFT):
        case.align("t1", matrix=matrix)
    assert distance(case) == pytest.approx(TRUE_MM)
    assert case.image("t1").affine[0, 3] == -50
    case.undo()
    case.undo()
    assert distance(case) == pytest.approx(0.75) and case.image("t1").affine[0, 3] == -60


def test_a_mask_on_an_unknown_grid_needs_its_image_or_the_users_word(case, cli):
    fibseg.save_fibers(combs(), "fibers.tck")
    command = "segment", "fibers.tck", "-o", "out", "--lesion", "tumour.nii.gz", "--no-pictures"
    for more in ([], ["--map", "fa.nii.gz"]):
        outcome = cli(*command, *more)
        assert outcome.status == 2 and "--anatomy" in outcome.err and "--aligned" in outcome.err
    assert cli(*command, "--aligned").status == 0
    with open("out/report.html", encoding="utf-8") as report:  # noqa: PTH123
        assert "aligned already" in report.read()


def test_a_mask_on_the_grid_of_both_the_scan_and_a_moved_image_is_asked_about(case):
    case.add_image(ramp(), role="t2")
    case.align("t2", matrix=SHIFT)
    mask = Volume(ramp().data == -20, ramp().affine)
    with pytest.raises(InputError, match="not in one place") as stop:
        case.add_lesion(mask)
    found = {}
    for answer in stop.value.answers.values():
        case.add_lesion(mask, **answer)
        found[answer["drawn_on"]] = distance(case)
        case.undo()
    assert found == pytest.approx({"scan": 10.5, "t2": 20.5})


def test_masks_fit_the_original_image_and_tractograms_stay_in_the_scan(case):
    case.align("t1", matrix=SHIFT)
    for reference in (None, "t1.nii.gz"):
        fibseg.export(case, "out", what=["mask", "tck"], bundles=[0], reference=reference)
        mask = nib.load("out/bundles/bundle_0_mask.nii.gz")
        np.testing.assert_allclose(mask.affine, T1)
        x = nib.affines.apply_affine(mask.affine, np.argwhere(mask.get_fdata()))[:, 0]
        assert set(x) == set(range(-50, -40))
    np.testing.assert_allclose(np.loadtxt("out/bundles/scan_to_t1.txt") @ SHIFT, np.eye(4))
    assert fibseg.load_fibers("out/bundles/bundle_0.tck").points[:, 0].min() == -40


def test_warnings_go_with_their_cause(case):
    case.add_image(Volume(np.ones((88, 5, 35)), ramp().affine), role="t1")  # x to 37
    case.warnings.append("A note")
    assert [text.split(" with")[0] for text in case.warnings] == [
        "A note",
        "fibers leave the box of the image 't1'",
    ]
    case.align("t1", matrix=SHIFT)
    assert case.warnings == ["A note"]
    case.rename(0, "CST right")
    case.rename(2, "CST left")
    assert "lies to the patient's right of" in case.warnings[1]
    case.save("case.fibseg")
    loaded = Segmentation.load("case.fibseg")
    loaded.undo()
    loaded.undo()
    assert loaded.warnings == ["A note"]


def test_images_that_are_away_are_remembered_and_missed(case, tmp_path):
    case.save("case.fibseg")
    shutil.move("fa.nii.gz", "elsewhere")
    case.save("open.fibseg")
    with pytest.warns(FibsegWarning, match=r"fa \(fa.nii.gz\)"):
        away = Segmentation.load("case.fibseg")
    away.save("case.fibseg")
    with pytest.warns(FibsegWarning, match="no figures for fa"):
        fibseg.export(away, "out", what="tables")
    shutil.move("elsewhere", "fa.nii.gz")
    for file in ("case.fibseg", "open.fibseg"):
        assert fibseg.measure(Segmentation.load(file)).rows()[0]["fa_mean"] == pytest.approx(-35.5)


def test_only_the_same_file_replaces_a_lesion(case, tmp_path):
    for folder, x in (("a", -20), ("b", -25), ("a", -10)):
        save_volume(Volume(ramp().data == x, ramp().affine), tmp_path / folder / "mask.nii")
        case.add_lesion(tmp_path / folder / "mask.nii")
    row = fibseg.measure(case).rows()[0]
    assert (row["lesion1_distance_mm"], row["lesion2_distance_mm"]) == (5.5, 20.5)
    assert len({region.name for region in case.regions}) == len(case.regions) == 2


def test_several_labels_are_one_lesion_or_one_each(case):
    labels = Volume((ramp().data == -20) + 4 * (ramp().data == -25), ramp().affine)
    with pytest.warns(FibsegWarning, match="count as one lesion"):
        case.add_lesion(labels)
    assert distance(case) == 5.5
    case.undo()
    assert [r.name for r in case.add_lesion(labels, name="x", split=True)] == ["x 1", "x 4"]


def test_a_map_gives_no_figure_for_a_bundle_that_it_does_not_cover(case):
    part = Volume(ramp().data[:54], ramp().affine)  # x to 3: half of the second comb
    rows = fibseg.measure(case, maps={"x": part}).rows()
    assert [row["x_covered"] for row in rows] == [1, 0.5, 0]
    assert [np.isnan(row["x_mean"]) for row in rows] == [False, True, True]


def test_volumes_are_written_on_saving_and_replace_no_file(case, tmp_path):
    for value in (1, 2):
        other = Segmentation(combs())
        other.add_image(Volume(np.full((2, 2, 2), value), np.eye(4)), role="fa")
        other.save("case.fibseg")
    assert [load_volume(f).data.max() for f in sorted(tmp_path.glob("case_images/*"))] == [2, 1]
    assert Segmentation.load("case.fibseg").image("fa").data.max() == 2


def test_a_mirroring_matrix_is_refused(case):
    with pytest.raises(InputError, match="no mirroring"):
        case.align("t1", matrix=np.diag([-1, 1, 1, 1]))


@pytest.mark.filterwarnings("ignore:.*leave the box")
def test_a_second_t1_is_kept_beside_the_first_and_the_exports_stay(case, tmp_path):
    case.align("t1", matrix=SHIFT)
    case.add_lesion("tumour.nii.gz")
    (tmp_path / "later").mkdir()
    save_volume(Volume(np.full(MASK.shape, 2.0), T1), "later/t1.nii.gz")
    for role in (None, "t1"):
        assert case.add_anatomy("later/t1.nii.gz", role=role, aligned=True).role == "t1 (2)"
    assert case.add_image("later/t1.nii.gz", role="t1") == "t1 (2)"
    assert [case.image(role).data.max() for role in ("t1", "t1 (2)")] == [1, 2]
    assert case.anatomy_role == "t1" and distance(case) == pytest.approx(TRUE_MM)
    with pytest.raises(InputError, match="not in one place"):  # a mask may be of either now
        case.regions = [Region(Volume(MASK, T1), role="lesion")]

    def leftmost(folder):
        fibseg.export(case, folder, what="mask")
        return np.argwhere(load_volume(f"{folder}/bundles/bundle_0_mask.nii.gz").data)[:, 0].min()

    assert leftmost("first") == 20
    case.anatomy_role = "t1 (2)"
    assert leftmost("second") == 40
    case.undo()
    assert case.anatomy_role == "t1"


def test_a_lesion_on_three_slices_is_measured_as_a_solid(case):
    x, y, z = np.indices((21, 21, 21)) - 10
    wafers = (np.hypot(y, z) < 9) & np.isin(x, (-9, 0, 9))
    mask = Volume(
        wafers, rigid([0, 0, 0], [-37, -10, 5])
    )  # its first gap holds the first comb's edge
    for add in (
        lambda: case.add_lesion(mask, aligned=True),
        lambda: setattr(case, "regions", [Region(mask, role="lesion")]),
    ):
        with pytest.warns(FibsegWarning, match="filled between"):
            add()
        assert fibseg.measure(case).rows()[0]["lesion_fibers_through"] == 6
        assert any("filled between" in warning for warning in case.warnings)
        case.undo()


@pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")
def test_a_real_probability_map_lies_as_far_off_as_its_mask(data, tmp_path, cli):
    folder = data / "faults/lesions"
    lesions = [f"--lesion={folder / name}.nii.gz" for name in ("ball", "probability")]
    outcome = cli(
        "segment", folder / "cst.tck", "-o", tmp_path, *lesions, "--aligned", "--no-pictures"
    )
    assert outcome.err.count("cut at one half") == 1
    for column in ("lesion1_distance_mm", "lesion2_distance_mm"):
        least = min(float(row[column]) for row in table(tmp_path / "bundles.csv"))
        assert least == pytest.approx(6, abs=0.5)
    assert "cut at one half" in (tmp_path / "report.html").read_text("utf-8")


def test_a_map_on_the_grid_of_the_anatomy_moves_with_it(case):
    own_x = Volume(-60 + 0.5 * np.indices(MASK.shape)[0], T1)
    case.add_image(own_x, role="ratio", measure=True)
    case.align("t1", matrix=SHIFT)
    row = fibseg.measure(case, maps={"given": own_x}).rows()[0]
    assert [row[f"{name}_mean"] for name in ("fa", "ratio", "given")] == pytest.approx(
        [-35.5, -45.5, -45.5]
    )


def test_a_sided_name_stays_a_candidate_where_the_sides_are_unknown():
    example, fibers = Segmentation(combs()), combs()
    example.rename(0, "CST left")
    example.rename(1, "Vermis")
    fibers.sides_known = False
    with pytest.warns(FibsegWarning):
        matches = fibseg.name_like(Segmentation(fibers), example)
    assert {m.name: m.status for m in matches} == {"CST left": "doubtful", "Vermis": "found"}
