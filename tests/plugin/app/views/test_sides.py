"""Left and right, by the pixels on the screen."""

import numpy as np
import pytest
from qtpy.QtCore import QPointF

from fibseg.tracts.palette import LESION_COLOR
from tests.plugin.app.views.head import (
    BLUE,
    LESION,
    SPOT,
    TILT,
    choose,
    make_head,
    pixels_of,
    where,
)


def side_of(pane, x):
    """The letter at the edge of a slice that is nearer to x."""
    return pane.letters[int(x > pane.width() / 2)]


def brightest(pane):
    pixels = pixels_of(pane)
    grey = np.where(np.ptp(pixels, axis=-1) < 3, pixels[..., 0], 0)
    return np.median(np.argwhere(grey > 200), axis=0)[::-1] + 0.5


@pytest.mark.parametrize(
    ("turn", "storage"), [(None, "axial"), (None, "sagittal"), (None, "oblique"), (TILT, "oblique")]
)
def test_image_lesion_and_tract_are_on_their_lettered_sides(
    user, views, view, open_case, turn, storage
):
    open_case(make_head(turn, storage))
    axes = np.eye(3) if turn is None else turn
    for convention in ("Neurological", "Radiological"):
        choose(user, views.bar.more, convention)
        for pane in views.slices[1:]:
            view.move_cursor(LESION @ axes)
            lesion, tract = (np.median(where(pane, c)[:, 0]) for c in (LESION_COLOR, BLUE))
            assert (side_of(pane, lesion), side_of(pane, tract)) == ("R", "L")
            assert (lesion < tract) == (convention == "Radiological")
            view.move_cursor(SPOT * (-1, 1, 1) @ axes)
            spot = brightest(pane)
            assert side_of(pane, spot[0]) == "R"
            user.click(pane, QPointF(*spot))
            assert np.allclose(view.cursor, SPOT @ axes, atol=2.5)
    sagittal = views.slices[0]
    assert side_of(sagittal, brightest(sagittal)[0]) == "A"


def test_a_tilted_head_is_upright_in_3d_and_never_mirrored(user, views, view, open_case):
    open_case(make_head(TILT, "oblique"))
    pane = views.view3d
    user.press("T", "T")  # a line that points at the eye is not seen, but a surface is
    for key, left in (("3", "R"), ("4", "L"), ("5", "L"), ("6", "R")):
        user.press(key)
        user.settle(drawn=True)
        lesion, tract = (np.median(where(pane, c), axis=0) for c in (LESION_COLOR, BLUE))
        assert pane.camera.letters(TILT, sides_known=True)[0] == left
        assert (lesion[0] < tract[0]) == (left == "R")
        assert lesion[1] == pytest.approx(tract[1], abs=8)  # they are level in the head
    user.press("3", "U")
    user.settle(drawn=True)
    lesion, tract = (np.median(where(pane, c), axis=0) for c in (LESION_COLOR, BLUE))
    right, _, up = 70 * TILT[0] * pane.height() / (2 * pane.camera.half_height)
    assert tract - lesion == pytest.approx((right, up), abs=8)  # along the scanner's axes
    assert np.allclose(view.cursor, LESION @ TILT)


def test_fibers_that_state_no_sides_get_no_letters(views, open_case):
    case = make_head()
    case.fibers.sides_known = False
    open_case(case)
    assert [pane.letters[:2] for pane in views.slices] == [("?", "?")] * 3


def test_napari_s_canvas_is_lettered_too(user, views, viewer, head):
    user.press("L")
    user.settle(drawn=True)
    user.click(tabs := user.app.center.tabs, tabs.tabRect(1).center())
    viewer.layers["Fibers"].visible = False
    viewer.dims.set_point(0, SPOT[2])
    for _ in range(2):
        user.settle()
        image = viewer.screenshot(canvas_only=True, flash=False)
        spot = np.median(np.argwhere(image[..., :3].min(axis=-1) > 200), axis=0)[::-1]
        across = 2 * (viewer.dims.displayed[0] == 2)
        letters = user.app.center.letters.labels[across : across + 2]
        nearest = min(letters, key=lambda x: np.hypot(*(spot - (x.x(), x.y()))))
        assert nearest.text() == "R"
        viewer.dims.transpose()  # napari's own button
        user.settle()
    user.press("L")
    assert views.isVisible()
