"""The surgical paths: the views along each, and how near the tracts come."""

from collections.abc import Iterator, Sequence

import numpy as np

from fibseg.data.surgical_paths import SurgicalPath
from fibseg.results.report.distances import place_text
from fibseg.results.report.document import Block, Heading, Label, Pictures, Row, Table, Text, Title
from fibseg.results.report.entries import Entry
from fibseg.results.report.subject import HAZE, Subject
from fibseg.tracts.lesion import rounded_down
from fibseg.tracts.path_distances import PathDistance

_MOST_ROWS = 16
_APART_MM = 10.0  # the least between the two slices across a path
_MEANING = (
    "Distances run to the line from the entry to the target, and are rounded down; allow for the "
    "instrument’s own width. Depth runs from the entry. The possible distance is that of the "
    "tract’s possible extent. paths.csv has every tract."
)


def path_page(subject: Subject, paths: Sequence[SurgicalPath]) -> Iterator[Block]:
    """A path that has the page to itself gets larger pictures."""
    names = " and ".join(path.name for path in paths)
    yield Title(Label(names), "Surgical path" + "s" * (len(paths) > 1))
    for path in paths:
        yield from [Heading(path.name)] * (len(paths) > 1)
        yield Text(
            f"{path.length:.0f} mm from the entry at {place_text(path.entry)} to the target at "
            f"{place_text(path.target)}, in the scan’s RAS+ millimetres."
        )
        yield from _pictures(subject, path, is_alone=len(paths) == 1)
        yield from _table(subject, path, _MOST_ROWS // len(paths))
    yield Text(_MEANING, style="note")


def path_summary(subject: Subject, path: SurgicalPath) -> str:
    """Name the planned tract that comes nearest, and any other that comes nearer still."""
    nears = subject.beside_paths[path]
    firsts = [*list(nears)[:1], *[entry for entry in nears if entry in subject.plan][:1]]
    parts = [
        f"{entry.title} passes at {_mm(nears[entry].distance)} mm (possible: "
        f"{_mm(nears[entry].possible_distance)}), {nears[entry].depth:.0f} mm deep"
        for entry in dict.fromkeys(reversed(firsts))
    ]
    return f"{path.name}, {path.length:.0f} mm long" + "".join(f"; {p}" for p in parts) + "."


def _pictures(subject: Subject, path: SurgicalPath, *, is_alone: bool) -> Iterator[Pictures]:
    draw, nears, extents = subject.illustrator, subject.beside_paths[path], subject.extents
    nearest = next((nears[entry] for entry in nears if entry in subject.shown), None)
    deepest = max(path.length - _APART_MM, path.length / 2)
    depths = [min(nearest.depth, deepest) if nearest else deepest, path.length]
    slices = draw.path_slices(
        draw.painted(subject.shown), path, depths, width=720 if is_alone else 480, extents=extents
    )
    if pictures := [*subject.views(path), *slices]:
        caption = "One slice holds the path. The others lie across it, as seen from the entry. "
        caption = (caption + f"{HAZE} " * bool(extents)) * bool(slices)
        across = 2 if is_alone and len(pictures) == 4 else len(pictures)
        yield Pictures(pictures, across, caption.strip(), subject.key(subject.keyed))


def _table(subject: Subject, path: SurgicalPath, most: int) -> Iterator[Block]:
    """The planned tracts always have a row, and the others if they come near."""
    nears = subject.beside_paths[path]
    planned = [entry for entry in nears if entry in subject.plan][:_MOST_ROWS]
    others = [e for e in nears if e not in planned and _least(nears[e]) <= subject.reach]
    room = max(most - len(planned), 1)
    rows = [_row(entry, nears[entry]) for entry in nears if entry in (*planned, *others[:room])]
    headings = [("Least", "mm"), ("Depth", "mm"), ("Possible", "mm"), ("Depth", "mm")]
    yield Table([("Tract", ""), ("Status", ""), *headings], rows, 2)
    if more := others[room:]:
        names = "; ".join(entry.title for entry in more)
        yield Text(f"Also within {subject.reach:g} mm: {names}.", style="note")


def _row(entry: Entry, near: PathDistance) -> Row:
    depth = "–" if np.isnan(near.possible_depth) else f"{near.possible_depth:.0f}"
    figures = [_mm(near.distance), f"{near.depth:.0f}", _mm(near.possible_distance), depth]
    return Row([entry.numbered_label, entry.verdict, *figures])


def _least(near: PathDistance) -> float:
    return rounded_down(np.fmin(near.distance, near.possible_distance))


def _mm(distance: float) -> str:
    return "unknown" if np.isnan(distance) else f"{rounded_down(distance):.1f}"
