"""Regions, tracking more, lesions, measures and exports, by clicks in the real window."""

import csv
import tomllib

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import fibseg
from fibseg import Region, Sphere, Volume
from fibseg.io.images import load_mask, load_volume, save_volume
from fibseg_napari.layers.geometry import layer_arguments
from tests.plugin.app.views.head import choose
from tests.plugin.user import LEFT
from tests.scans import rigid


def voxels_of(mask):
    return mask.grid.to_world(np.argwhere(mask.data))


def texts_of(user, name):
    tracts = user.panel.tracts
    item = tracts.item_of(next(entry.id for entry in tracts.rows if entry.name == name))
    return [item.text(column) for column in range(6)]


@pytest.fixture
def part_of_correct(user):
    def turn_to(name):
        page = user.go_to("Correct")
        user.click(page.tabs[name])
        return page.parts[name]

    return turn_to


@pytest.mark.pyqt6
def test_spheres_select_fibers_that_become_a_tract_in_one_step(
    combs, user, workspace, part_of_correct
):
    panel, view = part_of_correct("Regions"), workspace.view
    user.click(panel.maker.sphere)
    user.click_fiber(0)
    (region,) = combs.regions
    assert np.linalg.norm(np.subtract(region.shape.center, (-70, 0, -10))) < 1.5
    assert set(range(4)) <= set(view.selection) <= set(range(7)) and not view.picked
    (row,) = panel.listing.rows
    user.fill_in(row.radius, 30)
    assert view.selection.tolist() == list(range(12))
    user.choose(row.role, "Not through")
    assert view.selection.tolist() == list(range(12, 31)) and "19" in panel.make.text()
    steps = len(combs.history)
    user.fill_in(panel.name, "<b>Rest & more")
    made = combs.bundles[0]
    assert (made.name, made.locked, len(made.fibers)) == ("<b>Rest & more", False, 19)
    assert len(combs.history) == steps + 1 and combs.regions[0].role == "off"
    user.click(user.panel.undo)
    assert [len(b.fibers) for b in combs.bundles] == [12, 10, 8] and len(view.selection) == 19
    user.click(row.remove)
    assert not combs.regions and view.selection is None


def test_a_region_previews_its_effect_on_the_tract_in_hand_and_links_go_only_if_asked(
    combs, user, workspace, part_of_correct
):
    panel, view = part_of_correct("Regions"), workspace.view
    combs.rename(0, "Comb")
    combs.must_link(0, 11)
    user.click_row("Comb")
    combs.regions = [Region(Sphere((-70, 0, 0), 2), role="not-through")]
    user.settle()
    assert view.preview.leaving.tolist() == [0, 1] and not len(view.preview.joining)
    assert view.alone == {combs.bundle("Comb").id} and view.selection is None
    user.will_answer("Cancel")
    user.click(panel.apply)
    assert len(combs.links) == 1 and view.lit.tolist() == [0, 11]
    user.will_answer("Remove these links")
    user.click(panel.apply)
    assert combs.bundle("Comb").fibers.tolist() == list(range(2, 12)) and not len(combs.links)
    combs.regions = [Region(Sphere((75, 0, 30), 2), role="ends-in")]
    for box in (panel.trim, panel.grow):
        user.settle()
        user.tick(box)
    assert view.preview.joining.tolist() == [30] and not len(view.preview.leaving)
    user.click(panel.apply)
    comb = combs.bundle("Comb")
    assert comb.fibers.tolist() == [*range(2, 12), 30] and not comb.locked
    combs.regions = [Region(Sphere((-65, 0, 30), 15))]
    user.click(panel.cut)
    assert np.median(combs.fibers.take(combs.bundle("Comb").fibers).lengths) < 50
    for box in (panel.trim, panel.grow):
        box.toggle()


@pytest.mark.pyqt6
def test_the_list_ranks_and_flags_by_the_distance_to_a_lesion(combs, user, workspace):
    for label, name in enumerate(("Near", "Middle", "Far")):
        combs.rename(label, name)
    combs.add_to_bundle([30], "Near")  # a single stray
    page, view = user.go_to("Lesion"), workspace.view
    combs.regions = [Region(Sphere((64.97, 0, 0), 10), role="lesion", name="Lesion")]
    user.settle()
    assert [entry.name for entry in user.panel.tracts.rows] == ["Near", "Far", "Middle", "Outliers"]
    assert texts_of(user, "Near")[3:] == ["‼ 0.0", "–", "112.9"]  # 0.03 mm, and the third fiber
    assert texts_of(user, "Far")[3] == "16.5"
    assert page.verdict.text().startswith("1 tract touches it. 1 at risk")
    user.fill_in(page.margin, 20)
    assert texts_of(user, "Far")[3] == "! 16.5" and "1 more within 20 mm" in page.verdict.text()
    user.click(page.at_risk)
    assert view.alone == {combs.bundle(name).id for name in ("Near", "Far")}
    assert view.alone == {risk.tract.id for risk in combs.risks}  # as the report has them
    user.click(page.coloring)
    user.click_row("Far")
    ((mark,),) = filter(None, view.marks.values())
    assert mark.label == "16.5 mm" and np.allclose(view.cursor, (38.4, 0, 0), atol=0.01)
    assert view.coloring == "distance" and view.lit.tolist() == [29]
    user.click(page.listing.rows[0].remove)
    assert not any(view.marks.values()) and user.panel.tracts.tree.isColumnHidden(3)


@pytest.mark.pyqt6
def test_a_painted_lesion_is_measured(tracked, user, workspace, lesion_center):
    page, axial = user.go_to("Lesion"), user.app.views.slices[2]
    workspace.view.move_cursor(lesion_center)
    user.click(page.maker.paint)
    user.settle(drawn=True)
    user.drag(axial, axial.pixel_of(lesion_center), (0, 6))
    user.go_to("Tracts")
    (lesion,) = tracked.regions
    painted = voxels_of(lesion.shape)
    assert not page.maker.painter.active and (lesion.name, lesion.role) == ("Lesion", "lesion")
    assert np.linalg.norm(painted.mean(axis=0) - lesion_center) < 4  # so, on the patient's right
    bundle = tracked.bundles[0]
    gap = np.linalg.norm(tracked.fibers.take(bundle.fibers).points[:, None] - painted, axis=2).min()
    assert gap - 1.5 < float(texts_of(user, bundle.title)[3].split()[-1]) <= gap


def test_masks_become_compartments_and_regions(
    tracked, user, viewer, phantom, errors, lesion_center, tmp_path, part_of_correct
):
    mask, fa = load_mask(phantom / "lesion.nii.gz"), tracked.image("fa")
    on_scan = mask.resampled(fa.grid, order=0).data
    upper = (
        fa.grid.to_world(np.moveaxis(np.indices(fa.grid.shape), 0, -1))[..., 2] > lesion_center[2]
    )
    save_volume(Volume((on_scan * (1 + upper)).astype(np.uint8), fa.affine), tmp_path / "mass.nii")
    user.will_choose_file(tmp_path / "mass.nii")
    user.will_answer("for each label")
    user.click(user.go_to("Lesion").maker.from_mask)
    lower, higher = (voxels_of(region.shape) for region in tracked.regions)
    assert lower[:, 2].max() < higher[:, 2].min() and len(lower) + len(higher) == on_scan.sum()
    assert user.panel.page("Lesion").lesion.count() == 3
    user.will_handle(lambda dialog: (dialog.setTextValue("Oedema"), dialog.accept()))
    user.click(user.panel.page("Lesion").listing.rows[1].rename)
    assert tracked.regions[1].name == "Oedema"

    data, place = layer_arguments(mask, order=0)
    viewer.add_labels(data.astype(np.uint8), name="Drawn", **place)
    user.app.center.show_layers(False)
    user.click((maker := part_of_correct("Regions").maker).from_mask)
    menu = maker.findChild(type(QApplication.activePopupWidget()))
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(menu.actions()[0]).center())
    user.settle()
    region = tracked.regions[-1]
    assert (region.name, region.role) == ("Drawn", "through") and not errors
    np.testing.assert_allclose(voxels_of(region.shape).mean(axis=0), lesion_center, atol=1e-3)


def test_a_lesion_off_the_scan_asks_for_its_image_which_is_aligned_and_shown(
    tracked, user, workspace, phantom, lesion_center, tmp_path
):
    for name in ("t1", "lesion"):
        volume = load_volume(phantom / f"{name}.nii.gz")
        moved = rigid((6, -4, 8), (7, -5, 6)) @ volume.affine
        save_volume(Volume(volume.data, moved), tmp_path / f"{name}.nii")
    user.will_answer("A lesion")
    asked = user.will_answer("Choose that image")
    user.will_choose_file(tmp_path / "t1.nii")
    user.drop(tmp_path / "lesion.nii")
    assert "Which image" in asked[0] and "--" not in asked[0]
    assert np.linalg.norm(voxels_of(tracked.regions[0].shape).mean(axis=0) - lesion_center) < 1.5
    view = workspace.view
    assert view.anatomy_role == "t1" and view.check == "edges"
    page = user.go_to("Open")
    assert "T1 is aligned" in page.fit.text()
    aligned = workspace.anatomy.affine
    user.click(user.panel.undo)
    assert np.allclose(workspace.anatomy.affine, load_volume(tmp_path / "t1.nii").affine)
    view.anatomy_role = "fa"  # Align is offered whichever image is shown
    assert "not aligned" in page.fit.text()
    user.click(page.align)
    assert np.allclose(workspace.anatomy.affine, aligned, atol=0.1)


def test_more_fibers_keep_links_and_names(tracked, user, errors, part_of_correct):
    a, b = tracked.bundles[0].fibers[[0, -1]]
    tracked.cannot_link(a, b)
    tracked.rename(0, "Mine")
    center, size = (
        tracked.fibers[a][len(tracked.fibers[a]) // 2],
        len(tracked.bundle("Mine").fibers),
    )
    user.click(part_of_correct("Regions").maker.sphere)
    user.click_axial_slice(center)
    panel = part_of_correct("Track more")
    panel.fibers.setValue(100)
    user.click(panel.track)
    assert len(tracked.fibers) == 1600 and not errors
    assert all(np.linalg.norm(f - center, axis=1).min() < 10 for f in tracked.fibers[1500:])
    assert tracked.labels[a] != tracked.labels[b] and len(tracked.bundle("Mine").fibers) == size
    part_of_correct("Clicks")
    user.click_row("Mine")
    user.click(user.panel.page("Correct").tools.buttons["more"])
    new = tracked.bundle("Mine").fibers[size:]
    assert new.min() == 1600 and user.reads().startswith(f"{len(new):,} fibers added to Mine")


def test_left_against_right_follows_the_case(combs, user):
    combs.rename(0, "Comb left")
    combs.rename(2, "Comb right")
    page = user.go_to("Measures")
    user.click_row("Comb left")
    assert page.figures.texts()[0] == ["Fibers", "12", "8", "–"]
    assert any(row[-1].startswith("+") for row in page.figures.texts()[1:])
    user.click_row("Bundle 1")
    assert page.figures.texts()[0] == ["Fibers", "10"] and not page.warnings.isVisible()
    combs.rename(0, "Other R")
    combs.rename(2, "Other L")
    assert not page.figures.isEnabled()
    user.settle()
    assert "'Other L' lies to the patient's right" in page.warnings.text()


def test_a_name_on_the_wrong_side_is_called_out_at_once(tracked, user):
    sides = {b.label: tracked.fibers.take(b.fibers).points[:, 0].mean() for b in tracked.bundles}
    leftmost = min(sides, key=sides.get)
    tracked.rename(leftmost, "CST right")
    user.settle()
    assert "to the patient's left" in user.reads()
    assert user.panel.tabs["Warnings"].text() == "Warnings 1"
    tracked.rename(leftmost, "CST left")
    user.settle()
    assert user.panel.tabs["Warnings"].text() == "Warnings" and not user.reads()


def test_export_of_the_ticked_tracts(user, workspace, phantom, tmp_path, errors):
    user.drop(phantom / "tracks.trx")
    case = workspace.segmentation
    case.add_anatomy(phantom / "t1.nii.gz", aligned=True)
    case.align("t1", matrix=rigid((4, -3, 5), (6, -4, 5)))
    case.add_lesion(phantom / "lesion.nii.gz")
    case.rename(1, "Chosen")
    case.rename(0, "Unticked")
    page = user.go_to("Hand over")
    user.click_row("Unticked", tick=True)
    user.choose(page.scope, "ticked below")
    for field, text in ((page.title, "Case 7"), (page.author, "A. U."), (page.place, tmp_path)):
        user.fill_in(field, text)
    for kinds in (["tck", "trx", "mask", "links", "report"], ["case", "tck", "mask", "picture"]):
        for kind in kinds:
            page.kinds[kind].toggle()
        user.click(page.go)
    out = tmp_path / "Case_7_results"
    assert not errors and {path.name for path in (out / "bundles").iterdir()} == {
        "Chosen.tck",
        "Chosen_mask.nii.gz",
        "scan_to_t1.txt",
    }
    t1 = nib.load(phantom / "t1.nii.gz")
    mask, lesion = (
        nib.load(out / n) for n in ("bundles/Chosen_mask.nii.gz", "lesions/lesion.nii.gz")
    )
    assert mask.shape == t1.shape == lesion.shape and np.allclose(mask.affine, t1.affine)
    with (out / "bundles.csv").open() as stream:
        row = list(csv.DictReader(stream))[1]
    assert row["name"] == "Chosen" and float(row["fa_mean"]) > 0.4
    assert np.asarray(Image.open(out / "view.png")).std() > 10 and (out / "links.csv").exists()
    saved = fibseg.Segmentation.load(out / "case.fibseg")
    assert "t1" in saved.image_roles and saved.provenance.author == "A. U."
    assert not (tmp_path / "Case_7_results_2/case.fibseg").exists()
    assert (tmp_path / "Case_7_results_2/bundles.csv").exists()


def test_naming_like_another_case_and_saving_the_settings(tracked, user, tmp_path):
    example = fibseg.Segmentation(tracked.fibers.take(np.arange(0, 1500, 2)))
    example.rename(0, "Taught")
    example.save(tmp_path / "example.fibseg")
    user.will_choose_file(tmp_path / "example.fibseg")
    user.click(user.go_to("Tracts").like)
    found = tracked.bundle("Taught")
    assert np.isin(2 * example.bundle("Taught").fibers, found.fibers).mean() > 0.9
    assert not found.locked and len(tracked.history) == 1
    tracked.threshold = 17
    user.will_choose_file(tmp_path / "study")
    choose(user, user.go_to("Bundles").method, "Save these settings")
    assert tomllib.loads((tmp_path / "study.toml").read_text())["segmentation"]["threshold"] == 17


@pytest.mark.pyqt6
def test_nothing_is_cut_off_in_a_small_window(tracked, user, lesion_center):
    tracked.rename(0, "Inferior fronto-occipital fasciculus left")
    tracked.regions = [
        Region(Sphere(tuple(lesion_center), 9), role=role, name=role)
        for role in ("lesion", "lesion", "through", "not-through")
    ]
    panel, window = user.panel, user.app.window
    user.click_row("Inferior fronto-occipital fasciculus left")
    for name in [*panel.tabs, "Divide", "Regions", "Track more"]:
        if name in panel.tabs:
            user.go_to(name)
        else:
            user.click(user.go_to("Correct").tabs[name])
        assert (window.width(), window.height()) == (1366, 738)
        assert panel.page_holder.widget().width() <= panel.page_holder.viewport().width(), name
        assert name == "Keys" or not panel.page_holder.verticalScrollBar().isVisible(), name
        for widget in (panel.undo, panel.tracts.tree, *panel.tabs.values()):
            assert widget.visibleRegion().boundingRect() == widget.rect(), name
        for button in panel.findChildren(type(panel.undo)):
            if button.isVisible() and button.text():
                room = button.fontMetrics().horizontalAdvance(button.text().replace("&&", "&"))
                assert button.width() >= room + 4, button.text()
