import os
import sys

import numpy as np
import pytest
from PIL import Image

from fibseg import FibsegWarning, Region, Segmentation, Sphere, Volume
from fibseg.render.pictures import opengl_works, render_pictures


@pytest.fixture(scope="module")
def segmentation():
    """A green bundle on the patient's left, and a blue one on the right."""
    up = np.linspace(-40, 40, 20)[:, None] * (0, 0.5, 1)
    seg = Segmentation([up + np.array([x + i / 5, 0, 0]) for x in (-45, 40) for i in range(25)])
    seg.recolor(int(seg.labels[0]), "#00ff00")
    seg.recolor(int(seg.labels[-1]), "#0000ff")
    return seg


@pytest.fixture(scope="module")
def _opengl():
    if not opengl_works():
        pytest.skip("no usable OpenGL")


def side_of(path, channel):
    """Where one pure colour lies in a picture: from -1 at the left edge to 1 at the right."""
    pixels = np.asarray(Image.open(path).convert("RGB"), int)
    pure = pixels[..., channel] > np.delete(pixels, channel, axis=-1).max(axis=-1) + 70
    return 2 * np.nonzero(pure)[1].mean() / pixels.shape[1] - 1 if pure.any() else None


@pytest.mark.usefixtures("_opengl")
def test_pictures_show_each_bundle_on_its_side(segmentation, tmp_path):
    files = render_pictures(segmentation, tmp_path, views=("front", "top", "overview"))
    assert side_of(files["front"], 1) > 0.3 > -0.3 > side_of(files["front"], 2)
    assert side_of(files["top"], 1) < -0.3 < 0.3 < side_of(files["top"], 2)
    assert Image.open(files["overview"]).width == 3 * Image.open(files["top"]).width
    assert sorted(tmp_path.iterdir()) == sorted(files.values())


@pytest.mark.usefixtures("_opengl")
def test_chosen_bundles_lesions_and_anatomy_agree_on_the_sides(segmentation, tmp_path):
    colours = np.full((60, 60, 60, 3), 0.3)
    colours[:10] = (0, 0, 1)  # the first voxels of this LAS grid are on the right
    anatomy = Volume(
        colours, np.array([[-2, 0, 0, 60], [0, 2, 0, -60], [0, 0, 2, -60], [0, 0, 0, 1.0]])
    )
    segmentation.regions = [Region(Sphere((25, 0, 0), 9), role="lesion")]
    left = [int(segmentation.labels[0])]
    files = render_pictures(segmentation, tmp_path, views=("back",), anatomy=anatomy, bundles=left)
    segmentation.undo()
    bundle, blue_part = (side_of(files["back"], channel) for channel in (1, 2))
    pixels = np.asarray(Image.open(files["back"]).convert("RGB"))[100:-100, 100:-100]
    lesion = 2 * np.nonzero(pixels.min(axis=-1) > 180)[1].mean() / pixels.shape[1] - 1
    assert bundle < 0 < lesion < blue_part


@pytest.mark.skipif(sys.platform != "linux", reason="takes Mesa's drivers away")
def test_without_opengl_there_is_a_warning_and_no_file(segmentation, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", os.devnull)
    with pytest.warns(FibsegWarning, match="OpenGL"):
        assert render_pictures(segmentation, tmp_path) == {}
    assert not list(tmp_path.iterdir())
