"""The step Bundles, and the sub-bundles of a tract, by clicks and keys."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint

from tests.plugin.app.test_clicking import is_painted, shown
from tests.plugin.app.views.head import choose

pytestmark = pytest.mark.pyqt6


def test_threshold_cutoff_and_method_follow_their_controls(user, workspace, combs):
    assert user.panel.shown == "Bundles"  # where a case without tracts opens
    page = user.panel.page("Bundles")
    slider, plot = page.threshold.slider, page.plot
    share = (slider.value() - slider.minimum()) / (slider.maximum() - slider.minimum())
    handle = QPoint(round(8 + share * (slider.width() - 16)), slider.height() // 2)
    user.drag(slider, handle, (slider.width(), 0))
    assert combs.threshold == pytest.approx(combs.threshold_range[1], abs=0.05)
    assert len(combs.history) == 1
    assert np.array_equal(plot.accepted.get_ydata(), combs.threshold_curve()[2])
    x, y = plot.axes.transData.transform((15, 2))
    user.click(plot, QPoint(round(x), round(plot.height() - y)))
    assert combs.threshold == pytest.approx(15, abs=0.3)
    user.fill_in(page.threshold.box, 22)
    assert combs.threshold == plot.marker.get_xdata()[0] == 22
    user.fill_in(page.cutoff, 9)
    assert page.cutoff.text() == "9 fibers" and [len(b.fibers) for b in combs.bundles] == [12, 10]
    user.click(page.agreement)
    assert workspace.view.coloring == "confidence"
    assert page.agreement.text().endswith(f"{combs.confidence[:22].mean():.0%}")
    choose(user, page.method, "Single")
    assert combs.method == "single"


def test_the_step_shows_the_bundles_alone_and_gives_the_tracts_back(user, workspace, combs):
    combs.rename(0, "Mine")
    user.go_to("Tracts")
    user.click(user.panel.tracts.presets["Tracts"])
    page = user.go_to("Bundles")
    assert shown(workspace) == set(range(12, 30)) and user.panel.tracts.rows[0].name == "Bundle 1"
    user.click_row("Bundle 1")
    user.press("A")
    user.fill_in(page.threshold.box, 13)
    assert shown(workspace) == set(range(12, 30))  # and not the hidden tract
    user.click(page.name)
    user.type("Named here")
    user.go_to("Tracts")
    assert shown(workspace) == set(range(22))


def test_one_click_drops_keeps_or_names_a_sub_bundle_and_links_correct_them(user, workspace, combs):
    combs.make_bundle(range(30), name="All", lock=False)
    page = user.go_to("Correct")
    user.click_row("All")
    user.press("4")
    user.click(page.tabs["Divide"])
    panel = page.sub_bundles
    user.fill_in(panel.threshold.box, 14)

    def click(row, column):
        index = panel.table.model().index(row, column)
        user.click(panel.table.viewport(), panel.table.visualRect(index).center())
        return combs.bundle("All").fibers.tolist()

    assert [len(sub.fibers) for sub in panel.sub_bundles] == [12, 10, 8]
    assert is_painted(user, 15, panel.sub_bundles[1].color)
    assert click(2, 2) == list(range(22))
    assert click(1, 3) == list(range(12, 22))
    user.press("Ctrl+Z", "Ctrl+Z")
    user.click_fiber(3)
    assert workspace.view.lit.tolist() == list(range(12))
    user.click_fiber(25)
    user.press("M")
    assert [len(sub.fibers) for sub in panel.sub_bundles] == [20, 10] and not len(combs.links)
    user.will_handle(lambda dialog: (dialog.setTextValue("Hand"), dialog.accept()))
    assert click(1, 4) == list(range(30)) and len(combs.bundle("Hand").fibers) == 10
    assert user.panel.tracts.rows[1][1:5:3] == ("Hand", "part")
    user.click_fiber(3)
    user.press("Del")
    assert combs.bundle("All").fibers.tolist() == list(range(12, 22))
    user.click(page.tabs["Clicks"])
    assert workspace.view.recoloring is None and workspace.view.lit is None
