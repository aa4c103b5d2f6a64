"""One scan's work, its outcome, and the record of what its results were made from."""

import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fibseg import __version__
from fibseg._base.notes import Note
from fibseg.results.kinds import CASE
from fibseg.study.finding.entries import StudyEntry
from fibseg.study.redaction import Redaction

RECORD = "provenance.json"
MAP = "map "  # before a further map's name, in the roles of a scan's inputs

_LIBRARIES = ("dipy", "nibabel", "numba", "numpy", "scikit-learn", "scipy")
_PARTS = {"fibseg", "inputs", "settings", "outputs", "case_sha256", "corrected", "warnings", "rows"}

Record = dict[str, Any]
Inputs = dict[str, dict[str, str]]  # each file's path and checksum, by its role


@dataclass(frozen=True)
class ScanJob:
    """One scan's work.

    Attributes
    ----------
    settings
        JSON values only. The ``overrides`` among them were given for this scan alone.
    files, example
        Further inputs by role, and the file of ``--like``.
    absent
        The inputs that an earlier run was given for this scan, and that cannot be found now.
    rejected
        The note on each rejected tract, by its name. The name of the whole scan is empty.
    notes, refusals
        What was chosen for it, and why the work cannot be done, if so.
    """

    entry: StudyEntry
    study: Path
    out: Path
    settings: dict[str, Any]
    overrides: dict[str, Any] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    example: Path | None = None
    absent: Inputs = field(default_factory=dict)
    rejected: dict[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    refusals: tuple[Note, ...] = ()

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


def read_record(job: ScanJob) -> Record | None:
    return record_at(job.path(RECORD))


def record_at(file: Path) -> Record | None:
    try:
        record = json.loads(file.read_bytes())
        return record if record.keys() >= _PARTS else None
    except (OSError, ValueError, AttributeError):
        return None


def record_files(out: Path) -> dict[str, Path]:
    """Return the record of every scan that has results, by the scan's name."""
    files = [*out.glob(f"sub-*/dwi/*_{RECORD}"), *out.glob(f"sub-*/ses-*/dwi/*_{RECORD}")]
    return {file.name.removesuffix(f"_{RECORD}"): file for file in sorted(files)}


def flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a job's settings by the names of the options."""
    tables = ("tracking", "segmentation")
    inner = {name: value for table in tables for name, value in settings.get(table, {}).items()}
    return inner | {name: value for name, value in settings.items() if name not in tables}


def is_map(role: str) -> bool:
    return role.startswith(MAP)


def versions() -> dict[str, str]:
    own = {"fibseg": __version__, "python": platform.python_version()}
    return own | {library: version(library) for library in _LIBRARIES}
