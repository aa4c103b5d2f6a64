import csv
import time

import nibabel as nib
import numpy as np
import pytest
from qtpy.QtCore import QPoint
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import fibseg
from fibseg import ensemble
from fibseg._base.progress import report
from fibseg.ensemble import registry

PARTITIONS = "a,b,c\n" + "x,1,0\n" * 5 + "x,2,0\n" + "y,2,1\n" * 4


def rows_of(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def shown(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


@pytest.fixture
def toy(person, panel):
    person.choose(panel.inputs.kind, "A toy set")
    person.choose(panel.inputs.page.toy, "half-rings")
    person.type(panel.consensus.clusters, 2)
    person.choose(panel.consensus.method, "eac-al")
    person.unfold("Generation")
    person.type(panel.generation.table_options.fields["n_partitions"], 6)
    return panel.inputs.source


def test_a_run_is_what_a_script_gets_and_runs_can_be_compared_and_exported(
    viewer, person, panel, toy, tmp_path
):
    first = person.run()
    partitions = ensemble.generate(toy.problem.X, n_partitions=6, n_clusters=2)
    labels = ensemble.consensus(partitions, "eac-al", n_clusters=2)
    layer = viewer.layers["Run 1: eac-al"]
    assert np.array_equal(layer.features["cluster"], labels) and shown(viewer) == [layer.name]
    assert len(np.unique(np.c_[layer.face_color, labels], axis=0)) == 2
    assert first.run.measures["Lower bound"] == pytest.approx(ensemble.lower_bound(partitions))
    person.window.setUpdatesEnabled(True)
    for tab, plot in enumerate(panel.results.plots, 2):
        person.tab(tab)
        assert plot.isVisible() and len(np.unique(plot.buffer_rgba())) > 50
    person.window.setUpdatesEnabled(False)

    person.choose(panel.generation.algorithm, "spectral")
    person.choose(panel.consensus.method, "eac-sl")
    assert person.run().run.measures["Error rate against the truth (%)"] == 0
    person.tab(0)
    table = panel.results.runs
    person.click(table.viewport(), table.visualItemRect(table.item(0, 1)).center())
    assert panel.results.current is first and shown(viewer) == [layer.name]

    person.give(panel.export, tmp_path / "runs.csv")
    runs = rows_of(tmp_path / "runs.csv")
    assert [run["Method"] for run in runs] == ["eac-al", "eac-sl"]
    gap = 100 * ensemble.deviation(partitions, labels)
    assert float(runs[0]["Gap to the bound (%)"]) == pytest.approx(gap, rel=1e-5)
    written = rows_of(tmp_path / "runs_files" / "run1_labels.csv")
    assert [int(row["label"]) for row in written] == labels.tolist()
    assert (tmp_path / "runs_files" / "run2_coassociation.png").stat().st_size > 5000


def test_clicks_on_points_make_links_that_the_result_keeps(viewer, person, panel, toy):
    def link(button, *objects):
        for number in objects:
            person.click_world(toy.points[number])
        picked = panel.links.picked
        assert np.abs(toy.points[list(picked)] - toy.points[list(objects)]).max() < 1
        person.click(button)
        return picked

    person.click_world((-4, -4))
    assert not panel.links.picked
    must, cannot = link(panel.links.same, 150, 260), link(panel.links.different, 70, 80)
    assert len(viewer.layers["Ensemble links"].data) == 2
    record = person.run()
    assert record.labels[must[0]] == record.labels[must[1]]
    assert record.labels[cannot[0]] != record.labels[cannot[1]]
    assert np.array_equal(*record.run.partitions[list(must)])

    link(panel.links.different, 150, 260)
    assert "contradicts" in person.reads("error") and len(panel.links.links) == 2
    person.choose(panel.consensus.method, "mcla")
    person.click(panel.run_button)
    assert "mcla cannot take links" in person.reads("error")
    person.click(panel.links.used, QPoint(8, 8))
    assert not person.run().run.plan.links
    person.click(panel.links.listed.viewport(), QPoint(30, 8))
    person.click(panel.links.remove)
    assert [link.kind for link in panel.links.links] == ["cannot"]
    person.choose(panel.inputs.page.toy, "two-rings")
    assert not panel.links.links and "Ensemble links" not in viewer.layers


def test_files_of_partitions_and_links_and_their_faults(person, panel, tmp_path):
    person.click(panel.run_button)
    assert "Choose a table" in person.reads("error")
    (tmp_path / "<b>bad.csv").write_text("a,b\n1,2\n1\n2,2\n")
    person.give(panel.inputs.page.choose, tmp_path / "<b>bad.csv")
    assert "<b>bad.csv: row 3" in person.reads("error")
    (tmp_path / "p.csv").write_text(PARTITIONS)
    person.give(panel.inputs.page.choose, tmp_path / "p.csv")
    assert "3 partitions of 10 objects" in panel.inputs.about.text()
    assert person.run().labels.tolist() == [0] * 6 + [1] * 4
    person.type(panel.consensus.weights, "1 5 1")
    assert person.run().labels.tolist() == [0] * 5 + [1] * 5
    (tmp_path / "links.csv").write_text("kind;object_a;object_b\nmust;5;10\n")
    person.give(panel.links.load, tmp_path / "links.csv")
    assert "row 2: there is no point 10" in person.reads("error")
    (tmp_path / "links.csv").write_text("kind;object_a;object_b\ncannot;5;9\n")
    person.give(panel.links.load, tmp_path / "links.csv")
    labels = person.run().labels
    assert labels[5] != labels[9]


def test_it_asks_what_a_table_leaves_open_and_tells_how_far_to_trust_it(
    viewer, person, panel, tmp_path
):
    scores = np.random.default_rng(0).integers(20, 40, (24, 3)) + 60 * (np.arange(24) > 13)[:, None]
    rows = [f"{n + 101},{a},{b},{c}" for n, (a, b, c) in enumerate(scores)]
    (tmp_path / "s.csv").write_text("\n".join(["shown_case,u,v,w", *rows, "125,,30,30"]))
    person.give(panel.inputs.page.choose, tmp_path / "s.csv")
    assert "measurements, or the labels" in panel.inputs.about.text()
    person.click(panel.inputs.answers["Measurements"])
    assert "row 26: 'u' is empty" in panel.inputs.about.text()
    person.click(panel.inputs.answers["Leave such rows out"])
    assert not panel.inputs.answers and "name the objects: shown_case" in panel.inputs.about.text()
    panel.generation.table_options.fields["n_partitions"].setValue(8)
    person.type(panel.consensus.clusters, 2)
    assert person.run().labels.tolist() == [0] * 14 + [1] * 10 + [-1]
    assert "lower the disagreement with the partitions by" in person.reads("note")
    features = viewer.layers["Run 1: auto"].features
    assert features["shown_case"][3] == "104" and features["stability"][:24].min() == 1
    (tmp_path / "p.csv").write_text(PARTITIONS)
    person.give(panel.inputs.page.choose, tmp_path / "p.csv")
    assert "3 partitions of 10 objects" in panel.inputs.about.text()


def test_a_points_layer_is_clustered_by_its_features(viewer, person, panel):
    X, classes = make_blobs(60, centers=10 * np.eye(3), random_state=0)
    places = np.random.default_rng(0).uniform(0, 100, (60, 2))
    features = {"u": X[:, 0], "v": X[:, 1], "w": X[:, 2], "class": np.array(list("abc"))[classes]}
    person.choose(panel.inputs.kind, "A Points layer")
    cells = viewer.add_points(places, features=features, size=2, scale=(2, 3), translate=(50, 0))
    person.wait()
    person.tick(panel.inputs.page.columns, "(coordinates)")
    person.type(panel.consensus.clusters, 3)
    person.choose(panel.consensus.method, "eac-al")
    record = person.run()
    assert record.run.problem.names == ["u", "v", "w"]
    assert record.run.measures["Error rate against the truth (%)"] == 0
    assert np.allclose(viewer.layers[-1].extent.world, cells.extent.world)
    for number in (7, 31):
        person.click_world(cells.data_to_world(places[number]))
    person.click(panel.links.same)
    assert list(panel.links.links) == [("must", 7, 31)]
    cells.selected_data = {0}
    cells.remove_selected()
    person.wait()
    assert not panel.links.links and "dropped" in person.reads("note")


def test_labels_layers_are_combined_in_their_place(viewer, person, panel, tmp_path):
    truth = np.zeros((8, 12, 16), np.uint8)
    truth[2:6, 2:8, 1:6] = 1  # at a low x: on the left
    for number, axis in enumerate(range(3), 1):
        viewer.add_labels(number * np.roll(truth, 1, axis), scale=(3, 2, 2), translate=(0, 0, -16))
    moved = viewer.add_labels(truth, name="moved")
    person.choose(panel.inputs.kind, "Labels layers")
    assert "moved does not lie on" in panel.inputs.about.text()
    person.tick(panel.inputs.page.layers, "moved")
    person.run()
    votes = sum(np.roll(truth, 1, axis) for axis in range(3)) >= 2
    result = viewer.layers["Run 1: auto"]
    assert np.array_equal(result.data, votes) and moved.visible
    assert np.allclose(result.extent.world, viewer.layers[0].extent.world)
    person.give(panel.export, tmp_path / "r.csv")
    written = nib.load(tmp_path / "r_files" / "run1_labels.nii.gz")
    voxels = np.argwhere(np.asarray(written.dataobj))
    expected = [result.data_to_world(voxel)[::-1] for voxel in voxels]
    assert np.allclose(nib.affines.apply_affine(written.affine, voxels), expected)
    assert max(x for x, _, _ in expected) < 0


def test_nifti_segmentations_show_on_their_own_side(viewer, person, panel, tmp_path):
    labels = np.zeros((20, 10, 6), np.uint8)
    labels[1:5, 3:7] = 1
    left_to_right_flipped = np.diag([-2.0, 2, 2, 1])
    left_to_right_flipped[0, 3] = 20
    paths = [tmp_path / f"{number}.nii.gz" for number in range(2)]
    for path in paths:
        nib.save(nib.Nifti1Image(labels, left_to_right_flipped), path)
    person.give(panel.inputs.page.choose, *paths)
    person.run()
    result = viewer.layers["Run 1: auto"]
    assert min(result.data_to_world(voxel)[2] for voxel in np.argwhere(result.data)) == 12
    person.click_world((8, 16))
    assert labels.flat[panel.links.picked[0]] == 1


def test_an_image_is_segmented_in_many_ways_and_clicks_link_its_pixels(viewer, person, panel):
    truth = np.zeros((80, 80), int)
    truth[10:35, 10:70], truth[45:70, 10:70] = 1, 2
    viewer.add_image(truth + np.random.default_rng(0).normal(0, 0.05, truth.shape))
    person.choose(panel.inputs.kind, "An Image layer")
    person.unfold("Generation")
    person.choose(panel.generation.segmenter, "watershed")
    person.type(panel.generation.image_options.fields["high"], 2)
    record = person.run()
    assert record.run.plan.generation["high"] == 2
    assert adjusted_rand_score(truth.ravel(), viewer.layers[-1].data.ravel()) > 0.85
    for pixel in ((22, 40), (57, 40)):
        person.click_world(pixel)
    person.click(panel.links.same)
    labels = person.run().labels
    assert labels[15, 15] == labels[65, 65] != labels[2, 2]


@pytest.fixture
def foreign(monkeypatch):
    """Another package's method, which only ends when it is cancelled, or fails."""

    def patient(partitions, *, column=0, mood="calm", waits=False):
        """Take one partition."""
        while waits:
            report("Waiting", 0.5)
            time.sleep(0.01)
        if mood != "calm":
            raise RuntimeError(mood)
        return partitions[:, column]

    known = {**registry._registry(), "patient": registry._from_signature("patient", patient)}
    monkeypatch.setattr(registry, "_registry", lambda: known)


def test_a_new_method_appears_with_its_options_and_can_fail_or_be_cancelled(
    foreign, person, panel, qtbot, tmp_path
):
    (tmp_path / "p.csv").write_text(PARTITIONS)
    person.give(panel.inputs.page.choose, tmp_path / "p.csv")
    person.choose(panel.consensus.method, "patient")
    fields = panel.consensus.options.fields
    person.type(fields["column"], 1)
    assert person.run().labels.tolist() == [0] * 5 + [1] * 5
    person.type(fields["mood"], "cross")
    person.click(panel.run_button)
    assert "RuntimeError: cross" in person.reads("error")
    person.click(fields["waits"], QPoint(8, 8))
    person.click(panel.run_button, wait=False)
    qtbot.waitUntil(lambda: panel.progress.text() == "Waiting")
    assert panel.progress.isVisible() and panel.progress.value() == 50
    person.click(panel.cancel)
    assert "cancelled" in person.reads("note") and len(panel.results.records) == 1


def test_the_forms_start_from_each_methods_defaults(person, panel, tmp_path):
    (tmp_path / "p.csv").write_text(PARTITIONS)
    person.give(panel.inputs.page.choose, tmp_path / "p.csv")
    for name in ensemble.methods():
        panel.consensus.method.activated.emit(panel.consensus.method.findData(name))
        defaults = {option.name: option.default for option in ensemble.describe(name).options}
        assert panel.consensus.options.values() == defaults


def test_closing_the_dock_loses_no_run(viewer, open_panel, person, panel, tmp_path):
    (tmp_path / "p.csv").write_text(PARTITIONS)
    person.give(panel.inputs.page.choose, tmp_path / "p.csv")
    record = person.run()
    panel.parentWidget().parentWidget().destroyOnClose()
    person.wait()
    assert open_panel().panel.results.records == [record]


def test_the_open_fibers_with_links_clicked_in_3d(viewer, workspace, open_panel, settle, tmp_path):
    from fibseg_napari._app import App

    up = np.linspace(-30, 30, 31)[:, None] * (0, 0, 1)
    places = [x + 1.2 * i for x, n in ((-70, 12), (-15, 10), (40, 8)) for i in range(n)]
    seg = fibseg.Segmentation([up + np.array([x, 0, 0]) for x in places], method="average")
    app = App.of(viewer)
    app.show()
    viewer.window._qt_window.setUpdatesEnabled(False)
    workspace.open_segmentation(seg)
    settle()
    person = open_panel()
    panel = person.panel
    assert panel.inputs.kind.currentText() == "The open fibers"
    person.type(panel.consensus.clusters, 3)
    assert person.run().labels.tolist() == [0] * 12 + [1] * 10 + [2] * 8

    def drawing():
        person.qtbot.waitUntil(lambda: app.views.display.is_ready, timeout=120_000)
        return app.views.display.fibers.drawing

    strands, rgba, *_ = drawing().drawn
    hues = np.unique(rgba[:, :3].argsort(axis=1), axis=0, return_inverse=True)[1]
    assert drawing().caption == "Colours of Run 1: auto"
    assert adjusted_rand_score(hues, np.digitize(strands.points[:, 0], [-30, 20])) == 1

    person.window.setUpdatesEnabled(True)
    view = app.views.view3d
    view.turn_to("back")
    person.qtbot.waitUntil(lambda: app.views.is_drawn, timeout=120_000)
    for fiber in (0, 29):
        person.click(view, view.pixel_of(seg.fibers[fiber][10]).toPoint())
    person.window.setUpdatesEnabled(False)
    person.click(panel.links.same)
    (link,) = seg.links
    assert link.kind == "must" and link.a < 12 and link.b >= 22
    person.type(panel.consensus.clusters, 2)
    person.choose(panel.consensus.method, "boem")
    person.unfold("Generation")
    person.tick(panel.generation.members, panel.generation.members.item(0).text())
    record = person.run()
    assert record.labels[link.a] == record.labels[link.b]
    assert record.run.partitions.shape[1] == panel.generation.members.count() - 1
    person.give(panel.export, tmp_path / "r.csv")
    (saved,) = rows_of(tmp_path / "r_files" / "run2_links.csv")
    assert (int(saved["fiber_a"]), int(saved["fiber_b"])) == link[1:]
    person.click(panel.adopt)
    assert (seg.method, seg.consensus) == ("ensemble", "boem") and not seg.warnings
    assert drawing().coloring == "bundle"
    table = panel.results.runs
    person.click(table.viewport(), table.visualItemRect(table.item(0, 1)).center())
    assert drawing().caption == "Colours of Run 1: auto"
    app.holder.parentWidget().raise_()
    person.wait()
    assert drawing().coloring == "bundle" and not drawing().caption


def test_points_in_3d_are_picked_on_their_own_slice(viewer, person, panel):
    viewer.add_points([[0, 10, 10], [5, 10, 10], [5, 40, 40], [9, 40, 10]], size=3)
    person.choose(panel.inputs.kind, "A Points layer")
    for depth in (5, 0):
        viewer.dims.set_point(0, depth)
        person.click_world((10, 10))
    assert panel.links.picked == (1, 0)


def test_a_table_beside_a_scan_has_the_canvas_to_itself(viewer, workspace, open_panel, data, qtbot):
    from fibseg_napari._app import App
    from tests.plugin.app.views.head import make_head

    app = App.of(viewer)
    app.show()
    workspace.open_segmentation(make_head())
    qtbot.waitUntil(lambda: "T1" in viewer.layers and app.views.display.is_ready)
    viewer.add_image(np.zeros((4, 4, 4)), visible=False)  # the user's own keeps a third axis
    viewer.window._qt_window.setUpdatesEnabled(False)
    person = open_panel()
    person.choose(person.panel.inputs.kind, "A file")
    person.give(person.panel.inputs.page.choose, data / "uci/iris.csv")
    assert len(viewer.layers["Ensemble input"].data) == 150
    assert app.center.canvas.isVisible() and not app.layers.own
    person.choose(person.panel.inputs.kind, "The open fibers")
    qtbot.waitUntil(lambda: "T1" in viewer.layers and app.views.display.is_ready)
    assert app.views.isVisible() and {x for x in viewer.layers if x.visible} <= {*app.layers.own}
