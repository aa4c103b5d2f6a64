"""A study of simulated people with named tracts: its tables, its page, and its controls.

They are in one module, so that the study is run once.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fibseg
from benchmarks._people import phantom, true_course, write_person
from fibseg.io.images import load_volume, save_volume
from fibseg.study import controls
from fibseg.tracts import atlas, bands
from tests.study.browser import chromium

pytestmark = pytest.mark.usefixtures("in_process")

CST, ILF, DROP = "Corticospinal tract left", "Inferior longitudinal fasciculus right", 45
HOSTILE = "=1+1 </script><b>é"
# Subject 00 has a doubtful ILF, 03 and 04 a drop in the CST's FA, and 05 another b-value.
PARTICIPANTS = f"""participant_id\tgroup\tage\tname
sub-00\tcontrol\t31\t{HOSTILE}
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
        assert people.participant_name["00"] == f"'{HOSTILE}"
        assert people.b_values.tolist() == ["1000"] * 5 + ["1300"]
        assert people.protocol.tolist() == [1] * 5 + [2]
        assert set(zip(people.directions, people.voxel_mm, strict=True)) == {(24, "2.5x2.5x2.5")}
        np.testing.assert_allclose(people.ndi_mean, [np.nan, 0.25, 0.5, *[np.nan] * 3], atol=1e-6)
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
    keys = ["subjectID", "sessionID", "tractID", "nodeID"]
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


def test_a_person_checks_the_study_with_keys_in_a_browser(cli, root):
    with chromium(root) as browser:
        from selenium.webdriver import ActionChains, Keys
        from selenium.webdriver.support.select import Select

        def each(selector):
            return browser.find_elements("css selector", selector)

        def texts(selector):
            return [element.text for element in each(selector)]

        def choose(menu, text):
            Select(browser.find_element("id", menu)).select_by_visible_text(text)

        def press(*keys):
            ActionChains(browser).send_keys(*keys).perform()

        browser.get((root / "results/index.html").as_uri())
        assert "SNR" in texts("section")[0]
        # The other protocol's MD is far lower, and yet it does not count as unusual.
        assert set(texts(".tile a")[:2]) == {"sub-03", "sub-04"}
        assert not each("#sub-05 .outlying") and len(each("#plot .one")) == 5
        assert {"position 0, inferior", "superior, 99"} <= set(texts("#plot text"))
        choose("column", "name")
        assert f"━ {HOSTILE} (1)" in texts("#legend b")
        choose("column", "group")
        assert texts("#legend b") == ["━ control (3)", "━ patient (2)"]
        drawn = """const canvas = document.querySelector('.tile canvas');
            const {data} = canvas.getContext('2d').getImageData(0, canvas.height / 4, 512, 128);
            const gold = [...data.keys()].filter(at => !(at % 4) && data[at] - data[at + 2] > 99);
            return gold.map(at => at / 4 % 512).filter(x => x >= 256);"""
        assert 256 < np.mean(browser.execute_script(drawn)) < 384  # on the side lettered L

        first = texts(".tile a")[0]
        each(".tile canvas")[0].click()
        press("r")
        assert texts("#legend b") == ["━ control (3)", "━ patient (1)"]
        press("n")
        assert texts("#legend b")[0] == "━ control (2)"  # without the doubtful one
        each('.tile[data-scan="sub-00"] canvas')[0].click()
        press("a")
        assert texts("#legend b")[0] == "━ control (3)"
        each('.tile[data-scan="sub-01"] canvas')[0].click()
        ActionChains(browser).key_down(Keys.SHIFT).send_keys("r").key_up(Keys.SHIFT).perform()
        press("s")
        deadline = time.monotonic() + 60
        while not (root / "verdicts.csv").exists():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        browser.refresh()
        assert texts("#pending")[0].startswith("3 not in the tables")

        assert "6 unchanged" in cli(*FLAGS, "--verdicts", "verdicts.csv").out
        browser.execute_script("localStorage.clear()")
        browser.refresh()
        assert (texts("#pending"), texts("#sub-01 .verdict")) == ([""], ["rejected"])
        assert not browser.get_log("browser")

    assert "6 unchanged" in cli(*FLAGS).out
    rows = table("bundles").dropna(subset="code").set_index(["scan", "code"])
    assert set(rows.index[rows.usable == 0]) == {(first, CST), ("sub-01", CST), ("sub-01", ILF)}
    assert rows.verdict["sub-00", ILF] == "accepted"


@pytest.fixture
def three_controls_suffice(monkeypatch):
    for module in (bands, controls):
        monkeypatch.setattr(module, "MIN_CONTROLS", 3)


def compared(number, where=None):
    measures = fibseg.measure(case := case_of(number))
    return measures, controls.load_controls("results", where).compare(case, measures)


@pytest.mark.usefixtures("three_controls_suffice")
def test_a_patient_is_compared_with_the_usable_tracts_of_like_controls():
    measures, comparison = compared(3)
    (bundle,) = (bundle for bundle in measures.bundles if bundle.name == CST)
    rows = table("profiles").query("name == @CST and subject <= '02'")
    expected = rows.groupby("position").fa_mean.mean()
    np.testing.assert_allclose(comparison.band(bundle, "fa").mean[10:90], expected[10:90])
    assert comparison.left_out == {ILF: "only 2 controls have it"}
    assert "3 people with group control" in comparison.summary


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
