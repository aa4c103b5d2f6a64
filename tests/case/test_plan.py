"""The plan and the paths of a case, and the tracts at risk."""

import csv

import numpy as np
import pytest
from scipy.spatial import KDTree

import fibseg
from fibseg import Fibers, InputError, Region, Segmentation, Sphere, SurgicalPath, Volume
from fibseg.data.surgical_paths import parsed_path
from fibseg.tracts.atlas import Finding
from fibseg.tracts.extent import Extent
from fibseg_samples.phantom import phantom_atlas
from fibseg_samples.tiny import combs

LEEWAY = Volume(np.full((2, 2, 2), 2, np.float32), np.diag([200.0, 200, 200, 1]))
TRACTS = {
    "CC_tapetum": ("Corpus callosum, tapetum", 0),
    "CST_L": ("Corticospinal tract left", -12),
    "AF_L": ("Arcuate fasciculus left", 6),
    "OR_L": ("Optic radiation left", 40),
}


def upright(x, y=0):
    return np.column_stack([np.full(41, x), np.full(41, y), np.linspace(0, 80, 41)])


@pytest.fixture
def case():
    """Four upright sheets at their x, each with a near miss 3 mm to its right; UF_L is missing."""
    case = Segmentation([upright(-60, y) for y in range(3)], method="average", min_size=1)
    findings = [
        Finding(
            code,
            name,
            "#20c040",
            "found",
            0.9,
            fibers=Fibers([upright(x, y) for y in range(-3, 4)]),
            extent=Extent(Fibers([upright(x + 3)]), np.array([0.5]), LEEWAY),
        )
        for code, (name, x) in TRACTS.items()
    ]
    missing = Finding("UF_L", "Uncinate left", "#ff8000", "missing", 0.0, course=upright(70))
    with pytest.warns(fibseg.FibsegWarning):
        case.add_findings([*findings, missing], "Find", lock=False)
    return case


def codes(bundles):
    return [bundle.tract.code for bundle in bundles]


def test_the_default_plan_is_the_surgical_tracts_at_risk_and_falls_back_step_by_step(case):
    assert codes(case.plan) == ["CST_L", "AF_L", "OR_L"] and not case.risks
    case.regions = [Region(Sphere((0, 0, 40), 1), role="lesion")]
    assert codes(case.plan) == ["AF_L", "CST_L"]
    *_, by_its_extent = case.risks
    assert (by_its_extent.drawn, by_its_extent.possible) == (11, 6)
    case.paths = [SurgicalPath((90, 0, 40), (39, 0, 40))]
    assert [risk.tract.code for risk in case.risks][:1] == ["UF_L"] and "OR_L" in codes(case.plan)
    for code in ("CST_L", "AF_L", "OR_L"):
        case.dissolve(code)
    assert codes(case.plan) == ["CC_tapetum"]
    case.dissolve("CC_tapetum")
    assert case.plan == case.bundles


def test_a_chosen_plan_keeps_its_order_through_edits_undo_and_the_file(case, tmp_path):
    case.plan = "or_l, corpus callosum, tapetum,UF_L,Corticospinal tract left,OR_L"
    case.paths = [SurgicalPath((0, 0, 90), (1, 2, 3), name="Biopsy")]
    case.save(tmp_path / "case.fibseg")
    case = Segmentation.load(tmp_path / "case.fibseg")
    assert codes(case.plan) == ["OR_L", "CC_tapetum", "CST_L"]
    assert case.chosen_plan[2].code == "UF_L" and case.paths[0].target == (1, 2, 3)
    assert case.history[-2:] == ["Choose the plan", "Add the path Biopsy"]
    with pytest.warns(fibseg.FibsegWarning):
        case.merge("AF_L", "OR_L")
    case.dissolve("CST_L")
    assert codes(case.plan) == ["AF_L", "CC_tapetum"]
    for _ in range(4):
        case.undo()
    assert not case.chosen_plan and not case.paths
    with pytest.raises(InputError, match="'CST', which is none"):
        case.plan = "AF_L,CST"


def test_a_loose_bundle_in_the_plan_outlasts_the_threshold(case):
    case.plan = [case.labels[0]]
    case.min_size = 20
    assert [bundle.fibers.tolist() for bundle in case.plan] == [[0, 1, 2]]


@pytest.mark.parametrize("seed", range(5))
def test_distances_to_a_path_are_those_of_brute_force(seed):
    random = np.random.default_rng(seed)
    lines = [np.cumsum(random.normal(0, 9, (6, 3)), axis=0) + 15 for _ in range(5)]
    case = Segmentation(lines, method="average", min_size=1)
    path = SurgicalPath(*random.normal(0, 15, (2, 3)))
    (near,) = case.path_distances(path, [case.make_bundle(range(5))])
    dense = np.concatenate([np.linspace(a[:-1], a[1:], 2000).reshape(-1, 3) for a in lines])
    depths = np.linspace(0, path.length, 4000)
    gaps = KDTree(dense).query(path.at(depths))[0]
    assert near.distance == pytest.approx(gaps.min(), abs=0.01)
    assert np.interp(near.depth, depths, gaps) == pytest.approx(gaps.min(), abs=0.01)


def test_the_table_has_both_distances_for_each_path_and_tract(case, tmp_path):
    case.save(tmp_path / "case.fibseg")
    paths = ["Needle=60,0,40:39,0,40", "Short = (60, 0, 40) : (50, 0, 40)"]
    with pytest.warns(fibseg.FibsegWarning):
        made = fibseg.segment(
            tmp_path / "case.fibseg", tmp_path / "out", plan="OR_L", paths=paths, pictures=False
        )
    assert codes(made.plan) == ["OR_L"]
    with (tmp_path / "out/paths.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["path"], row["code"]): row for row in csv.DictReader(file)}
    columns = ("distance_mm", "possible_distance_mm", "depth_mm", "possible_depth_mm")
    for path, figures in {"Needle": (0, 0, 20, 15), "Short": (10, 5, 10, 10)}.items():
        assert [float(rows[path, "OR_L"][c]) for c in columns] == pytest.approx(figures, abs=1e-3)
    assert len(rows) == 10 and rows["Short", "UF_L"]["distance_mm"] == ""
    made.paths = [SurgicalPath((0, 0, 250), (0, 0, 200), name="Voxels")]
    assert any("'Voxels' lies 120 mm from" in note for note in made.warnings)
    made.paths = []
    fibseg.export(made, tmp_path / "out", what="tables")
    assert not (tmp_path / "out/paths.csv").exists()


@pytest.mark.parametrize(
    "text", ["a=1,2,3", "a=1,2:3,4", "a=1,5,2,3:4,5,6", "a=1,2,3:1,2,3", "a=nan,0,0:1,1,1", ""]
)
def test_a_path_that_is_none_is_refused(text):
    with pytest.raises(InputError):
        parsed_path(text)


def test_a_plan_of_tracts_that_are_not_sought_is_refused_before_the_scan_is_read(tmp_path):
    with pytest.raises(InputError, match="the plan names 'CST_L'"):
        fibseg.run(tmp_path / "absent.nii.gz", tmp_path / "out", plan="CST_L")
    options = {"tracts": True, "atlas": phantom_atlas(), "only": "Corpus callosum"}
    with pytest.raises(InputError, match="the plan names 'CST_L'"):
        fibseg.run(tmp_path / "absent.nii", tmp_path, plan="corpus callosum,CST_L", **options)


@pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")
def test_a_batch_takes_a_plan_and_writes_its_viewer(tmp_path):
    fibseg.save_fibers(combs(), tmp_path / "study/anna.tck")
    example = Segmentation(combs())
    for label, name in enumerate(["One", "Two", "Three"]):
        example.rename(label, name)
    example.save(tmp_path / "example.fibseg")
    options = {"like": tmp_path / "example.fibseg", "pictures": False, "jobs": 1}
    fibseg.batch(tmp_path / "study", tmp_path / "out", plan="Three,One", export="viewer", **options)
    (case,), (page,) = (tmp_path.glob(f"out/**/*_{n}") for n in ("case.fibseg", "viewer.html"))
    assert [tract.name for tract in Segmentation.load(case).chosen_plan] == ["Three", "One"]
    assert "1. Three" in page.read_text("utf-8")
