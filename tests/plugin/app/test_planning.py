"""The plan, a path, the ruler, and a part of a tract by a region."""

import numpy as np
import pytest

import fibseg
from fibseg import Region, Sphere
from tests.plugin.app.views.head import LESION, TILT, TRACT, make_head, pixels_of, wheel, xy

pytestmark = pytest.mark.pyqt6


def test_the_plan_is_clicked_together_in_order_and_the_ticks_leave_it_alone(
    user, workspace, combs, monkeypatch, tmp_path
):
    for label, name in enumerate("ABC"):
        combs.rename(label, name)
    page, tracts = user.go_to("Plan"), user.panel.tracts
    assert "by default 3 tracts" in page.text.text()
    for name in "CBAB":
        user.click_plan(name)
    assert [bundle.name for bundle in combs.plan] == ["C", "A"]
    assert page.text.text() == "Plan: 1. C; 2. A."
    assert [tracts.item_of(combs.bundle(name).id).text(6) for name in "ABC"] == ["2.", "+", "1."]
    user.click_row("C", tick=True)
    exported, hand_over = [], user.go_to("Hand over")
    monkeypatch.setattr("fibseg.commands.export", lambda case, _, **k: exported.append((case, k)))
    hand_over.kinds["picture"].setChecked(False)
    user.click(hand_over.go)
    ((case, options),) = exported
    assert [bundle.name for bundle in case.plan] == ["C", "A"] and options["bundles"] is None
    user.click(user.go_to("Plan").take)
    assert [bundle.name for bundle in combs.plan] == ["A", "B"]
    user.click(page.reset)
    assert not combs.chosen_plan


def test_a_path_enters_on_the_brain_s_surface_and_the_views_look_along_it(user, workspace):
    workspace.open_segmentation(case := make_head(TILT, "oblique"))
    views, view, panel = user.app.views, workspace.view, user.go_to("Plan").paths
    target = np.array([-20.0, -25, 0]) @ TILT
    user.settle(drawn=True)
    user.press("1")
    user.click(panel.new)
    user.click_axial_slice(target)
    user.settle(drawn=True)
    user.click(views.view3d, views.view3d.pixel_of((TRACT + np.array([0, 0, 20])) @ TILT))
    (path,) = case.paths  # the click was over a fiber, which the surface hid
    entry = np.array(path.entry) @ TILT.T
    assert np.linalg.norm(entry / (65, 80, 60)) == pytest.approx(1, abs=0.05) and entry[0] < -50
    assert np.allclose(path.target, target, atol=0.7) and not view.shows_surface
    (near,) = case.path_distances(path)
    assert panel.table.texts()[0][::3] == ["Rods", f"{near.depth:.0f}"] and near.distance < 1.1
    assert panel.table.texts()[0][2] == "–"  # no extent is known

    user.click(panel.along)
    user.settle(drawn=True)
    across, *others = views.slices
    for pane in (across, views.view3d):
        assert np.allclose(xy(pane, path.entry), xy(pane, path.target), atol=0.01)
    for pane in others:
        x, y = xy(pane, path.at(0.3 * path.length)).astype(int)
        assert abs(pane.camera.axes[2] @ path.direction) < 1e-6
        assert pixels_of(pane)[y - 1 : y + 2, x - 1 : x + 2].min(axis=-1).max() > 240
        assert pane.letters[0].startswith("R") and pane.letters[1].startswith("L")
    wheel(across, -2)
    assert np.linalg.norm(np.cross(view.cursor - target, path.direction)) < 1
    assert across.title == f"Across, {path.length - 6:.0f} mm deep"
    user.go_to("Hand over")
    assert view.along is None


def test_the_ruler_measures_between_two_clicks(user, workspace):
    workspace.open_segmentation(make_head())
    user.settle(drawn=True)
    user.click(user.app.views.bar.ruler)
    for point in (TRACT, LESION):
        user.click_axial_slice(point)
    ((ruler,),) = filter(None, workspace.view.marks.values())
    assert float(ruler.label.removesuffix(" mm")) == pytest.approx(70, abs=1)
    user.press("R")
    assert not any(workspace.view.marks.values())


def test_a_region_names_a_part_of_the_tract_in_hand_and_of_no_other(user, workspace):
    workspace.open_segmentation(case := make_head())
    case.regions = [Region(Sphere(tuple(TRACT + np.array([8, 0, 30])), 6.2), role="ends-in")]
    assert fibseg.select(case.fibers, case.regions).tolist() == [9, 10, 11, 12, 13]
    page = user.go_to("Correct")
    user.click_row("Rods")
    user.click(page.tabs["Regions"])
    assert page.regions.make.text() == "Name a part of 3"
    user.fill_in(page.regions.name, "Hand")
    assert case.bundle("Rods").fibers.tolist() == list(range(12))
    assert np.array_equal(
        case.fibers.take(case.bundle("Hand").fibers).points, case.fibers[9:12].points
    )
