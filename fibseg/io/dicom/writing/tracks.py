"""Tractography Results: a track set for each tract."""

from collections.abc import Sequence
from pathlib import Path

from pydicom.uid import TractographyResultsStorage

from fibseg._base.progress import report
from fibseg.io.dicom.writing import codes
from fibseg.io.dicom.writing.derived import (
    algorithm,
    coded,
    dataset_of,
    encoded_references,
    fitted,
    label_content,
    list_references,
    new_series,
    place_in_frame,
    save,
)
from fibseg.io.dicom.writing.encoding import field, set_sequence
from fibseg.io.dicom.writing.items import Item
from fibseg.io.dicom.writing.target import Target


def write_tracks(
    target: Target, tracts: Sequence[Item], path: Path, model: str | None, tracking: str | None
) -> list[Path]:
    dataset = new_series(target, TractographyResultsStorage, "MR", "fibseg tracks", 9004)
    place_in_frame(dataset, target)
    label_content(dataset, "TRACTS")
    dataset.PatientPosition = ""
    references = encoded_references(target.series.instances)
    set_sequence(dataset, "ReferencedInstanceSequence", references)
    list_references(dataset, target, references)
    dataset.TrackSetSequence = []
    for count, tract in enumerate(tracts, 1):
        report("Writing the tracks", count / len(tracts))
        dataset.TrackSetSequence.append(
            dataset_of(
                TrackSetNumber=count,
                TrackSetLabel=fitted(tract.name),
                TrackSetDescription=fitted(tract.name, 1024),
                TrackSetAnatomicalTypeCodeSequence=coded(codes.WHITE_MATTER),
                RecommendedDisplayCIELabValue=tract.cielab,
                DiffusionModelCodeSequence=coded(codes.MODELS[model]),
                TrackingAlgorithmIdentificationSequence=algorithm(codes.TRACKING[tracking]),
            )
        )
        lines = (field("PointCoordinatesData", "OF", line.tobytes()) for line in tract.lines())
        set_sequence(dataset.TrackSetSequence[-1], "TrackSequence", lines)
    return [save(dataset, path, (tract.name for tract in tracts))]
