"""The files about the whole study: its table, its provenance and its page."""

import base64
import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg._base.progress import report
from fibseg.io.atomic import staged_file, staged_folder
from fibseg.io.checksums import checksum
from fibseg.io.tables import write_table
from fibseg.workflow.batch import outlying
from fibseg.workflow.batch.records import RECORD, Outcome, Record, Task, read_record, versions
from fibseg.workflow.batch.study import DESCRIPTION, is_own_output
from fibseg.workflow.kinds import CASE

PAGE = "index.html"

_NO_RESULTS = "without results"
_THUMBNAIL = (560, 280)
_LEADING = ("scan", "subject", "session", "corrected", "bundle", "name", "confidence")


def check_output(out: Path, study: Path) -> None:
    if out.resolve() == study.resolve() or (
        (out / DESCRIPTION).exists() and not is_own_output(out)
    ):
        raise InputError(f"{out}: holds another dataset; choose a folder for the results alone")


def describe_dataset(out: Path) -> None:
    """Mark the folder as a BIDS derivative, and so learn early whether it can be written."""
    description = {
        "Name": "fibseg",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "fibseg", "Version": __version__}],
    }
    with staged_file(out / DESCRIPTION) as scratch:
        scratch.write_text(json.dumps(description, indent=1))


def write_summary(
    study: Path,
    tasks: Sequence[Task],
    outcomes: Mapping[str, Outcome],
    settings: Mapping[str, Any],
    warnings: Sequence[str],
) -> None:
    """Summarise this run's scans, and the study's others as earlier runs left them."""
    report("Summarising the study")
    listed = [(task, outcomes.get(task.entry.name) or _earlier(task)) for task in tasks]
    # Records are read anew for each use, so that memory does not hold all scans' rows.
    good = [task for task, outcome in listed if outcome.status not in ("failed", _NO_RESULTS)]
    columns, overall, figures, inputs = dict.fromkeys(_LEADING), {}, {}, {}
    for task, record in _records(good):
        name = task.entry.name
        columns |= dict.fromkeys(record["rows"][0])
        overall[name] = outlying.whole_brain(record["rows"])
        figures[name] = overall[name] | outlying.of_named_bundles(record["rows"])
        inputs[name] = {"inputs": record["inputs"], "record": task.entry.result(RECORD).as_posix()}
    provenance = {
        "study": str(study),
        "written": datetime.now().astimezone().isoformat(timespec="seconds"),
        "settings": settings,
        "versions": versions(),
        "scans": {
            o.name: {"status": o.status, "message": o.message} | inputs.get(o.name, {})
            for _, o in listed
        },
    }
    with staged_folder(tasks[0].out) as scratch:
        rows = (row for task, record in _records(good) for row in _rows(task, record))
        write_table(scratch / "bundles.csv", list(columns), (map(r.get, columns) for r in rows))
        (scratch / RECORD).write_text(json.dumps(provenance, indent=1))
        far = outlying.find_outlying(figures)
        environment = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
        )
        environment.filters["figure"] = lambda x: f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
        listed.sort(key=lambda scan: (scan[1].status != "failed", not far.get(scan[1].name)))
        page = environment.get_template("study.html").stream(
            title=study.name,
            provenance=provenance,
            counts=Counter(outcome.status for _, outcome in listed),
            compared=len(figures) >= outlying.MIN_SCANS,
            min_scans=outlying.MIN_SCANS,
            warnings=warnings,
            cards=(_card(task, outcome, overall, far) for task, outcome in listed),
        )
        page.dump(str(scratch / PAGE), "utf-8", "backslashreplace")


def _earlier(task: Task) -> Outcome:
    record, case = read_record(task), task.path(CASE)
    if record is None or not case.is_file():
        return Outcome.of(task, _NO_RESULTS)
    notes = []
    if record["settings"] != task.settings:
        notes.append("it was not part of this run, and was made with other settings")
    if checksum(case) != record["case_sha256"]:
        notes.append("it was not part of this run, so its figures lack the latest corrections")
    return Outcome.of(task, "from an earlier run", "", *notes, *record["warnings"])


def _records(tasks: Sequence[Task]) -> Iterator[tuple[Task, Record]]:
    return ((task, record) for task in tasks if (record := read_record(task)))


def _rows(task: Task, record: Record) -> Iterator[dict[str, Any]]:
    entities = task.entry.entities
    scan = {
        "scan": task.entry.name,
        "subject": entities["sub"],
        "session": entities.get("ses"),
        "corrected": int(record["corrected"]),
    }
    matches = {match["name"]: match for match in record.get("matches", ())}
    for row in record["rows"]:
        match = matches.pop(row["name"], None) if row["bundle"] >= 0 else None
        # The confidence is of the bundle as it was found.
        confidence = match["confidence"] if match and match["fibers"] == row["fibers"] else None
        yield scan | row | {"confidence": confidence}
    for name, match in matches.items():
        if not match["fibers"]:
            yield scan | {"name": name, "confidence": match["confidence"], "fibers": 0}


def _card(
    task: Task, outcome: Outcome, overall: Mapping[str, Any], far: Mapping[str, Any]
) -> dict[str, Any]:
    record = read_record(task) if outcome.name in overall else None
    rows = _rows(task, record) if record else ()
    return {
        "outcome": outcome,
        "report": record and quote(task.entry.result("report.html").as_posix()),
        "case": task.entry.result(CASE).as_posix(),
        "thumbnail": record and _thumbnail(task.path("bundles.png")),
        "figures": overall.get(outcome.name, {}),
        "outlying": far.get(outcome.name, []),
        "matches": [row for row in rows if row["confidence"] is not None],
    }


def _thumbnail(path: Path) -> str | None:
    content = io.BytesIO()
    try:
        with Image.open(path) as picture:
            picture.thumbnail(_THUMBNAIL)
            picture.convert("RGB").save(content, "JPEG", quality=80)
    except OSError:
        return None
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
