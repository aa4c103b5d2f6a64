"""A binary Segmentation on the anatomy's voxels. Its segments may overlap."""

import math
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage, generate_uid

from fibseg._base.threads import thread_map
from fibseg.io.dicom.writing import codes
from fibseg.io.dicom.writing.derived import (
    coded,
    dataset_of,
    encoded_references,
    label_content,
    list_references,
    new_series,
    place_in_frame,
    reference_to,
    save,
)
from fibseg.io.dicom.writing.encoding import encoded, field, sequence, set_sequence
from fibseg.io.dicom.writing.items import Box, Item, Rasteriser
from fibseg.io.dicom.writing.target import Target

# Some viewers need frames as large as the anatomy's slices, so only a larger file is cut.
_MOST_WHOLE_BYTES = 100e6


def write_segmentation(
    target: Target, items: Sequence[Item], path: Path, rasterise: Rasteriser
) -> list[Path]:
    has_tracts = any(item.fibers is not None for item in items)
    what, number = ("fibseg segmentation", 9003) if has_tracts else ("fibseg lesions", 9005)
    dataset = new_series(target, SegmentationStorage, "SEG", what, number)
    place_in_frame(dataset, target)
    label_content(dataset, "TRACTS" if has_tracts else "LESIONS")
    _describe_frames(dataset, target)

    boxes = thread_map(lambda item: item.box(target.grid), items)
    x, y = _framed(boxes, target.grid.shape)
    dataset.Columns, dataset.Rows = x.stop - x.start, y.stop - y.start
    is_whole = (dataset.Columns, dataset.Rows) == target.grid.shape[:2]

    def frames_of(number: int) -> tuple[list[int], np.ndarray]:
        box = along, down, across = boxes[number]
        inside = items[number].voxels(target.grid, box, rasterise)
        # Empty frames are left out, but readers expect one frame of each segment.
        slices = np.flatnonzero(inside.any(axis=(0, 1))).tolist() or [0]
        bits = np.zeros((len(slices), y.stop - y.start, x.stop - x.start), bool)
        bits[:, _within(down, y), _within(along, x)] = inside.T[slices]
        return [across.start + index for index in slices], np.packbits(bits, bitorder="little")

    made = thread_map(frames_of, range(len(items)), "Writing the segmentation")
    dataset.SegmentSequence = [item.segment(count) for count, item in enumerate(items, 1)]
    for segment, item in zip(dataset.SegmentSequence, items, strict=True):
        segment.RecommendedDisplayCIELabValue = item.cielab
    slices = [own for own, _ in made]
    dataset.NumberOfFrames = sum(map(len, slices))
    groups = _frame_groups(target, slices, (x.start, y.start), is_whole)
    set_sequence(dataset, "PerFrameFunctionalGroupsSequence", groups)
    counts = [len(own) * dataset.Rows * dataset.Columns for own in slices]
    dataset.add_new("PixelData", "OB", _joined([bits for _, bits in made], counts))
    sources = (frame.instance for frame in target.sources.values())
    list_references(dataset, target, encoded_references(sources))
    return [save(dataset, path, (item.name for item in items))]


def _framed(boxes: Sequence[Box], shape: tuple[int, ...]) -> Box:
    """Return the columns and the rows of the anatomy that each frame spans."""
    frames = sum(across.stop - across.start for _, _, across in boxes)
    if frames * math.prod(shape[:2]) / 8 <= _MOST_WHOLE_BYTES:
        return slice(0, shape[0]), slice(0, shape[1])
    along, down, _ = zip(*boxes, strict=True)
    return tuple(
        slice(min(s.start for s in own), max(s.stop for s in own)) for own in (along, down)
    )


def _within(part: slice, whole: slice) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _joined(packed: Sequence[np.ndarray], counts: Sequence[int]) -> bytes:
    """Join so many bits of each. A frame starts at the bit after the last, not at the next byte."""
    joined, used = np.zeros(sum(counts) // 8 + 2, np.uint8), 0
    for own, count in zip(packed, counts, strict=True):
        start, shift = divmod(used, 8)
        joined[start : start + len(own)] |= own << shift
        joined[start + 1 : start + 1 + len(own)] |= own >> (8 - shift)
        used += count
    return joined[: math.ceil(used / 8)].tobytes()


def _describe_frames(dataset: Dataset, target: Target) -> None:
    dataset.ImageType = ["DERIVED", "PRIMARY"]  # the only value that a Segmentation may have
    dataset.SegmentationType = "BINARY"
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 1, 1, 0
    dataset.PixelRepresentation, dataset.LossyImageCompression = 0, "00"
    measures = dataset_of(
        PixelSpacing=target.pixel_spacing,
        SliceThickness=target.slice_spacing,
        SpacingBetweenSlices=target.slice_spacing,
    )
    dataset.SharedFunctionalGroupsSequence = [
        dataset_of(
            PixelMeasuresSequence=[measures],
            PlaneOrientationSequence=[dataset_of(ImageOrientationPatient=target.orientation)],
        )
    ]
    organisation = generate_uid()
    dataset.DimensionOrganizationSequence = [dataset_of(DimensionOrganizationUID=organisation)]
    dataset.DimensionIndexSequence = [
        dataset_of(
            DimensionOrganizationUID=organisation,
            DimensionIndexPointer=Tag(pointer),
            FunctionalGroupPointer=Tag(group),
        )
        for pointer, group in (
            ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
            ("ImagePositionPatient", "PlanePositionSequence"),
        )
    ]


def _frame_groups(
    target: Target, slices: Sequence[list[int]], corner: tuple[int, int], is_whole: bool
) -> Iterator[bytes]:
    """Describe the frames of each segment, which lie in these of the anatomy's slices."""
    sources, places = {}, {}
    for index in set().union(*slices):
        sources[index] = encoded(_derivation(target, index, is_whole))
        position = dataset_of(ImagePositionPatient=target.position(index, corner))
        places[index] = encoded(dataset_of(PlanePositionSequence=[position]))
    for segment, own in enumerate(slices, 1):
        number = dataset_of(ReferencedSegmentNumber=segment)
        owner = encoded(dataset_of(SegmentIdentificationSequence=[number]))
        for index in own:
            indices = field("DimensionIndexValues", "UL", struct.pack("<II", segment, index + 1))
            content = field("FrameContentSequence", "SQ", sequence([indices]))
            yield sources[index] + content + places[index] + owner


def _derivation(target: Target, index: int, is_whole: bool) -> Dataset:
    frame = dataset_of()
    if index in target.sources:
        source = reference_to(target.sources[index])
        source.PurposeOfReferenceCodeSequence = coded(codes.SOURCE_IMAGE)
        source.SpatialLocationsPreserved = "YES" if is_whole else "NO"
        frame.DerivationImageSequence = [
            dataset_of(
                SourceImageSequence=[source], DerivationCodeSequence=coded(codes.SEGMENTATION)
            )
        ]
    elif target.sources:  # a slice between thick ones; all frames must have the same groups
        frame.DerivationImageSequence = []
    return frame
