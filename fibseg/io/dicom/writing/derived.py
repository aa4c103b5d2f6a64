"""What all our DICOM files share: the patient, the study, and the marks of a research result.

A header is built anew from a few checked fields. Nothing private or invalid is carried over.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydicom import Dataset, config
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataset import FileMetaDataset
from pydicom.sr.coding import Code
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from fibseg.io.dicom.headers import MAKER, printable, text
from fibseg.io.dicom.identity import iso_date
from fibseg.io.dicom.series import Instance, PlacedSlice
from fibseg.io.dicom.writing.encoding import encoded, set_sequence
from fibseg.io.dicom.writing.target import Target, is_uid

NOTICE = "For research only, not for clinical use"

_MARK = " (research only)"
_NAMES = ("PatientName", "PatientID", "ReferringPhysicianName", "StudyID", "AccessionNumber")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-6]\d(\.\d{1,6})?)?)?")
_TEXT_VRS = ("PN", "LO", "SH", "ST", "LT", "UT")
_KEPT_END = 28  # bytes of a long label: its side and its status stand there


def dataset_of(**fields: Any) -> Dataset:
    dataset = Dataset()
    # So pydicom writes a sequence that is encoded already as it is.
    dataset.set_original_encoding(False, True, default_encoding)
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    return dataset


def coded(code: Code) -> list[Dataset]:
    return [
        dataset_of(
            CodeValue=code.value,
            CodingSchemeDesignator=code.scheme_designator,
            CodeMeaning=code.meaning,
        )
    ]


def algorithm(family: Code, name: str = MAKER) -> list[Dataset]:
    return [
        dataset_of(
            AlgorithmFamilyCodeSequence=coded(family),
            AlgorithmName=name,
            AlgorithmVersion=_version(),
        )
    ]


@cache
def _version() -> str:
    return version("fibseg")


def fitted(line: str, limit: int = 64) -> str:
    """Fit text into a field of so many bytes, by taking out its middle."""
    whole = printable(line).replace("\\", "/").encode()  # a backslash parts DICOM's values
    if len(whole) > limit:
        whole = whole[: limit - _KEPT_END - 3] + b"..." + whole[-_KEPT_END:]
    return whole.decode(errors="ignore")


def new_series(target: Target, sop_class: str, modality: str, what: str, number: int) -> Dataset:
    """Start the header of a new series in the target's study."""
    now = datetime.now()
    day, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    dataset = dataset_of(
        SOPClassUID=sop_class,
        Modality=modality,
        SeriesInstanceUID=generate_uid(),
        SeriesNumber=number,
        SeriesDescription=fitted(what, 64 - len(_MARK)) + _MARK,
        InstanceNumber=1,
        ImageType=["DERIVED", "SECONDARY"],
        ContentQualification="RESEARCH",
        DerivationDescription=f"Made by fibseg. {NOTICE}.",
        BodyPartExamined="BRAIN",
        Manufacturer=MAKER,
        ManufacturerModelName=MAKER,
        DeviceSerialNumber="0",
        SoftwareVersions=_version(),
    )
    dataset.update(_patient_and_study(target))
    dataset.SeriesDate = dataset.ContentDate = dataset.InstanceCreationDate = day
    dataset.SeriesTime = dataset.ContentTime = dataset.InstanceCreationTime = time
    return dataset


def place_in_frame(dataset: Dataset, target: Target) -> None:
    dataset.FrameOfReferenceUID = target.frame_of_reference
    dataset.PositionReferenceIndicator = ""


def label_content(dataset: Dataset, label: str) -> None:
    dataset.ContentLabel = label
    dataset.ContentDescription = NOTICE
    dataset.ContentCreatorName = ""


def references_to(instances: Iterable[Instance]) -> list[Dataset]:
    with config.disable_value_validation():  # some scanners' UIDs have leading zeros
        return [
            dataset_of(ReferencedSOPClassUID=one.sop_class, ReferencedSOPInstanceUID=one.uid)
            for one in dict.fromkeys(instances)
            if is_uid(one.uid)
        ]


def reference_to(frame: PlacedSlice) -> Dataset:
    (reference,) = references_to([frame.instance])
    if frame.instance.frames > 1:
        reference.ReferencedFrameNumber = frame.index + 1
    return reference


def encoded_references(instances: Iterable[Instance]) -> list[bytes]:
    return [encoded(reference) for reference in references_to(instances)]


def list_references(dataset: Dataset, target: Target, references: list[bytes]) -> None:
    """List the instances that the dataset refers to under their series, as DICOM asks."""
    if references and is_uid(target.series.uid):
        with config.disable_value_validation():
            listed = dataset_of(SeriesInstanceUID=target.series.uid)
        set_sequence(listed, "ReferencedInstanceSequence", references)
        dataset.ReferencedSeriesSequence = [listed]


def save(dataset: Dataset, path: Path, labels: Iterable[str] = ()) -> Path:
    """Write the dataset under a new UID. ``labels`` are the texts inside its sequences."""
    dataset.SOPInstanceUID = generate_uid()
    texts = [*labels, *(str(field.value) for field in dataset.elements() if field.VR in _TEXT_VRS)]
    is_latin = all(ord(letter) < 256 for letter in "".join(texts))
    # Older systems know no UTF-8, so it is used only where it is needed.
    dataset.SpecificCharacterSet = "ISO_IR 100" if is_latin else "ISO_IR 192"
    dataset.set_original_encoding(False, True, convert_encodings(dataset.SpecificCharacterSet))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)
    return path


def _patient_and_study(target: Target) -> Dataset:
    source = target.series.header
    fields = {keyword: text(source, keyword) for keyword in _NAMES}
    for keyword in ("IssuerOfPatientID", "StudyDescription"):
        if found := text(source, keyword):
            fields[keyword] = found
    for keyword, is_valid in (
        ("PatientBirthDate", iso_date),
        ("StudyDate", iso_date),
        ("StudyTime", _TIME.fullmatch),
        ("PatientSex", ("M", "F", "O").__contains__),
    ):
        fields[keyword] = text(source, keyword) if is_valid(text(source, keyword)) else ""
    with config.disable_value_validation():  # a name stays whole, or the PACS sees a new patient
        return dataset_of(**fields, StudyInstanceUID=target.study_uid)
