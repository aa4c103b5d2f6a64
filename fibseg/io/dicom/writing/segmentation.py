"""A binary Segmentation on the anatomy's voxels. Its segments may overlap."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage, generate_uid

from fibseg._base.progress import report
from fibseg.io.dicom.writing import codes
from fibseg.io.dicom.writing.derived import (
    coded,
    dataset_of,
    label_content,
    list_references,
    new_series,
    place_in_frame,
    reference_to,
    save,
)
from fibseg.io.dicom.writing.items import Item, Rasteriser
from fibseg.io.dicom.writing.target import Target


def write_segmentation(
    target: Target, items: Sequence[Item], path: Path, rasterise: Rasteriser
) -> list[Path]:
    has_tracts = any(item.fibers is not None for item in items)
    what, number = ("fibseg segmentation", 9003) if has_tracts else ("fibseg lesions", 9005)
    dataset = new_series(target, SegmentationStorage, "SEG", what, number)
    place_in_frame(dataset, target)
    label_content(dataset, "TRACTS" if has_tracts else "LESIONS")
    _describe_frames(dataset, target)

    segments, frames = [], []
    packed, spare = bytearray(), np.zeros(0, bool)
    for count, item in enumerate(items, 1):
        report("Writing the segmentation", count / len(items))
        inside = item.voxels(target.grid, rasterise)
        segments.append(item.segment(count))
        segments[-1].RecommendedDisplayCIELabValue = item.cielab
        # Empty frames are left out, but readers expect one frame of each segment.
        slices = np.flatnonzero(inside.any(axis=(0, 1))).tolist() or [0]
        frames += [_frame(target, count, index) for index in slices]
        # A frame starts at the bit after the last one, not at the next byte.
        bits = np.concatenate([spare, inside[:, :, slices].T.ravel()])
        whole, spare = np.split(bits, [len(bits) // 8 * 8])
        packed += np.packbits(whole, bitorder="little").tobytes()
    dataset.SegmentSequence = segments
    dataset.PerFrameFunctionalGroupsSequence = frames
    dataset.NumberOfFrames = len(frames)
    dataset.PixelData = bytes(packed) + np.packbits(spare, bitorder="little").tobytes()
    list_references(dataset, target, (frame.instance for frame in target.sources.values()))
    return [save(dataset, path, (item.name for item in items))]


def _describe_frames(dataset: Dataset, target: Target) -> None:
    dataset.ImageType = ["DERIVED", "PRIMARY"]  # the only value that a Segmentation may have
    dataset.SegmentationType = "BINARY"
    dataset.Columns, dataset.Rows = target.grid.shape[:2]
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
            DimensionIndexPointer=Tag(field),
            FunctionalGroupPointer=Tag(group),
        )
        for field, group in (
            ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
            ("ImagePositionPatient", "PlanePositionSequence"),
        )
    ]


def _frame(target: Target, segment: int, index: int) -> Dataset:
    frame = dataset_of(
        FrameContentSequence=[dataset_of(DimensionIndexValues=[segment, index + 1])],
        PlanePositionSequence=[dataset_of(ImagePositionPatient=target.position(index))],
        SegmentIdentificationSequence=[dataset_of(ReferencedSegmentNumber=segment)],
    )
    if index in target.sources:
        source = reference_to(target.sources[index])
        source.PurposeOfReferenceCodeSequence = coded(codes.SOURCE_IMAGE)
        source.SpatialLocationsPreserved = "YES"
        frame.DerivationImageSequence = [
            dataset_of(
                SourceImageSequence=[source], DerivationCodeSequence=coded(codes.SEGMENTATION)
            )
        ]
    elif target.sources:  # a slice between thick ones; all frames must have the same groups
        frame.DerivationImageSequence = []
    return frame
