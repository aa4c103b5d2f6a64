"""Strokes that segment a lesion, two images at once, and regions from fMRI and TMS."""

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import fibseg
from fibseg.io.images import save_volume
from fibseg.tracts.lesion_size import size_of
from fibseg.tracts.palette import LESION_COLORS
from tests.plugin.app.views.head import TRACT, make_head, pixels_of, where, xy
from tests.plugin.user import LEFT

RIGHT = Qt.MouseButton.RightButton
MIDDLE = TRACT + np.array([0, 16, 0])  # the tract runs through the oedema, past the tumour


@pytest.fixture
def case(user, workspace):
    case = make_head()
    case.regions, t1 = [], case.image("t1")
    case.remove_image("t1")
    gaps = distances(t1.grid, MIDDLE)
    case.add_anatomy(t1.grid.filled(t1.data + 200 * (gaps < 9)), role="t1", aligned=True)
    flair = t1.grid.filled(50.0 * (t1.data > 0) + 200 * (gaps < 21))
    case.add_anatomy(flair, role="flair", aligned=True)
    workspace.open_segmentation(case)
    workspace.view.show_image("t1")
    workspace.view.move_cursor(MIDDLE)
    user.settle()
    return case


def distances(grid, point):
    return np.linalg.norm(
        grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - point, axis=-1
    )


def loop(user, pane, radius, button=LEFT):
    user.settle(drawn=True)
    points = (MIDDLE + radius * np.array([np.cos(a), np.sin(a), 0]) for a in np.linspace(0, 6, 12))
    user.draw(pane, list(map(pane.pixel_of, points)), button=button)


def add_second(user, way, title):
    menu = user.app.views.bar.second.menu()
    menu.popup(user.app.window.pos())
    part = next(action for action in menu.actions() if action.text() == way).menu()
    part.popup(menu.pos())
    entry = next(action for action in part.actions() if action.text() == title)
    QTest.mouseClick(part, LEFT, pos=part.actionGeometry(entry).center())
    menu.close()
    user.settle(drawn=True)


def color_at(pane, point):
    x, y = xy(pane, point).astype(int)
    return pixels_of(pane)[y, x]


def test_strokes_segment_a_tumour_and_its_oedema_each_on_its_own_image(user, workspace, case):
    page, views = user.go_to("Lesion"), user.app.views
    for enlarged in ("axial", "3d", "axial"):  # the 3D view gets its place back
        user.click(page.segmenter.buttons["tumour"])
        assert workspace.view.enlarged == enlarged
    loop(user, views.slices[2], 15, RIGHT)
    assert not case.regions
    loop(user, views.slices[2], 6)
    add_second(user, "Side by side with", "FLAIR")
    user.click(page.segmenter.buttons["oedema"])
    loop(user, views.twins[2], 17)
    loop(user, views.twins[2], 27, RIGHT)
    assert case.history[-3:] == ["Segment Tumour", "Segment Oedema", "Mend Oedema"]
    assert [image for image, _ in case.strokes.values()] == ["t1", "flair"]
    sizes = [size_of(lesion.shape) for lesion in case.regions]
    assert [size.diameter_mm for size in sizes] == pytest.approx([18, 42], abs=4)
    user.press("Ctrl+Z")
    assert len(views.bar.strokes.sketcher.strokes) == 1
    user.click(views.bar.strokes.done)
    assert not workspace.view.is_painting
    assert page.listing.rows[0].size_label.text() == str(sizes[0])
    assert page.verdict.text().startswith("No tract touches the tumour; 1 in oedema only.")
    assert all(len(where(views.slices[2], color)) for color in LESION_COLORS.values())
    user.choose(page.listing.rows[1].kind, "Tumour")
    assert case.regions[1].name == "Tumour (2)"
    assert page.verdict.text().startswith("1 tract touches the tumour.")


def test_a_second_image_is_blended_or_beside_the_first_with_one_cursor(user, workspace, case):
    views, place = user.app.views, MIDDLE + np.array([45, 20, 0])  # darker on the FLAIR
    workspace.view.enlarged = "axial"
    user.settle(drawn=True)
    axial, twin, bar = views.slices[2], views.twins[2], views.overlay_bar
    alone = color_at(axial, place)[0]
    add_second(user, "Blend with", "FLAIR")
    blended = color_at(axial, place)[0]
    user.click(bar.side_by_side)
    user.settle(drawn=True)
    assert color_at(axial, place)[0] == alone > color_at(twin, place)[0] + 20
    assert blended == pytest.approx((alone + color_at(twin, place)[0]) / 2, abs=3)
    user.click(twin, twin.pixel_of(place))
    assert workspace.view.cursor == pytest.approx(place, abs=1)
    assert xy(axial, place) == pytest.approx(xy(twin, place), abs=1)
    user.click(bar.close_second)
    assert not (twin.isVisible() or bar.isVisible())


def test_a_blob_above_the_threshold_and_tms_points_become_regions(user, workspace, case, tmp_path):
    grid = fibseg.Volume(np.zeros((30, 30, 30)), case.image("t1").affine * (2, 2, 2, 1)).grid
    centre = np.array([34.5, -25.5, 1.5])
    save_volume(grid.filled(12 - distances(grid, centre) / 2), tmp_path / "zstat1_T1.nii.gz")
    user.will_answer("T1")
    user.drop(tmp_path / "zstat1_T1.nii.gz")
    views, rim = user.app.views, centre + np.array([9, 9, 0])
    user.settle(drawn=True)
    axial = views.slices[2]
    assert workspace.view.anatomy_role == "t1" and np.ptp(color_at(axial, rim)) > 80
    user.fill_in(views.overlay_bar.threshold, 8)
    user.settle(drawn=True)
    assert np.ptp(color_at(axial, rim)) == 0
    user.click((page := user.go_to("Correct")).tabs["Regions"])
    user.click(page.regions.blob)
    user.click(axial, axial.pixel_of(centre))
    assert size_of(case.regions[0].shape).volume_mm3 == 6**3 * (distances(grid, centre) <= 8).sum()
    (tmp_path / "tms.csv").write_text("x;y;z\n35;25;20,5\n35;25;10")
    user.will_choose_file(tmp_path / "tms.csv")
    user.will_answer("LPS")
    user.will_answer("T1")
    user.click(page.regions.points)
    assert fibseg.select(case.fibers, case.regions[1:]).tolist() == list(range(12))
