import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from fibseg import FibsegWarning, InputError
from fibseg.io.label_images import load_label_images, save_label_image

pytestmark = pytest.mark.filterwarnings("error::fibseg.FibsegWarning")

LABELS = np.random.default_rng(0).integers(0, 4, (5, 6, 7)).astype(np.int16)
AFFINE = np.diag([2.0, 2, 3, 1])


def test_a_segmentation_stored_in_other_axes_keeps_its_sides(tmp_path):
    image = nib.Nifti1Image(LABELS, AFFINE)
    nib.save(image, tmp_path / "ras.nii")
    nib.save(image.as_reoriented([[1, -1], [2, 1], [0, -1]]), tmp_path / "turned.nii.gz")
    nib.save(nib.Nifti1Image(np.stack([LABELS] * 2, -1) * 1.0, AFFINE), tmp_path / "two.nii")
    found = load_label_images([tmp_path / n for n in ("ras.nii", "turned.nii.gz", "two.nii")])
    assert np.array_equal(found.images, [LABELS] * 4)
    save_label_image(found.images[1], found, tmp_path / "out.nii.gz")
    written = nib.load(tmp_path / "out.nii.gz")
    assert np.array_equal(written.dataobj, LABELS) and np.allclose(written.affine, AFFINE)


def test_what_a_smaller_grid_does_not_cover_has_no_label(tmp_path):
    nib.save(nib.Nifti1Image(LABELS, AFFINE), tmp_path / "a.nii")
    nib.save(nib.Nifti1Image(LABELS[:3], AFFINE), tmp_path / "b.nii")
    with pytest.warns(FibsegWarning, match="b.nii.*resampled"):
        moved = load_label_images([tmp_path / "a.nii", tmp_path / "b.nii"]).images[1]
    assert np.array_equal(moved[:3], LABELS[:3]) and (moved[3:] == -1).all()


@pytest.mark.parametrize("mode", ["L", "I;16", "P", "RGB", "RGBA"])
def test_png_of_any_kind(tmp_path, mode):
    labels = LABELS[0]
    colors = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    plain = {"L": labels.astype(np.uint8), "I;16": labels.astype(np.uint16) * 300}
    picture = Image.fromarray(plain.get(mode, colors[labels]))
    picture.convert(mode).save(tmp_path / "a.PNG", "PNG")
    read = load_label_images([tmp_path / "a.PNG"]).images[0]
    assert len(set(zip(read.flat, labels.flat, strict=True))) == len(np.unique(read)) == 4
    assert np.array_equal(read == 0, labels == 0)
    save_label_image(read, load_label_images([tmp_path / "a.PNG"]), tmp_path / "out.png")
    written, given = (Image.open(tmp_path / name) for name in ("out.png", "a.PNG"))
    shown = "I" if mode in plain else "RGB"
    assert np.array_equal(written.convert(shown), given.convert(shown))


def test_a_segmentation_without_orientation_is_not_turned_by_a_guess(tmp_path):
    nib.save(nib.Nifti1Image(LABELS, AFFINE), tmp_path / "a.nii")
    nib.save(nib.Nifti1Image(LABELS, None), tmp_path / "bare.nii")
    with pytest.raises(InputError, match=r"bare.nii.*orientation"):
        load_label_images([tmp_path / "a.nii", tmp_path / "bare.nii"])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["fa.nii"], "no labels"),
        (["a.png", "wide.png"], "one image"),
        (["a.png", "fa.nii"], "all NIfTI or all PNG"),
        (["cut.png"], "cannot be read"),
    ],
)
def test_refusals(tmp_path, names, cause):
    nib.save(nib.Nifti1Image(LABELS / 7, AFFINE), tmp_path / "fa.nii")
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    Image.new("L", (5, 4)).save(tmp_path / "wide.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:30])
    with pytest.raises(InputError, match=f"{names[-1]}.*{cause}"):
        load_label_images([tmp_path / name for name in names])
