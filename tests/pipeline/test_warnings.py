"""One cause gives one warning, in Python as in the terminal."""

import warnings

import numpy as np
import pytest

import fibseg
from fibseg import Fibers, Volume
from fibseg._base.notes import Kind, Note
from fibseg._base.paths import without_paths
from fibseg.io.images import save_volume
from fibseg_samples.phantom import phantom_atlas
from fibseg_samples.tiny import combs, ramp

QUICK = {"method": "average", "pictures": False}


def heard(*arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fibseg.segment(*arguments, **options, **QUICK)
    return [w.message.args[0] for w in caught if w.category is fibseg.FibsegWarning]


def shifted(mm):
    return Volume(ramp().data, ramp().affine + mm * np.eye(4, k=3))


@pytest.mark.parametrize("role", ["x", "fa"])
def test_a_map_that_misses_the_fibers(tmp_path, role):
    exports = ["mask", "trk"] if role == "fa" else []
    (note,) = heard(combs(), tmp_path, maps={role: shifted(500)}, export=exports)
    assert note.kind == Kind.OUTSIDE_IMAGE and f"miss the image {role!r}" in note
    assert "figures for it are empty" not in (tmp_path / "report.html").read_text("utf-8")


def test_a_map_that_covers_a_part_of_them(tmp_path):
    fibers, whole = combs(), ramp()
    last = int(whole.grid.to_voxels(fibers.points)[:, 0].max()) - 5
    (note,) = heard(fibers, tmp_path, maps={"x": Volume(whole.data[:last], whole.affine)})
    assert "covers under" in note


def test_a_reference_that_misses_them(tmp_path):
    fibseg.save_fibers(combs(), tmp_path / "f.tck")
    save_volume(shifted(500), tmp_path / "far.nii")
    options = {"reference": tmp_path / "far.nii", "export": ["mask", "density", "trk"]}
    (note,) = heard(tmp_path / "f.tck", tmp_path / "out", **options)
    assert "miss their reference image" in note


def test_fibers_that_are_no_brain(tmp_path):
    fibers = combs()
    huge = Fibers.from_flat(30 * fibers.points, fibers.offsets)
    (note,) = heard(huge, tmp_path, tracts=True, atlas=phantom_atlas())
    assert note.kind == Kind.TRACT_STATUS and "too little in common" in note


def test_a_note_without_its_folders_keeps_its_kind():
    note = Note(Kind.OVERRIDDEN, "see /a/Jo Neil/b.nii", about="Jo Neil/dwi.nii", way_out="look")
    cleaned = without_paths(note)
    assert (cleaned, cleaned.kind) == ("dwi.nii: see b.nii; look", Kind.OVERRIDDEN)
