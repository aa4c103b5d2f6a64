"""A study's scans as their records show them, joined with the verdicts and the protocols."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.protocol import ScanProtocol
from fibseg.diffusion.quality import Quality
from fibseg.results.comparison import has_earlier_tracts
from fibseg.study.finding.entries import digest_of
from fibseg.study.running.overrides import OVERRIDABLE
from fibseg.study.running.plans import make_plan
from fibseg.study.running.records import Outcome, Record, ScanJob, read_record
from fibseg.study.verdicts import ACCEPTED, REJECTED, Verdicts, deciding, note_on
from fibseg.tracts.bundles import MISSING

Row = dict[str, Any]

_NO_RESULTS = "without results"


@dataclass(frozen=True)
class StudyScan:
    """``group`` numbers the protocols from 1, the commonest first; it is None for an unknown one.

    One that ``is_apart`` holds the tracts of an earlier release, and is not compared with the rest.
    The record is read anew for each use, so that memory does not hold all scans' rows.
    """

    job: ScanJob
    outcome: Outcome
    has_results: bool = False
    quality: Quality | None = None
    protocol: ScanProtocol | None = None
    group: int | None = None
    is_apart: bool = False

    @property
    def name(self) -> str:
        return self.job.entry.name

    def record(self) -> Record:
        if (record := read_record(self.job)) is None:
            raise InputError(
                "lost its results during the run",
                about=self.job.folder,
                way_out="run again",
                kind=Kind.FAILED,
            )
        return record

    def bundle_rows(self, verdicts: Verdicts) -> list[Row]:
        """Return its rows of the study's bundles.csv, with one for each tract that is missing."""
        record, entities = self.record(), self.job.entry.entities
        tracts = {tract["name"]: tract for tract in record["tracts"]}
        missing = [
            {"bundle": None, "name": name, "candidate": "", "status": MISSING, "fibers": 0}
            for name, tract in tracts.items()
            if not tract["fibers"]
        ]
        rows, whole_scan = [], seen(record["rows"])
        for row in (*record["rows"], *missing):
            tract = tracts.get(title := tract_name(row), {})
            scan = {"scan": self.name, "subject": entities["sub"], "session": entities.get("ses")}
            found = {"confidence": tract.get("confidence"), "code": tract.get("code")}
            judged = _judged(row, deciding(verdicts, self.name, title), whole_scan)
            judged["usable"] *= not self.is_apart
            note = {"note": note_on(verdicts, self.name, title)}
            rows.append(
                scan | {"corrected": int(record["corrected"])} | row | found | judged | note
            )
        return rows

    def cells(self) -> Row:
        """Return how it was acquired and corrected."""
        protocol, quality, dicom = self.protocol, self.quality, self.job.entry.dicom
        kinds = quality and dict.fromkeys(correction.kind for correction in quality.corrections)
        return {
            "visit": dicom and dicom.visit,
            "motion_mm": quality and quality.motion_mm,
            "snr": quality and quality.snr,
            "corrections": " ".join(kinds or ()),
            "protocol": self.group,
            "b_values": protocol and " ".join(map(str, protocol.b_values)),
            "directions": protocol and protocol.directions,
            "voxel_mm": protocol and "x".join(f"{edge:g}" for edge in protocol.voxel_mm),
        }

    def profiles(self) -> Iterator[tuple[int, list[dict[str, str]]]]:
        """Yield each bundle's label, and its rows of the scan's profiles.csv as text."""
        bundles: dict[str, list[dict[str, str]]] = {}
        with self.job.path("profiles.csv").open(encoding="utf-8", newline="") as stream:
            for row in csv.DictReader(stream):
                bundles.setdefault(row["bundle"], []).append(row)
        return ((int(label), rows) for label, rows in bundles.items())


def gather(jobs: Sequence[ScanJob], outcomes: Mapping[str, Outcome]) -> list[StudyScan]:
    """Take this run's scans as they ended, and the study's others as earlier runs left them."""
    scans, is_old = [], {}
    for job in jobs:
        outcome = outcomes.get(job.entry.name) or _earlier(job)
        record = None if outcome.status in ("failed", _NO_RESULTS) else read_record(job)
        stored = record["quality"] if record else None
        quality, protocol = stored and Quality(**stored), ScanProtocol.within(stored)
        scans.append(StudyScan(job, outcome, record is not None, quality, protocol))
        if record and (stored or record["atlas"]):
            is_old[job.entry.name] = has_earlier_tracts(record["release"])
    if not all(is_old.values()) and (old := [name for name in is_old if is_old[name]]):
        scans = [replace(scan, is_apart=scan.name in old) for scan in scans]
        warn(
            Kind.LEFT_OUT,
            f"the corrected cases of {', '.join(old)} hold the tracts of an earlier release, which "
            "differ from this one's, so their rows are not usable",
            way_out="move those cases away, and run again",
        )
    groups: list[list[StudyScan]] = []
    for scan in scans:
        if (protocol := scan.protocol) is not None:
            alike = (g for g in groups if all(protocol.is_like(o.protocol or protocol) for o in g))
            if (group := next(alike, None)) is None:
                groups.append(group := [])
            group.append(scan)
    groups.sort(key=len, reverse=True)
    if len(groups) > 1:
        listed = "; ".join(
            f"{n}: {g[0].protocol}, {len(g)} scan(s)" for n, g in enumerate(groups, 1)
        )
        warn(
            Kind.MISMATCH,
            f"the protocols differ, so only scans of the same one are compared ({listed})",
        )
    numbers = {scan.name: number for number, group in enumerate(groups, 1) for scan in group}
    return [replace(scan, group=numbers.get(scan.name)) for scan in scans]


def tract_name(row: Row) -> str:
    """Return the name that a row's tract has, or is a candidate for."""
    return "" if row["bundle"] == -1 else row["name"] or row["candidate"] or ""


def seen(rows: Sequence[Row]) -> str:
    """Sum up the tracts that a person saw, or else the loose bundles."""
    shown = [row for row in rows if tract_name(row)] or rows
    return "v" + digest_of(repr(sorted((r["fibers"], r.get("length_mm") or 0) for r in shown)))


def _judged(row: Row, verdict: dict[str, str] | None, whole_scan: str) -> Row:
    """A doubtful tract counts only once a person has accepted it as it now is."""
    word = verdict["verdict"] if verdict else ""
    is_own = bool(verdict and verdict["tract"])
    outdated = bool(verdict and verdict["seen"] not in ("", seen([row]) if is_own else whole_scan))
    is_sure = bool(row["name"]) or (word == ACCEPTED and is_own and not outdated)
    usable = bool(tract_name(row) and row["fibers"] and is_sure and word != REJECTED)
    return {
        "verdict": word,
        "verdict_outdated": int(outdated) if word else None,
        "usable": int(usable),
    }


def _earlier(job: ScanJob) -> Outcome:
    record = read_record(job)
    if not (record and "tracts" in record and job.path("profiles.csv").is_file()):
        return Outcome.of(job, _NO_RESULTS)
    if has_earlier_tracts(release := record["versions"]["fibseg"]):
        cause = f"its results are of fibseg {release}, whose tracts differ; run the study again"
        return Outcome.of(job, _NO_RESULTS, cause)
    try:
        plan = make_plan(job, ignoring=OVERRIDABLE)  # this run's are for its own subjects
    except InputError as error:
        return Outcome.of(job, _NO_RESULTS, str(error))
    if plan.lost:
        return Outcome.of(job, _NO_RESULTS, plan.reason)
    cause = plan.reason or plan.outdated
    notes = [f"it was not part of this run, and is out of date: {cause}"] if cause else []
    return Outcome.of(job, "from an earlier run", "", *notes, *record["warnings"])
