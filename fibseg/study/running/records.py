"""What one scan's results were made from, and hence what is left to do for it."""

import json
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg.io.bids import find_gradients, load_sidecar
from fibseg.io.checksums import checksum
from fibseg.io.images import image_files, is_image
from fibseg.io.reversed_series import find_partner
from fibseg.results.kinds import CASE
from fibseg.results.results_folder import is_as_written, is_of_bundles
from fibseg.study.finding.entries import StudyEntry
from fibseg.study.redaction import Redaction

RECORD = "provenance.json"
MAP = "map "  # before a further map's name, in the roles of a scan's inputs
WRITING = ("export", "out_space", "pictures")  # the settings that leave the case as it is

_AFTER_TRACKING = ("segmentation", "atlas", "like", *WRITING)
_LIBRARIES = ("dipy", "nibabel", "numba", "numpy", "scikit-learn", "scipy")
_PARTS = {"fibseg", "inputs", "settings", "outputs", "case_sha256", "corrected", "warnings", "rows"}

Record = dict[str, Any]
Inputs = dict[str, dict[str, str]]


@dataclass(frozen=True)
class ScanJob:
    """One scan's work. ``settings`` holds JSON values only, and ``files`` further inputs by role.

    ``example`` is the file of ``--like``. ``refusal`` says why the work cannot be done, if so.
    """

    entry: StudyEntry
    study: Path
    out: Path
    settings: dict[str, Any]
    files: Mapping[str, Path] = field(default_factory=dict)
    example: Path | None = None
    refusal: str = ""

    @property
    def folder(self) -> Path:
        return self.out / self.entry.folder

    @property
    def prefix(self) -> str:
        return f"{self.entry.name}_"

    @property
    def redaction(self) -> Redaction:
        withholds = self.settings["anonymous"] and self.entry.dicom is not None
        return Redaction(self.study, self.out, withholds)

    def path(self, file: str) -> Path:
        return self.out / self.entry.result(file)

    def redacted(self, message: str) -> str:
        """Return a message as the results may give it."""
        return self.redaction.text(message, self.entry, self.files.values())


@dataclass(frozen=True)
class Plan:
    """To "revise" keeps the maps and fibers; to "refresh" writes a corrected case's results."""

    action: Literal["run", "revise", "refresh", "keep"]
    reason: str
    inputs: Inputs
    corrected: bool = False
    outdated: str = ""  # why a corrected case would have been made again


@dataclass(frozen=True)
class Outcome:
    """What became of one scan.

    Attributes
    ----------
    name
        Its BIDS entities, such as ``sub-01_ses-2``.
    source, case
        Its input, and its case file.
    status
        "done", "unchanged", "corrected" or "failed", or in a dry run "to do".
    message, warnings
        Why it failed or is to do, and what needs a look.
    """

    name: str
    source: Path
    case: Path
    status: str
    message: str = ""
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, job: ScanJob, status: str, message: str = "", *warnings: str) -> "Outcome":
        return cls(job.entry.name, job.entry.source, job.path(CASE), status, message, warnings)


def make_plan(job: ScanJob) -> Plan:
    record = read_record(job)
    if is_corrected(job, record):
        return _plan_for_correction(job, record)
    inputs = _inputs(job)
    if record is None:
        return Plan("run", "new", inputs)
    reason = _change(job, record, inputs, lambda _: True) or _loss(job, record, lambda _: True)
    if not reason:
        return Plan("keep", "", inputs)
    holds = not (
        _change(job, record, inputs, lambda key: key not in _AFTER_TRACKING and not is_map(key))
        or _loss(job, record, lambda name: not is_of_bundles(name, job.prefix))
    )
    return Plan("revise" if holds else "run", reason, inputs)


def is_corrected(job: ScanJob, record: Record | None) -> bool:
    """Any change by a person counts, even one that leaves the bundles as they were."""
    if not (case := job.path(CASE)).is_file():
        return False
    if job.example and job.example.exists() and job.example.samefile(case):
        return True
    if record and record["case_sha256"] == checksum(case):
        return bool(record["corrected"])
    return not is_as_written(job.folder, case.name, job.prefix)


def is_map(role: str) -> bool:
    return role.startswith(MAP)


def read_record(job: ScanJob) -> Record | None:
    try:
        record = json.loads(job.path(RECORD).read_bytes())
        return record if record.keys() >= _PARTS else None
    except (OSError, ValueError, AttributeError):
        return None


def versions() -> dict[str, str]:
    own = {"fibseg": __version__, "python": platform.python_version()}
    return own | {library: version(library) for library in _LIBRARIES}


def _plan_for_correction(job: ScanJob, record: Record | None) -> Plan:
    maps = _described(job, {role: file for role, file in job.files.items() if is_map(role)})
    if record is None:
        return Plan("refresh", "its case was corrected", maps, True)

    def is_written(key: str) -> bool:
        return key in WRITING or is_map(key)

    try:
        made = record["inputs"] and _change(job, record, _inputs(job), lambda k: not is_written(k))
    except InputError:
        made = "its input cannot be read"
    reason = "its case was corrected"
    if record["case_sha256"] == checksum(job.path(CASE)) and record["corrected"]:
        rewritten = record | {"fibseg": record["versions"]["fibseg"]}
        reason = _change(job, rewritten, maps, is_written) or _loss(job, record, lambda _: True)
    return Plan("refresh" if reason else "keep", reason, maps, True, made or "")


def _inputs(job: ScanJob) -> Inputs:
    entry, files = job.entry, dict(job.files)
    if job.refusal:
        raise InputError(job.refusal)
    if entry.dicom:
        path = job.redaction.path(entry.source)
        series = {role: {"path": path, "sha256": sha256} for role, sha256 in entry.dicom.checksums}
        return series | _described(job, files)
    files["source"] = entry.source
    if entry.is_scan:
        files["bval"], files["bvec"] = find_gradients(entry.source)
        files |= {"mask": entry.mask} if entry.mask else {}
        if job.settings["reverse"] == "auto" and (partner := find_partner(entry.source)):
            files["reverse"] = partner
        if "reverse" in files and is_image(files["reverse"]):
            sidecars = [*load_sidecar(entry.source)[1], *load_sidecar(files["reverse"])[1]]
            files |= {f"sidecar {number}": file for number, file in enumerate(sidecars, 1)}
    return _described(job, files)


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


def _change(job: ScanJob, record: Record, inputs: Inputs, counts: Callable[[str], bool]) -> str:
    """Return why the record is not of this job, if so. A study may move: paths do not count."""
    if record["fibseg"] != __version__:
        return f"it was made by fibseg {record['fibseg']}"
    before, now = (
        {role: file["sha256"] for role, file in files.items() if counts(role)}
        for files in (record["inputs"], inputs)
    )
    if before != now:
        return "its input changed"
    changed = (record["settings"].get(k) != value for k, value in job.settings.items() if counts(k))
    return "the settings changed" if any(changed) else ""


def _loss(job: ScanJob, record: Record, counts: Callable[[str], bool]) -> str:
    for name, sha256 in record["outputs"].items():
        file = job.folder / name
        if counts(name) and not (file.is_file() and checksum(file) == sha256):
            return f"{name} is missing or changed"
    return ""
