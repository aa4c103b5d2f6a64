"""Lesions in the formats of 3D Slicer, FreeSurfer and radiotherapy."""

import gzip
import struct

import nibabel as nib
import nrrd
import numpy as np
import pytest

import fibseg
from fibseg.io.images import load_mask, load_segments
from fibseg.pipeline.opening import open_fibers
from fibseg.pipeline.recipe import Recipe

AFFINE = np.diag([-1.0, -1, 2, 1])
CORE, AROUND = np.zeros((2, 8, 9, 10), np.uint8)
CORE[3:5, 3:5, 3:5] = AROUND[2:7, 2:6, 2:6] = 1


def named(path):
    return {name: mask.data for name, mask in load_segments(path)}


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("ball.nii.gz", ["ball"]),
        ("ball.mgz", ["ball"]),
        ("rtstruct.dcm", ["GTV"]),
        ("layers.seg.nrrd", ["tumour", "oedema"]),
    ],
)
def test_each_form_of_one_ball_lies_6_mm_from_the_tract(data, file, names):
    folder = data / "faults" / "lesions"
    recipe = Recipe.of(lesions=folder / file, aligned=True, method="average")
    case = open_fibers(folder / "cst.tck", recipe)
    assert [region.name for region in case.regions] == names
    column = "lesion2_distance_mm" if len(names) > 1 else "lesion_distance_mm"
    nearest = min(row[column] for row in fibseg.measure(case).rows())
    assert nearest == pytest.approx(6, abs=0.4)


@pytest.mark.parametrize("states_layers", [True, False])
def test_slicers_layers_may_overlap_and_keep_their_names(tmp_path, states_layers):
    fields = {"space": "LPS", "space directions": [[np.nan] * 3, *np.diag([1, 1, 2])]}
    for number, name in enumerate(["NAME", "core"]):
        fields[f"Segment{number}_Name"] = name
        if states_layers:
            fields |= {f"Segment{number}_Layer": number, f"Segment{number}_LabelValue": 3}
    nrrd.write(str(path := tmp_path / "a.seg.nrrd"), 3 * np.stack([AROUND, CORE]), fields)
    path.write_bytes(path.read_bytes().replace(b"NAME", "Œdème".encode()))
    np.testing.assert_equal(named(path), {"Œdème": AROUND, "core": CORE})
    np.testing.assert_array_equal(load_mask(path).data, AROUND)
    np.testing.assert_array_equal(load_mask(path).affine, AFFINE)


def test_freesurfers_labels_take_their_names_from_the_colour_table(tmp_path):
    def text(words):
        return struct.pack(">i", len(words) + 1) + words + b"\0"

    nib.save(nib.MGHImage(AROUND + 76 * CORE, AFFINE), path := tmp_path / "a.mgz")
    assert named(path) == {}
    tags = struct.pack(">iq", 3, 4) + b"tool" + struct.pack(">3i", 1, -2, 78) + text(b"table.txt")
    tags += struct.pack(">i", 2)
    for label, name in ((1, b"Rim"), (77, b"Core")):
        tags += struct.pack(">i", label) + text(name) + bytes(16)
    content = gzip.decompress(path.read_bytes())
    path.write_bytes(gzip.compress(content + tags))
    np.testing.assert_equal(named(path), {"Rim": AROUND - CORE, "Core": CORE})
    np.testing.assert_allclose(load_mask(path).affine, AFFINE)
    path.write_bytes(gzip.compress(content[:28] + bytes(2) + content[30:]))
    with pytest.raises(fibseg.InputError, match="no orientation"):
        load_mask(path)
