"""A small BIDS study of the phantom, run once, and then run again after changes."""

import csv
import hashlib
import json
import shutil

import nibabel as nib
import numpy as np
import pytest

import fibseg
from fibseg.tracts.atlas import findings
from fibseg_samples.phantom import make_phantom, write_phantom

pytestmark = pytest.mark.usefixtures("in_process")

OPTIONS = {"fibers": 1000, "method": "average"}
FLAGS = ["--fibers", 1000, "--method", "average", "--like", "example.fibseg"]
NAME = "=1+1 <b>arqué</b>"
FIRST = "out/sub-01/ses-a/dwi/sub-01_ses-a_"


@pytest.fixture(scope="module")
def finished(tmp_path_factory, in_process):
    """Subject 01 is the phantom, 02 its mirror image, so with no left arcuate, and 03 is cut."""
    root = tmp_path_factory.mktemp("étude 1")
    scan = write_phantom(tmp_path_factory.mktemp("phantom"))
    study, image = root / "study", nib.load(scan)
    for folder in ("sub-01/ses-a", "sub-02", "sub-03"):
        (study / folder / "dwi").mkdir(parents=True)
    for kind in ("bval", "bvec"):
        shutil.copy(scan.with_name(f"phantom.{kind}"), study / f"dwi.{kind}")
    shutil.copy(scan, study / "sub-01/ses-a/dwi/sub-01_ses-a_dwi.nii.gz")
    mirrored = nib.Nifti1Image(np.asarray(image.dataobj)[::-1], image.affine)
    nib.save(mirrored, study / "sub-02/dwi/sub-02_dwi.nii")
    np.savetxt(
        study / "sub-02/dwi/sub-02_dwi.bvec", np.loadtxt(study / "dwi.bvec") * [[-1], [1], [1]]
    )
    (study / "sub-03/dwi/sub-03_dwi.nii.gz").write_bytes(scan.read_bytes()[:50_000])

    phantom, fibers = make_phantom(), fibseg.track(scan, fibers=1000, seed=1).fibers
    example, truth = fibseg.Segmentation(fibers, method="average"), phantom.bundles_of(fibers)
    for number, name in enumerate(phantom.names):
        if "arcuate" in name.lower():
            example.make_bundle(truth == number, name=NAME)
        elif "corticospinal" in name.lower():
            example.make_bundle(truth == number, name=name)
    example.save(root / "example.fibseg")
    with pytest.MonkeyPatch.context() as patch, pytest.warns(fibseg.FibsegWarning, match="sub-0"):
        patch.delenv("DISPLAY", raising=False)
        return root, fibseg.batch(study, root / "out", like=root / "example.fibseg", **OPTIONS)


@pytest.fixture
def root(finished, tmp_path, monkeypatch):
    """A copy of the finished study, less the bad scan, as the working folder."""
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "study/sub-03")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def table(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.glob("sub-*/**/*") if file.is_file()}


def test_a_bad_scan_fails_alone_and_leaves_nothing(finished):
    root, outcomes = finished
    assert [outcome.status for outcome in outcomes] == ["done", "done", "failed"]
    assert "sub-03_dwi.nii.gz" in outcomes[2].message
    assert not (root / "out/sub-03").exists()
    assert not list(root.rglob(".fibseg-*"))


@pytest.mark.filterwarnings("error::fibseg.FibsegWarning")
def test_a_scan_gets_all_that_run_writes(finished, tmp_path):
    root, (first, *_) = finished
    alone = fibseg.run(first.source, tmp_path, pictures=False, **OPTIONS)
    written = {file.name.removeprefix("sub-01_ses-a_") for file in first.case.parent.iterdir()}
    more = {"tracts.csv", "provenance.json"}
    assert written - {"bundles.png"} == {file.name for file in tmp_path.iterdir()} | more
    case = fibseg.Segmentation.load(first.case)
    np.testing.assert_array_equal(case.fibers.points, alone.fibers.points)
    assert "dwi" not in case.images  # an anonymous case points to no file of the patient's
    assert case.images["fa"] == (root / f"{FIRST}fa.nii.gz").resolve()


def test_the_table_has_every_bundle_and_the_missing_one(finished):
    rows = table(finished[0] / "out/bundles.csv")
    first = [row for row in rows if row["scan"] == "sub-01_ses-a"]
    own = table(finished[0] / f"{FIRST}bundles.csv")
    assert [{key: row[key] for key in own[0]} for row in first] == own
    there, absent = (row for row in rows if row["name"] == f"'{NAME}")
    assert (there["subject"], there["session"]) == ("01", "a")
    assert float(there["confidence"]) > 0.8
    assert (absent["subject"], absent["bundle"], absent["fibers"]) == ("02", "", "0")


def test_the_page_and_the_provenance(finished):
    root, outcomes = finished
    page = (root / "out/index.html").read_text("utf-8")
    assert page.index('id="sub-03"') < page.index('id="sub-01_ses-a"')
    assert "&lt;b&gt;arqué" in page
    assert NAME not in page
    assert page.count("data:image/jpeg") == len(list(root.rglob("*_bundles.png")))
    provenance = json.loads((root / "out/provenance.json").read_text())
    assert provenance["settings"]["tracking"]["fibers"] == 1000
    assert provenance["versions"]["fibseg"] == fibseg.__version__
    inputs = provenance["scans"]["sub-01_ses-a"]["inputs"]
    assert inputs["bval"]["path"] == "dwi.bval"
    assert "SNR" in page
    for file in (*root.glob("out/**/*.json"), *root.glob("out/**/*.html")):
        assert root.name not in file.read_text("utf-8").replace("\\u00e9", "é")
    assert inputs["source"]["sha256"] == hashlib.sha256(outcomes[0].source.read_bytes()).hexdigest()


def test_a_second_run_redoes_nothing_even_after_a_move(cli, root):
    before, rows = stamps(root / "out"), table(root / "out/bundles.csv")
    again = cli("batch", "study", "-o", "out", *FLAGS)
    assert (again.status, again.out.count(": unchanged")) == (0, 2)
    assert cli("batch", "study", "-o", "out", *FLAGS, "--subject", "02").out.count("sub-") == 1
    assert stamps(root / "out") == before
    assert table(root / "out/bundles.csv") == rows


@pytest.mark.parametrize(
    ("change", "first", "second"),
    [
        ("output", "to do (sub-01_ses-a_fa.nii.gz is missing", "unchanged"),
        ("inherited table", "to do (its input changed", "unchanged"),
        ("setting", "to do (the settings changed", "to do (the settings changed"),
        ("example", "to do (the settings changed", "to do (the settings changed"),
        ("no table", "would fail", "unchanged"),
    ],
)
def test_a_dry_run_names_what_changed_and_writes_nothing(cli, root, change, first, second):
    flags = [*FLAGS, "--threshold", 9] if change == "setting" else FLAGS
    if change == "output":
        (root / f"{FIRST}fa.nii.gz").unlink()
    elif change == "inherited table":
        np.savetxt(root / "study/dwi.bvec", -np.loadtxt(root / "study/dwi.bvec"))
    elif change == "no table":
        (root / "study/dwi.bvec").unlink()
    elif change == "example":
        example = fibseg.Segmentation.load("example.fibseg")
        example.rename(next(bundle for bundle in example.bundles if bundle.name), "other")
        example.save("example.fibseg")
    before = stamps(root / "out")
    lines = cli("batch", "study", "-o", "out", "--dry-run", *flags).out.splitlines()
    assert lines[0].startswith(f"sub-01_ses-a: {first}")
    assert lines[1].startswith(f"sub-02: {second}")
    assert stamps(root / "out") == before


def test_a_higher_limit_redoes_a_scan_and_reports_what_falls_below_it(cli, root, monkeypatch):
    def taught():
        rows = table(root / "out/bundles.csv")
        return {row["code"]: row for row in rows if row["subject"] == "01" and row["confidence"]}

    before = taught()
    lowest, *_, highest = sorted(before, key=lambda name: float(before[name]["confidence"]))
    limit = before[highest]["confidence"]
    flags = [*FLAGS, "--subject", "01", "--min-confidence", limit, "--no-pictures"]
    monkeypatch.setattr(findings, "SURE_FROM", 1.01)  # so what is found is doubtful
    assert "1 done" in cli("batch", "study", "-o", "out", *flags).out
    after = taught()
    assert after[highest]["fibers"] == before[highest]["fibers"] != "0"
    assert (after[highest]["name"], after[highest]["candidate"]) == ("", highest)
    assert after[lowest]["fibers"] == "0" != before[lowest]["fibers"]
    assert after[lowest]["confidence"] == before[lowest]["confidence"]
    assert f"below {limit} is reported missing" in (root / "out/index.html").read_text("utf-8")


def test_a_corrected_case_is_kept_and_counted_while_the_rest_is_redone(cli, root):
    path = root / f"{FIRST}case.fibseg"
    case = fibseg.Segmentation.load(path)
    case.rename(next(bundle for bundle in case.bundles if not bundle.name), "mine")
    case.save(path)
    content = path.read_bytes()
    flags = ["--fibers", 500, "--method", "average", "--no-pictures"]
    outcome = cli("batch", "study", "-o", "out", *flags)
    assert outcome.status == 0
    assert "sub-01_ses-a: the settings changed, but its corrected case is kept" in outcome.err
    rows = table(root / "out/bundles.csv")
    assert [row["corrected"] for row in rows if row["name"] == "mine"] == ["1"]
    assert "mine" in fibseg.load_fibers(f"{FIRST}bundles.trx").groups
    assert sum(int(row["fibers"]) for row in rows if row["subject"] == "02") == 500
    assert not list(root.rglob("*.png"))  # they showed other bundles

    before = stamps(root / "out")
    assert "1 corrected, 1 unchanged" in cli("batch", "study", "-o", "out", *flags, "--jobs", 1).out
    assert stamps(root / "out") == before
    (root / f"{FIRST}provenance.json").unlink()
    assert "its case was corrected" in cli("batch", "study", "-o", "out", "--dry-run").out
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "study"], "another dataset"),
        (["-o", "example.fibseg"], "cannot write there"),
        (["-o", "new", "--subject", "7"], "no subject"),
        (["-o", "new", "--like", "study/dwi.bval"], "not a fibseg case"),
        (["-o", "new", "--settings", "absent.toml"], "cannot be read"),
        (["-o", "new", "--min-confidence", 0.85], "give one with like"),
        (["-o", "new", "--like", "example.fibseg", "--min-confidence", 85], "from 0.5 to 1"),
        (["-o", "new", "--step", 99], "step must be"),
        (["-o", "new", "--series", 4], "holds no DICOM"),
        (["-o", "new", "--export", "dicom-seg"], "holds none"),
        (["-o", "new", "--map", "ndi.nii"], "NAME=PATTERN"),
        (["-o", "new", "--atlas", "example.fibseg", "--only", "XY"], "has no tract 'XY'"),
        (["-o", "new", "--verdicts", "study/dwi.bval"], "needs the columns"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(cli, root, arguments, cause):
    outcome = cli("batch", "study", *arguments)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert not (root / "new").exists()


@pytest.mark.parametrize("change", ["example", "clustering", "points", "export"])
def test_a_later_change_keeps_the_maps_and_gives_what_a_fresh_run_would(
    cli, root, monkeypatch, change
):
    more = {
        "clustering": ["--method", "single"],
        "points": ["--n-points", 12],
        "export": ["--export", "tck"],
    }
    flags = [*FLAGS, "--subject", "01", "--no-pictures", *more.get(change, ())]
    if change == "example":
        example = fibseg.Segmentation.load("example.fibseg")
        example.rename(NAME, "other")
        example.save("example.fibseg")
    kept = {file: time for file, time in stamps(root / "out").items() if "tracks" in file.name}
    kept |= {file: time for file, time in stamps(root / "out").items() if file.suffix == ".gz"}
    monkeypatch.setattr("fibseg.pipeline.scan_stages.read", None)
    assert "1 done" in cli("batch", "study", "-o", "out", *flags).out
    assert kept.items() <= stamps(root / "out").items()
    assert not list(root.rglob("*earlier*"))
    assert "1 unchanged" in cli("batch", "study", "-o", "out", *flags).out

    case = fibseg.Segmentation.load(f"{FIRST}case.fibseg")
    settings = {"method": "single" if change == "clustering" else "average"}
    fresh = fibseg.Segmentation(case.fibers, **settings, n_points=12 if change == "points" else 20)
    fibseg.name_like(fresh, "example.fibseg")
    np.testing.assert_array_equal(case.labels, fresh.labels)
    assert [tract.name for tract in case.tracts] == [tract.name for tract in fresh.tracts]
    assert table(root / f"{FIRST}bundles.csv")[0]["fa_mean"]
    assert (root / f"{FIRST}bundles").exists() == (change == "export")
