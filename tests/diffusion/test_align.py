import numpy as np
import pytest

import fibseg
from fibseg import InputError, Volume
from fibseg._base.errors import MissingFact
from fibseg.diffusion.align import align_rigid
from fibseg.io.dicom import open_study
from fibseg_samples.tiny import combs
from tests.scans import LAS, SHAPE, mean_shift, other_contrast, phantom, real, rigid

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")


@pytest.mark.parametrize(
    "moved", [rigid([4, -3, 6], [5, -8, 3]), rigid([-20, 5, 10], [40, 90, -70])]
)
def test_a_moved_t1_returns_to_the_b0(moved):
    t1 = phantom().t1
    found = align_rigid(Volume(t1.data, moved @ t1.affine), phantom().scan.b0)
    assert mean_shift(found @ moved, phantom().fibers.points) < 0.3


@pytest.fixture(scope="module")
def visit(data):
    """A real T1 under strong shading, the b0 and brain of the same visit, and their alignment."""
    with open_study(data / "dicom" / "siemens_xa30_study.zip") as study:
        t1 = study.volume(study.get("5"))
    scan, mask, _ = real(data, "siemens_xa30_20dir")
    return t1, scan.b0, mask.grid.to_world(np.argwhere(mask.data)), align_rigid(t1, scan.b0)


def test_a_real_t1_stays_near_where_the_scanner_put_it(visit):
    _, _, brain, found = visit
    assert mean_shift(found, brain) < 3  # distortion shifts the b0 by about 2 mm


@pytest.mark.parametrize(
    ("form", "moved", "error"),
    [
        ("t1", rigid([9, -9, 8], [-18, 20, 13]), 0.3),
        ("t2", rigid([-14, 3, 4], [10, -5, -27]), 1),
        ("flair", rigid([-9, 8, 9], [18, -20, -13]), 1.2),
        ("ct", rigid([3, 12, -8], [25, 10, 12]), 1.6),
    ],
)
def test_real_anatomy_returns_to_the_same_place(data, visit, form, moved, error):
    t1, b0, brain, first = visit
    mask = real(data, "siemens_xa30_20dir")[1]
    within = Volume(mask.data, np.linalg.inv(first) @ mask.affine).resampled(t1.grid).data > 0.5
    values = other_contrast(t1, within, form)
    found = align_rigid(Volume(values, moved @ t1.affine), b0)
    assert mean_shift(np.linalg.inv(first) @ found @ moved, brain) < error


@pytest.mark.parametrize(
    ("header", "cause"),
    [(np.diag([-1, 1, 1, 1]), "left and right swapped"), (rigid([90, 0, 0], [0, 0, 0]), "nowhere")],
)
def test_anatomy_under_a_wrong_header_stops(visit, header, cause):
    t1, b0, *_ = visit
    with pytest.raises(MissingFact, match=f"t1.nii fits the scan .*{cause}.*--aligned"):
        align_rigid(Volume(t1.data, header @ t1.affine), b0, "t1.nii")


@pytest.mark.parametrize("values", [np.ones(SHAPE), np.ones((9, 9, 1)), np.ones((*SHAPE, 3))])
def test_what_shows_no_head_is_refused(values):
    with pytest.raises(InputError, match="cannot be aligned"):
        align_rigid(Volume(values, LAS), phantom().scan.b0)


@pytest.mark.parametrize("name", ["philips_32dir", "toshiba_ortho_12dir"])
@pytest.mark.parametrize("form", ["t1", "b0"])
def test_another_person_s_image_stops(data, visit, name, form):
    image, other = visit[form == "b0"], real(data, name)[0].b0
    with pytest.raises(MissingFact, match=r"another person's head.*--trust-anatomy"):
        align_rigid(image, other)


def test_a_t1_after_surgery_and_with_contrast_passes(visit):
    t1, b0, brain, first = visit
    places = t1.grid.to_world(np.moveaxis(np.indices(t1.grid.shape), 0, -1))
    radii = np.linalg.norm(places - brain.mean(axis=0) - [28, 20, 15], axis=-1)
    white = np.percentile(t1.sample(brain), 80)
    values = np.select([radii < 20, radii < 24], [0.15 * white, 2.5 * white], t1.data)
    assert mean_shift(np.linalg.inv(first) @ align_rigid(Volume(values, t1.affine), b0), brain) < 1


def test_a_trusted_stranger_stays_on_the_report(data, visit, tmp_path):
    b0 = real(data, "toshiba_ortho_12dir")[0].b0
    case = fibseg.Segmentation(combs())
    case.add_image(b0, role="b0")
    with pytest.raises(MissingFact):
        case.add_anatomy(visit[0], role="t1")
    assert case.image_roles == ["b0"]
    with pytest.warns(fibseg.FibsegWarning, match="only on the user's word"):
        case.add_anatomy(visit[0], role="t1", trust_anatomy=True)
    case.save(tmp_path / "case.fibseg")
    fibseg.export(
        fibseg.Segmentation.load(tmp_path / "case.fibseg"),
        tmp_path / "out",
        what="report",
        pictures=False,
    )
    assert "another person" in (tmp_path / "out/report.html").read_text("utf-8")
