"""Copies of the anatomy with the plan drawn in: grey for navigation, colour for a PACS."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage, MRImageStorage, SecondaryCaptureImageStorage
from scipy import ndimage

from fibseg._base.progress import report
from fibseg._base.threads import thread_map
from fibseg.data.lesion_kinds import TUMOUR
from fibseg.data.volume import Grid
from fibseg.io.dicom.headers import frame_group, number, text, words
from fibseg.io.dicom.writing.derived import (
    NOTICE,
    fitted,
    new_series,
    place_in_frame,
    reference_to,
    save,
)
from fibseg.io.dicom.writing.items import MARGIN, MASK_CODES, PATH, Item, Rasteriser
from fibseg.io.dicom.writing.keys import add_overlay, overlay_key, with_colour_key
from fibseg.io.dicom.writing.target import Target, decimals

_MOST_KEPT = 20_000  # stored values up to this leave room for the tracts below 2^15
_RESCALED_TOP = 3000
_STRIPE_MM = 2.0
_BRAIN_WINDOW = (-20, 140)  # Hounsfield units
_POSITIONS = {"HFS", "HFP", "HFDL", "HFDR", "FFS", "FFP", "FFDL", "FFDR"}


@dataclass(frozen=True)
class _Grey:
    """The anatomy as stored values, which mean ``stored * slope + intercept``."""

    stored: np.ndarray
    slope: float
    intercept: float
    black: float  # the stored values between which the anatomy is shown
    white: float

    def meaning(self, stored: float) -> float:
        return stored * self.slope + self.intercept


def write_burned(
    target: Target, items: Sequence[Item], folder: Path, rasterise: Rasteriser
) -> list[Path]:
    """Fill the tracts in, and outline lesions and margins over them, so that these hide nothing."""
    tracts = [item for item in items if item.fibers is not None]
    masks = (item for item in items if item.mask is not None)
    items = [*tracts, *sorted(masks, key=lambda item: [*MASK_CODES].index(item.kind))]
    drawn = _woven(tracts, target.grid, rasterise)
    lining = np.zeros(target.grid.shape, bool, order="F")
    for count, item in list(enumerate(items, 1))[len(tracts) :]:
        inside = item.voxels(target.grid, box := item.box(target.grid), rasterise)
        shown = inside if item.kind == PATH else _outline(inside)
        if item.kind == MARGIN:
            x, y = np.mgrid[box[:2]] // 2
            shown[(x + y) % 2 == 1] = False
        drawn[box][shown] = count
        if item.kind in ("", TUMOUR):
            lining[box] |= _outline(inside & ~_outline(inside))
    grey = _grey_of(target)
    in_colour = _write_colour(target, items, drawn, grey, folder)
    # In grey, an outline is as white as a tract, so tracts are left out just inside it.
    np.copyto(drawn, 0, where=lining & (drawn <= len(tracts)))
    return [*_write_grey(target, items, drawn, grey, folder), *in_colour]


def _woven(tracts: Sequence[Item], grid: Grid, rasterise: Rasteriser) -> np.ndarray:
    """Number each voxel's tract from 1. Tracts that overlap take turns, in diagonal stripes."""

    def places_of(item: Item) -> np.ndarray:
        voxels = np.argwhere(item.voxels(grid, box := item.box(grid), rasterise))
        voxels += [span.start for span in box]
        return np.array(np.ravel_multi_index(tuple(voxels.T), grid.shape, order="F"), np.uint32)

    drawn, sharing, seen = (np.zeros(math.prod(grid.shape), np.uint16) for _ in range(3))
    places = thread_map(places_of, tracts, "Drawing the tracts")
    for own in places:
        sharing[own] += 1
    width = max(1, round(_STRIPE_MM / grid.voxel_size[:2].max()))
    for count, own in enumerate(places, 1):
        stripe = np.sum(np.unravel_index(own, grid.shape, order="F"), axis=0) // width
        drawn[own[stripe % sharing[own] == seen[own]]] = count
        seen[own] += 1
    return drawn.reshape(grid.shape, order="F")


def _outline(inside: np.ndarray) -> np.ndarray:
    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    return inside & ~ndimage.binary_erosion(inside, in_plane)


def _grey_of(target: Target) -> _Grey:
    """Keep whole numbers as they are, and spread others over 12 bits."""
    values = target.volume.data
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)
    intercept = min(float(values.min()), 0.0)
    top = float(values.max()) - intercept
    is_whole = values.dtype.kind != "f" or not any((each % 1).any() for each in values.T)
    slope = 1.0 if is_whole and 100 <= top <= _MOST_KEPT else top / _RESCALED_TOP or 1.0
    stored = np.empty(values.shape, np.uint16, order="F")

    def store(index: int) -> None:
        stored[..., index] = np.rint((values[..., index].astype(np.float32) - intercept) / slope)

    thread_map(store, range(values.shape[2]))
    if target.is_ct:
        black, white = ((level - intercept) / slope for level in _BRAIN_WINDOW)
    else:
        head = stored.T[math.ceil(stored.mean()) <= stored.T]
        black, white = 0.0, max(float(np.percentile(head, 99)), 1.0)
    return _Grey(stored, slope, intercept, black, white)


def _write_grey(
    target: Target, items: Sequence[Item], drawn: np.ndarray, grey: _Grey, folder: Path
) -> list[Path]:
    """Only tracts exceed the anatomy, so that one threshold finds them. Each has its own level."""
    top = max(brightest := int(grey.stored.max()), 100)
    tracts = [item for item in items if item.fibers is not None]
    lowest = round(top * 1.2)
    step = max(1, min(top // 20, top // 3 // max(len(tracts), 1)))
    level_of = {item: lowest + step * count for count, item in enumerate(tracts)}
    levels = np.array([0, *(level_of.get(item, brightest) for item in items)], np.uint16)
    legend = [f"{item.name} = {grey.meaning(level):.6g}" for item, level in level_of.items()]
    legend += [_outlined(item) for item in items if item.mask is not None]

    dataset = _ct_series(target) if target.is_ct else _mr_series(target)
    _describe_slices(dataset, target, items, legend)
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
    if target.is_ct or (grey.slope, grey.intercept) != (1, 0):
        dataset.RescaleSlope = decimals(grey.slope)
        dataset.RescaleIntercept = decimals(grey.intercept)
        dataset.RescaleType = "HU" if target.is_ct else "US"
    # The window leaves room above the anatomy, so that the tracts alone are white.
    white = grey.white if target.is_ct else min(1.3 * grey.white, lowest)
    dataset.WindowCenter = decimals(grey.meaning((grey.black + white) / 2))
    dataset.WindowWidth = decimals((white - grey.black) * grey.slope)
    if (white - grey.black) * grey.slope < 100:  # the usual function suits only whole numbers
        dataset.VOILUTFunction = "LINEAR_EXACT"

    def slice_at(index: int) -> np.ndarray:
        add_overlay(dataset, overlay_key(items, own := drawn.T[index]))
        return np.where(own > 0, levels.take(own), grey.stored.T[index]).astype("<u2")

    return _write_slices(dataset, target, slice_at, folder, "grey")


def _write_colour(
    target: Target, items: Sequence[Item], drawn: np.ndarray, grey: _Grey, folder: Path
) -> list[Path]:
    modality = "CT" if target.is_ct else "MR"
    what = "fibseg tracts in colour"
    dataset = new_series(target, SecondaryCaptureImageStorage, modality, what, 9002)
    dataset.ConversionType = "WSD"
    legend = [
        f"{item.name if item.mask is None else _outlined(item)} = #{bytes(item.colour[:3]).hex()}"
        for item in items
    ]
    _describe_slices(dataset, target, items, legend)
    dataset.PatientOrientation = [_towards(axis) for axis in target.grid.affine[:3, :2].T]
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 3, "RGB"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 8, 8, 7
    dataset.PlanarConfiguration = 0
    shades = np.interp(np.arange(2**16), (grey.black, grey.white), (0, 255)).astype(np.uint8)
    greys = np.repeat(shades[:, None], 3, axis=1)
    colours = np.array([item.colour[:3] for item in items], np.uint8)
    keyed = with_colour_key(items, drawn)

    def slice_at(index: int) -> np.ndarray:
        pixels, own = greys.take(grey.stored.T[index], axis=0), drawn.T[index]
        pixels[own > 0] = colours[own[own > 0] - 1]
        return keyed(pixels, index)

    return _write_slices(dataset, target, slice_at, folder, "colour")


def _outlined(item: Item) -> str:
    looks = {MARGIN: "dotted outline", PATH: "solid line"}
    return f"{item.name}, {looks.get(item.kind, 'solid outline')}"


def _towards(direction: np.ndarray) -> str:
    """Name a direction in RAS+ by DICOM's letters, the nearest first."""
    direction = direction / np.linalg.norm(direction)
    axes = [axis for axis in np.argsort(-np.abs(direction)) if abs(direction[axis]) > 1e-4]
    return "".join(("LPF", "RAH")[int(direction[axis] > 0)][axis] for axis in axes)


def _ct_series(target: Target) -> Dataset:
    dataset = new_series(target, CTImageStorage, "CT", "fibseg tracts in grey", 9001)
    dataset.ImageType.append("AXIAL")
    dataset.KVP = dataset.AcquisitionNumber = None
    return dataset


def _mr_series(target: Target) -> Dataset:
    """Carry over the timing, by which navigation systems tell a T1 from a T2."""
    dataset = new_series(target, MRImageStorage, "MR", "fibseg tracts in grey", 9001)
    dataset.ImageType.append("OTHER")
    source = target.series.header if target.is_copy_of_series else Dataset()
    sequence = words(source, "ScanningSequence")
    is_known = len(sequence) > 0 and set(sequence) <= {"SE", "IR", "GR", "EP"}
    dataset.ScanningSequence = list(sequence) if is_known else "RM"
    dataset.SequenceVariant, dataset.ScanOptions, dataset.EchoTrainLength = "NONE", "", None
    dimensions = text(source, "MRAcquisitionType")
    dataset.MRAcquisitionType = dimensions if dimensions in ("2D", "3D") else ""
    timing = frame_group(source, "MRTimingAndRelatedParametersSequence")
    echo = number(frame_group(source, "MREchoSequence"), "EffectiveEchoTime")
    times = {
        "RepetitionTime": number(timing, "RepetitionTime"),
        "EchoTime": echo or number(source, "EchoTime"),
    }
    if is_known and "IR" in sequence:
        times["InversionTime"] = number(source, "InversionTime")
    for keyword, time in times.items():
        setattr(dataset, keyword, decimals(time) if time else None)
    return dataset


def _describe_slices(
    dataset: Dataset, target: Target, items: Sequence[Item], legend: list[str]
) -> None:
    place_in_frame(dataset, target)
    # Pixels cannot say that a tract is doubtful, so the series' name does.
    if statuses := sorted(
        {item.status for item in items if item.status and item.fibers is not None},
        key=lambda s: (s == "edited", s),
    ):
        dataset.SeriesDescription = fitted(f"{dataset.SeriesDescription}, some {statuses[0]}")
    lying = text(target.series.header, "PatientPosition")
    dataset.PatientPosition = lying if lying in _POSITIONS else ""
    dataset.ImageComments = fitted("; ".join([NOTICE, *legend]), 10240)
    dataset.ImageOrientationPatient = target.orientation
    dataset.PixelSpacing = target.pixel_spacing
    dataset.SliceThickness = target.slice_spacing
    dataset.PixelRepresentation = 0
    dataset.BurnedInAnnotation = "NO"  # this field means text that names the patient


def _write_slices(
    dataset: Dataset, target: Target, slice_at: Callable[[int], np.ndarray], folder: Path, stem: str
) -> list[Path]:
    """``slice_at`` gives the rows of a slice's pixels."""
    files = []
    for index in range(count := target.grid.shape[2]):
        report(f"Writing the {stem} slices", index / count)
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = target.position(index)
        dataset.pop("SourceImageSequence", None)
        if index in target.sources:
            dataset.SourceImageSequence = [reference_to(target.sources[index])]
        pixels = slice_at(index)
        dataset.Rows, dataset.Columns = pixels.shape[:2]
        dataset.add_new("PixelData", "OW" if pixels.itemsize > 1 else "OB", pixels.tobytes())
        files.append(save(dataset, folder / f"{stem}-{index + 1:04}.dcm"))
    return files
