"""One scan's work, inside the process that was started for it."""

import csv
import json
import os
import signal
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from fibseg._base.errors import InputError, collect_warnings, warn
from fibseg.case import Segmentation, name_like
from fibseg.io.checksums import checksum
from fibseg.io.tractograms import save_fibers
from fibseg.tracts.recognition import FOUND_FROM, Example
from fibseg.workflow.batch.records import (
    RECORD,
    Plan,
    Record,
    Task,
    make_plan,
    read_record,
    versions,
)
from fibseg.workflow.bundle_files import grouped_fibers
from fibseg.workflow.exports import write_exports
from fibseg.workflow.kinds import CASE
from fibseg.workflow.pipeline import Writing, run_fibers, run_scan
from fibseg.workflow.recipe import Recipe


def run(task: Task, plan: Plan, stage: Path, example: Example | None) -> None:
    """Make all of a scan's results in ``stage``, and move them to their place together."""
    entry, settings, matches = task.entry, task.settings, []

    def prepare(segmentation: Segmentation) -> None:
        if example is not None:
            limit = settings["like"].get("min_confidence", FOUND_FROM)
            matches.extend(name_like(segmentation, example, min_confidence=limit))

    common = settings["segmentation"] | {"name": entry.name}
    writing = Writing(
        export=settings["export"],
        pictures=settings["pictures"],
        prefix=f"{entry.name}_",
        prepare=prepare,
    )
    try:
        with collect_warnings() as warnings:
            if entry.is_scan:
                made = run_scan(
                    entry.source,
                    stage,
                    Recipe.of(**common, **settings["tracking"], mask=entry.mask),
                    writing,
                )
            else:
                loading = {"space": settings["space"], "reference": task.reference}
                made = run_fibers(entry.source, stage, Recipe.of(**common, **loading), writing)
    except InputError as error:
        if any(stage.glob("*.nii.gz")):  # nothing could be tracked, and the maps show why
            _replace_results(task, stage)
        raise InputError(str(error).replace(str(stage), str(task.out / entry.folder))) from error
    record = {
        "fibseg": versions()["fibseg"],
        "versions": versions(),
        "made": datetime.now().astimezone().isoformat(timespec="seconds"),
        "inputs": plan.inputs,
        "settings": settings,
        "corrected": False,
        "case_sha256": checksum(stage / task.path(CASE).name),
        "matches": [asdict(match) for match in matches],
    }
    _write_record(task, stage, record, made, warnings, {})
    _replace_results(task, stage)


def refresh(task: Task, stage: Path) -> None:
    """Write the tables, bundles and report again from a corrected case, which stays untouched."""
    case, prefix = task.path(CASE), f"{task.entry.name}_"
    record = read_record(task) or {"fibseg": None, "inputs": {}, "settings": {}, "outputs": {}}
    record |= {"corrected": True, "case_sha256": checksum(case)}
    with collect_warnings() as warnings:
        try:
            segmentation = Segmentation.load(case)
        except InputError as error:
            raise InputError(f"{error}, or remove it to have it made again") from error
        save_fibers(grouped_fibers(segmentation), stage / f"{prefix}bundles.trx")
        measures = write_exports(
            segmentation,
            stage,
            ["tables", "report", *task.settings["export"]],
            pictures=task.settings["pictures"],
            prefix=prefix,
        )
        for message in measures.warnings if measures else ():
            warn(message)
    # All that shows bundles is now stale; the case, the maps and the tracks are not.
    stale = [name for name in record["outputs"] if name.startswith(f"{prefix}bundles")]
    kept = {name: case.parent / name for name in record["outputs"] if name not in stale}
    _write_record(task, stage, record, segmentation, warnings, kept)
    _publish(task, stage, stale)


def _write_record(
    task: Task,
    stage: Path,
    record: Record,
    segmentation: Segmentation,
    warnings: list[str],
    kept: dict[str, Path],
) -> None:
    files = kept | {file.relative_to(stage).as_posix(): file for file in sorted(stage.rglob("*"))}
    record = record | {
        "outputs": {name: file.stat().st_size for name, file in files.items() if file.is_file()},
        "warnings": list(dict.fromkeys([*segmentation.warnings, *warnings])),
        "rows": _rows(stage / task.path("bundles.csv").name, segmentation),
    }
    with (stage / task.path(RECORD).name).open("w") as stream:
        json.dump(record, stream, indent=1)
        stream.flush()
        os.fsync(stream.fileno())


def _rows(table: Path, segmentation: Segmentation) -> list[dict[str, Any]]:
    """Return the scan's table with numbers as numbers, and names as the user gave them."""
    names = {bundle.label: bundle.name for bundle in segmentation.bundles}
    with table.open(encoding="utf-8", newline="") as stream:
        return [
            {
                key: names.get(int(row["bundle"]), cell)
                if key == "name"
                else cell
                if key in ("candidate", "status")
                else _number(cell)
                for key, cell in row.items()
            }
            for row in csv.DictReader(stream)
        ]


def _number(cell: str) -> float | None:
    return None if not cell else int(cell) if cell.lstrip("-").isdigit() else float(cell)


def _replace_results(task: Task, stage: Path) -> None:
    if make_plan(task).corrected:
        raise InputError(f"{task.path(CASE)}: was corrected meanwhile, and is kept; run again")
    record = read_record(task)
    _publish(task, stage, list(record["outputs"]) if record else [])


def _publish(task: Task, stage: Path, earlier: list[str]) -> None:
    """The record goes first and returns last: results without one count as not made."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    folder, record = task.out / task.entry.folder, task.path(RECORD)
    files = sorted(filter(Path.is_file, stage.rglob("*")), key=lambda f: f.name == record.name)
    record.unlink(missing_ok=True)
    for name in earlier:
        if name.startswith(f"{task.entry.name}_") and ".." not in Path(name).parts:
            (folder / name).unlink(missing_ok=True)
    for file in files:
        place = folder / file.relative_to(stage)
        place.parent.mkdir(parents=True, exist_ok=True)
        file.replace(place)
