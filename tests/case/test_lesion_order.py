"""A lesion that comes after the search gives what it gives when it comes first."""

import numpy as np
import pytest

import fibseg
from fibseg import Region, Segmentation, Sphere
from fibseg._base.notes import Kind
from fibseg.io.images import save_volume
from fibseg.pipeline.opening import open_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.tracts.lesion import mask_on
from fibseg_samples.phantom import write_phantom

LEFT, RIGHT = "Corticospinal tract left", "Corticospinal tract right"
pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the case before and after its search, which did not know of a lesion."""
    folder = tmp_path_factory.mktemp("order")
    case = open_scan(
        write_phantom(folder), Recipe(tracking={"fibers": 300}, orientations=True)
    ).case
    case.save(folder / "unsought.fibseg")
    case.find_tracts(folder / "atlas.trx", only=[LEFT, RIGHT])
    case.save(folder / "sought.fibseg")
    grid = case.image("fa").grid
    on_the_tract = np.add(np.median(points(case, RIGHT), axis=0), [12, 0, 20])
    save_volume(mask_on(Sphere(tuple(on_the_tract), 8), grid), folder / "lesion.nii.gz")
    return folder


@pytest.fixture
def case(folder):
    return Segmentation.load(folder / "sought.fibseg")


def points(case, name):
    return case.fibers.take(case.bundle(name).fibers).points


def unaware(case):
    return [note for note in case.current_warnings if note.kind == Kind.UNAWARE_SEARCH]


def test_the_tract_beside_a_late_lesion_is_sought_again_in_the_same_step(folder, case):
    first = Segmentation.load(folder / "unsought.fibseg")
    first.add_lesion(folder / "lesion.nii.gz", aligned=True)
    first.find_tracts(folder / "atlas.trx", only=[LEFT, RIGHT])
    before, steps, left = case.labels, len(case.history), case.bundle(LEFT).fibers
    assert not np.array_equal(points(case, RIGHT), points(first, RIGHT))

    case.add_lesion(folder / "lesion.nii.gz", aligned=True)
    assert np.array_equal(points(case, RIGHT), points(first, RIGHT))
    late, early = (each.bundle(RIGHT).tract for each in (case, first))
    assert (late.status, late.confidence, late.edited) == (early.status, early.confidence, False)
    assert np.array_equal(case.bundle(LEFT).fibers, left)
    assert len(case.history) == steps + 1 and not unaware(case)
    case.undo()
    assert np.array_equal(case.labels, before) and not case.regions


def test_a_corrected_tract_keeps_its_fibers_and_links(folder, case):
    own = case.bundle(RIGHT).fibers
    case.remove_from_bundle(own[:20], RIGHT, lock=False)
    case.cannot_link(own[30], own[-1])
    corrected = case.bundle(RIGHT).fibers
    case.add_lesion(folder / "lesion.nii.gz", aligned=True)
    assert np.array_equal(case.bundle(RIGHT).fibers, corrected)
    assert len(case.links) == 1 and not unaware(case)


def test_a_search_in_the_background_joins_the_lesion_s_step(folder, case, tmp_path):
    case.seeks_at_once, steps = False, len(case.history)
    case.add_lesion(folder / "lesion.nii.gz", aligned=True)
    assert case.awaits_search and unaware(case)[0].facts["tracts"] == [RIGHT]
    case.save(tmp_path / "early.fibseg")
    second, moved = case.copy().search_again(), case.copy()
    moved.regions = [Region(Sphere((25, 0, 0), 4), role="lesion")]
    moved.take_search(second)
    assert moved.awaits_search  # that search knew another lesion
    case.take_search(second)
    assert len(case.history) == steps + 1 and not case.awaits_search
    early = Segmentation.load(tmp_path / "early.fibseg")
    early.find_tracts(folder / "atlas.trx", only=[RIGHT])
    assert np.array_equal(points(early, RIGHT), points(case, RIGHT)) and not unaware(early)


def test_without_orientations_the_report_says_what_the_search_did_not_know(folder, case, tmp_path):
    case.remove_image("fod")
    case.add_lesion(folder / "lesion.nii.gz", aligned=True)
    fibseg.export(case, tmp_path, what="report", pictures=False)
    assert "search did not know the lesion" in (tmp_path / "report.html").read_text("utf-8")
