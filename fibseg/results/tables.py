"""The tables of one case."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fibseg.case import Segmentation
from fibseg.io.links import save_links
from fibseg.io.tables import write_table
from fibseg.results.exports import Export
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.measures import Measures

_TRACT_COLUMNS = (
    "code",
    "name",
    "status",
    "confidence",
    "label",
    "candidate",
    "fibers",
    "reason",
    "edited",
)
_PATH_COLUMNS = (
    *("path", "code", "name", "distance_mm", "possible_distance_mm", "depth_mm"),
    *("possible_depth_mm", "bundle", "candidate", "status", "length_mm"),
    *(f"{end}_{axis}_mm" for end in ("entry", "target") for axis in "xyz"),
)


def export_links(export: Export, folder: Path) -> None:
    save_links(export.case.links, folder / f"{export.prefix}links.csv")


def export_tables(export: Export, folder: Path) -> None:
    case, measures, prefix = export.case, export.measures, export.prefix
    labels = enumerate(case.labels.tolist())
    write_table(folder / f"{prefix}labels.csv", ("fiber", "bundle"), labels)
    rows = measures.rows()
    write_table(folder / f"{prefix}bundles.csv", list(rows[0]), (row.values() for row in rows))
    _write_profiles(measures, folder / f"{prefix}profiles.csv")
    if sought := tract_rows(case):
        write_table(folder / f"{prefix}tracts.csv", _TRACT_COLUMNS, sought)
    if case.paths:
        write_table(folder / f"{prefix}paths.csv", _PATH_COLUMNS, _path_rows(case))


def tract_rows(case: Segmentation) -> list[tuple[object, ...]]:
    """Return a row for each tract that was sought. A doubtful one has a candidate, and no name."""
    labels, rows = {bundle.id: bundle.label for bundle in case.bundles}, list[tuple[object, ...]]()
    for tract in (tract for tract in case.tracts if tract.status):
        name, candidate = ("", tract.name) if tract.status == DOUBTFUL else (tract.name, "")
        confidence = None if tract.confidence is None else round(tract.confidence, 3)
        verdict = tract.status, confidence, labels.get(tract.id)
        rows.append(
            (
                tract.code,
                name,
                *verdict,
                candidate,
                len(tract.fibers),
                tract.reason,
                int(tract.edited),
            )
        )
    return rows


def _path_rows(case: Segmentation) -> Iterator[tuple[object, ...]]:
    """A missing tract has a row without figures, so that nobody takes it for clear of the path."""
    for path in case.paths:
        where = path.length, *path.entry, *path.target
        for near in case.path_distances(path):
            bundle = near.bundle
            code = bundle.tract.code if bundle.tract else ""
            figures = near.distance, near.possible_distance, near.depth, near.possible_depth
            verdict = bundle.label, bundle.candidate, bundle.status
            yield path.name, code, bundle.name, *figures, *verdict, *where
        for tract in (tract for tract in case.tracts if not len(tract.fibers)):
            yield path.name, tract.code, tract.name, *[None] * 5, "", tract.status, *where


def _write_profiles(measures: Measures, path: Path) -> None:
    header = ["bundle", "name", "position", "x_mm", "y_mm", "z_mm"]
    header += [f"{name}_{figure}" for name in measures.maps for figure in ("mean", "sd")]
    rows = []
    for bundle in measures.bundles:
        if along := bundle.profile:
            values = [part[name] for name in measures.maps for part in (along.mean, along.sd)]
            for at, row in enumerate(np.column_stack([along.path, *values]).tolist()):
                last = (
                    int(along.counts[at]),
                    int(along.anchored),
                    bundle.candidate,
                    int(bundle.edited),
                )
                rows.append((bundle.label, bundle.name, at, *row, *last))
    write_table(path, [*header, "fibers", "anchored", "candidate", "edited"], rows)
