"""Writing the files about the whole study: its tables, its provenance and its page."""

import json
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from fibseg._base.errors import collect_warnings, warn
from fibseg._base.notes import Kind, Note
from fibseg._base.progress import report
from fibseg.study.finding.participants import Participants
from fibseg.study.redaction import Redaction
from fibseg.study.running.records import RECORD, versions
from fibseg.study.study_folder import PAGE, PROVENANCE, last_provenance, study_output
from fibseg.study.summary.page import write_page
from fibseg.study.summary.scans import StudyScan
from fibseg.study.summary.tables import StudyTables
from fibseg.study.verdicts import VERDICTS, JoinedVerdicts, Verdicts

_OF_THE_RECORD = ("inputs", "overrides", "quality", "like_controls", "atlas", "release")


def write_summary(
    scans: Sequence[StudyScan],
    participants: Participants,
    verdicts: JoinedVerdicts,
    settings: Mapping[str, Any],
    warnings: Sequence[Note],
) -> None:
    report("Summarising the study")
    jobs = [scan.job for scan in scans]
    study, out = jobs[0].study, jobs[0].out
    # A DICOM folder that was left out may be the only one, and is named in a warning.
    has_dicom = any(job.entry.dicom for job in jobs) or any(
        note.facts.get("is_dicom") for note in warnings
    )
    redaction = Redaction(study, out, settings["anonymous"] and has_dicom)
    tables = StudyTables(scans, participants, verdicts.rows)
    with collect_warnings() as later:
        _warn_of_idle_verdicts(scans, tables.verdicts)
    provenance = {
        # A browser keeps unsaved verdicts under it, so no other study at this place gets them.
        "id": last_provenance(out).get("id") or secrets.token_hex(8),
        "study": None if settings["anonymous"] else study.name,
        "written": datetime.now().astimezone().isoformat(timespec="seconds"),
        "settings": settings,
        "versions": versions(),
        "participants": tables.people,
        "verdict_files": sorted(verdicts.files.values()),
        "scans": {scan.name: _provenance_of(scan) for scan in scans},
    }
    with study_output(out) as output:
        output.inputs += [
            out / VERDICTS,
            *verdicts.files,
            *filter(None, [participants.file, jobs[0].example]),
        ]
        for job in jobs:  # a scan's record is as private as all that it was made from
            output.inputs += [job.entry.source, job.path(RECORD), *job.files.values()]
        tables.write(output.scratch, afq="afq" in settings["export"])
        (output.scratch / PROVENANCE).write_text(json.dumps(provenance, indent=1))
        told = [redaction.text(warning) for warning in (*warnings, *later)]
        write_page(output.scratch / PAGE, scans, tables, provenance, told)


def _warn_of_idle_verdicts(scans: Sequence[StudyScan], verdicts: Verdicts) -> None:
    """A mistyped name would leave a rejected tract in the tables without a word."""
    idle = set(verdicts) - {(scan.name, "") for scan in scans}
    for scan in scans:
        own = {key for key in idle if key[0] == scan.name}
        if own and scan.has_results:
            own &= {(scan.name, tract["name"]) for tract in scan.record()["tracts"]}
        idle -= own
    if idle := {key for key in idle if verdicts[key]["verdict"]}:
        warn(
            Kind.IGNORED,
            f"{len(idle)} verdict(s) name no scan or tract of this study, and do nothing, such as "
            f"{' '.join(min(idle)).strip()!r}",
            way_out="write the names as the page shows them",
        )


def _provenance_of(scan: StudyScan) -> dict[str, Any]:
    told = {"status": scan.outcome.status, "message": scan.job.redacted(scan.outcome.message)}
    if not scan.has_results:
        return told
    record, place = scan.record(), scan.job.entry.result(RECORD).as_posix()
    return told | {key: record[key] for key in _OF_THE_RECORD} | {"record": place}
