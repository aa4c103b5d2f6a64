"""The study's page: each tract in all scans, and each scan's figures and warnings."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from fibseg.data.maps import MAP_KINDS
from fibseg.io.participants import ID
from fibseg.results.kinds import CASE
from fibseg.study.finding.entries import digest_of
from fibseg.study.running.digests import SKETCH_POINTS
from fibseg.study.running.overrides import as_flags
from fibseg.study.summary import outlying
from fibseg.study.summary.scans import StudyScan, seen, tract_name
from fibseg.study.summary.tables import StudyTables
from fibseg.study.verdicts import COLUMNS
from fibseg.tracts.bundles import DOUBTFUL, INTERRUPTED, MISSING
from fibseg.tracts.profiles import ends_of

_THUMBNAIL = (560, 280)
_SKETCH_BYTES = 30 * 2**20  # in all; a large study shows fewer fibers of each tract
_FEWEST_FIBERS = 40
_URGENCY = {MISSING: 3, INTERRUPTED: 2, DOUBTFUL: 1}


def write_page(
    path: Path,
    scans: Sequence[StudyScan],
    tables: StudyTables,
    provenance: Mapping[str, Any],
    warnings: Sequence[str],
) -> None:
    groups: dict[int | None, dict[str, dict[str, outlying.ScanFigure]]] = defaultdict(dict)
    for scan in (scan for scan in tables.scans if not scan.is_apart):
        record = scan.record()
        groups[scan.group][scan.name] = _overall(record) | outlying.of_named_bundles(record["rows"])
    far = {name: own for g in groups.values() for name, own in outlying.find_outlying(g).items()}
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["figure"] = _figure
    ordered = sorted(scans, key=lambda s: (s.outcome.status != "failed", not far.get(s.name)))
    page = environment.get_template("study.html").stream(
        provenance=provenance,
        counts=Counter(scan.outcome.status for scan in scans),
        all_compared=all(len(group) >= outlying.MIN_SCANS for group in groups.values()),
        min_scans=outlying.MIN_SCANS,
        warnings=warnings,
        data=_script_data(tables) | {"id": provenance["id"]},
        cards=(_card(scan, far.get(scan.name, [])) for scan in ordered),
    )
    page.dump(str(path), "utf-8", "backslashreplace")


def _overall(record: Mapping[str, Any]) -> dict[str, outlying.ScanFigure]:
    return outlying.whole_brain(record["rows"], record.get("discarded", 0))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _card(scan: StudyScan, far: list[outlying.Outlying]) -> dict[str, Any]:
    entry, redaction = scan.job.entry, scan.job.redaction
    record = scan.record() if scan.has_results else {}
    return {
        "name": scan.name,
        "status": scan.outcome.status,
        "message": scan.job.redacted(scan.outcome.message),
        "warnings": [scan.job.redacted(warning) for warning in scan.outcome.warnings],
        "source": redaction.path(entry.source),
        "report": record and _report(scan),
        "case": entry.result(CASE).as_posix(),
        "thumbnail": record and _thumbnail(scan.job.path("bundles.png")),
        "protocol": scan.protocol,
        "quality": scan.quality and scan.quality.text,
        "seen": record and seen(record["rows"]),
        "overrides": as_flags(record.get("overrides", {})),
        "figures": _overall(record) if record else {},
        "outlying": far,
        "tracts": Counter(tract["status"] or "named" for tract in record.get("tracts", ())),
    }


def _report(scan: StudyScan) -> str:
    return quote(scan.job.entry.result("report.html").as_posix())


def _thumbnail(path: Path) -> str | None:
    content = io.BytesIO()
    try:
        with Image.open(path) as picture:
            picture.thumbnail(_THUMBNAIL)
            picture.convert("RGB").save(content, "JPEG", quality=80)
    except OSError:
        return None
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def _script_data(tables: StudyTables) -> dict[str, Any]:
    scans, tracts = [], defaultdict(list)
    for number, scan in enumerate(tables.scans):
        record, profiles = scan.record(), dict(tables.profiles(scan))
        about = {"name": scan.name, "report": _report(scan), "seen": seen(record["rows"])}
        people = tables.participants.rows[scan.name]
        scans.append(about | {"protocol": scan.group or 0, "cells": people})
        entry, content = scan.job.entry, record["inputs"].get("source", {}).get("sha256")
        scans[-1] |= {
            "id": digest_of(f"{content}{entry.alone or entry.name}", 16),
            "subject": entry.subject,
            "isApart": scan.is_apart,
            "backdrops": record["backdrops"],
        }
        rows = {tract_name(row): row for row in scan.bundle_rows(tables.verdicts)}
        for tract in record["tracts"]:
            row = rows[tract["name"]]
            means = {
                name: np.array([cells.get(f"{name}_mean") or "nan" for cells in profile], "<f4")
                for name in tables.maps
                if (profile := profiles.get(row["bundle"]))
            }
            shown = {"scan": number, "seen": seen([row]), "figures": outlying.of_bundle(row)}
            sketch = _thinned(
                tract["sketch"], _SKETCH_BYTES // len(tables.scans) // len(record["tracts"])
            )
            tracts[tract["name"]].append(tract | shown | {"profiles": means, "sketch": sketch})
    protocols = {s.group or 0: str(s.protocol or "unknown protocol") for s in tables.scans[::-1]}
    ends = {name: ends_of(run) for name, run in tables.runs.items()}
    columns = tables.participants.columns
    return {
        "scans": scans,
        "tracts": [
            {"name": name, "ends": ends.get(name), "tiles": _ranked(tiles, tables.scans)}
            for name, tiles in tracts.items()
        ],
        "maps": [_axis_of(name) for name in tables.maps],
        "columns": [[number, name] for number, name in enumerate(columns) if name != ID],
        "protocols": sorted(protocols.items(), key=lambda item: item[0] or np.inf),
        "verdicts": list(tables.verdicts.values()),
        "verdictColumns": COLUMNS,
        "sketchPoints": SKETCH_POINTS,
    }


def _thinned(sketch: str, most_bytes: int) -> str:
    fibers = np.frombuffer(base64.b64decode(sketch), np.uint8).reshape(-1, 3 * SKETCH_POINTS)
    count = min(len(fibers), max(_FEWEST_FIBERS, most_bytes // (4 * SKETCH_POINTS)))
    chosen = np.linspace(0, len(fibers) - 1, count).astype(int)
    return base64.b64encode(fibers[chosen].tobytes()).decode()


def _axis_of(name: str) -> dict[str, Any]:
    kind = MAP_KINDS.get(name)
    heading = kind.title + f" ({kind.unit})" * bool(kind.unit) if kind else name
    return {"name": name, "heading": heading, "scale": kind.scale if kind else 1}


def _ranked(tiles: list[dict[str, Any]], scans: Sequence[StudyScan]) -> list[dict[str, Any]]:
    """Put one tract's tiles in order, the most unusual first. Only like is compared with like."""
    for group in {scans[tile["scan"]].group for tile in tiles}:
        alike = [tile for tile in tiles if scans[tile["scan"]].group == group and tile["fibers"]]
        alike = [tile for tile in alike if not scans[tile["scan"]].is_apart]
        figures = {str(number): tile["figures"] for number, tile in enumerate(alike)}
        for tile, own in zip(alike, outlying.deviations(figures).values(), strict=True):
            tile["oddities"] = [
                (d.score, f"{d.title} {_figure(d.value)}, usually {_figure(d.median)}") for d in own
            ]
        for key in ("fa", "md"):
            if measured := [tile for tile in alike if key in tile["profiles"]]:
                scores = outlying.profile_scores(np.array([t["profiles"][key] for t in measured]))
                for tile, score in zip(measured, scores.tolist(), strict=True):
                    tile["oddities"].append((score, f"an unusual stretch of {key.upper()}"))
    for tile in tiles:
        score, why = max(tile.pop("oddities", ()), default=(0, ""))
        is_odd = score > outlying.MAX_SCORE
        tile["rank"] = (
            _URGENCY.get(tile["status"], 0) > 1,
            is_odd,
            _URGENCY.get(tile["status"], 0),
            score,
        )
        tile["oddity"] = why if is_odd else ""
        tile["profiles"] = {
            k: base64.b64encode(v.tobytes()).decode() for k, v in tile["profiles"].items()
        }
        del tile["figures"]
    return sorted(tiles, key=lambda tile: tile.pop("rank"), reverse=True)
