import numpy as np
import pytest

import fibseg
from fibseg.data.lesion_kinds import kind_named
from fibseg.pipeline.lesion_kinds import lesion_kinds
from fibseg.pipeline.recipe import Recipe
from fibseg.render.marks import Body
from fibseg.tracts.lesion import gravity, risk_of
from fibseg.tracts.lesion_size import size_of

NAMES = {
    "tumour": ["Tumor", "sub-01_tumour_mask", "enhancingTumor", "GTV1", "Non-enhancing tumor core"],
    "oedema": ["edema", "Peritumoral Edema", "Ödem", "œdème", "FLAIR_oedema2"],
    "": ["seg", "tumor_edema", "whole tumor", "no edema", "Academa", "glioma_flair", "core+edema"],
}


@pytest.mark.parametrize("kind", NAMES)
def test_a_name_gives_a_kind_only_if_it_says_one(kind):
    assert {name: kind_named(name) for name in NAMES[kind]} == dict.fromkeys(NAMES[kind], kind)


@pytest.fixture
def case():
    return fibseg.Segmentation(fibseg.Fibers([[(4, 10, -9), (4, 10, 30)]]))


@pytest.fixture
def labels():
    data = np.zeros((20, 20, 20), np.uint8)
    data[2:18, 2:18, 2:18], data[7:13, 7:13, 7:13], data[9:11, 9:11, 9:11] = 2, 4, 1
    return fibseg.Volume(data, np.eye(4))


def test_a_fiber_in_oedema_does_not_touch_the_tumour(case, labels, tmp_path):
    case.add_lesion(labels, kind={1: "tumour", 4: "tumour", 2: "oedema"}, aligned=True)
    case.save(tmp_path / "case.fibseg")
    case = fibseg.Segmentation.load(tmp_path / "case.fibseg")
    assert [(r.name, r.kind) for r in case.regions] == [("Tumour", "tumour"), ("Oedema", "oedema")]
    assert len({Body.of(region).color for region in case.regions}) == 2
    measures = fibseg.measure(case)
    row, nears = measures.rows()[0], measures.bundles[0].approaches
    assert (row["tumour_distance_mm"], row["oedema_distance_mm"]) == (pytest.approx(2.5), 0)
    assert (row["lesion2_kind"], row["lesion2_flag"]) == ("oedema", "touches")
    assert [risk_of(near, 3) for near in nears] == ["in margin", "in oedema"]
    assert [min(nears, key=lambda n: gravity(n, mm)).kind for mm in (0, 3)] == ["oedema", "tumour"]


def test_no_kind_is_guessed_from_a_label_and_no_label_is_lost(case, labels):
    assert {r.kind for r in case.add_lesion(labels, name="edema", aligned=True, split=True)} == {""}
    parts = case.add_lesion(labels, kind={2: "oedema"}, aligned=True)
    assert [(r.kind, r.shape.data.sum()) for r in parts] == [("oedema", 16**3 - 6**3), ("", 6**3)]
    with pytest.raises(fibseg.InputError, match="which are 1, 2, 4"):
        case.add_lesion(labels, kind={3: "oedema"}, aligned=True)
    (whole,) = case.add_lesion(labels.grid.filled(labels.data > 0), name="edema", aligned=True)
    assert whole.kind == "oedema"


def test_the_option_names_the_kinds_of_files_or_of_labels():
    def kinds(text, files):
        return lesion_kinds(Recipe(lesions=["a.nii"] * files, lesion_kinds=text))

    assert kinds("Tumor, edema,unspecified", 3) == ["tumour", "oedema", ""]
    assert kinds("1 = tumour;2=oedema", 1) == [{1: "tumour", 2: "oedema"}]
    for text, files in (("tumour", 2), ("1=tumour,1=oedema", 1), ("cyst", 1), ("1=tumour", 0)):
        with pytest.raises(fibseg.InputError):
            kinds(text, files)


def test_an_ellipsoid_on_thick_slices_has_its_volume_and_longest_diameter():
    affine = np.diag([0.8, 0.8, 4.0, 1])
    points = np.moveaxis(np.indices((90, 70, 14)), 0, -1) * affine.diagonal()[:3] - (35, 27, 26)
    inside = (((points / (30, 15, 20)) ** 2).sum(axis=-1)) <= 1
    inside[-1, -1, -1] = True  # a piece apart does not stretch the diameter
    size = size_of(fibseg.Volume(inside, affine))
    assert size.volume_mm3 == pytest.approx(4 / 3 * np.pi * 30 * 15 * 20, rel=0.02)
    assert size.diameter_mm == pytest.approx(60, abs=1)
    assert str(size_of(fibseg.Sphere((0, 0, 0), 10))) == "4.2 mL, 20 mm across"
