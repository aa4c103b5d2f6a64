"""The possible extent, and what else keeps a tract among those at risk."""

import numpy as np

from fibseg import Volume
from fibseg.io.images import save_volume
from tests.case.test_extents import case  # noqa: F401
from tests.plugin.app.test_finishing import texts_of
from tests.plugin.app.views.head import pixels_of, xy


def test_the_extent_is_a_haze_with_a_distance_and_a_flag_of_its_own(user, workspace, case):  # noqa: F811
    case.margin = 5
    workspace.open_segmentation(case)
    page, views = user.go_to("Lesion"), user.app.views
    workspace.view.move_cursor((0, 0, 0))
    workspace.view.windows = {"fa": (0, 100)}
    user.press("4", "G")
    assert texts_of(user, "Motor")[3:5] == ["! 22.0", "! 4.5"]  # 24 - 18, less 1.5 mm of leeway
    assert "1 at risk" in page.verdict.text()
    assert user.panel.tracts.rows[-1].size == 0  # a near miss is no outlier

    def greenness():
        user.settle(drawn=True)
        panes = views.slices[1], views.view3d
        places = [xy(pane, (12.5, 0, 74)).astype(int) for pane in panes]
        colors = [pixels_of(pane)[y, x] for pane, (x, y) in zip(panes, places, strict=True)]
        return np.array([green - red for red, green, _ in colors])

    assert (greenness() > 8).all() and (greenness() < 60).all()
    user.press("E")
    assert (greenness() < 4).all()


def test_a_tract_that_is_cut_short_stays_at_risk(user, workspace, case):  # noqa: F811
    case.margin = 25
    case.cut("CST", plane=((0, 0, 20), (0, 0, 1)))
    workspace.open_segmentation(case)
    page = user.go_to("Lesion")
    user.click_row("Motor")
    assert texts_of(user, "Motor")[1] == "edited"
    assert texts_of(user, "Motor")[3] == "! 59.7"  # 22 mm across, and 55.5 mm up
    assert "Before editing, 22.0 mm" in page.about.text()


def test_a_map_that_is_no_mask_needs_a_threshold(user, workspace, case, tmp_path):  # noqa: F811
    fa = case.image("fa")
    heights = fa.grid.to_world(np.moveaxis(np.indices(fa.grid.shape), 0, -1))[..., 2]
    save_volume(Volume((heights / 10 - 4.03).astype("f4"), fa.affine), tmp_path / "t.nii")
    workspace.open_segmentation(case)
    page = user.go_to("Correct")
    user.click(page.tabs["Regions"])
    user.will_choose_file(tmp_path / "t.nii")
    user.will_answer("threshold")
    user.will_handle(lambda dialog: (dialog.setTextValue("3,5"), dialog.accept()))
    user.click(page.regions.maker.from_mask)
    region = case.regions[-1]
    assert region.role == "through" and region.shape.data.sum() == (heights > 75.5).sum()
