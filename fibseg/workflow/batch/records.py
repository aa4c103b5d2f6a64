"""What one scan's results were made from, and hence what is left to do for it."""

import json
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg.io.bids import find_gradients
from fibseg.io.checksums import checksum
from fibseg.workflow.batch.study import Entry
from fibseg.workflow.kinds import CASE

RECORD = "provenance.json"

_LIBRARIES = ("dipy", "nibabel", "numba", "numpy", "scikit-learn", "scipy")
_PARTS = {"fibseg", "inputs", "settings", "outputs", "case_sha256", "corrected", "warnings", "rows"}

Record = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """One scan's work. ``settings`` holds JSON values only."""

    entry: Entry
    out: Path
    settings: dict[str, Any]
    reference: Path | None = None

    def path(self, file: str) -> Path:
        return self.out / self.entry.result(file)


@dataclass(frozen=True)
class Plan:
    """``action`` is "run", "refresh" (the results, from a corrected case) or "keep"."""

    action: str
    reason: str
    inputs: dict[str, dict[str, str]]
    corrected: bool = False
    outdated: str = ""  # why a corrected case would have been made again


@dataclass(frozen=True)
class Outcome:
    """What became of one scan.

    ``status`` is "done", "unchanged", "corrected" or "failed", or in a dry run "to do".
    """

    name: str
    source: Path
    case: Path
    status: str
    message: str = ""
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, task: Task, status: str, message: str = "", *warnings: str) -> "Outcome":
        return cls(task.entry.name, task.entry.source, task.path(CASE), status, message, warnings)


def make_plan(task: Task) -> Plan:
    record, case = read_record(task), task.path(CASE)
    known = record is not None and case.is_file() and checksum(case) == record["case_sha256"]
    # Any change by a person counts, even one that leaves the bundles as they were.
    corrected = record["corrected"] or not known if record else True
    if not (corrected and case.is_file()):
        inputs = _inputs(task)
        reason = _change(task, record, inputs) or _loss(task, record)
        return Plan("run" if reason else "keep", reason, inputs)
    try:
        outdated = _change(task, record, _inputs(task)) if record and record["inputs"] else ""
    except InputError:
        outdated = "its input cannot be read"
    current = known and not _loss(task, record)
    reason = "" if current else "its case was corrected"
    return Plan("keep" if current else "refresh", reason, {}, True, outdated)


def read_record(task: Task) -> Record | None:
    try:
        record = json.loads(task.path(RECORD).read_bytes())
        return record if record.keys() >= _PARTS else None
    except (OSError, ValueError, AttributeError):
        return None


def versions() -> dict[str, str]:
    own = {"fibseg": __version__, "python": platform.python_version()}
    return own | {library: version(library) for library in _LIBRARIES}


def _inputs(task: Task) -> dict[str, dict[str, str]]:
    entry = task.entry
    files: dict[str, Path | None] = {"source": entry.source}
    if entry.is_scan:
        files["bval"], files["bvec"] = find_gradients(entry.source)
        files["mask"] = entry.mask
    elif entry.source.is_dir():
        members = sorted(filter(Path.is_file, entry.source.rglob("*")))
        files = {member.relative_to(entry.source).as_posix(): member for member in members}
    files["reference"] = task.reference
    try:
        return {
            role: {"path": str(path), "sha256": checksum(path)}
            for role, path in files.items()
            if path is not None
        }
    except OSError as error:
        raise InputError(
            f"{error.filename}: cannot be read ({error.strerror}); check the file, or fetch it"
        ) from error


def _change(task: Task, record: Record | None, inputs: dict[str, dict[str, str]]) -> str:
    """Return why the record is not of this task, if so. A study may move: paths do not count."""
    if record is None:
        return "new"
    before, now = ({r: file["sha256"] for r, file in x.items()} for x in (record["inputs"], inputs))
    if before != now:
        return "its input changed"
    if record["settings"] != task.settings:
        return "the settings changed"
    return "" if record["fibseg"] == __version__ else f"it was made by fibseg {record['fibseg']}"


def _loss(task: Task, record: Record | None) -> str:
    for name, size in (record["outputs"] if record else {}).items():
        file = task.out / task.entry.folder / name
        if not file.is_file() or file.stat().st_size != size:
            return f"{name} is missing or changed"
    return ""
