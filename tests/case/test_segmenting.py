import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

import fibseg
from fibseg.tracts.lesion import mask_on
from fibseg_samples.tiny import combs

TURN = Rotation.from_euler("xz", (10, 25), degrees=True).as_matrix()
AFFINE = from_matvec(TURN * (-1.2, 1.2, 4), TURN @ (42, -42, -38))
PLACES = apply_affine(AFFINE, np.moveaxis(np.indices((70, 70, 20)), 0, -1))
ACROSS = [(-12, 0, 0), (12, 0, 0)]
AROUND = [(21 * np.cos(a), 21 * np.sin(a), 0) for a in np.linspace(0, 6.3, 20)]


def ball(radius, centre=(0, 0, 0)):
    return np.linalg.norm(PLACES - centre, axis=-1) <= radius


def case_with(values):
    case, noise = fibseg.Segmentation(combs()), np.random.default_rng(0).normal(0, 6, values.shape)
    case.add_anatomy(fibseg.Volume(values + noise, AFFINE), role="flair", aligned=True)
    return case


def dice(lesion, truth):
    found = mask_on(lesion.shape, fibseg.Volume(truth, AFFINE).grid).data
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.mark.parametrize("rim, core", [(60, 60), (-40, -40), (90, -50)])
def test_two_strokes_on_one_slice_segment_a_lesion_on_thick_slices(rim, core):
    twin = ball(6, (0, 30, 0))  # as bright, but not marked
    case = case_with(100.0 + rim * (ball(15) | twin) + (core - rim) * ball(9))
    assert dice(case.segment_lesion(ACROSS, [AROUND]), ball(15)) > 0.9


def test_strokes_mend_a_lesion_through_undo_saving_and_a_new_alignment(tmp_path):
    satellite, lobe = ball(8, (0, 29, 0)), ball(10, (0, -20, 0))
    case = case_with(100.0 + 60 * (ball(15) | satellite | lobe))
    first = case.segment_lesion(ACROSS, name="Oedema")
    assert first.kind == "oedema" and first.shape.sample(np.array([(0, -20, 0)])) == 1
    case.segment_lesion([(0, 0, 30)], name="Oedema")
    case.undo()
    case.save(tmp_path / "case.fibseg")
    case = fibseg.Segmentation.load(tmp_path / "case.fibseg")
    case.align("flair", matrix=from_matvec(np.eye(3), shift := np.array([9, 0, 4])))
    inside, outside = [(-4, 29, 0), (4, 29, 0)], [(-6, -20, 0), (6, -20, 0), (0, -26, 0)]
    case.segment_lesion(inside + shift, outside + shift, name="Oedema")
    case.align("flair", matrix=np.eye(4))
    assert dice(*case.regions, ball(15) | satellite) > 0.88
    assert case.regions[0].shape.sample(np.array([(0, 29, 0)])) == 1
    assert [s.inside for s in case.strokes["Oedema"][1]] == [True, False, True]


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"outside": ACROSS}, "no stroke inside"),
        ({"inside": [(500, 0, 0)]}, "no stroke inside"),
        ({"inside": [(1, 2)]}, "three numbers"),
        ({"inside": [[(1, 2, np.nan)]]}, "three numbers"),
        ({"inside": ACROSS, "image": "t1"}, "no image 't1'"),
        ({"inside": ACROSS, "name": "Ball"}, "not made from strokes"),
    ],
)
def test_strokes_that_say_nothing_are_refused(keywords, message):
    case = case_with(100.0 + 60 * ball(15))
    case.regions = before = (fibseg.Region(fibseg.Sphere((0, 0, 0), 5), name="Ball"),)
    with pytest.raises(fibseg.InputError, match=message):
        case.segment_lesion(**keywords)
    assert case.regions == before


def test_a_lesion_does_not_run_out_into_the_blank_around_a_stripped_brain():
    case = fibseg.Segmentation(combs())
    case.add_image(fibseg.Volume(100.0 * ball(20), AFFINE), role="b0")
    lesion = case.segment_lesion([1.3 * np.array(AROUND)], image="b0")
    assert not mask_on(lesion.shape, case.image("b0").grid).data[~ball(32)].any()


def test_a_stroke_on_a_blank_image_of_one_slice_gives_a_lesion():
    case = fibseg.Segmentation(combs())
    case.add_image(fibseg.Volume(np.full((9, 9, 1), np.nan), np.eye(4)), role="b0")
    assert case.segment_lesion([(4, 4, 0)], image="b0").shape.sample(np.array([(4, 4, 0)])) == 1
