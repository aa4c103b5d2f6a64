import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fibseg
from fibseg import Fibers, FibsegWarning, InputError, Region, Segmentation, Sphere, Volume
from fibseg._base.notes import Kind
from fibseg.data.volume import Grid
from fibseg.io.images import load_volume
from fibseg.tracts.clustering.engine import Engine
from tests.tracts.shapes import bundles_at

VERSION_1 = Path(__file__).with_name("version1.fibseg")


@pytest.fixture
def case(tmp_path):
    plain = bundles_at([0, 50], [20, 10])[0]
    fibers = Fibers.from_flat(
        plain.points,
        plain.offsets,
        per_point={"../fa": np.arange(len(plain.points), dtype="f4")},
        per_fiber={"weight": np.arange(30.0)},
        groups={"arqué": np.arange(5)},
        grid=Grid((2, 3, 4), np.diag([-2.0, 2, 2, 1])),
        sides_known=False,
    )
    case = Segmentation(fibers, method="average")
    case.name, case.warnings, case.details = "=1+1", ["Mind"], {"tracking": {"seed": np.int64(3)}}
    mask = Volume(np.eye(3, dtype=bool)[:, :, None], np.diag([1.0, 2, 3, 1]))
    case.regions = [Region(Sphere((1, 2, 3), 4), name="Pons"), Region(mask, role="lesion")]
    (tmp_path / "study/maps").mkdir(parents=True)
    for role in ("fa", "md", "ra"):
        case.images[role] = tmp_path / f"study/maps/{role}.nii"
        case.images[role].write_text(role)
    case.save(tmp_path / "study/case.fibseg")
    return case


def rewritten(source, change):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    record = json.loads(members["case.json"])
    change(record, members)
    members["case.json"] = json.dumps(record)
    with zipfile.ZipFile(source, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return source


def test_everything_comes_back_after_the_folder_moves(case, tmp_path):
    moved = Path(shutil.move(tmp_path / "study", tmp_path / "étude 2"))
    loaded = Segmentation.load(moved / "case.fibseg")
    assert (loaded.name, loaded.warnings[0]) == ("=1+1", "Mind")
    assert loaded.warnings[1].startswith("the sides are unknown")
    assert loaded.details == {"tracking": {"seed": 3}}
    assert loaded.images["md"] == moved / "maps/md.nii"
    assert loaded.regions[0] == case.regions[0]
    for part in ("data", "affine"):
        assert np.array_equal(*(getattr(c.regions[1].shape, part) for c in (loaded, case)))
    for part in ("points", "offsets", "per_point", "per_fiber", "groups", "sides_known"):
        np.testing.assert_equal(getattr(loaded.fibers, part), getattr(case.fibers, part))
    assert loaded.fibers.grid.matches(case.fibers.grid)


def test_a_missing_or_changed_image_is_left_out_with_a_warning(case, tmp_path):
    case.images["fa"].unlink()
    case.images["md"].write_text("another patient")
    with pytest.warns(FibsegWarning) as caught:
        assert list(Segmentation.load(tmp_path / "study/case.fibseg").images) == ["ra"]
    assert caught[0].message.args[0].endswith("until it is back: fa (fa.nii)")
    assert re.search(r"has changed.*md\.nii", str(caught[1].message))


def test_the_stored_labels_are_shown_whatever_the_clustering_would_say(case, tmp_path, monkeypatch):
    monkeypatch.setattr(Engine, "clusters", lambda *_: np.zeros(30, int))
    loaded = Segmentation.load(tmp_path / "study/case.fibseg")
    loaded.rename(1, "Kept")
    loaded.min_size = 2
    assert loaded.labels.tolist() == [0] * 20 + [1] * 10


def test_a_newer_file_is_refused(case, tmp_path):
    path = rewritten(tmp_path / "study/case.fibseg", lambda record, _: record.update(version=4))
    with pytest.raises(InputError, match=r"case\.fibseg: a newer fibseg.*version 4"):
        Segmentation.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda record, members: record.pop("history"),
        lambda record, members: record.update(position=9),
        lambda record, members: record["history"][0]["links"]["then"].append(["must", 0, 30]),
        lambda record, members: record["history"][1]["settings"].update(min_size=15),
        lambda record, members: record["history"][1].update(change_bytes=3),
        lambda record, members: members.pop("points.npy"),
        lambda record, members: members.update({"offsets.npy": members["clusters.npy"]}),
        lambda record, members: members.update(
            {"clusters.npy": members["clusters.npy"].replace(b"'<i4'", b"'|O' ")}  # asks for pickle
        ),
    ],
)
def test_an_inconsistent_file_is_refused(case, tmp_path, change):
    with pytest.raises(InputError, match=r"case\.fibseg: not a fibseg case, or a damaged one"):
        Segmentation.load(rewritten(tmp_path / "study/case.fibseg", change))


def test_a_cut_or_flipped_file_is_refused_or_opens_unchanged(case, tmp_path):
    path = tmp_path / "study/case.fibseg"
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 61):
        flipped = whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :]
        for content in (whole[:place], flipped):
            path.write_bytes(content)
            try:
                loaded = Segmentation.load(path)
            except InputError:
                refused += 1
            else:
                assert np.array_equal(loaded.labels, case.labels)
                assert np.array_equal(loaded.fibers.points, case.fibers.points)
    assert refused > len(whole) / 61


def test_a_version_1_file_opens_whole():
    case = Segmentation.load(VERSION_1)
    with np.load(VERSION_1) as stored:
        assert np.array_equal(case.labels, stored["labels"])
    assert (case.name, len(case.fibers), case.threshold) == ("Phantom", 120, 10)
    assert [link.kind for link in case.links] == ["cannot", "must"]
    assert [region.role for region in case.regions] == ["through", "lesion"]
    (arcuate,) = (bundle for bundle in case.bundles if bundle.locked)
    assert (arcuate.name, arcuate.color) == ("Faisceau arqué", "#ff8800")
    assert case.fibers.take(arcuate.fibers).points[:, 0].max() < 0
    case.redo()
    assert len(case.fibers) == 125
    case.cannot_link(*case.suggest(1)[0])
    while case.can_undo:
        case.undo()
    assert (len(case.links), case.threshold) == (0, 14)


@pytest.fixture
def released(tmp_path):
    """A folder of release 0.1.2. Its case has an aligned T1, and two names on one bundle."""
    return shutil.copytree(VERSION_1.with_suffix(""), tmp_path / "released") / "case.fibseg"


def test_every_step_of_a_version_1_file_is_as_that_release_showed_it(released):
    case, shown = (
        Segmentation.load(released),
        json.loads(released.with_name("steps.json").read_text()),
    )
    case.save(released)
    case = Segmentation.load(released)
    while case.can_redo:
        case.redo()
    for labels, bundles in shown[::-1]:
        assert case.labels.tolist() == labels
        assert [[b.id, b.name, b.color, b.locked] for b in case.bundles] == bundles
        case.undo()
    assert case.details == {"note": "mine"} and case.provenance.tracking["fibers"] == 24
    assert case.map_roles == ["fa", "x"] and case.warnings == ["A note"]


def test_a_version_1_alignment_places_masks_and_fits_exports_to_the_original(released, tmp_path):
    case = Segmentation.load(released)
    original = case.alignments["t1"].grid
    assert (original.affine[0, 3], case.image("t1").affine[0, 3]) == (-60, -50)
    case.add_lesion(original.filled(np.indices(original.shape)[0] == 60))
    row = next(row for row in fibseg.measure(case).rows() if row["name"] == "AF + CST")
    assert (row["lesion1_distance_mm"], row["lesion2_distance_mm"]) == (5.25, 10.75)
    fibseg.export(case, tmp_path / "out", what=["mask", "case"])
    assert load_volume(tmp_path / "out/bundles/Chosen_mask.nii.gz").grid.matches(original)
    case = Segmentation.load(tmp_path / "out/case.fibseg")
    case.align("t1", matrix=np.eye(4))
    assert case.image("t1").affine[0, 3] == -60
    assert (
        case.regions[0].shape.grid.to_world(np.argwhere(case.regions[0].shape.data))[0, 0] == -35.5
    )


def test_every_step_of_a_version_2_file_is_as_that_release_showed_it(tmp_path):
    file = shutil.copytree(VERSION_1.with_name("version2"), tmp_path / "old") / "case.fibseg"
    Segmentation.load(file).save(file)
    case, shown = Segmentation.load(file), json.loads(file.with_name("steps.json").read_text())
    cut, confirmed = case.tracts
    assert (cut.edited, cut.confirmed, confirmed.edited, confirmed.confirmed) == (1, 0, 0, 1)
    assert (case.anatomy_role, case.provenance.release) == ("flair", "0.2.0")
    assert [note.kind for note in case.warnings[:2]] == [Kind.OVERRIDDEN, Kind.UNAWARE_SEARCH]
    for step in shown[::-1]:
        assert case.labels.tolist() == step["labels"]
        assert [bundle.name or bundle.candidate for bundle in case.bundles] == step["names"]
        rows = fibseg.measure(case).rows()
        assert [row.get("lesion_distance_mm") for row in rows] == step["distances"]
        case.undo()
    assert not case.can_undo


def test_the_second_of_two_people_who_save_one_case_is_stopped(case, tmp_path):
    path = tmp_path / "study/case.fibseg"
    first, second = Segmentation.load(path), Segmentation.load(path)
    first.rename(0, "first's")
    first.save(path)
    second.rename(0, "second's")
    second.save(tmp_path / "other.fibseg")
    with pytest.raises(InputError, match=r"someone else has saved.*another name") as stop:
        second.save(tmp_path / "study/../study/case.fibseg")
    assert stop.value.note.kind == Kind.WOULD_LOSE_WORK
    assert Segmentation.load(path).bundles[0].name == "first's"
    first.rename(0, "again")
    first.save(path)
    assert Segmentation.load(path).bundles[0].name == "again"
