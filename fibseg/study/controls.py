"""Reading the controls from the results of a finished study."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError, MissingFact
from fibseg._base.notes import Kind
from fibseg.data.protocol import ScanProtocol
from fibseg.io.images import PathLike
from fibseg.results.comparison import Control, ControlProfile, Controls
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
        table = pd.read_csv(folder / "profiles.csv", dtype=str, keep_default_na=False)
        table, choice = _chosen(table, study["participants"], where, folder)
        scans = _controls(table, study["scans"], folder)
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
        raise InputError(
            f"no scan{choice} has tracts that an atlas or example named",
            about=folder,
            way_out="run the study on the scans, with --tracts or --like",
        )
    return Controls(folder, tuple(scans), choice)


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


def _controls(table: Any, scans: Mapping[str, Any], folder: Path) -> list[Control]:
    # The verdicts may be newer than the tables.
    judged = verdicts.load_verdicts(verdicts.verdict_files(folder))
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
        if scan not in controls:
            controls[scan] = Control(subject, protocol, made["denoised"], made["atlas"], {})
        means = {column[:-5]: numbers[rows, 4 + at] for at, column in enumerate(maps)}
        controls[scan].tracts[name] = ControlProfile(numbers[rows, 1:4], means)
    return list(controls.values())
