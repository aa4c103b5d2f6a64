"""Sorting DICOM files into series."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset

from fibseg._base.progress import report
from fibseg.io.dicom.headers import integer, items, read_header, text
from fibseg.io.dicom.series import Instance, Series, patient_of


def list_series(files: Sequence[Path], source: Path, scratch: Path) -> list[Series]:
    """Return the series by patient, study and number. A file that is there twice counts once."""
    groups: dict[tuple, dict[tuple, Instance]] = defaultdict(dict)
    listed: dict[str, int] = {}
    for count, file in enumerate(files):
        report("Reading the study", count / len(files))
        header = read_header(file)
        if "DirectoryRecordSequence" in header:
            listed |= _files_by_series(header)
        elif uid := text(header, "SeriesInstanceUID"):
            instance = Instance.of(file, header)
            visit = text(header, "StudyDate"), text(header, "StudyInstanceUID")
            group = groups[patient_of(header), visit, integer(header, "SeriesNumber") or 0, uid]
            place = instance.plane and tuple(instance.plane.position)
            group.setdefault((instance.uid, instance.number, place), instance)
    found = [Series(list(groups[key].values()), source, scratch) for key in sorted(groups)]
    sharing = Counter(series.key for series in found)
    seen: Counter[str] = Counter()
    for series in found:
        series.listed_files = listed.get(series.uid, 0)
        if sharing[number := series.key] > 1:
            series.key += _letters(seen[number])
            seen[number] += 1
    return found


def _letters(index: int) -> str:
    """Count a, b, ..., z, aa, ab."""
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("a") + index % 26)


def _files_by_series(directory: Dataset) -> dict[str, int]:
    """Return how many files a DICOMDIR lists for each series. Its records are linked lists."""
    records = {
        getattr(record, "seq_item_tell", None): record
        for record in items(directory, "DirectoryRecordSequence")
    }
    counts = {}
    for record in list(records.values()):
        if text(record, "DirectoryRecordType") == "SERIES":
            uids = set()
            offset = integer(record, "OffsetOfReferencedLowerLevelDirectoryEntity")
            while (image := records.pop(offset, None)) is not None:
                uids.add(text(image, "ReferencedSOPInstanceUIDInFile"))
                offset = integer(image, "OffsetOfTheNextDirectoryRecord")
            counts[text(record, "SeriesInstanceUID")] = len(uids)
    return counts
