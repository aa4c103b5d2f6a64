"""The tables of a whole study."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fibseg.data.maps import MAP_KINDS
from fibseg.io.participants import ID
from fibseg.io.tables import write_table
from fibseg.study.finding.participants import Participants
from fibseg.study.study_folder import AFQ_NODES, AFQ_SUBJECTS, BUNDLES, PROFILES
from fibseg.study.summary.scans import StudyScan, tract_name
from fibseg.study.verdicts import Verdicts, plain_text

ProfileRows = list[dict[str, str]]

_SCAN = ("scan", "subject", "session")
_LEADING = (*_SCAN, "corrected", "bundle", "name", "confidence")
_JUDGED = ("code", "status", "verdict", "verdict_outdated", "usable")
_PROTOCOL = ("protocol", "b_values", "directions", "voxel_mm")
_QUALITY = ("motion_mm", "snr", "corrections")
_PLACE = ("bundle", "position", "x_mm", "y_mm", "z_mm")


class StudyTables:
    """``people`` has the columns of participants.tsv, as the tables call them."""

    def __init__(
        self, scans: Sequence[StudyScan], participants: Participants, verdicts: Verdicts
    ) -> None:
        self.scans = [scan for scan in scans if scan.has_results]
        self.participants, self.verdicts = participants, verdicts
        self._bundle_columns = dict.fromkeys(_LEADING)
        self._profile_columns = dict.fromkeys((*_SCAN, "name", *_PLACE))
        runs: dict[str, list[tuple[bool, np.ndarray]]] = defaultdict(list)
        for scan in self.scans:
            rows = scan.record()["rows"]
            self._bundle_columns |= dict.fromkeys(rows[0])
            for label, profile in scan.profiles():
                self._profile_columns |= dict.fromkeys(profile[0])
                if name := tract_name(rows[label]):
                    runs[name].append((profile[0]["anchored"] == "1", _run(profile)))
        # The way that each tract runs: the atlas's if any scan has it, and else the first scan's.
        self.runs = {name: max(own, key=lambda run: run[0])[1] for name, own in runs.items()}
        ours = {
            *self._bundle_columns,
            *self._profile_columns,
            *_JUDGED,
            *_PROTOCOL,
            *_QUALITY,
            "note",
        }
        self._visit = ["visit"] * any(scan.cells()["visit"] for scan in self.scans)
        self.people = [
            f"participant_{c}" if c in (*ours, *self._visit) else c for c in participants.columns
        ]
        self.maps = [c.removesuffix("_mean") for c in self._profile_columns if c.endswith("_mean")]

    def profiles(self, scan: StudyScan) -> Iterator[tuple[int, ProfileRows]]:
        """Yield a scan's profiles. One that a person made is turned to run as the others do."""
        rows = scan.record()["rows"]
        for label, profile in scan.profiles():
            run = self.runs.get(tract_name(rows[label]))
            if run is not None and profile[0]["anchored"] != "1" and _run(profile) @ run < 0:
                profile = [row | {"position": str(at)} for at, row in enumerate(profile[::-1])]
            yield label, profile

    def write(self, folder: Path, *, afq: bool) -> None:
        last = [*_JUDGED, *_PROTOCOL, *_QUALITY, *self._visit, *self.people]
        columns = list(dict.fromkeys([*self._bundle_columns, *_JUDGED, "note", *last]))
        rows = (
            map((row | about).get, columns)
            for scan, about in zip(self.scans, map(self._about, self.scans), strict=True)
            for row in scan.bundle_rows(self.verdicts)
        )
        write_table(folder / BUNDLES, columns, rows)
        self._write_profiles(folder, ["corrected", *last])
        if afq:
            self._write_afq(folder)

    def _about(self, scan: StudyScan) -> dict[str, object]:
        cells = self.participants.rows[scan.name]
        return scan.cells() | dict(zip(self.people, cells, strict=True))

    def _write_profiles(self, folder: Path, last: list[str]) -> None:
        """Join two tables as text, which is already safe: formatting each cell would be slow."""
        own = list(self._profile_columns)[len(_SCAN) :]
        with (
            (folder / BUNDLES).open(encoding="utf-8", newline="") as source,
            (folder / PROFILES).open("w", encoding="utf-8", newline="") as stream,
        ):
            header, *bundles = csv.reader(source)
            at = {plain_text(column): number for number, column in enumerate(header)}
            first, after = ([at[plain_text(c)] for c in columns] for columns in (_SCAN, last))
            by_label = {(row[at["scan"]], row[at["bundle"]]): row for row in bundles}
            writer = csv.writer(stream, lineterminator="\n")
            writer.writerow([*_SCAN, *own, *(header[n] for n in after)])
            for scan in self.scans:
                for label, profile in self.profiles(scan):
                    bundle = by_label[scan.name, str(label)]
                    head, tail = [bundle[n] for n in first], [bundle[n] for n in after]
                    writer.writerows([*head, *map(row.get, own), *tail] for row in profile)

    def _write_afq(self, folder: Path) -> None:
        """AFQ-Insight takes every other column of nodes.csv for a measure, so it has none."""
        # pyAFQ's plots take a tract's side from its last letter, which a code has.
        tracts = (tract for scan in self.scans for tract in scan.record()["tracts"])
        codes = {tract["name"]: tract["code"] for tract in tracts if tract["code"]}
        has_sessions = any("_" in scan.name for scan in self.scans)
        keys = {name: pair[: 1 + has_sessions] for name, pair in _afq_keys(self.scans).items()}

        def nodes() -> Iterator[list[object]]:
            for scan in self.scans:
                rows = scan.bundle_rows(self.verdicts)
                for label, profile in self.profiles(scan):
                    for row in profile if rows[label]["usable"] else ():
                        name = tract_name(rows[label])
                        place = *keys[scan.name], codes.get(name, name)
                        yield [*place, row["position"], *(row.get(f"{m}_mean") for m in self.maps)]

        measures = [f"dti_{name}" if name in MAP_KINDS else name for name in self.maps]
        header = ["subjectID", *["sessionID"] * has_sessions, "tractID", "nodeID", *measures]
        write_table(folder / AFQ_NODES, header, nodes())
        subjects = {
            keys[s.name][0]: self._about(s)
            for s in sorted(self.scans, key=lambda s: s.cells()["visit"] or 0)[::-1]
        }
        columns = [c for c in (*self.people, *_PROTOCOL, *_QUALITY, *self._visit) if c != ID]
        rows = [[name, *map(subjects[name].get, columns)] for name in sorted(subjects)]
        if has_sessions:
            # With concat_subject_session, AFQ-Insight looks a scan up under its two keys in one.
            rows = [[*row, ""] for row in rows] + [
                ["".join(keys[scan.name]), *map(self._about(scan).get, columns), scan.name]
                for scan in self.scans
            ]
        write_table(folder / AFQ_SUBJECTS, ["subjectID", *columns, *["scan"] * has_sessions], rows)


def _afq_keys(scans: Sequence[StudyScan]) -> dict[str, tuple[str, str]]:
    """Return each scan's subject and session."""
    keys = {
        scan.name: (scan.job.entry.subject, scan.name.partition("_")[2] or "unknown")
        for scan in scans
    }
    short = {name: (subject, rest.removeprefix("ses-")) for name, (subject, rest) in keys.items()}
    subjects, joined = {subject for subject, _ in keys.values()}, set(map("".join, short.values()))
    # Session 1 of sub-1 must not pass for sub-11.
    return short if len(joined - subjects) == len(scans) else keys


def _run(profile: ProfileRows) -> np.ndarray:
    """Return the way from a profile's first place to its last."""
    places = [[row[axis] for axis in ("x_mm", "y_mm", "z_mm")] for row in profile if row["x_mm"]]
    first, last = np.array([places[0], places[-1]], float) if places else np.zeros((2, 3))
    return last - first
