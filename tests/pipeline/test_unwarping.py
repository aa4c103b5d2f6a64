"""A lesion drawn on the scan as acquired, or on the scanner's maps, lands on its tissue."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from fibseg import FibsegWarning, InputError, Segmentation, Volume
from fibseg._base.errors import MissingFact
from fibseg.data import warps
from fibseg.io.dicom import open_study
from fibseg.io.images import load_volume, save_volume
from fibseg.pipeline.dicom_lesions import add_dicom_lesions
from fibseg.pipeline.opening import open_fibers, open_scan
from fibseg.pipeline.recipe import Recipe
from fibseg.results.map_files import write_maps
from tests import dicom_forms as forms
from tests.scans import bent, fitted, known_field, rigid, write_scan

pytestmark = pytest.mark.filterwarnings("ignore::fibseg.FibsegWarning")

QUICK = {"fibers": 50, "method": "average"}
TRUE = np.array([0.0, 48, -5])  # where the known field shifts by over 8 mm


def ball(grid, centre, radius=7):
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    return grid.filled((np.linalg.norm(points - centre, axis=-1) < radius).astype(np.uint8))


def middle(mask):
    return mask.grid.to_world(np.argwhere(mask.data)).mean(axis=0)


def apart(lesion, point):
    return np.linalg.norm(middle(lesion.shape) - point)


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    """The case of a bent phantom, with a mask that was drawn on the raw scan and given at once."""
    folder, (scan, _, _) = tmp_path_factory.mktemp("bent"), fitted()
    grid, field = scan.image.grid, known_field(scan.image.grid)
    volumes = [bent(grid.filled(scan.image.data[..., n]), field).data for n in range(13)]
    table = {"bvals": scan.gradients.bvals[:13], "bvecs": scan.gradients.vectors[:13] * [-1, 1, 1]}
    path = write_scan(folder, data=np.stack(volumes, -1), affine=grid.affine, **table)
    save_volume(bent(scan.b0, -field), folder / "reversed.nii")
    for name, sign in (("raw", 1), ("opposite", -1)):
        drawn = bent(ball(grid, TRUE), sign * field).data > 0.5
        save_volume(grid.filled(drawn), folder / f"{name}.nii")
    options = {"reverse": folder / "reversed.nii", "lesions": folder / "raw.nii", **QUICK}
    case, tracking = open_scan(path, Recipe.of(correct_motion=False, **options))
    case.save(folder / "out/case.fibseg")
    write_maps({"fa": tracking.maps["fa"]}, folder / "out", fibers=tracking.fibers)
    return folder


def test_a_mask_that_comes_with_the_raw_scan_is_unwarped(phantom):
    case = Segmentation.load(phantom / "out/case.fibseg")
    assert np.linalg.norm(middle(load_volume(phantom / "raw.nii")) - TRUE) > 7
    assert apart(case.regions[0], TRUE) < 2
    assert case.region_bases == ("drawn on the scan as acquired, and unwarped with it",)


@pytest.mark.parametrize(("name", "role"), [("raw", "dwi"), ("opposite", "reverse")])
def test_a_saved_case_asks_and_then_unwarps(phantom, name, role):
    path, mask = phantom / "out/case.fibseg", phantom / f"{name}.nii"
    with pytest.raises(MissingFact, match="--drawn-on") as question:
        open_fibers(path, Recipe.of(lesions=mask))
    assert {"drawn_on": role} in question.value.answers.values()
    with pytest.raises(MissingFact):
        Segmentation.load(path).add_lesion(mask)
    assert apart(open_fibers(path, Recipe.of(lesions=mask, drawn_on=role)).regions[-1], TRUE) < 2


def test_a_mask_on_the_corrected_maps_is_not_unwarped_twice(phantom, tmp_path):
    drawn = ball(load_volume(phantom / "out/fa.nii.gz").grid, TRUE)
    save_volume(drawn.stored_as_ras(), tmp_path / "on_fa.nii")
    recipe = Recipe.of(lesions=tmp_path / "on_fa.nii")
    later = open_fibers(phantom / "out/case.fibseg", recipe)
    assert apart(later.regions[-1], middle(drawn)) < 0.01
    recipe = Recipe.of(
        reverse=phantom / "reversed.nii", lesions=recipe.lesions, correct_motion=False, **QUICK
    )
    assert apart(open_scan(phantom / "dwi.nii", recipe).case.regions[0], middle(drawn)) < 0.01


def test_without_the_field_a_raw_mask_is_refused(phantom):
    recipe = {"maps": phantom / "out/fa.nii.gz", "lesions": phantom / "raw.nii"}
    with pytest.raises(MissingFact, match="--drawn-on"):
        open_fibers(phantom / "out/tracks.trx", Recipe.of(**recipe))
    with pytest.raises(InputError, match="lacks the map distortion"):
        open_fibers(phantom / "out/tracks.trx", Recipe.of(**recipe, drawn_on="dwi"))


def test_a_mask_covers_its_tissue_in_each_pose():
    mask, pose = ball(fitted()[1].grid, TRUE), rigid([0, 0, 3], [5, 0, 0])
    both = warps.moved_back(mask, [np.eye(4), pose])
    points = mask.grid.to_world(np.argwhere(mask.data))
    for tissue in (points, apply_affine(np.linalg.inv(pose), points)):
        assert (Volume(both.data * 1.0, both.affine).sample(tissue) > 0.5).all()
    assert both.data.sum() * both.grid.voxel_size.prod() < 1.5 * len(points) * 2.5**3


@pytest.fixture(scope="module")
def visit(data, tmp_path_factory):
    """The real study in one frame of reference. Its T1 lies 7 mm or more off the scan."""
    folder = tmp_path_factory.mktemp("visit")
    files = forms.unzip(data / "dicom/siemens_xa30_study.zip", folder / "study")
    forms.edit(list(filter(Path.is_file, files.rglob("*"))), FrameOfReferenceUID="1.2.3.4")
    case = open_scan(folder / "study", Recipe.of(correct_motion=False, **QUICK)).case
    case.align("t1", matrix=rigid([0, 0, 0], [8, 0, 0]))
    with open_study(folder / "study") as study:
        series = {key: study.get(key) for key in ("5", "10", "19")}
        return folder, case, {k: (study.volume(one).grid, one.header) for k, one in series.items()}


def segmentation_on(visit, key, centre, path, *, names_it=True):
    """Write a ball on the voxels of a series, apart from the study. Return its middle."""
    grid, header = visit[2][key]
    mask = ball(grid, centre, 5)
    fields = {tag: header.get(tag) for tag in ("PatientName", "PatientID", "StudyInstanceUID")}
    fields |= {
        "FrameOfReferenceUID": "1.2.3.4",
        "SeriesInstanceUID": header.SeriesInstanceUID if names_it else "1.2.5",
    }
    slices = forms.write_classic(path / "slices", mask, **fields)
    forms.write_segmentation(path / "seg.dcm", slices, {"Tumour": mask.data > 0})
    shutil.rmtree(path / "slices")
    return middle(mask)


def most_bent(case):
    field = case.image("distortion")
    deep = ndimage.binary_erosion(case.image("mask").data, iterations=3)
    sizes = np.linalg.norm(field.data, axis=-1) * deep
    voxel = np.unravel_index(sizes.argmax(), sizes.shape)
    return field.grid.to_world(np.array(voxel)), field.data[voxel]


@pytest.mark.parametrize(("key", "sign"), [("10", 1), ("19", -1)])
def test_a_segmentation_on_a_series_or_its_maps_is_unwarped_with_that(visit, tmp_path, key, sign):
    """The scanner made its maps from series 17, which is bent against the scan."""
    case = visit[1].copy()
    tissue, shift = most_bent(case)
    drawn = segmentation_on(visit, key, tissue + sign * shift, tmp_path)
    (lesion,) = add_dicom_lesions(case, tmp_path / "seg.dcm")
    assert np.linalg.norm(drawn - tissue) > 3.5 and apart(lesion, tissue) < 2
    assert list(case.alignments) == ["t1"]


def test_where_it_names_no_image_at_hand_its_voxels_tell_or_the_user(visit, tmp_path):
    case = visit[1].copy()
    tissue, shift = most_bent(case)
    drawn = segmentation_on(visit, "5", tissue, tmp_path, names_it=False)
    assert apart(add_dicom_lesions(case, tmp_path / "seg.dcm")[0], np.add(drawn, (8, 0, 0))) < 0.01
    segmentation_on(visit, "19", tissue - shift, tmp_path, names_it=False)
    with pytest.raises(MissingFact, match="--drawn-on"):
        add_dicom_lesions(case, tmp_path / "seg.dcm")
    assert apart(add_dicom_lesions(case, tmp_path / "seg.dcm", drawn_on="reverse")[0], tissue) < 2


def test_the_map_of_a_series_that_is_no_part_of_the_scan_follows_only_the_head(visit, tmp_path):
    case, centre = visit[1].copy(), middle(visit[1].image("mask"))
    scan = case.provenance.series["dwi"] | {"places": {}}
    case.provenance = case.provenance.replace(series=case.provenance.series | {"dwi": scan})
    drawn = segmentation_on(visit, "19", centre, tmp_path)
    with pytest.warns(FibsegWarning, match="the distortion of that series remains"):
        assert apart(add_dicom_lesions(case, tmp_path / "seg.dcm")[0], drawn) < 0.01
    b0 = case.image("b0")
    case.add_image(Volume(b0.data, rigid([0, 0, 0], [9, 0, 0]) @ b0.affine), role="b0")
    assert apart(add_dicom_lesions(case, tmp_path / "seg.dcm")[0], np.add(drawn, (9, 0, 0))) < 2
    assert list(case.alignments) == ["t1"]


def test_a_mask_that_either_of_two_whole_series_may_lie_under_is_asked_about(visit, tmp_path):
    save_volume(ball(visit[2]["10"][0], (0, 0, 0)), tmp_path / "mask.nii")
    with pytest.raises(MissingFact, match="--drawn-on"):
        open_scan(visit[0] / "study", Recipe.of(lesions=tmp_path / "mask.nii"))
