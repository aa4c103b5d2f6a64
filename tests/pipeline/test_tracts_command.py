"""``fibseg tracts`` and its results, on the phantom with its own atlas."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import fibseg
from fibseg import Segmentation, Sphere
from fibseg.case._state import Change
from fibseg_samples.phantom import write_phantom

LEFT, RIGHT = "Corticospinal tract left", "Corticospinal tract right"
pytestmark = [
    pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning"),
]


def table(path):
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracts")
    scan = write_phantom(folder / "scan")
    atlas = scan.with_name("atlas.trx")
    options = {"only": f"{LEFT}, {RIGHT}", "fibers": 500, "step": 1.0, "pictures": False}
    fibseg.run(scan, folder, tracts=True, atlas=atlas, **options)
    return folder


@pytest.fixture
def case(found):
    return Segmentation.load(found / "case.fibseg")


def test_each_tract_has_a_row_whose_label_leads_to_its_fibers(found, case):
    rows, labels = (
        table(found / "tracts.csv"),
        np.array([int(r["bundle"]) for r in table(found / "labels.csv")]),
    )
    assert [(row["code"], row["status"]) for row in rows] == [
        (LEFT, "found"),
        (RIGHT, "found"),
    ]
    fibers = fibseg.load_fibers(found / "bundles.trx")
    left, right = (fibers[labels == int(row["label"])].points[:, 0].mean() for row in rows)
    assert left < -5 and right > 5
    assert not any(tract.locked for tract in case.tracts)
    assert len(case.atlas_overlay) and np.shape(case.provenance.to_atlas) == (4, 4)
    case.undo()
    assert (len(case.fibers), case.tracts, case.atlas_overlay) == (500, (), None)


def test_a_given_step_acts_even_at_its_default_and_the_methods_say_what_was_used(found, case):
    fibers = case.fibers[case.tracts[0].fibers]
    assert np.median(fibers.lengths / (fibers.counts - 1)) == pytest.approx(1, rel=0.05)
    assert "(steps of 1 mm, turns up to 30°)" in (found / "methods.txt").read_text("utf-8")


def test_a_tractogram_is_named_by_a_named_case(found, cli, tmp_path):
    command = "tracts", found / "bundles.trx", "-o", tmp_path, "--no-pictures"
    outcome = cli(*command, "--atlas", found / "case.fibseg")
    assert outcome.status == 0 and "Tracts: 2 found" in outcome.out
    assert len(table(tmp_path / "labels.csv")) == len(table(found / "labels.csv"))


def test_without_an_atlas_it_says_how_to_get_one(found, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("FIBSEG_ATLAS", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    outcome = cli("tracts", found / "scan/dwi.nii.gz", "-o", tmp_path / "out")
    assert outcome.status == 2 and "fibseg atlas --download" in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_doubtful_tract_has_no_name_in_any_result_until_it_is_confirmed(case, tmp_path):
    case._commit(Change("", case._state.with_tract(replace(case.tracts[0], status="doubtful"))))
    name = case.tracts[0].name
    for folder, expected in (("before", ("", name)), ("after", (name, ""))):
        fibseg.export(case, tmp_path / folder, what=["tables", "tck"], bundles=[name])
        for file in ("tracts.csv", "bundles.csv", "profiles.csv"):
            pairs = {(row["name"], row["candidate"]) for row in table(tmp_path / folder / file)}
            assert {pair for pair in pairs if name in pair} == {expected}
        (file,) = (tmp_path / folder / "bundles").iterdir()
        assert (
            ("doubtful" in file.name)
            == any("confidence" in w for w in case.warnings)
            == (not expected[0])
        )
        if not expected[0]:
            case.confirm(name)


def test_a_sought_tract_that_is_given_up_stays_on_the_list_until_it_is_made_again(case):
    tract = case.tracts[0]
    case.dissolve(tract.code)
    assert [(t.code, t.status) for t in case.tracts if t.name == tract.name] == [(LEFT, "missing")]
    made = case.make_bundle(tract.fibers, name=tract.name)
    assert (made.tract.code, made.color, made.status) == (LEFT, tract.color, "found")


def test_more_fibers_are_tracked_from_a_region_or_into_a_tract_and_undone(case):
    before, ball = case.bundle(LEFT).fibers, Sphere((-25, -9, 6), 5)
    for model in ("tensor", "csd"):
        new = case.track_more(ball, fibers=30, model=model)
        assert len(fibseg.select(case.fibers[new], [fibseg.Region(Sphere(ball.center, 6))])) == 30
    assert np.array_equal(case.bundle(LEFT).fibers, before)
    new = case.track_like(LEFT, fibers=20)
    assert np.array_equal(case.bundle(LEFT).fibers, [*before, *new]) and len(new) == 20
    assert case.fibers[new].points[:, 0].max() < 5
    case.undo()
    assert np.array_equal(case.bundle(LEFT).fibers, before)
