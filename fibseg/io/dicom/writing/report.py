"""A report as an Encapsulated PDF."""

from pathlib import Path

from pydicom.uid import EncapsulatedPDFStorage

from fibseg._base.errors import InputError
from fibseg.io.dicom.detection import PathLike
from fibseg.io.dicom.writing import codes
from fibseg.io.dicom.writing.derived import coded, new_series, save
from fibseg.io.dicom.writing.target import Target


def write_report(target: Target, pdf: bytes, folder: PathLike) -> list[Path]:
    """Write the PDF into the target's study, and return the one file."""
    if not pdf.startswith(b"%PDF-"):
        raise InputError("the report is no PDF, so it cannot be written as dicom-report")
    dataset = new_series(target, EncapsulatedPDFStorage, "DOC", "fibseg report", 9006)
    dataset.ConversionType = "WSD"
    dataset.AcquisitionDateTime = ""
    dataset.BurnedInAnnotation = "YES"  # its pages may name the patient
    dataset.DocumentTitle = dataset.SeriesDescription
    dataset.ConceptNameCodeSequence = coded(codes.REPORT)
    dataset.VerificationFlag = "UNVERIFIED"
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = pdf + bytes(len(pdf) % 2)
    dataset.EncapsulatedDocumentLength = len(pdf)
    Path(folder).mkdir(parents=True, exist_ok=True)
    return [save(dataset, Path(folder, "report.dcm"))]
