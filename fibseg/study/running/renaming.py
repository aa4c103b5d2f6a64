"""Taking a DICOM scan's results along to its new name, as when its patient comes a second time."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fibseg._base.errors import InputError, silenced
from fibseg.case import Segmentation
from fibseg.io.atomic import files_in
from fibseg.io.case import SUFFIX
from fibseg.io.checksums import checksum
from fibseg.io.output_folder import LEDGER, OutputFolder, output_folder
from fibseg.results.kinds import CASE
from fibseg.results.results_folder import is_as_written
from fibseg.study.finding.entries import StudyEntry
from fibseg.study.running.plans import is_corrected
from fibseg.study.running.records import RECORD, ScanJob, read_record, record_at, record_files


def former_names(entries: Sequence[StudyEntry], out: Path, *, anonymous: bool) -> dict[str, str]:
    """Return, by a scan's name, the other name under which its results lie."""
    files, names = record_files(out), {entry.name for entry in entries}
    new = [entry for entry in entries if entry.dicom and entry.name not in files]
    if not new:
        return {}
    records = ((name, record_at(file)) for name, file in files.items() if name not in names)
    strangers = {
        name: record["inputs"].get("source", {}).get("sha256")
        for name, record in records
        if record and record["settings"].get("anonymous") == anonymous
    }
    found = {}
    for entry in new:
        content = dict(entry.dicom.checksums).get("source") if entry.dicom else None
        same = [name for name, sha256 in strangers.items() if content and sha256 == content]
        if same:
            found[entry.name] = entry.alone if entry.alone in same else same[0]
            del strangers[found[entry.name]]
    # A scan that was exported again has other bytes.
    alone = {old: name for old, name in names_alone(new).items() if old in strangers}
    return {name: old for old, name in alone.items()} | found


def names_alone(entries: Sequence[StudyEntry]) -> dict[str, str]:
    """Return each scan's name by the one that it had as its patient's only visit."""
    uses = Counter(name for entry in entries for name in {entry.alone, entry.name})
    return {e.alone: e.name for e in entries if e.alone not in ("", e.name) and uses[e.alone] == 1}


def under(job: ScanJob, name: str) -> ScanJob:
    return replace(job, entry=replace(job.entry, name=name))


def move_results(job: ScanJob, former: str) -> None:
    """The old files go only once all the new ones are in place. The next plan rewrites reports."""
    old = under(job, former)
    if (record := read_record(old)) is None:
        return
    others = [f"{name}_" for name in record_files(job.out) if name.startswith(old.prefix)]
    files = {
        name.removeprefix(old.prefix): file
        for name, file in files_in(old.folder).items()
        if name.startswith(old.prefix) and not name.startswith(tuple(others))
    }
    with output_folder(job.folder, job.prefix) as output:
        output.inputs += files.values()
        moved = {f.resolve(): output.scratch / (job.prefix + name) for name, f in files.items()}
        for name, file in files.items():
            if name != LEDGER:
                moved[file.resolve()].parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, moved[file.resolve()])
            if not is_as_written(old.folder, old.prefix + name, old.prefix):
                output.unlisted.add(job.prefix + name)
        for file in (file for file in files.values() if file.suffix == SUFFIX):
            _save_again(file, moved, output, former, job.entry.name)
        record["outputs"] = {
            job.prefix + name.removeprefix(old.prefix): sha
            for name, sha in record["outputs"].items()
        }
        if CASE in files and not is_corrected(old, record):
            sha256 = checksum(moved[files[CASE].resolve()])
            record["case_sha256"] = record["outputs"][job.prefix + CASE] = sha256
        (output.scratch / job.path(RECORD).name).write_text(json.dumps(record, indent=1))
    for file in files.values():
        file.unlink()
        with suppress(OSError):  # it holds more
            for folder in file.relative_to(job.out).parents[:-1]:
                (job.out / folder).rmdir()


def _save_again(
    file: Path, moved: dict[Path, Path], output: OutputFolder, former: str, name: str
) -> None:
    """A case names its images by their paths. One that cannot be opened is moved as it is."""
    with suppress(InputError), silenced():
        case = Segmentation.load(file)
        paths = {role: Path(path).resolve() for role, path in case.images.items()}
        case.images.update({role: moved[path] for role, path in paths.items() if path in moved})
        case.name = name if case.name == former else case.name
        case.save_staged(moved[file.resolve()], output.folder)
