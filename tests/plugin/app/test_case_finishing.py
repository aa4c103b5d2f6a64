"""Regions, tracking more, measures, exports and naming, by clicks in the real window."""

import csv
import tomllib

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

import fibseg
from fibseg import Region, Sphere
from fibseg.io.images import load_mask

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def unfolded(app, user):
    def unfold(title):
        for section in app.panel.sections.values():
            section.heading.setChecked(False)
        user.unfold(title)
        return app.panel.sections[title].content

    return unfold


@pytest.fixture
def tracked(workspace, phantom, settle):
    workspace.open_path(phantom / "tracks.trx")
    settle()
    return workspace.segmentation


def choose(user, box, text):
    user.click(box)
    view = box.view()
    place = view.visualRect(view.model().index(box.findText(text), 0)).center()
    QTest.mouseMove(view.viewport(), place)
    view.setCurrentIndex(view.indexAt(place))
    QTest.keyClick(view, Qt.Key.Key_Return)
    user.settle()
    assert box.currentText() == text


def on_slice(app, point):
    """Bring the axial slice to a point; return the canvas, and the pixel of the point."""
    app.workspace.view.move_cursor((0, 0, point[2]))
    canvas = app.window.centralWidget().findChild(QOpenGLWidget)
    camera = app.viewer.scene.camera
    up, right = (np.array([point[1], point[0]]) - camera.center[-2:]) * camera.zoom
    right *= -1 if app.slices.radiological else 1
    return canvas, QPointF(canvas.width() / 2 + right, canvas.height() / 2 - up)


def test_spheres_select_fibers_that_become_a_bundle_in_one_step(combs, user, unfolded, workspace):
    panel = unfolded("Regions")
    user.click(panel.sphere)
    user.click_fiber(0)
    (region,) = combs.regions
    assert np.linalg.norm(np.subtract(region.shape.center, (-70, 0, -10))) < 1.5
    near = [n for n in range(12) if abs(-70 + 1.2 * n - region.shape.center[0]) < 5.9]
    assert set(near) <= set(workspace.view.selection) <= set(range(7)) and not workspace.view.picked
    user.click(panel.rows[0].radius)
    user.press("Ctrl+A")
    user.type("30")
    assert workspace.view.selection.tolist() == list(range(12))
    choose(user, panel.rows[0].role, "Not through")
    assert workspace.view.selection.tolist() == list(range(12, 31))
    assert panel.selection.count.text() == "19 fibers selected"
    steps = len(combs.history)
    user.click(panel.selection.name)
    user.type("<b>Rest & more")
    made = combs.bundles[0]
    assert (made.name, made.locked, len(made.fibers)) == ("<b>Rest & more", True, 19)
    assert len(combs.history) == steps + 1 and combs.regions[0].role == "off"
    user.click(user.app.view, QPoint(60, 60))
    user.press("Ctrl+Z")
    assert [len(b.fibers) for b in combs.bundles] == [12, 10, 8] and len(
        workspace.view.selection
    ) == 19
    user.click(panel.rows[0].remove)
    assert not combs.regions and workspace.view.selection is None


def test_a_selection_leaves_and_joins_a_bundle_and_links_go_only_if_asked(combs, user, unfolded):
    panel = unfolded("Regions").selection
    combs.rename(0, "Comb")
    combs.must_link(0, 11)
    combs.regions = [Region(Sphere((-70, 0, 0), 2))]
    choose(user, panel.target, "Comb")
    user.will_answer("Cancel")
    user.click(panel.remove)
    assert len(combs.links) == 1 and combs.labels[0] == combs.labels[11]
    user.will_answer("Remove these links")
    user.click(panel.remove)
    (comb,) = [bundle for bundle in combs.bundles if bundle.name]
    assert comb.fibers.tolist() == list(range(2, 12)) and not len(combs.links)
    combs.regions = [Region(Sphere((75, 0, 30), 2), role="ends-in")]
    user.click(panel.add)
    (grown,) = [bundle for bundle in combs.bundles if bundle.name]
    assert grown.fibers.tolist() == [*range(2, 12), 30] and grown.color == comb.color


def test_a_painted_lesion_is_measured_marked_and_undone(
    app, tracked, user, unfolded, workspace, lesion_center, qtbot
):
    panel = unfolded("Regions")
    choose(user, panel.role, "Lesion")
    user.click(panel.paint)
    user.drag(*on_slice(app, lesion_center), (0, 6))
    qtbot.waitUntil(lambda: bool(tracked.regions))
    first = tracked.regions[0].shape
    painted = first.grid.to_world(np.argwhere(first.data))
    assert np.linalg.norm(painted.mean(axis=0) - lesion_center) < 4  # so, on the patient's right
    user.click(panel.paint)
    assert "Lesion" not in app.viewer.layers

    user.click(panel.rows[0].edit)
    user.drag(*on_slice(app, lesion_center + np.array([0, 25, 5])), (0, 6))
    qtbot.waitUntil(lambda: tracked.regions[0].shape.data.sum() > len(painted))
    panel.painter.layer.undo()
    qtbot.waitUntil(lambda: tracked.regions[0].shape.data.sum() == len(painted))
    assert tracked.regions[0].shape.grid.matches(first.grid)
    user.click(panel.paint)

    measures = unfolded("Measures")
    qtbot.waitUntil(lambda: measures.measures is not None, timeout=60_000)
    table = measures.distances
    place = int(table.texts()[0][0] == "Outliers")
    title, distance, _ = table.texts()[place]
    user.click(table.viewport(), table.visualItemRect(table.topLevelItem(place)).center())
    (bundle,) = workspace.current_bundles
    gaps = np.linalg.norm(tracked.fibers.take(bundle.fibers).points[:, None] - painted, axis=2)
    assert bundle.title == title and gaps.min() - 2.5 < float(distance) <= gaps.min()
    ((mark,),) = workspace.view.marks.values()
    assert mark.label == f"{distance} mm" and np.allclose(mark.points[0], workspace.view.cursor)
    tracked.regions = []
    assert not any(workspace.view.marks.values())


def test_mask_files_and_labels_layers_become_regions(
    app, tracked, user, unfolded, workspace, phantom, errors, lesion_center
):
    panel = unfolded("Regions")
    user.will_choose_file(phantom / "lesion.nii.gz")
    user.click(panel.from_mask)
    workspace.open_path(phantom / "lesion.nii.gz")
    user.click(panel.from_mask)
    menu = QApplication.activePopupWidget()
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(menu.actions()[0]).center())
    assert [region.name for region in tracked.regions] == ["lesion", "lesion 2"] and not errors
    for region in tracked.regions:
        points = region.shape.grid.to_world(np.argwhere(region.shape.data))
        assert len(points) == load_mask(phantom / "lesion.nii.gz").data.sum()
        np.testing.assert_allclose(points.mean(axis=0), lesion_center, atol=1e-3)


def test_more_fibers_from_a_sphere_keep_links_and_names(app, tracked, user, unfolded, errors):
    a, b = tracked.bundles[0].fibers[[0, -1]]
    tracked.cannot_link(a, b)
    tracked.rename(0, "Mine")
    center = tracked.fibers[a][len(tracked.fibers[a]) // 2]
    user.click(unfolded("Regions").sphere)
    user.click(*on_slice(app, center))
    panel = unfolded("Track more")
    panel.fibers.setValue(100)
    user.click(panel.track)
    assert len(tracked.fibers) == 1600 and not errors
    assert all(
        np.linalg.norm(tracked.fibers[n] - center, axis=1).min() < 10 for n in range(1500, 1600)
    )
    assert tracked.labels[a] != tracked.labels[b] and "Mine" in [b.name for b in tracked.bundles]
    assert tracked.history[-1] == "Track 100 fibers from Sphere 1 at FA stop 0.12"


def test_left_against_right_follows_the_case(combs, user, unfolded, qtbot):
    combs.rename(0, "Comb left")
    combs.rename(2, "Comb right")
    panel = unfolded("Measures")
    qtbot.waitUntil(lambda: panel.measures is not None, timeout=60_000)
    assert panel.figures.texts()[0] == ["Fibers", "12", "8", "+0.20"]
    choose(user, panel.bundle, "Bundle 1")
    assert panel.figures.texts()[0] == ["Fibers", "10"] and not panel.warnings.isVisible()
    combs.rename(0, "Other R")
    combs.rename(2, "Other L")
    assert not panel.figures.isEnabled()
    qtbot.waitUntil(lambda: panel.measures is not None)
    assert "'Other L' lies to the patient's right" in panel.warnings.text()


def test_a_name_on_the_wrong_side_is_called_out_at_once(app, tracked, user):
    sides = {b.label: tracked.fibers.take(b.fibers).points[:, 0].mean() for b in tracked.bundles}
    leftmost, shown = min(sides, key=sides.get), app.panel.bundles.wrong_sides
    tracked.rename(leftmost, "CST right")
    user.settle()
    assert shown.isVisible() and "to the patient's left" in shown.text()
    tracked.rename(leftmost, "CST left")
    user.settle()
    assert not shown.isVisible()


def test_export_of_the_named_bundles(app, tracked, user, workspace, phantom, tmp_path, errors):
    tracked.rename(1, "Chosen")
    workspace.open_path(phantom / "t1.nii.gz")
    for kinds in (["tck", "trx", "mask", "links"], ["report", "case", "trx", "picture"]):
        user.click(app.panel.export)
        dialog = QApplication.activeModalWidget()
        for field, text in ((dialog.name, "Case 7"), (dialog.place, str(tmp_path))):
            field.selectAll()
            QTest.keyClicks(field, text)
        for kind in kinds:  # each click turns one on or off
            QTest.mouseClick(dialog.kinds[kind], LEFT, pos=QPoint(8, 8))
        QTest.mouseClick(dialog.go, LEFT)
        user.settle()
    out = tmp_path / "Case_7_results"
    assert not errors
    assert sorted(p.name for p in (out / "bundles").iterdir()) == [
        "Chosen.tck",
        "Chosen_mask.nii.gz",
    ]
    mask, t1 = nib.load(out / "bundles/Chosen_mask.nii.gz"), nib.load(phantom / "t1.nii.gz")
    assert mask.shape == t1.shape and np.allclose(mask.affine, t1.affine)
    with (out / "bundles.csv").open() as stream:
        row = list(csv.DictReader(stream))[1]
    assert row["name"] == "Chosen" and float(row["fa_mean"]) > 0.4
    assert "<h1>Case 7</h1>" in (out / "report.html").read_text("utf-8")
    assert np.asarray(Image.open(out / "view.png")).std() > 10 and (out / "links.csv").exists()
    assert fibseg.Segmentation.load(out / "case.fibseg").images["t1"].parent == out / "images"
    assert {path.suffix for path in (tmp_path / "Case_7_results_2").iterdir()} == {".csv"}


def test_naming_like_another_case_and_saving_the_settings(tracked, user, unfolded, tmp_path):
    example = fibseg.Segmentation(tracked.fibers.take(np.arange(0, 1500, 2)))
    example.rename(0, "Taught")
    example.save(tmp_path / "example.fibseg")
    panel = unfolded("Case")
    user.will_choose_file(tmp_path / "example.fibseg")
    user.click(panel.like)
    (found,) = [bundle for bundle in tracked.bundles if bundle.name == "Taught"]
    assert np.isin(2 * example.bundles[0].fibers, found.fibers).mean() > 0.9
    assert panel.matches.isVisible() and panel.matches.texts()[0][0] == "Taught"
    tracked.threshold = 17
    user.will_choose_file(tmp_path / "study")
    user.click(panel.settings)
    assert tomllib.loads((tmp_path / "study.toml").read_text())["segmentation"]["threshold"] == 17


def test_a_doubtful_bundle_can_be_left_unnamed(tracked, user, unfolded, tmp_path):
    there = tracked.bundles[0].fibers
    elsewhere = [tracked.fibers[number] + [0, 0, 300] for number in there[::2]]
    example = fibseg.Segmentation([*tracked.fibers, *elsewhere])
    example.make_bundle([*there, *range(len(tracked.fibers), len(example.fibers))], name="Taught")
    example.save(tmp_path / "example.fibseg")
    panel = unfolded("Case")
    for only_sure in (True, False):
        user.click(panel.only_sure, QPoint(8, panel.only_sure.height() // 2))
        user.will_choose_file(tmp_path / "example.fibseg")
        user.click(panel.like)
        assert (panel.matches.texts()[0][1] == "missing") == only_sure
        assert any(bundle.name == "Taught" for bundle in tracked.bundles) != only_sure
