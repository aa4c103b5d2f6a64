"""Links, verdicts, the direct tools and the list, by clicks and keys."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF

import fibseg
from fibseg.render.strands import rgb
from fibseg.tracts.palette import OUTLIER_COLOR
from tests.plugin.user import CONTROL

pytestmark = pytest.mark.pyqt6


def is_painted(user, number, color):
    """Compare the strongest colour around a fiber, at full brightness."""
    user.settle(drawn=True)
    view3d = user.app.views.view3d
    place = view3d.pixel_of(user.app.workspace.segmentation.fibers[number][20]).toPoint()
    image = view3d.grab().toImage()
    around = np.array([image.pixelColor(place + QPoint(d, 0)).getRgb()[:3] for d in (-1, 0, 1)])
    best = around[around.sum(axis=1).argmax()]
    return np.allclose(best / best.max(), rgb(color) / rgb(color).max(), atol=0.2)


def shown(workspace):
    return {
        n for b in workspace.bundles if workspace.view.is_shown(b.id) for n in b.fibers.tolist()
    }


@pytest.fixture
def in_hand(user, combs):
    """The first eight fibers as a tract, taken in hand, and seen from the back."""
    combs.make_bundle(range(8), name="Comb", lock=False)
    page = user.go_to("Correct")
    user.click_row("Comb")
    user.press("4")
    return page


def test_two_clicks_and_a_key_join_bundles_and_undo_parts_them(user, workspace, combs):
    first, second = combs.bundles[:2]
    assert is_painted(user, 15, second.color) and is_painted(user, 30, OUTLIER_COLOR)
    user.click_fiber(3)
    assert workspace.view.picked == (3,) and is_painted(user, 3, "#ffffff")
    user.click_fiber(14)
    user.press("M")
    assert list(combs.links) == [("must", 3, 14)] and not workspace.view.picked
    assert is_painted(user, 18, first.color) and user.panel.tabs["Links"].text() == "Links 1"
    user.press("Ctrl+Z")
    assert is_painted(user, 18, second.color) and not len(combs.links)
    user.click(user.panel.redo)
    assert combs.labels[3] == combs.labels[14]


def test_a_contradiction_lights_up_its_fibers_and_a_link_can_be_removed(
    user, workspace, combs, errors
):
    clicks = user.go_to("Correct").clicks
    user.press("C")
    assert "two fibers" in errors.pop()
    for button in (clicks.no, clicks.yes):
        user.click_fiber(1)
        user.click_fiber(10)
        user.click(button)
    assert "contradicts 1 link" in errors.pop() and "10" not in user.reads()
    assert workspace.view.lit.tolist() == [1, 10] and combs.labels[1] != combs.labels[10]
    page = user.go_to("Links")
    user.click(page.links.viewport(), page.links.visualItemRect(page.links.item(0)).center())
    user.click(page.remove)
    assert not len(combs.links) and combs.labels[1] == combs.labels[10]


def test_both_parts_of_a_bundle_shown_alone_stay_in_view(user, workspace, combs):
    user.click_fiber(1)
    user.press("A")
    user.click_fiber(10)
    user.press("C")
    assert combs.labels[1] != combs.labels[10] and shown(workspace) == set(range(12))


def test_a_verdict_does_what_its_preview_showed(user, workspace, combs, in_hand):
    flashes, numbers = [], [entry.name for entry in user.panel.tracts.rows]
    workspace.view.flashed.connect(flashes.append)
    for fiber, key, side in ((10, "M", 0), (0, "C", 1)):  # the first is a near miss
        before = set(combs.bundle("Comb").fibers.tolist())
        user.click_fiber(fiber)
        foretold = workspace.view.preview[side].tolist()
        assert fiber in foretold and f" {len(foretold)} " in in_hand.clicks.prompt.text()
        user.press(key)
        assert before ^ set(combs.bundle("Comb").fibers.tolist()) == set(foretold)
        assert flashes[-1][side].tolist() == foretold and user.reads().startswith(
            f"{len(foretold)} "
        )
    assert [kind for kind, _, _ in combs.links] == ["must", "cannot"] and len(combs.history) == 3
    assert {"Bundle 1", "Bundle 2"} <= set(numbers) & {e.name for e in user.panel.tracts.rows}
    assert not combs.bundle("Comb").locked
    workspace.view.flashed.disconnect(flashes.append)


def test_a_verdict_is_given_at_the_place_that_was_clicked(user, combs, in_hand, monkeypatch):
    places, link = [], combs.cannot_link
    monkeypatch.setattr(combs, "cannot_link", lambda *a, at: (places.append(at), link(*a, at=at)))
    user.click_fiber(combs.anchor("Comb"), along=0.9)  # which cannot be linked to itself
    user.press("C")
    assert places[0][2] == pytest.approx(24, abs=1.5) and len(combs.links) == 1


def test_each_direct_tool_is_one_step(user, workspace, combs, in_hand, errors):
    tools, view3d, whole = in_hand.tools, user.app.views.view3d, set(range(8))

    def taken_back():
        left = whole - set(combs.bundle("Comb").fibers.tolist())
        assert len(combs.history) == 2 and not combs.bundle("Comb").locked and not errors
        user.click(user.panel.undo)
        assert set(combs.bundle("Comb").fibers.tolist()) == whole
        return left

    user.click_fiber(2)
    user.press("Del")
    assert combs.labels[2] == -1 and taken_back() == {2}

    user.click(tools.buttons["lasso"])
    corners = [(-72, 0, 5), (-68.2, 0, 5), (-68.2, 0, -5), (-72, 0, -5), (-72, 0, 5)]
    user.draw(view3d, [view3d.pixel_of(np.array(corner, float)) for corner in corners])
    assert taken_back() == {0, 1}

    tools.strays.setValue(25)
    user.settle()
    foretold = set(workspace.view.preview.leaving.tolist())
    user.click(tools.prune)
    assert taken_back() == foretold == set(combs.strays("Comb", 0.25).tolist())

    user.click(tools.buttons["cut"])
    start = view3d.pixel_of(np.array([-75.0, 0, 10]))
    user.draw(view3d, [start, start + QPointF(60, 0), start + QPointF(120, 0)])
    user.click(view3d, start - QPointF(0, 40))
    heights = combs.fibers.take(combs.bundle("Comb").fibers).points[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((-30, 10), abs=0.5)
    assert taken_back() == whole


def test_a_tract_that_is_chosen_already_is_taken_in_hand(user, workspace, combs):
    combs.rename(1, "Mine")
    user.click_row("Mine")
    user.go_to("Correct")
    assert shown(workspace) == set(range(12, 22))
    user.press("S")
    user.click_row("Mine")
    assert shown(workspace) == set(range(12, 22))


def test_a_locked_tract_says_why_it_refuses(user, combs, in_hand, errors):
    combs.lock("Comb")
    user.click_fiber(0)
    assert "is locked" in in_hand.clicks.prompt.text()
    user.press("C")
    assert "locked" in errors.pop() and "link(" not in user.reads() and not len(combs.links)


def test_a_tract_is_started_at_a_fiber(user, workspace, combs):
    page = user.go_to("Correct")
    user.click_fiber(14)
    user.click(page.clicks.start)
    assert user.panel.review.in_hand.fibers.tolist() == list(range(12, 22))
    assert shown(workspace) == set(range(12, 22)) and not combs.tracts[0].locked


def test_the_list_hides_isolates_names_merges_splits_and_locks(user, workspace, combs, errors):
    buttons = user.go_to("Tracts").buttons
    user.click_row("Bundle 0", tick=True)
    assert shown(workspace) == set(range(12, 30))
    user.click_row("Bundle 2")
    user.click(buttons["alone"])
    assert shown(workspace) == set(range(22, 30))
    user.click(buttons["name"])
    user.type("<b>mcn</b> =1")  # these letters are keys too
    assert combs.bundles[2].name == "<b>mcn</b> =1" and not len(combs.links)
    user.click_row("Bundle 1", keys=CONTROL)
    user.click(buttons["merge"])
    assert shown(workspace) == set(range(12, 30)) and not combs.bundles[0].locked
    user.click(buttons["lock"])
    assert combs.bundles[0].locked and buttons["lock"].text() == "Unlock"
    user.click(user.panel.tracts.presets["All"])
    user.click_row("Bundle 0")
    user.press("F2")
    user.type("<b>mcn</b> =1")
    assert "another bundle" in errors.pop() and user.panel.tracts.chosen[0].name == "Bundle 0"
    user.click(buttons["split"])
    assert len(set(combs.labels[:12])) == 2 and shown(workspace) == set(range(30))


def test_keys_go_to_napari_while_its_brush_is_in_hand(user, viewer, workspace, combs):
    layer = viewer.add_labels(np.zeros((5, 5, 5), np.uint8))
    user.press("T")
    layer.mode = "paint"
    user.press("T")
    assert workspace.view.style == "tubes"
    user.press("F1")
    assert user.panel.page("Keys").isVisible()


@pytest.mark.parametrize("about_a_tract", [False, True])
def test_questions_are_answered_by_one_key_and_esc_gives_the_view_back(
    user, workspace, data, about_a_tract
):
    fibers = fibseg.load_fibers(data / "bundles/hcp1065/fibers.tck", sample=1500)
    workspace.open_segmentation(seg := fibseg.Segmentation(fibers))
    page = user.go_to("Correct" if about_a_tract else "Bundles")
    view, view3d, tract = workspace.view, user.app.views.view3d, None
    if about_a_tract:
        seg.rename(0, tract := "Mine")
        user.click_row("Mine")
    user.settle(drawn=True)
    user.drag(view3d, QPoint(60, 60), (40, 10))
    before = view.to_json()
    user.click(page.clicks.ask)
    user.settle(drawn=True)
    first = user.panel.review.question.pair
    assert first == seg.suggest(1, tract=tract)[0] and view.picked == first[about_a_tract:]
    for point in np.concatenate([fibers[n] for n in view.picked]):
        assert view3d.rect().contains(view3d.pixel_of(point).toPoint())
    assert view.to_json()["camera"] != before["camera"]
    user.press("N")
    second = user.panel.review.question.pair
    user.press("C")
    third = user.panel.review.question.pair
    user.press("M", "Esc")
    assert len({first, second, third}) == 3 and view.context is None and not view.picked
    assert list(seg.links) == [("cannot", *sorted(second)), ("must", *sorted(third))]
    user.settle(drawn=True)
    assert all(
        view.to_json()[part] == before[part] for part in ("camera", "cursor", "slice_center")
    )
    assert (user.panel.review.in_hand is not None) == about_a_tract
