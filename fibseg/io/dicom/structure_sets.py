"""Reading an RT Structure Set, whose structures are outlines on slices."""

from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from pydicom import Dataset
from skimage.measure import grid_points_in_poly

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.volume import Volume
from fibseg.io.dicom.headers import LPS, integer, items, number, read_header, text, words
from fibseg.io.dicom.identity import SeriesReference
from fibseg.io.dicom.segments import Segment
from fibseg.io.dicom.series import SAME_PLACE_MM, Series

_PIXEL_MM = 0.5
_LONE_SLICE_MM = 2.0  # where nothing tells how thick the one slice is
_THICKEST_MM = 10.5
_FLAT_MM = 0.2
_MAX_VOXELS = 300_000_000
# A plan also outlines the body, the organs at risk and the equipment. These are DICOM's terms.
_ORGANS = {"ORGAN", "AVOIDANCE", "OAR"}
_NO_TISSUE = {"EXTERNAL", "SUPPORT", "FIXATION", "BOLUS", "MARKER", "REGISTRATION", "ISOCENTER"}
_NO_TISSUE |= {"DOSE_REGION", "IRRAD_VOLUME", "TREATED_VOLUME", "CONTROL", "BODY", "SKIN"}


def read_structures(path: Path, series: Series) -> list[Segment]:
    """Return the structures that may be lesions: neither the body nor, beside a target, organs."""
    dataset = read_header(path, whole=True)
    outlines = {
        integer(item, "ReferencedROINumber"): _outlines(item, series)
        for item in items(dataset, "ROIContourSequence")
    }
    types = {
        integer(item, "ReferencedROINumber"): text(item, "RTROIInterpretedType").upper()
        for item in items(dataset, "RTROIObservationsSequence")
    }
    structures = {
        integer(item, "ROINumber"): item for item in items(dataset, "StructureSetROISequence")
    }
    names = {own: text(item, "ROIName") or f"Structure {own}" for own, item in structures.items()}
    tissue = [
        own
        for own, name in names.items()
        if outlines.get(own) and not _NO_TISSUE & {types.get(own), name.upper()}
    ]
    chosen = [own for own in tissue if types.get(own) not in _ORGANS] or tissue
    if not chosen:
        raise _unusable(series, "outlines no lesion", "choose one in which a target is drawn")
    if others := [name for own, name in names.items() if own not in chosen]:
        cause = f"{', '.join(others)}: left out, as empty or no lesion by the structure's type"
        warn(Kind.LEFT_OUT, cause, about=series.short)
    every = [outline for each in outlines.values() for outline in each]
    thickness = _stated_thickness(dataset)
    segments = []
    for own in chosen:
        frame = text(structures[own], "ReferencedFrameOfReferenceUID") or series.frame_of_reference
        mask = _filled(outlines[own], every, thickness, series)
        segments.append(Segment(names[own], mask, frame, _drawn_on(dataset, frame)))
    return segments


def _unusable(series: Series, cause: str, way_out: str) -> InputError:
    cause = f"the RT Structure Set in {series.name} {cause}"
    return InputError(cause, about=series.source, way_out=way_out, kind=Kind.UNREADABLE)


def _outlines(structure: Dataset, series: Series) -> list[np.ndarray]:
    """Return the closed outlines, in RAS+ mm. Points and open lines enclose nothing."""
    outlines = []
    for contour in items(structure, "ContourSequence"):
        if text(contour, "ContourGeometricType") in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
            try:
                points = np.asarray_chkfinite(words(contour, "ContourData"), float).reshape(-1, 3)
            except ValueError:
                raise _unusable(series, "has a damaged outline", "export it again") from None
            outlines += [points * LPS] * (len(points) >= 3)
    return outlines


def _stated_thickness(dataset: Dataset) -> float:
    structures = items(dataset, "ROIContourSequence")
    contours = (contour for item in structures for contour in items(item, "ContourSequence"))
    stated = (number(contour, "ContourSlabThickness") for contour in contours)
    return next((mm for mm in stated if mm and mm > 0), _LONE_SLICE_MM)


def _drawn_on(dataset: Dataset, frame: str) -> SeriesReference | None:
    for own in items(dataset, "ReferencedFrameOfReferenceSequence"):
        if text(own, "FrameOfReferenceUID") == frame:
            for study in items(own, "RTReferencedStudySequence"):
                for series in items(study, "RTReferencedSeriesSequence"):
                    return SeriesReference.to(text(series, "SeriesInstanceUID"))
    return None


def _filled(
    outlines: list[np.ndarray], every: list[np.ndarray], thickness: float, series: Series
) -> Volume:
    """Fill the outlines of one structure. Those of ``every`` one show where the slices lie."""
    axes = _axes_of(outlines)
    outlines = [outline @ axes for outline in outlines]
    if max(np.ptp(outline[:, 2]) for outline in outlines) > _FLAT_MM:
        raise _unusable(series, "has outlines that are not parallel", "export it as a Segmentation")
    heights = (outline @ axes[:, 2] for outline in every)
    levels = np.sort([each.mean() for each in heights if np.ptp(each) <= _FLAT_MM])
    levels = levels[np.r_[True, np.diff(levels) > 2 * SAME_PLACE_MM]]
    below, above = _reaches(levels, thickness)
    level_of = np.array([np.abs(levels - outline[:, 2].mean()).argmin() for outline in outlines])
    bottom, top = (levels - below)[level_of.min()], (levels + above)[level_of.max()]
    reaches = np.r_[below, above]
    # With slices of several thicknesses, thin voxels follow the bounds of all.
    step = 2 * reaches.min() if np.ptp(reaches) < SAME_PLACE_MM else min(reaches.min(), _PIXEL_MM)
    layers = max(1, round((top - bottom) / step))
    size = np.array([_PIXEL_MM, _PIXEL_MM, (top - bottom) / layers])
    points = np.concatenate(outlines)[:, :2]
    origin = np.r_[points.min(axis=0), bottom] - size / 2
    shape = (*(np.ceil(np.ptp(points, axis=0) / _PIXEL_MM) + 2).astype(int).tolist(), layers + 2)
    if np.prod(shape, dtype=float) > _MAX_VOXELS:
        raise _unusable(series, "outlines more than a head", "export the lesion alone")
    mask, middles = np.zeros(shape, bool), origin[2] + size[2] * np.arange(shape[2])
    for outline, level in zip(outlines, level_of, strict=True):
        corners = (outline[:, :2] - origin[:2]) / _PIXEL_MM
        inside = grid_points_in_poly(shape[:2], corners)
        if not inside.any():  # it falls between the pixels' centres
            inside[tuple(np.rint(corners.mean(axis=0)).astype(int))] = True
        offsets = middles - levels[level]
        # An outline within another is a hole.
        mask[..., (offsets >= -below[level]) & (offsets < above[level])] ^= inside[..., None]
    return Volume(mask, from_matvec(axes * size, axes @ origin))


def _axes_of(outlines: list[np.ndarray]) -> np.ndarray:
    """Return as columns two axes in the outlines' plane, and its normal."""
    offsets = np.concatenate([outline - outline.mean(axis=0) for outline in outlines])
    normal = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    normal *= np.sign(normal[np.abs(normal).argmax()])
    first = np.eye(3)[(np.abs(normal).argmax() + 1) % 3]
    first -= normal * (first @ normal)
    first /= np.linalg.norm(first)
    return np.column_stack([first, np.cross(normal, first), normal])


def _reaches(levels: np.ndarray, thickness: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each outlined slice reaches down and up: halfway to a neighbour.

    Two slices that lie much further apart than those beside them are no neighbours.
    """
    gaps = np.diff(levels)
    if not len(gaps):
        return np.array([thickness / 2]), np.array([thickness / 2])
    padded = np.pad(gaps, 1)
    beside = np.maximum(padded[2:], padded[:-2]) if len(gaps) > 1 else gaps
    usual = gaps.min() if gaps.min() <= _THICKEST_MM else thickness
    gaps = np.where(gaps <= np.minimum(1.1 * beside, _THICKEST_MM), gaps, usual)
    return np.r_[gaps[0], gaps] / 2, np.r_[gaps, gaps[-1]] / 2
