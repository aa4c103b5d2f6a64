import nibabel as nib
import numpy as np
import pytest

import fibseg
from fibseg import FibsegWarning, InputError, Segmentation, Volume
from fibseg.io.images import save_volume
from fibseg.io.links import load_links

# Stored sagittally and from right to left, as no fiber knows.
AFFINE = np.array([[0, 0, -2.0, 50], [2, 0, 0, -10], [0, 2, 0, -10], [0, 0, 0, 1]])
FORMATS = ("trx", "trk", "trk.gz", "tck", "vtk", "vtp")
ANATOMY = Volume(np.ones((11, 26, 51), np.float32), AFFINE)


@pytest.fixture
def seg():
    places = (-40, -40.2, -38, 0, 30, 32)
    seg = Segmentation([[(x, 0, 0), (x, 0, 30)] for x in places], method="average", min_size=1)
    seg.rename(0, "CST left")
    return seg


def test_chosen_bundles_in_every_format(seg, tmp_path):
    fibseg.export(seg, tmp_path, what=FORMATS, bundles=[0], reference=ANATOMY)
    files = sorted((tmp_path / "bundles").iterdir())
    assert [file.name for file in files] == sorted(f"CST_left.{suffix}" for suffix in FORMATS)
    for file in files:
        np.testing.assert_allclose(
            fibseg.load_fibers(file).points, seg.fibers.points[:6], atol=0.01
        )


def test_masks_and_densities_lie_on_the_anatomy_on_the_right_side(seg, tmp_path):
    save_volume(ANATOMY, tmp_path / "t1.nii")
    fibseg.export(seg, tmp_path, what=["mask", "density"], reference=tmp_path / "t1.nii")
    assert len(list((tmp_path / "bundles").iterdir())) == 6
    mask, counts = (
        nib.load(tmp_path / f"bundles/CST_left_{k}.nii.gz") for k in ("mask", "density")
    )
    assert mask.shape == ANATOMY.data.shape and np.allclose(mask.affine, AFFINE)
    places = nib.affines.apply_affine(mask.affine, np.argwhere(mask.get_fdata()))
    assert set(places[:, 0]) == {-40, -38} and len(places) == 2 * 16
    assert counts.get_fdata()[5, 10, [44, 45, 46]].tolist() == [1, 2, 0]


def test_names_stay_text_and_never_share_a_file(seg, tmp_path):
    for label, name in enumerate(["../x", "X", "=1+1"]):
        seg.rename(label, name)
    fibseg.export(seg, tmp_path / "out", what=["tck", "tables"])
    files = list((tmp_path / "out/bundles").iterdir())
    assert len({file.name.lower() for file in files}) == 3
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert "\n2,'=1+1," in (tmp_path / "out/bundles.csv").read_text()


def test_the_exported_case_opens_elsewhere_with_its_images_and_links(seg, tmp_path):
    save_volume(ANATOMY, tmp_path / "fa.nii.gz")
    seg.images["fa"] = tmp_path / "fa.nii.gz"
    seg.cannot_link(0, 2)
    fibseg.export(seg, tmp_path / "out", what=["case", "links"])
    (tmp_path / "fa.nii.gz").unlink()
    moved = (tmp_path / "out").rename(tmp_path / "colleague")
    case = Segmentation.load(moved / "case.fibseg")
    assert fibseg.measure(case).rows()[0]["fa_mean"] == pytest.approx(1)
    assert load_links(moved / "links.csv", 6) == case.links == seg.links


def test_the_exported_case_is_whole_when_copied_alone_and_stays_so_when_saved(seg, tmp_path):
    colours = Volume(np.arange(72, dtype=np.int16).reshape(2, 3, 4, 3), np.diag([-1, 2, 3, 1]))
    seg.add_image(ANATOMY, role="ndi", measure=True)
    seg.add_image(colours, role="color_fa")
    fibseg.export(seg, tmp_path / "out", what="case")
    save_volume(ANATOMY, tmp_path / "t2.nii.gz")
    case = Segmentation.load((tmp_path / "out/case.fibseg").rename(tmp_path / "alone.fibseg"))
    case.add_image(tmp_path / "t2.nii.gz")
    case.save(tmp_path / "again.fibseg")
    (tmp_path / "t2.nii.gz").unlink()
    case = Segmentation.load(tmp_path / "again.fibseg")
    assert not list(tmp_path.rglob("*.nii.gz")) and not case.absent_images
    assert {"ndi", "color_fa", "t2"} <= set(case.image_roles) and case.map_roles[-1] == "ndi"
    image = case.image("color_fa")
    assert np.array_equal(image.data, colours.data) and image.grid.matches(colours.grid)


def test_data_that_tck_cannot_hold_gives_one_warning_for_all_bundles(seg, tmp_path):
    seg.fibers.per_fiber["weight"] = np.arange(6.0)
    with pytest.warns(FibsegWarning, match="weight") as caught:
        fibseg.export(seg, tmp_path, what=["tck", "trx"])
    assert len(caught) == 1
    assert fibseg.load_fibers(tmp_path / "bundles/bundle_1.trx").per_fiber["weight"].sum() == 9


def test_files_of_a_bundle_since_renamed_are_called_out(seg, tmp_path):
    fibseg.export(seg, tmp_path, what="tck")
    seg.rename(0, "Arcuate left")
    with pytest.warns(FibsegWarning, match=r"CST_left\.tck"):
        fibseg.export(seg, tmp_path, what="tck")


@pytest.mark.parametrize("options", [{"what": ["stl"]}, {"bundles": [3]}, {"reference": "no.nii"}])
def test_a_refusal_writes_nothing(seg, tmp_path, options):
    with pytest.raises(InputError):
        fibseg.export(seg, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
