"""Reading our exports back with other people's programs: dicom3tools, dcmtk and dcm2niix."""

import base64
import json
import subprocess
from pkgutil import resolve_name

import numpy as np
from pydicom.datadict import keyword_for_tag
from scipy.spatial import KDTree

from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.io.dicom import Content, Item
from fibseg.results.kinds import EXPORT_KINDS
from fibseg.tracts.voxels import density
from tests.dicom_forms import need

KINDS = ("dicom-burned", "dicom-seg", "dicom-tracks", "dicom-surface")
RAS = np.array([-1, -1, 1])


def rasterise(fibers, grid):
    return density(fibers, np.arange(len(fibers)), grid)


def export(kind, target, items, folder):
    write = resolve_name(EXPORT_KINDS[kind].writer)
    return write(Content(target, items, rasterise, model="tensor"), folder / kind)


def sample_items(centre=(3, -5, 7)):
    """Return two tracts that mirror nothing, a lesion, and its margin."""
    along = np.linspace(0, 1, 300)[:, None]
    left = [(-9 + k, -12, -9) + along * (2, 19, 17) + along**2 * (3, 0, 0) for k in range(3)]
    right = [(6, 9 - k, -4) + along * (5, -8, 3) for k in range(2)]
    affine = np.eye(4)
    affine[:3, 3] = np.add(centre, (-2, -18, -4))
    radius = np.linalg.norm(np.moveaxis(np.indices((17, 17, 17)), 0, -1) - 8, axis=-1)
    return [
        Item("CST left", (255, 0, 0), Fibers(np.add(left, centre))),
        Item("AF right", (0, 90, 255), Fibers(np.add(right, centre)), status="doubtful"),
        Item("Lesion", (255, 255, 0), mask=Volume(radius < 4.5, affine)),
        Item("Margin", (0, 255, 0), mask=Volume(radius < 7.5, affine), kind="margin"),
    ]


def errors_of(file):
    done = subprocess.run([need("dciodvfy"), file], capture_output=True)
    lines = done.stderr.decode(errors="replace").splitlines()
    return {line for line in lines if line.startswith(("Error", "Abort")) or "- Error" in line}


def read_with_dcmtk(file):
    """Return the fields by keyword, as dcm2json reads them."""

    def plain(fields):
        found = {}
        for tag, field in fields.items():
            value = field.get("Value", [])
            if "InlineBinary" in field:
                value = base64.b64decode(field["InlineBinary"])
            elif field["vr"] == "SQ":
                value = [plain(item) for item in value]
            found[keyword_for_tag(int(tag, 16)) or tag] = value
        return found

    done = subprocess.run([need("dcm2json"), file], capture_output=True, check=True)
    return plain(json.loads(done.stdout))


def points_of(holder):
    return np.frombuffer(holder["PointCoordinatesData"], "<f4").reshape(-1, 3) * RAS


def segment_points(file):
    """Return the centres of each segment's voxels in RAS+, by its label."""
    seg = read_with_dcmtk(file)
    (shared,) = seg["SharedFunctionalGroupsSequence"]
    along, down = np.reshape(
        shared["PlaneOrientationSequence"][0]["ImageOrientationPatient"], (2, 3)
    )
    between_rows, between_columns = shared["PixelMeasuresSequence"][0]["PixelSpacing"]
    shape = seg["NumberOfFrames"][0], seg["Rows"][0], seg["Columns"][0]
    bits = np.unpackbits(np.frombuffer(seg["PixelData"], np.uint8), bitorder="little")
    labels = {one["SegmentNumber"][0]: one["SegmentLabel"][0] for one in seg["SegmentSequence"]}
    points = {label: [] for label in labels.values()}
    frames = bits[: np.prod(shape)].reshape(shape)
    for frame, groups in zip(frames, seg["PerFrameFunctionalGroupsSequence"], strict=True):
        corner = groups["PlanePositionSequence"][0]["ImagePositionPatient"]
        label = labels[groups["SegmentIdentificationSequence"][0]["ReferencedSegmentNumber"][0]]
        steps = [down * between_rows, along * between_columns]
        points[label].extend((corner + np.argwhere(frame) @ steps) * RAS)
    return {label: np.array(found) for label, found in points.items()}


def voxels_apart(centres, points, grid):
    """Return the widest gap from a voxel to the fibers, or from a fiber to the voxels.

    It is measured along the grid's axes: a voxel that a fiber crosses is at most 0.5 from it.
    """
    one, other = grid.to_voxels(centres), grid.to_voxels(points)
    return max(KDTree(a).query(b, p=np.inf)[0].max() for a, b in ((one, other), (other, one)))
