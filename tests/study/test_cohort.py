"""A study of simulated people with named tracts: its tables, its page, and its controls.

They are in one module, so that the study is run once.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fibseg
from benchmarks._people import phantom, true_course, write_person
from fibseg.io.images import load_volume, save_volume
from fibseg.results import comparison
from fibseg.study import controls
from fibseg.tracts import atlas, bands
from fibseg_samples.tiny import combs
from tests.study.browser import browser_of, until

pytestmark = pytest.mark.usefixtures("in_process")

CST, ILF, DROP = "Corticospinal tract left", "Inferior longitudinal fasciculus right", 45
HOSTILE = "=1+1 </script><b>é"
# Subject 00 has a doubtful ILF, 03 and 04 a drop in the CST's FA, and 05 another b-value.
PARTICIPANTS = f"""participant_id\tgroup\tage\tsite\tname
sub-00\tcontrol\t31\t{HOSTILE}\tZofia Kowalska
sub-01\tcontrol\t45\tn/a
sub-02\tcontrol\t52\tn/a
sub-03\tpatient\t38\tn/a
sub-04\tpatient\t60\tn/a
sub-05\tcontrol\t29\tn/a
"""
CLUSTERING = ["--method", "average", "--threshold", 40]  # few loose bundles are soon measured
BATCH = ["batch", "study", "-o", "results", "--fibers", 200, "--no-pictures", *CLUSTERING]
NAMING = ["--atlas", "atlas.trx", "--only", f"{CST},{ILF}"]
FLAGS = [*BATCH, *NAMING, "--export", "afq", "--map", "ndi=maps/{subject}.nii"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, in_process):
    root = tmp_path_factory.mktemp("cohort")
    study = root / "study"
    for number in range(6):
        write_person(study, number, {CST: DROP} if number in (3, 4) else None)
    np.savetxt(study / "sub-05/dwi/sub-05_dwi.bval", 1.3 * phantom().scan.gradients.bvals[None])
    (study / "participants.tsv").write_text(PARTICIPANTS, "utf-8")
    for number in (1, 2):
        grid = load_volume(study / f"sub-0{number}/dwi/sub-0{number}_dwi.nii").grid
        level = fibseg.Volume(np.full(grid.shape, number / 4, np.float32), grid.affine)
        save_volume(level, study / f"maps/0{number}.nii")
    fibseg.save_fibers(phantom().fibers.take(np.arange(0, 3900, 3)), root / "atlas.trx")

    find_tracts, searches = atlas.find_tracts, []

    def doubting_once(*arguments, **options):
        searches.append(search := find_tracts(*arguments, **options))
        found = (
            replace(one, status="doubtful") if one.name == ILF and len(searches) == 1 else one
            for one in search.findings
        )
        return replace(search, findings=tuple(found))

    options = {"fibers": 200, "method": "average", "threshold": 40, "pictures": False}
    options |= {"atlas": root / "atlas.trx", "only": [CST, ILF], "export": "afq"}
    with pytest.MonkeyPatch.context() as patch, pytest.warns(fibseg.FibsegWarning) as caught:
        patch.setattr(atlas, "find_tracts", doubting_once)
        outcomes = fibseg.batch(
            study, root / "results", maps={"ndi": "maps/{subject}.nii"}, **options
        )
    assert [outcome.status for outcome in outcomes] == ["done"] * 6
    return root, [str(warning.message) for warning in caught]


@pytest.fixture(autouse=True)
def root(finished, tmp_path, monkeypatch):
    shutil.copytree(finished[0] / "results", tmp_path / "results")
    for name in ("study", "atlas.trx"):
        (tmp_path / name).symlink_to(finished[0] / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def table(name):
    return pd.read_csv(
        f"results/{name}.csv", dtype={"subject": str, "b_values": str}, low_memory=False
    )


def case_of(number):
    return fibseg.Segmentation.load(f"results/sub-0{number}/dwi/sub-0{number}_case.fibseg")


def planted(case):
    """Return the drop's position, whichever way the atlas has the tract run."""
    course, true = case.bundle(CST).tract.course, true_course(CST)
    return DROP if (course[-1] - course[0]) @ (true[-1] - true[0]) > 0 else 99 - DROP


def test_the_long_table_joins_each_scans_profiles_with_its_person_and_protocol(finished):
    rows, own = table("profiles"), table("sub-01/dwi/sub-01_profiles")
    assert list(rows)[:4] == ["scan", "subject", "session", "name"]
    first = rows[rows.subject == "01"].reset_index()
    pd.testing.assert_frame_equal(first[list(own)], own, check_dtype=False)
    for name in ("profiles", "bundles"):
        people = table(name).groupby("subject").first()
        assert people.age.tolist() == [31, 45, 52, 38, 60, 29]
        assert people.site["00"] == f"'{HOSTILE}"
        assert "participant_name" not in people
        assert people.snr.between(5, 100).all() and people.motion_mm.between(0, 3).all()
        assert people.b_values.tolist() == ["1000"] * 5 + ["1300"]
        assert people.protocol.tolist() == [1] * 5 + [2]
        assert set(zip(people.directions, people.voxel_mm, strict=True)) == {(24, "2.5x2.5x2.5")}
        np.testing.assert_allclose(people.ndi_mean, [np.nan, 0.25, 0.5, *[np.nan] * 3], atol=1e-6)
    assert any("are left out: name;" in warning for warning in finished[1])
    for file in ("index.html", "bundles.csv", "profiles.csv", "afq/subjects.csv"):
        assert "Kowalska" not in Path("results", file).read_text("utf-8")
    assert any("the protocols differ" in warning for warning in finished[1])
    assert any("no map 'ndi' was found for sub-00, sub-03" in warning for warning in finished[1])


def test_a_doubtful_tract_is_only_a_candidate_in_every_table():
    for rows in (table("bundles"), table("profiles")):
        doubtful = rows[rows.candidate == ILF]
        assert set(doubtful.subject) == {"00"} and not doubtful.usable.any()
        assert doubtful.name.isna().all()
    nodes = table("afq/nodes")
    assert list(nodes[nodes.subjectID == "sub-00"].tractID.unique()) == [CST]


def test_a_planted_drop_is_at_its_position_in_every_patient():
    rows = table("profiles").query("name == @CST")
    fa = rows.pivot_table("fa_mean", "subject", "position")
    for number in (3, 4):
        lowest = (fa.loc[f"0{number}"] - fa.loc[:"02"].mean()).idxmin()
        assert abs(lowest - planted(case_of(number))) <= 2


def test_the_table_for_pyafq_has_its_keys_and_otherwise_only_measures():
    nodes, subjects = table("afq/nodes"), table("afq/subjects")
    keys = ["subjectID", "tractID", "nodeID"]
    assert list(nodes) == [*keys, "dti_fa", "dti_md", "dti_ra", "ndi"]
    assert not nodes.duplicated(keys).any() and nodes.nodeID.tolist() == list(range(100)) * 11
    assert list(subjects.subjectID) == list(nodes.subjectID.unique())


@pytest.mark.parametrize("tool", ["scipy", "afqinsight"])
def test_the_manuals_statistics_run(tool):
    python = sys.executable if tool == "scipy" else os.environ.get("FIBSEG_AFQ_PYTHON")
    if python is None:
        pytest.skip("set FIBSEG_AFQ_PYTHON to a Python that has AFQ-Insight")
    manual = (Path(__file__).parents[2] / "docs/study.md").read_text("utf-8")
    (code,) = (c for c in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if tool in c)
    command = [python, "-c", code.replace("CST_L", CST)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if tool == "scipy":
        assert abs(int(re.search(r"position (\d+)", printed)[1]) - planted(case_of(3))) <= 2
    else:
        assert printed.startswith("(6, 800) ['sub-00', 'sub-01'") and printed.count("patient") == 2


def test_an_atlas_can_come_and_go_while_the_maps_and_fibers_stay(cli, monkeypatch):
    def stamps():
        files = Path("results/sub-01/dwi").glob("*")
        return {f: f.stat().st_mtime_ns for f in files if f.name.endswith(("fa.nii.gz", "ks.trx"))}

    before, found = stamps(), case_of(1)
    with monkeypatch.context() as patch:
        patch.setattr("fibseg.pipeline.scan_stages.read", None)
        assert "1 done" in cli(*BATCH, "--subject", "01").out
    assert (len(case_of(1).fibers), case_of(1).tracts) == (200, ())
    assert stamps() == before

    shutil.rmtree("results")
    cli(*BATCH, "--subject", "01")
    before = stamps()
    assert "1 done" in cli(*BATCH, *NAMING, "--subject", "01").out
    assert stamps() == before and len(before) == 3
    np.testing.assert_array_equal(case_of(1).fibers.points, found.fibers.points)
    assert case_of(1).images["fod"] == Path("results/sub-01/dwi/sub-01_fod.nii.gz").resolve()
    assert "1 unchanged" in cli(*BATCH, *NAMING, "--subject", "01").out


def test_verdicts_from_a_spreadsheet_reach_the_tables_and_know_what_changed(cli):
    lines = ["Scan;Tract;Verdict;seen;note", "sub-02;;Reject;;moved", f"sub-00;{ILF};accept;vold;"]
    lines.append("sub-01;CST_L;reject;;")
    Path("results/verdicts.csv").write_text("\r\n".join(lines), "utf-8-sig")
    content = Path("results/verdicts.csv").read_bytes()
    outcome = cli(*FLAGS)
    assert "6 unchanged" in outcome.out
    assert re.search("1 verdict.s. name no scan or tract.*'sub-01 CST_L'", outcome.err)
    assert Path("results/verdicts.csv").read_bytes() == content
    rows = table("profiles")
    assert set(rows[rows.subject == "02"].verdict) == {"rejected"}
    judged = rows[rows.candidate == ILF].iloc[0]
    assert (judged.verdict, judged.verdict_outdated, judged.usable) == ("accepted", 1, 0)
    assert "sub-02" not in set(table("afq/nodes").subjectID)
    assert set(table("bundles").query("subject == '02'").note) == {"moved"}
    report = Path("results/sub-02/dwi/sub-02_report.html")
    assert "The whole scan: moved" in report.read_text("utf-8")
    Path("results/verdicts.csv").unlink()
    assert "6 unchanged" in cli(*FLAGS).out and "ejected" not in report.read_text("utf-8")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp(request.param)
    with browser_of(request.param, downloads) as browser:
        browser.downloads = downloads
        yield browser


@pytest.fixture
def page(browser, root):
    browser.resize(1280, 1000)
    browser.open(root / "results/index.html")
    browser.value("(localStorage.clear(), sessionStorage.clear())")
    browser.reload()
    yield browser
    browser.value("mayLeave = true")
    assert not browser.errors


def tile(scan):
    return f'.tile[data-scan="{scan}"]'


def judged(page):
    pairs = page.each(
        "[data-scan]", "[e.dataset.scan, e.dataset.tract, e.querySelector('.verdict').textContent]"
    )
    return {(scan, tract): verdict for scan, tract, verdict in pairs if verdict}


def test_the_page_shows_the_tracts_and_their_profiles(page):
    assert "SNR" in page.each("section")[0]
    # The other protocol's MD is far lower, and yet it does not count as unusual.
    assert set(page.each(".tile a")[:2]) == {"sub-03", "sub-04"}
    assert set(page.each(".tile .name")) == {CST}
    assert not page.each("#sub-05 .outlying") and len(page.each("#plot .one")) == 5
    page.choose("map", "MD (10⁻³ mm²/s)")
    labels = page.each("#plot text")
    assert {"position 0, inferior", "superior, 99", "MD (10⁻³ mm²/s)"} <= set(labels)
    assert 0.3 < float(labels[0]) < 2
    page.choose("column", "site")
    assert f"━ {HOSTILE} (1)" in page.each("#legend b")
    page.choose("column", "group")
    assert page.each("#legend b") == ["━ control (3)", "━ patient (2)"]
    colors = page.each("#legend b", "e.style.color")
    for scan in ("sub-00", "sub-01", "sub-02"):
        page.click(f"{tile(scan)} [data-action=rejected]")
    assert page.each("#legend b", "[e.textContent, e.style.color]") == [
        ["━ patient (2)", colors[1]]
    ]
    page.click(f"{tile('sub-05')} canvas")
    assert (page.each("#protocol", "e.value"), len(page.each("#plot .one"))) == (["2"], 1)

    page.click(f"{tile('sub-05')} canvas", times=2)
    until(lambda: page.each(".large canvas", "e.clientWidth > 300 && e.width > 450") == [True] * 3)
    gold = """(() => {
        const {data} = e.getContext('2d').getImageData(0, 0, e.width, e.height / 2);
        const places = [...data.keys()].filter(at => !(at % 4) && data[at] - data[at + 2] > 99);
        return places.reduce((sum, at) => sum + at / 4 % e.width, 0) / places.length / e.width;
    })()"""
    assert page.each(".large canvas:nth-child(2)", gold)[0] > 0.53  # a left tract, as in the report
    page.press("Escape")
    assert not page.each(".large")


def test_a_verdict_is_on_what_the_page_shows(page):
    page.choose("tract", ILF)
    page.click(f"{tile('sub-02')} a")
    page.wait_for("sub-02_report.html")
    page.back("index.html")
    for _ in ("after Back", "after reload"):
        assert page.each("#tract", "e.value") == [ILF] == list(set(page.each(".tile .name")))
        page.reload()
    page.press("r")
    assert judged(page) == {("sub-02", ILF): "rejected"}
    page.press("z")

    first, second, third, *_ = page.each(".tile a")
    page.choose("tract", ILF)
    page.press("a")
    page.each("#tract", "e.focus()")  # as after opening a menu and choosing nothing
    page.press("Right")
    page.each("#tract", "e.focus()")
    page.press("a")
    assert judged(page) == {(first, ILF): "accepted", (third, ILF): "accepted"}

    page.click(f"{tile(third)} canvas")
    page.press("Shift+R", "Left", "Left", "Shift+R", "Shift+U")
    assert page.each(".selected a") == [second]
    assert {scan for (scan, _), word in judged(page).items() if "rejected" in word} == {third}
    page.press("Control+z", "z", "z")
    assert not judged(page) and page.each("#pending") == [""]


def test_verdicts_and_notes_reach_the_tables_and_the_report(page, cli, root):
    page.choose("column", "group")
    first = page.each(".tile a")[0]
    page.press("r", "c", *"=thin, rare", "Enter", "n")
    assert page.each("#legend b")[0] == "━ control (2)"  # without the doubtful one
    page.click(f"{tile('sub-00')} [data-action=accepted]")
    assert page.each("#legend b")[0] == "━ control (3)"
    page.click("#sub-01 [data-action=rejected]")
    page.click("#save")
    saved = page.downloads / "verdicts.csv"
    until(lambda: saved.exists() and saved.stat().st_size)
    page.reload()
    assert page.each("#pending")[0].startswith("3 not in the tables")

    assert "6 unchanged" in cli(*FLAGS, "--verdicts", saved).out
    page.value("localStorage.clear()")
    page.reload()
    assert (page.each("#pending"), page.each("#sub-01 .verdict")) == ([""], ["rejected"])
    rows = table("bundles").dropna(subset="code").set_index(["scan", "code"])
    assert set(rows.index[rows.usable == 0]) == {(first, CST), ("sub-01", CST), ("sub-01", ILF)}
    assert (rows.verdict["sub-00", ILF], rows.note[first, CST]) == ("accepted", "'=thin, rare")

    page.choose("tract", CST)
    assert page.each(f"{tile(first)} textarea", "e.value") == ["=thin, rare"]
    page.resize(360, 700)
    assert page.value("document.documentElement.scrollWidth") <= 360
    page.click(f"{tile(first)} a")
    page.wait_for("report.html")
    assert page.value("document.documentElement.scrollWidth") <= 360
    assert f"{CST}: =thin, rare" in page.each("li") and f"{CST} (rejected)" in page.each("td")
    page.click("nav a")
    page.wait_for("index.html")
    assert page.each(".selected", "[e.dataset.scan, e.dataset.tract]") == [[first, CST]]


def test_unsaved_verdicts_stay_with_their_study(page, cli, root):
    page.press("Right", "r")
    page.value("mayLeave = true")
    cli(*FLAGS)
    page.reload()
    assert list(judged(page).values()) == ["rejected"]

    # Another study in that place has a scan of the same name, and one that fails.
    (name,) = (scan for scan, _ in judged(page))
    shutil.rmtree("results")
    fibseg.save_fibers(combs(), f"other/{name}.tck")
    Path("other/sub-bad.tck").write_text("no tractogram")
    cli("batch", "other", "-o", "results", "--no-pictures")
    page.reload()
    assert not judged(page) and page.each("#pending") == [""]
    page.click("#sub-bad h3")
    page.press("r", "r")
    assert not judged(page) and page.each("#told") == ["sub-bad has no results to judge."]


@pytest.fixture
def three_controls_suffice(monkeypatch):
    for module in (bands, comparison):
        monkeypatch.setattr(module, "MIN_CONTROLS", 3)


def compared(number, where=None):
    measures = fibseg.measure(case := case_of(number))
    return measures, controls.load_controls("results", where).compare(case, measures)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a line through three leaves none to spare
@pytest.mark.usefixtures("three_controls_suffice")
def test_a_patient_is_compared_with_the_usable_tracts_of_like_controls():
    measures, comparison = compared(3)
    (bundle,) = (bundle for bundle in measures.bundles if bundle.name == CST)
    rows = table("profiles").query("name == @CST and subject <= '02'")
    fa = rows.pivot_table("fa_mean", "subject", "position").iloc[:, 10:90]
    expected = np.polyfit(np.subtract([31, 45, 52], 38), fa, 1)[1]  # at the patient's age
    np.testing.assert_allclose(comparison.band(bundle, "fa").mean[10:90], expected, 1e-4)
    assert comparison.left_out == {ILF: "only 2 controls have it"}
    assert "3 people with group control" in comparison.summary
    assert "a person of 38, from controls of 31 to 52 years" in comparison.summary


@pytest.mark.usefixtures("three_controls_suffice")
def test_tracts_of_an_earlier_release_are_never_mixed_with_new_ones(cli):
    case, study = case_of(3), controls.load_controls("results")
    case.provenance = case.provenance.replace(release="0.2.0")
    with pytest.raises(fibseg.InputError, match="the case was made by fibseg 0"):
        study.compare(case, fibseg.measure(case))
    case.save("results/sub-03/dwi/sub-03_case.fibseg")
    assert "the corrected cases of sub-03 hold the tracts of an earlier" in cli(*FLAGS).err
    assert table("bundles").groupby("subject").usable.max().tolist() == [1, 1, 1, 0, 1, 1]
    with pytest.raises(fibseg.InputError, match=r"made by fibseg 0.2.0.*run the study again"):
        file = Path("results/provenance.json")
        file.write_text(file.read_text().replace(fibseg.__version__, "0.2.0"))
        controls.load_controls("results")


@pytest.mark.parametrize(
    ("number", "where", "cause"),
    [
        (5, "group=patient", r"another protocol \(b = 1000.*than the case \(b = 1300"),
        (1, None, "only 2 other people"),  # nobody is their own control
        (3, "group=well", "group is control or patient there"),
        (3, "sex=f", "no column 'sex'"),
    ],
)
@pytest.mark.usefixtures("three_controls_suffice")
def test_unfit_controls_are_refused(number, where, cause):
    with pytest.raises(fibseg.InputError, match=cause):
        compared(number, where)


def test_a_study_of_patients_alone_has_no_controls():
    table("profiles").assign(group="patient").to_csv("results/profiles.csv", index=False)
    with pytest.raises(fibseg.InputError, match="group is patient there"):
        controls.load_controls("results")


def test_too_few_controls_and_a_folder_without_a_study_are_refused():
    with pytest.raises(fibseg.InputError, match="a band needs 10 controls"):
        compared(3)
    with pytest.raises(fibseg.InputError, match="holds no finished study"):
        controls.load_controls("study")
