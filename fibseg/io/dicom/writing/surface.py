"""Surface Segmentations: a tract's fibers as lines, and a lesion's skin as triangles.

Tracts take the form that the karawun project reports Brainlab to read: a file and a series for
each, points counted in 16 bits, and Brainlab's own terms for a bundle.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import SurfaceSegmentationStorage
from skimage.measure import marching_cubes

from fibseg._base.progress import report
from fibseg.data.volume import Volume
from fibseg.io.dicom.headers import LPS
from fibseg.io.dicom.writing import codes
from fibseg.io.dicom.writing.derived import (
    algorithm,
    coded,
    dataset_of,
    encoded_references,
    label_content,
    list_references,
    new_series,
    place_in_frame,
    save,
)
from fibseg.io.dicom.writing.encoding import field, set_sequence
from fibseg.io.dicom.writing.items import MARGIN, PATH, Item
from fibseg.io.dicom.writing.target import Target

_MOST_POINTS = 2**16 - 1  # of one surface


def write_surfaces(target: Target, items: Sequence[Item], folder: Path) -> list[Path]:
    files = []
    sources = encoded_references(target.series.instances if target.is_in_frame_of_series else [])
    for count, item in enumerate(items, 1):
        report("Writing the surfaces", count / len(items))
        dataset = new_series(target, SurfaceSegmentationStorage, "SEG", item.name, 9100 + count)
        place_in_frame(dataset, target)
        list_references(dataset, target, sources)
        if item.mask is None:
            label_content(dataset, "FIBER")
            surfaces = [_lines(chunk) for chunk in _chunks(item)]
            segment = item.segment(1, codes.BRAINLAB_FIBERS)
            private = segment.private_block(0x0067, "Brainlab-S14-SSO", create=True)
            private.add_new(0x01, "SQ", coded(codes.BRAINLAB_BUNDLE))
        else:
            label_content(dataset, item.kind.upper() if item.kind in (MARGIN, PATH) else "LESION")
            surfaces, segment = [_skin(item.mask)], item.segment(1)
        for number, surface in enumerate(surfaces, 1):
            surface.SurfaceNumber = number
            surface.RecommendedDisplayCIELabValue = colour = item.cielab
            surface.RecommendedDisplayGrayscaleValue = colour[0]
            surface.RecommendedPresentationOpacity = 0.3 if item.kind == MARGIN else 1.0
        name = "Fibertracking" if item.mask is None else "Marching cubes"
        del segment.SegmentAlgorithmName  # here each surface names its own
        segment.AnatomicRegionSequence = coded(codes.HEAD)
        segment.SurfaceCount = dataset.NumberOfSurfaces = len(surfaces)
        segment.ReferencedSurfaceSequence = [
            dataset_of(
                ReferencedSurfaceNumber=surface.SurfaceNumber,
                SegmentSurfaceGenerationAlgorithmIdentificationSequence=algorithm(
                    codes.NEIGHBOURHOOD_ANALYSIS, name
                ),
            )
            for surface in surfaces
        ]
        for referenced in segment.ReferencedSurfaceSequence:
            set_sequence(referenced, "SegmentSurfaceSourceInstanceSequence", sources)
        dataset.SegmentSequence, dataset.SurfaceSequence = [segment], surfaces
        files.append(save(dataset, folder / f"surface-{count:03}.dcm", [item.name]))
    return files


def _chunks(tract: Item) -> Iterator[list[np.ndarray]]:
    """Yield the fibers in groups that each fit one surface."""
    chunk: list[np.ndarray] = []
    points = 0
    for line in tract.lines():
        for start in range(0, len(line) - 1, _MOST_POINTS - 1):
            piece = line[start : start + _MOST_POINTS]
            if points + len(piece) > _MOST_POINTS:
                yield chunk
                chunk, points = [], 0
            chunk.append(piece)
            points += len(piece)
    yield chunk


def _lines(lines: list[np.ndarray]) -> Dataset:
    ends = np.cumsum([len(line) for line in lines])
    surface = _surface(np.concatenate(lines), "WIREFRAME", closed="NO")
    # The standard has replaced the 16-bit list, which is the one that karawun writes.
    lists = (
        field("PrimitivePointIndexList", "OW", numbers.astype("<u2").tobytes())
        + field("LongPrimitivePointIndexList", "OL", numbers.astype("<u4").tobytes())
        for numbers in np.split(np.arange(1, ends[-1] + 1), ends[:-1])
    )
    set_sequence(surface.SurfaceMeshPrimitivesSequence[0], "LineSequence", lists)
    return surface


def _skin(mask: Volume) -> Dataset:
    filled = np.argwhere(mask.data)
    low, high = filled.min(axis=0), filled.max(axis=0) + 1
    box = np.pad(mask.data[tuple(map(slice, low, high))] != 0, 1)
    corners, triangles, _, _ = marching_cubes(box.astype(np.float32), 0.5)
    points = mask.grid.to_world(corners + low - 1) * LPS
    if np.linalg.det(points[triangles]).sum() < 0:  # seen from outside, they run anticlockwise
        triangles = triangles[:, ::-1]
    surface = _surface(points, "SURFACE", closed="UNKNOWN")
    primitives = surface.SurfaceMeshPrimitivesSequence[0]
    primitives.LongTrianglePointIndexList = (triangles + 1).astype("<u4").tobytes()
    return surface


def _surface(points: np.ndarray, shown_as: str, closed: str) -> Dataset:
    primitives = dataset_of(
        LongVertexPointIndexList=None,
        LongEdgePointIndexList=None,
        LongTrianglePointIndexList=None,
        TriangleStripSequence=[],
        TriangleFanSequence=[],
        LineSequence=[],
        FacetSequence=[],
    )
    coordinates = points.astype("<f4").tobytes()
    return dataset_of(
        SurfaceProcessing="NO",
        RecommendedPresentationType=shown_as,
        FiniteVolume=closed,
        Manifold=closed,
        SurfacePointsSequence=[
            dataset_of(NumberOfSurfacePoints=len(points), PointCoordinatesData=coordinates)
        ],
        SurfacePointsNormalsSequence=[],
        SurfaceMeshPrimitivesSequence=[primitives],
    )
