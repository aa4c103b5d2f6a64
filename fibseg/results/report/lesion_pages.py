"""A page for each tract that is planned or at risk, and one for the loose fibers at the lesion."""

from collections.abc import Iterator

import numpy as np

from fibseg.render.slicing import REACH_MM
from fibseg.results.report.distances import (
    MEANING_OF_LOOSE,
    lesion_name,
    lesion_table,
    remark,
    risk_table,
)
from fibseg.results.report.document import Block, Heading, Label, Pictures, Row, Table, Text, Title
from fibseg.results.report.entries import Entry, urgency
from fibseg.results.report.figures import profile_picture
from fibseg.results.report.subject import HAZE, STRIPES, Subject
from fibseg.tracts.bundles import DOUBTFUL

_NEAREST = 5  # loose bundles that get a row
_FIGURES = 7  # that fit in one row; “All tracts” has the rest


def tract_page(subject: Subject, entry: Entry) -> Iterator[Block]:
    assert entry.bundle is not None
    bundle, draw = entry.bundle, subject.illustrator
    near = entry.nearest[1] if entry.nearest else None
    yield Title(entry.numbered_label, _standing(subject, entry))
    if entry.doubt:
        advice = " Check it against the anatomy." * (entry.status == DOUBTFUL)
        yield Text(remark(entry) + advice, f"This tract is {entry.status}.", "alert")
    yield from [lesion_table(entry, subject.measures)] if near else []
    views, (point, where) = subject.views(entry), _focus(subject, entry)
    pictures = draw.slices(
        draw.painted([entry]),
        point,
        near=near,
        width=720 if views else 480,
        title=entry.doubt,
        extents=draw.extents([entry]),
    )
    caption = (
        f"Slices through {where}, with its fibers within {REACH_MM:g} mm of each slice. "
    ) * bool(pictures)
    if pictures or views:
        caption += f"{HAZE} " * bool(draw.extents([entry]))
        caption += f"{STRIPES} " * (entry.status == DOUBTFUL) + subject.sides()
        yield Pictures([*pictures, *views], 2 if views else 3, caption, subject.key([entry]))
    figures = [column.text(bundle) for column in subject.columns[:_FIGURES]]
    headings = [(column.title, column.unit) for column in subject.columns[:_FIGURES]]
    yield Table([("Status", ""), *headings], [Row([entry.verdict, *figures])])
    maps = [column for column in subject.columns if column.map][:2] if bundle.profile else []
    bands = [subject.comparison.band(bundle, c.map) if subject.comparison else None for c in maps]
    plots = []
    for column, band in zip(maps, bands, strict=True):
        title = [Label(f"{column.heading}: {band.text}" if band else column.heading)]
        plots.append(profile_picture([bundle], column, title, band=band, point=point, wide=True))
    if plots:
        shading = "the controls’ band" if any(bands) else "one standard deviation"
        caption = (
            f"The mean along the tract; shaded is {shading}. Dotted is where the slices cross."
        )
        yield Pictures(plots, 2, caption)


def _standing(subject: Subject, entry: Entry) -> str:
    if not entry.number:
        return "At risk, and not in the plan"
    return f"Tract {entry.number} of {len(subject.plan)} in the plan" + ", at risk" * bool(
        entry.risk
    )


def _focus(subject: Subject, entry: Entry) -> tuple[np.ndarray, str]:
    """Return the point that a tract's slices run through, and what it is."""
    assert entry.bundle is not None
    if entry.nearest:
        number, near = entry.nearest
        several = len(subject.measures.lesions) > 1
        lesion = lesion_name(subject.measures, number) if several else "the lesion"
        verb = "enters" if len(near.through) else "comes nearest to"
        return near.on_fiber, f"the ringed point, where the tract {verb} {lesion}"
    if nears := [nears[entry] for nears in subject.beside_paths.values() if entry in nears]:
        nearest = min(nears, key=lambda near: near.distance)
        return nearest.on_fiber, "the point where the tract comes nearest to the path"
    profile = entry.bundle.profile
    if profile is None:
        return subject.illustrator.middle, "the middle of the head"
    return profile.path[len(profile.path) // 2], "the middle of the tract"


def around_the_lesion(subject: Subject) -> Iterator[Block]:
    measures, draw, numbers = subject.measures, subject.illustrator, subject.unnamed_near
    yield Title(Label("Around the lesion"), f"Loose fibers within {subject.reach:g} mm")
    nearest = sorted((entry for entry in subject.loose if entry.nearest), key=urgency)
    near = [entry for entry in nearest if entry.distance <= subject.reach]
    views = subject.views("unnamed")
    painted, center = (
        draw.painted(subject.loose, numbers),
        (subject.lesion or measures.lesions[0]).center,
    )
    slices = draw.slices(painted, center, width=720 if views else 480, title="loose fibers")
    yield Text(
        f"Loose fibers within {subject.reach:g} mm of the lesion: {len(numbers):,}. "
        "They may belong to any tract, also to one that is listed as farther away."
    )
    if slices or views:
        caption = "Slices through the lesion’s centre. " * bool(slices)
        caption += f"Each bundle has its own colour, and outliers are grey. {subject.sides()}"
        yield Pictures([*slices, *views], 2 if views else 3, caption, subject.key())
    yield Heading("The nearest loose bundles")
    yield risk_table(nearest[:_NEAREST], measures, "Bundle")
    more = f"{len(near) - _NEAREST} more come that near; bundles.csv has them all. "
    yield Text(more * (len(near) > _NEAREST) + MEANING_OF_LOOSE, style="note")
