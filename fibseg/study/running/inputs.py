"""The files that a scan's results are made from, with their checksums."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.bids import find_gradients, load_sidecar
from fibseg.io.checksums import checksum
from fibseg.io.images import image_files, is_image
from fibseg.io.reversed_series import find_partner, images_of_scan
from fibseg.study.running.records import Inputs, ScanJob, is_map

# Each other file is named by the option that gives it, as in "reverse" and "reverse 2".
_OPTIONS = {"map": "maps", "sidecar": "reverse"}
SCANS_OWN = ("source", "bval", "bvec", "mask", "part")


def option_of(role: str) -> str:
    first = role.partition(" ")[0]
    return _OPTIONS.get(first, first)


def inputs_of(job: ScanJob) -> Inputs:
    entry, files = job.entry, dict(job.files)
    if entry.is_scan and not entry.dicom:
        if job.settings["reverse"] == "auto" and (partner := find_partner(entry.source)):
            files["reverse"] = partner
            files |= _series_files("reverse", partner)
        if "reverse" in files and is_image(files["reverse"]):
            sidecars = [*load_sidecar(entry.source)[1], *load_sidecar(files["reverse"])[1]]
            files |= {f"sidecar {number}": file for number, file in enumerate(sidecars, 1)}
    return _series(job) | own_inputs(job) | _described(job, files) | job.absent


def own_inputs(job: ScanJob) -> Inputs:
    """Return those that are the scan itself."""
    entry = job.entry
    if entry.dicom:
        return {role: file for role, file in _series(job).items() if option_of(role) in SCANS_OWN}
    files = {"source": entry.source}
    if entry.is_scan:
        files["bval"], files["bvec"] = find_gradients(entry.source)
        files |= _series_files("part", entry.source)
        files |= {"mask": entry.mask} if entry.mask else {}
    return _described(job, files)


def _series_files(role: str, image: Path) -> dict[str, Path]:
    """Return the image's other parts, and the tables of all that have not been named yet."""
    first, *others = images_of_scan(image, with_partner=False)
    files = list(others)
    for part in others if role == "part" else (first, *others):
        with suppress(InputError):  # a lone b0 needs no table
            files += find_gradients(part)
    return {f"{role} file {number}": file for number, file in enumerate(files, 1)}


def map_inputs(job: ScanJob) -> Inputs:
    return _described(job, {role: file for role, file in job.files.items() if is_map(role)})


def checksums(inputs: Inputs) -> dict[str, str]:
    """A study may move, so paths do not count."""
    return {role: file["sha256"] for role, file in inputs.items()}


def _series(job: ScanJob) -> Inputs:
    path, dicom = job.redaction.path(job.entry.source), job.entry.dicom
    return {role: {"path": path, "sha256": sha} for role, sha in (dicom.checksums if dicom else ())}


def _described(job: ScanJob, files: Mapping[str, Path]) -> Inputs:
    parts: dict[str, Path] = {}
    for role, path in files.items():
        if path.is_dir():
            members = enumerate(sorted(filter(Path.is_file, path.rglob("*"))))
        else:
            members = enumerate(image_files(path) if path.suffix.lower() == ".nhdr" else [path])
        parts |= {f"{role} {number + 1}" if number else role: file for number, file in members}
    try:
        return {
            role: {"path": job.redaction.path(path), "sha256": checksum(path)}
            for role, path in parts.items()
        }
    except OSError as error:
        raise InputError(
            f"cannot be read ({error.strerror})",
            about=error.filename,
            way_out="check the file, or fetch it",
            kind=Kind.UNREADABLE,
        ) from error
