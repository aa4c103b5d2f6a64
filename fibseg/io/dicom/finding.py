"""Finding the DICOM studies under a folder, without opening them."""

from pathlib import Path
from typing import NamedTuple

from fibseg.io.dicom.detection import PathLike, files_under, is_dicom, is_dicom_file, is_zip
from fibseg.io.dicom.headers import MAKER, read_header, text


class _Sample(NamedTuple):
    """The first DICOM file of a folder."""

    visit: tuple[str, str]
    instance: str


def find_studies(folder: PathLike) -> list[Path]:
    """Return the zips and folders that each hold a study. One file of each folder is read.

    Our own exports are no studies.
    """
    root = Path(folder)
    if not root.is_dir():
        return [root] if is_dicom(root) else []
    zips = []
    samples: dict[Path, _Sample] = {}
    for file in files_under(root):
        if is_zip(file):
            zips += [file] if is_dicom(file) and not file.name.startswith(".") else []
        elif file.parent not in samples and is_dicom_file(file):
            header = read_header(file)
            visit = text(header, "PatientID"), text(header, "StudyInstanceUID")
            if visit[1] and text(header, "Manufacturer") != MAKER:
                samples[file.parent] = _Sample(visit, text(header, "SOPInstanceUID"))
    return sorted([*zips, *_study_folders(root, samples, is_root=True)])


def _study_folders(folder: Path, samples: dict[Path, _Sample], *, is_root: bool) -> list[Path]:
    """Return the highest folders whose files are all of one visit, and not copies."""
    below: dict[Path, dict[Path, _Sample]] = {}
    for place, sample in samples.items():
        if place != folder:
            below.setdefault(folder / place.relative_to(folder).parts[0], {})[place] = sample
    is_one_visit = len({sample.visit for sample in samples.values()}) == 1
    has_copies = len(set(samples.values())) < len(samples)
    is_wrapper = is_root and len(below) == 1 and folder not in samples
    if is_one_visit and not has_copies and not is_wrapper:
        return [folder]
    found = [folder] if folder in samples else []
    for child, own in below.items():
        found += _study_folders(child, own, is_root=False)
    return found
