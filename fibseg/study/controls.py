"""Reading the controls from the results of a finished study."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.data.protocol import ScanProtocol
from fibseg.io.images import PathLike
from fibseg.io.participants import age_column, years_of
from fibseg.results.comparison import Control, ControlProfile, Controls, has_earlier_tracts
from fibseg.study import verdicts
from fibseg.tracts.bands import MIN_FIBERS
from fibseg.tracts.bundles import INTERRUPTED
from fibseg.tracts.positions import POSITIONS

_GROUP_COLUMNS = ("group", "diagnosis", "dx")
_HEALTHY = re.compile(r"(healthy[ _-]?)?controls?|healthy|ctr?l|con|hc|cn|nc", re.IGNORECASE)


def load_controls(folder: PathLike, where: str | None = None) -> Controls:
    """Read the results of `fibseg.batch`, without what was rejected there.

    ``where`` is ``COLUMN=VALUE`` of participants.tsv. Without it, the controls are those whom a
    column such as ``group`` calls so, or everyone if the study has no groups.
    """
    import pandas as pd  # slow to import

    folder = Path(folder).resolve()
    try:
        study = json.loads((folder / "provenance.json").read_bytes())
        _refuse_earlier_tracts([study["versions"]["fibseg"]], folder)
        table = pd.read_csv(folder / "profiles.csv", dtype=str, keep_default_na=False)
        ages = _ages(table, study["participants"])
        table, choice = _chosen(table, study["participants"], where, folder)
        scans = _controls(table, study["scans"], ages, folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            "holds no finished study",
            about=folder,
            way_out="give the output folder of fibseg batch, or run that again",
            kind=Kind.UNREADABLE,
        ) from error
    if not scans:
        _refuse_earlier_tracts(
            [study["scans"][name]["release"] for name in set(table["scan"])], folder
        )
        raise InputError(
            f"no scan{choice} has tracts that an atlas or example named",
            about=folder,
            way_out="run the study on the scans, with --tracts or --like",
        )
    return Controls(folder, tuple(scans), choice, ages)


def _refuse_earlier_tracts(releases: Iterable[str], folder: Path) -> None:
    if release := next(filter(has_earlier_tracts, releases), None):
        raise InputError(
            f"these controls were made by fibseg {release}, whose tracts differ from today's",
            about=folder,
            way_out="run the study again with fibseg batch, and move away its corrected cases",
            kind=Kind.MISMATCH,
        )


def _ages(table: Any, columns: list[str]) -> dict[str, float]:
    if (column := age_column(columns)) is None:
        return {}
    cells = table.groupby("scan")[column].first().items()
    return {scan: age for scan, cell in cells if (age := years_of(cell)) is not None}


def _chosen(table: Any, columns: list[str], where: str | None, folder: Path) -> tuple[Any, str]:
    if where is None:
        groups = [c for c in columns if c.lower() in _GROUP_COLUMNS and (table[c] != "").any()]
        if not groups:
            return table, ""
        column, values = groups[0], list(filter(_HEALTHY.fullmatch, table[groups[0]].unique()))
    else:
        column, _, value = (part.strip() for part in where.partition("="))
        if column not in columns:
            raise InputError(
                f"its participants have no column {column!r}",
                about=folder,
                way_out=f"give COLUMN=VALUE with one of: {', '.join(columns) or 'none'}",
            )
        values = [value] if (table[column] == value).any() else []
    if not values:
        present = table[column].unique()[:10]
        raise MissingFact(
            f"{column} is {' or '.join(present)} there",
            "Who are the controls in this study?",
            {f"Those with {column} {one}": {"where": f"{column}={one}"} for one in present},
            about=folder,
            way_out=f"say who the controls are with --controls-where {column}=VALUE",
        )
    return table[table[column].isin(values)], f" with {column} {' or '.join(values)}"


def _controls(
    table: Any, scans: Mapping[str, Any], ages: Mapping[str, float], folder: Path
) -> list[Control]:
    # The verdicts may be newer than the tables.
    judged = verdicts.join_verdicts(folder).rows
    table = table[(table["anchored"] == "1") & (table["status"] != INTERRUPTED)]
    maps = [column for column in table if column.endswith("_mean") and f"{column[:-4]}sd" in table]
    numbers = table[["fibers", "x_mm", "y_mm", "z_mm", *maps]].replace("", np.nan).to_numpy(float)
    numbers = np.where(numbers[:, :1] >= MIN_FIBERS, numbers, np.nan)
    facts = table[["scan", "subject", "name", "candidate", "usable"]].to_numpy()
    controls: dict[str, Control] = {}
    for rows in table.groupby(["scan", "bundle"], sort=False).indices.values():
        scan, subject, name, candidate, usable = facts[rows[0]]
        name, made = verdicts.plain_text(name or candidate), scans[scan]
        verdict = verdicts.deciding(judged, scan, name)
        rejected = verdict is not None and verdict["verdict"] == verdicts.REJECTED
        protocol = ScanProtocol.within(made["quality"])
        if usable != "1" or rejected or len(rows) != POSITIONS or protocol is None:
            continue
        if has_earlier_tracts(made["release"]):
            continue
        if scan not in controls:
            controls[scan] = Control(
                subject, protocol, made["like_controls"], made["atlas"], ages.get(scan), {}
            )
        means = {column[:-5]: numbers[rows, 4 + at] for at, column in enumerate(maps)}
        controls[scan].tracts[name] = ControlProfile(numbers[rows, 1:4], means)
    return list(controls.values())
