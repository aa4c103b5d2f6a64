"""A page for each tract at risk, and one for the loose fibers around the lesion."""

from collections.abc import Iterator

from fibseg.render.slicing import REACH_MM
from fibseg.results.report.distances import MEANING_OF_LOOSE, lesion_table, remark, risk_table
from fibseg.results.report.document import Block, Heading, Label, Pictures, Row, Table, Text, Title
from fibseg.results.report.figures import profile_picture
from fibseg.results.report.risks import Entry, urgency
from fibseg.results.report.subject import HAZE, STRIPES, Subject
from fibseg.tracts.bundles import DOUBTFUL

_NEAREST = 5  # loose bundles that get a row
_FIGURES = 7  # that fit in one row; “All tracts” has the rest


def tract_page(subject: Subject, entry: Entry) -> Iterator[Block]:
    assert entry.bundle is not None and entry.nearest is not None
    bundle, near, draw = entry.bundle, entry.nearest[1], subject.illustrator
    yield Title(
        entry.label, f"Tract at risk {subject.risks.index(entry) + 1} of {len(subject.risks)}"
    )
    if entry.doubt:
        advice = " Check it against the anatomy." * (entry.status == DOUBTFUL)
        yield Text(remark(entry) + advice, f"This tract is {entry.status}.", "alert")
    yield lesion_table(entry, subject.measures)
    views = subject.views(entry)
    pictures = draw.slices(
        draw.painted([entry]),
        near.on_fiber,
        near=near,
        width=720 if views else 480,
        title=entry.doubt,
        extents=draw.extents([entry]),
    )
    verb = "enters" if len(near.through) else "comes nearest to"
    caption = (
        f"Slices through the ringed point, where the tract {verb} the lesion, "
        f"with its fibers within {REACH_MM:g} mm of each slice. "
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
        plots.append(
            profile_picture([bundle], column, title, band=band, point=near.on_fiber, wide=True)
        )
    if plots:
        shading = "the controls’ band" if any(bands) else "one standard deviation"
        caption = f"The mean along the tract; shaded is {shading}. Dotted is the nearest point."
        yield Pictures(plots, 2, caption)


def around_the_lesion(subject: Subject) -> Iterator[Block]:
    measures, draw, numbers = subject.measures, subject.illustrator, subject.unnamed_near
    yield Title(Label("Around the lesion"), f"Loose fibers within {subject.reach:g} mm")
    nearest = sorted((entry for entry in subject.loose if entry.nearest), key=urgency)
    near = [entry for entry in nearest if entry.distance <= subject.reach]
    views = subject.views("unnamed")
    painted, center = draw.painted(subject.loose, numbers), measures.lesions[0].center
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
