import os
import sys

import numpy as np
import pytest

from fibseg import Fibers, FibsegWarning, Sphere
from fibseg.render.camera import Camera
from fibseg.render.marks import Body
from fibseg.render.pictures import SIZE, Order, Shot, opengl_works, render_pictures
from fibseg.render.strands import Drawn, Strands


@pytest.fixture(scope="module")
def order():
    """A green bundle on the patient's left, and a blue ball on the right; then the bundle alone."""
    up = np.linspace(-40, 40, 20)[:, None] * (0, 0.5, 1)
    strands = Strands(Fibers([up + np.array([i / 5 - 45, 0, 0]) for i in range(25)]), np.arange(25))
    rgba = strands.paint(np.tile((0, 255, 0), (25, 1)), np.ones(25, bool))
    ball = [Body(Sphere((45, 0, 0), 9), "#0000ff", 1)]
    views = (("front", ball), ("top", ball), ("top", []))
    shots = [Shot(Drawn(strands, rgba), Camera.standard(view), marks) for view, marks in views]
    return Order(shots, np.eye(3), sides_known=True)


def side_of(picture, channel):
    """Where one pure colour lies in a picture: from -1 at the left edge to 1 at the right."""
    pixels = np.asarray(picture, int)
    pure = pixels[..., channel] > np.delete(pixels, channel, axis=-1).max(axis=-1) + 70
    return 2 * np.nonzero(pure)[1].mean() / pixels.shape[1] - 1 if pure.any() else None


def side_of_the_r(picture):
    """The sides are lettered in yellow, and an R takes more ink than an L."""
    pixels = np.asarray(picture, int)[300:360]
    yellow = (pixels[..., 0] > 120) & (pixels[..., 0] - pixels[..., 2] > 40)
    left, right = yellow[:, :50].sum(), yellow[:, -50:].sum()
    return "left" if left > 1.3 * right else "right" if right > 1.3 * left else None


@pytest.mark.filterwarnings("ignore:the pictures could not be drawn")
def test_each_picture_shows_its_own_things_on_their_sides(order):
    pictures = render_pictures(order)
    if not (pictures or opengl_works()):
        pytest.skip("no usable OpenGL")
    front, top, bare = pictures
    assert side_of(front, 1) > 0.3 > -0.3 > side_of(front, 2)
    assert side_of(top, 1) < -0.3 < 0.3 < side_of(top, 2)
    assert (side_of_the_r(front), side_of_the_r(top)) == ("left", "right")  # where the ball is
    assert side_of(bare, 2) is None and bare.size == SIZE


@pytest.mark.skipif(sys.platform != "linux", reason="takes Mesa's drivers away")
def test_without_opengl_there_is_a_warning_and_no_picture(order, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", os.devnull)
    with pytest.warns(FibsegWarning, match="OpenGL"):
        assert render_pictures(order) == []
