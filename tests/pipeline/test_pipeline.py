import csv
import shutil

import numpy as np
import pytest
from PIL import Image
from trx import trx_file_memmap

import fibseg
from fibseg import Segmentation, Volume
from fibseg._base.progress import Cancelled, listening
from fibseg.io.images import load_volume, save_volume
from fibseg_samples.phantom import LESION_CENTER, LESION_RADIUS

QUICK = ("--no-pictures", "--method", "average", "--min-size", 2)


def table(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def labels_in(folder):
    return [int(row["bundle"]) for row in table(folder / "labels.csv")]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Combs of 3 and 5 upright fibers and a stray one, a map of x, and a lesion at x = 41."""
    monkeypatch.chdir(tmp_path)
    lines = [[(x, 0, 0), (x, 0, 30)] for x in (-40, -39, -38, 0, 30, 31, 32, 33, 34)]
    fibseg.save_fibers(fibseg.Fibers(lines), "my fibers.tck")
    affine = np.eye(4)
    affine[:3, 3] = -50, -2, -2
    x = np.indices((101, 5, 35))[0] - 50.0
    save_volume(Volume(x, affine), "ramp.nii.gz")
    save_volume(Volume(x == 41, affine), "tumour.nii.gz")
    return tmp_path


def test_segment_writes_labels_groups_measures_and_a_case(cli, here):
    maps = ("--map", "ramp.nii.gz", "--map", "again=ramp.nii.gz", "--lesion", "tumour.nii.gz")
    outcome = cli("segment", "my fibers.tck", "-o", "out", *QUICK, *maps)
    assert (outcome.status, outcome.err) == (0, "")
    assert "9 fibers: 2 bundles and 1 outlier " in outcome.out
    out = here / "out"
    assert labels_in(out) == [1, 1, 1, -1, 0, 0, 0, 0, 0]
    columns = ("bundle", "fibers", "length_mm", "ramp_mean", "again_mean", "lesion_distance_mm")
    np.testing.assert_allclose(
        [[float(row[column]) for column in columns] for row in table(out / "bundles.csv")],
        [(0, 5, 30, 32, 32, 6.5), (1, 3, 30, -39, -39, 78.5), (-1, 1, 30, 0, 0, 40.5)],
    )
    assert len(table(out / "profiles.csv")) == 200
    trx = trx_file_memmap.load(str(out / "bundles.trx"))
    groups = {name: group.tolist() for name, group in trx.groups.items()}
    trx.close()
    assert groups == {"bundle_0": [4, 5, 6, 7, 8], "bundle_1": [0, 1, 2]}
    (here / "my fibers.tck").unlink()
    case = Segmentation.load(out / "case.fibseg")
    assert (case.name, case.labels.tolist()) == ("my fibers", labels_in(out))
    assert fibseg.measure(case).rows()[0]["ramp_mean"] == pytest.approx(32)


def test_links_and_settings_reach_the_labels(cli, here):
    (here / "links.csv").write_text("kind,fiber_a,fiber_b\nmust,0,3\n")
    cli("segment", "my fibers.tck", "-o", "a", *QUICK, "--links", "links.csv")
    assert labels_in(here / "a") == [1, 1, 1, 1, 0, 0, 0, 0, 0]
    options = ("--method", "single", "--distance", "max", "--threshold", 35, "--n-points", 0)
    cli("segment", "my fibers.tck", "-o", "b", "--no-pictures", *options)
    assert labels_in(here / "b") == [1, 1, 1, 0, 0, 0, 0, 0, 0]
    case = Segmentation.load(here / "b/case.fibseg")
    assert (case.method, case.distance, case.n_points) == ("single", "max", None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.trk"], "absent.trk"),
        (["ramp.nii.gz"], "not a tractogram"),
        (["my fibers.tck", "--links", "far.csv"], "row 2: there is no fiber 9"),
        (["my fibers.tck", "--links", "ring.csv"], "rows 2, 3"),
        (["my fibers.tck", "--map", "absent.nii"], "absent.nii"),
        (["my fibers.tck", "--map", "4d.nii"], "4d.nii: a map is one 3D volume"),
        (["my fibers.tck", "--map", "ramp.nii.gz", "--map", "ramp.nii.gz"], "also called 'ramp'"),
        (["my fibers.tck", "--lesion", "empty.nii"], "empty.nii: the mask is empty"),
        (
            ["my fibers.tck", "--lesion", "away.nii", "--aligned", "--map", "fa=ramp.nii.gz"],
            "does not overlap",
        ),
        (["my fibers.tck", "--threshold", "-1"], "threshold"),
        (["my fibers.tck", "--method", "ensemble", "--consensus", "nope"], "nope"),
        (["far.fibseg"], "far.fibseg"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, here, arguments, cause):
    (here / "far.csv").write_text("kind,fiber_a,fiber_b\nmust,0,9\n")
    (here / "ring.csv").write_text("kind,fiber_a,fiber_b\nmust,0,1\ncannot,1,0\n")
    shutil.copy("far.csv", "far.fibseg")
    save_volume(Volume(np.ones((2, 2, 2, 3)), np.eye(4)), "4d.nii")
    save_volume(Volume(np.zeros((2, 2, 2)), np.eye(4)), "empty.nii")
    save_volume(Volume(np.ones((2, 2, 2)), np.eye(4) + 99 * np.eye(4, k=3)), "away.nii")
    outcome = cli("segment", *arguments, "-o", "out")
    assert outcome.status == 2 and outcome.err.count("\n") == 1 and cause in outcome.err
    assert not (here / "out").exists()


def test_a_run_that_stops_late_leaves_the_earlier_results_whole(here):
    fibseg.segment("my fibers.tck", "out", pictures=False)
    before = contents(here / "out")

    def stop(stage, _):
        if stage == "Writing the report":
            raise Cancelled

    with listening(stop), pytest.raises(Cancelled):
        fibseg.segment("my fibers.tck", "out", method="average", threshold=90, pictures=False)
    assert contents(here / "out") == before


def test_a_corrected_case_is_never_lost_and_can_be_written_again(cli, here):
    for _ in range(2):
        assert cli("segment", "my fibers.tck", "-o", "out", *QUICK).err == ""
    case = Segmentation.load("out/case.fibseg")
    case.rename(0, "Mine")
    case.save("out/case.fibseg")
    assert cli("segment", "out/case.fibseg", "-o", "out", "--no-pictures").err == ""
    assert table(here / "out/bundles.csv")[0]["name"] == "Mine"
    outcome = cli("segment", "my fibers.tck", "-o", "out", *QUICK)
    assert "kept as case-earlier-1.fibseg" in outcome.err
    assert Segmentation.load("out/case-earlier-1.fibseg").bundles[0].name == "Mine"


def test_further_exports_lie_on_the_reference(cli, here):
    save_volume(Volume(np.ones((9, 9, 9)), np.diag([5.0, 5, 5, 1])), "fa.nii")
    exports = ("--export", "mask", "--export", "trk", "--reference", "ramp.nii.gz")
    cli("segment", "my fibers.tck", "-o", "out", *QUICK, *exports, "--map", "fa.nii")
    assert load_volume("out/bundles/bundle_1_mask.nii.gz").data.sum() == 3 * 31
    assert len(fibseg.load_fibers("out/bundles/bundle_0.trk")) == 5


def test_one_fiber_and_broken_fibers(tmp_path):
    good, nan = [(0, 0, 0), (0, 0, 9)], [(0, 0, 0), (np.nan, 0, 0)]
    fibseg.segment(fibseg.Fibers([good]), tmp_path / "one", pictures=False)
    assert labels_in(tmp_path / "one") == [0]
    with pytest.warns(fibseg.FibsegWarning, match="2 of 3 fibers"):
        fibseg.segment(fibseg.Fibers([nan, good, [(1, 1, 1)]]), tmp_path / "some", pictures=False)
    assert labels_in(tmp_path / "some") == [-1, 0, -1]
    assert table(tmp_path / "some/bundles.csv")[-1]["length_mm"] == ""


def test_a_file_without_sides_warns_in_the_terminal_and_the_report(cli, data, tmp_path):
    outcome = cli("segment", data / "formats/tract.FAT_R.vtk", "-o", tmp_path, "--no-pictures")
    assert outcome.status == 2 and "--space" in outcome.err
    with pytest.warns(fibseg.FibsegWarning, match="sides are unknown"):
        fibseg.segment(data / "formats/tract.FAT_R.vtk", tmp_path, space="unknown", pictures=False)
    assert "left and right may be swapped" in (tmp_path / "report.html").read_text("utf-8")


def test_the_sample_runs_into_a_folder_that_can_be_moved(cli, tmp_path):
    outcome = cli("run", "--sample", "-o", tmp_path / "first", "--fibers", 1000)
    assert (outcome.status, outcome.err) == (0, "")
    out = (tmp_path / "first").rename(tmp_path / "moved")
    case = Segmentation.load(out / "case.fibseg")
    assert {"dwi", "fa", "tensor"} <= case.images.keys()
    assert case.provenance.tracking["fibers"] == len(fibseg.load_fibers(out / "tracks.trx")) == 1000
    nearest = min(float(row["lesion_distance_mm"]) for row in table(out / "bundles.csv"))
    true = np.linalg.norm(case.fibers.points - LESION_CENTER, axis=1).min() - LESION_RADIUS
    assert nearest == pytest.approx(max(true, 0), abs=1.5)
    with Image.open(out / "bundles.png") as picture:
        assert (np.asarray(picture.convert("HSV"))[..., 1] > 150).mean() > 0.02


def test_run_on_a_real_scan(data, tmp_path):
    scan = data / "dwi/toshiba_oblique_12dir/dwi.nii.gz"
    seg = fibseg.run(scan, tmp_path, fibers=600, min_size=20, pictures=False)
    assert seg.name == "toshiba_oblique_12dir" and seg.labels.tolist() == labels_in(tmp_path)
    assert all(path.is_file() for path in seg.images.values())
    largest = table(tmp_path / "bundles.csv")[0]
    assert 0.25 < float(largest["fa_mean"]) < 0.8 and 4e-4 < float(largest["md_mean"]) < 1.5e-3


def test_a_scan_without_fibers_leaves_its_maps_and_the_cause(cli, tmp_path):
    outcome = cli("run", "--sample", "-o", tmp_path, "--fa-stop", 1)
    assert outcome.status == 2 and "no fibers could be tracked" in outcome.err.splitlines()[-1]
    assert (tmp_path / "fa.nii.gz").exists() and not (tmp_path / "labels.csv").exists()


@pytest.mark.parametrize("arguments", [[], ["dwi.nii", "--sample"]])
def test_run_takes_a_scan_or_the_sample(cli, tmp_path, arguments):
    outcome = cli("run", *arguments, "-o", tmp_path)
    assert outcome.status == 2 and "--sample" in outcome.err
