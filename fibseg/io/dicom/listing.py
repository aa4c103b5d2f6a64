"""Sorting DICOM files into series."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydicom import Dataset

from fibseg._base.progress import report
from fibseg.io.dicom.headers import integer, items, read_header, text
from fibseg.io.dicom.kinds import LESION_CLASSES
from fibseg.io.dicom.series import Instance, Series, patient_of

_ALIKE = (
    "StudyDate",
    "SeriesNumber",
    "SeriesTime",
    "SeriesDescription",
    "ProtocolName",
    "Modality",
)


def list_series(files: Sequence[Path], source: Path, scratch: Path) -> list[Series]:
    """Return the series by patient, study and number. A file that is there twice counts once."""
    groups: dict[tuple, dict[tuple, Instance]] = defaultdict(dict)
    listed: dict[str, int] = {}
    likeness: dict[tuple, tuple] = {}
    for count, file in enumerate(files):
        report("Reading the study", count / len(files))
        header = read_header(file)
        if "DirectoryRecordSequence" in header:
            listed |= _files_by_series(header)
        elif uid := text(header, "SeriesInstanceUID"):
            instance = Instance.of(file, header)
            visit = text(header, "StudyDate"), text(header, "StudyInstanceUID")
            key = patient_of(header), visit, integer(header, "SeriesNumber") or 0, uid
            group = groups[key]
            if key not in likeness:
                likeness[key] = key[0], instance.size, *(text(header, name) for name in _ALIKE)
            place = instance.plane and tuple(instance.plane.position)
            group.setdefault((instance.uid, instance.number, place), instance)
    alike: dict[tuple, list[tuple]] = defaultdict(list)
    for key in sorted(groups):
        alike[likeness[key]].append(key)
    for first, *others in alike.values():
        if _is_one_series([list(groups[key].values()) for key in (first, *others)]):
            for key in others:
                groups[first] |= groups.pop(key)
    found = [Series(list(groups[key].values()), source, scratch) for key in sorted(groups)]
    sharing = Counter(series.key for series in found)
    seen: Counter[str] = Counter()
    for series in found:
        series.listed_files = listed.get(series.uid, 0)
        if sharing[number := series.key] > 1:
            series.key += _letters(seen[number])
            seen[number] += 1
    return found


def _is_one_series(groups: list[list[Instance]]) -> bool:
    """Tell whether files that differ in nothing but their series' UID are numbered as one series.

    Some anonymisers give each file a new UID.
    """
    files = [one for group in groups for one in group]
    is_image = all(one.sop_class not in LESION_CLASSES and all(one.size) for one in files)
    return len(groups) > 2 and is_image and len({one.number for one in files}) == len(files)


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
