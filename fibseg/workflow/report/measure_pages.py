"""The figures of all tracts and bundles: tables, left against right, and profiles."""

from collections.abc import Iterator, Sequence

from fibseg._base.threads import spans
from fibseg.tracts.measures import BundleMeasures
from fibseg.workflow.columns import RISK_COLORS, Column, asymmetry_text, distance_text, risk_of
from fibseg.workflow.report.document import Block, Heading, Label, Pictures, Row, Table, Text
from fibseg.workflow.report.figures import profile_picture
from fibseg.workflow.report.risks import Entry
from fibseg.workflow.report.subject import Subject

_FIGURES_ACROSS = 6
_MOST_LOOSE, _MOST_LOOSE_AFTER_TRACTS = 40, 10
_MOST_PLOTS = 32
_ALL_MAPS_UP_TO = 3  # plotted tracts or pairs; more get the first map only


def measure_pages(subject: Subject) -> Iterator[Block]:
    if subject.tracts:
        yield Heading("All tracts")
        yield from _tables(subject, subject.tracts, are_tracts=True)
    yield from _against_controls(subject)
    yield from _asymmetries(subject)
    yield from _profiles(subject)
    if subject.loose:
        yield Heading("Unnamed bundles")
        bundles = sorted(subject.loose_bundles, key=lambda e: e.bundle.label if e.bundle else 0)
        most = _MOST_LOOSE_AFTER_TRACTS if subject.featured else _MOST_LOOSE
        outliers = [entry for entry in subject.loose if entry not in bundles]
        yield from _tables(subject, [*bundles[:most], *outliers], are_tracts=False)
        if len(bundles) > most:
            yield Text(
                f"{len(bundles) - most:,} smaller ones are in bundles.csv only.", style="note"
            )
    voxel = "×".join(f"{size:.3g}" for size in subject.measures.grid.voxel_size)
    maps = (
        " Maps give the mean ± standard deviation along all fibers. Where a map covers under 95% "
        "of a bundle’s length, the share that it covers stands instead."
    )
    yield Text(
        f"Length is the mean over the fibers. Volume counts the voxels of {voxel} mm that a fiber "
        f"crosses.{maps * bool(subject.measures.maps)}",
        style="note",
    )


def _tables(subject: Subject, entries: Sequence[Entry], *, are_tracts: bool) -> Iterator[Table]:
    """Yield as many tables as the maps need. The first also has each status and distance."""
    for span in spans(len(subject.columns), _FIGURES_ACROSS):
        columns, is_first = subject.columns[span], span.start == 0
        has_distance = is_first and bool(subject.measures.lesions)
        headings = (
            [("Tract", ""), ("Status", "")] if are_tracts else [("Bundle", ""), ("Label", "")]
        )
        headings = headings[: 1 + is_first] + [("Lesion", "least, mm")] * has_distance
        rows = []
        for entry in entries:
            bundle = entry.bundle
            second = entry.verdict if are_tracts or bundle is None else str(bundle.label)
            cells: list[Label | str] = [entry.label, second][: 1 + is_first]
            if has_distance:
                near = entry.nearest[1] if entry.nearest else None
                ink = RISK_COLORS.get(risk_of(near, subject.measures.margin), "")
                cells.append(Label(distance_text(near), ink=ink))
            cells += [column.text(bundle) if bundle else "–" for column in columns]
            rows.append(Row(cells, entry.reason if is_first else ""))
        yield Table(headings + _headings(columns), rows, 1 + (is_first and are_tracts))


def _asymmetries(subject: Subject) -> Iterator[Block]:
    if not (pairs := subject.measures.pairs):
        return
    yield Heading("Left against right")
    for span in spans(len(subject.columns), 2 * _FIGURES_ACROSS):
        columns, rows = subject.columns[span], []
        for pair in pairs:
            values = {key: asymmetry_text(asymmetry) for key, _, _, asymmetry in pair.figures()}
            doubts = [b.title for b in (pair.left, pair.right) if b.title != b.name]
            cells = [Label(pair.name, pair.left.color), *(values[column.key] for column in columns)]
            rows.append(Row(cells, "; ".join(doubts)))
        yield Table([("Asymmetry", ""), *((column.title, "") for column in columns)], rows)
    yield Text(
        "Asymmetry is (left − right) / (left + right). A doubtful tract is in no pair. Fiber "
        "counts and volumes depend on seeding and tracking; they do not count axons.",
        style="note",
    )


def _profiles(subject: Subject) -> Iterator[Block]:
    """Plot the featured tracts, or else the largest bundles."""
    maps = [column for column in subject.columns if column.map]
    entries = subject.featured or subject.loose_bundles[:4]
    bundles = {e.bundle.label: e.bundle for e in entries if e.bundle and e.bundle.profile}
    groups: list[list[BundleMeasures]] = []
    for pair in subject.measures.pairs:
        if {pair.left.label, pair.right.label} <= bundles.keys():
            groups.append([bundles.pop(pair.left.label), bundles.pop(pair.right.label)])
    has_pairs = bool(groups)
    groups += [[bundle] for bundle in bundles.values()]
    if not (maps and groups):
        return
    maps = maps[: 3 if len(groups) <= _ALL_MAPS_UP_TO else 1]
    plots = [profile_picture(group, column) for group in groups[:_MOST_PLOTS] for column in maps]
    caption = "The mean and one standard deviation along each. "
    caption += "Left is solid, and right is dashed. " * has_pairs
    yield Heading("Profiles" if subject.featured else "Profiles of the largest bundles")
    yield Pictures(
        plots, 3 if len(maps) > 1 else 4, caption + "profiles.csv has all, for every map."
    )


def _against_controls(subject: Subject) -> Iterator[Block]:
    if (comparison := subject.comparison) is None:
        return
    maps = {column.map: column for column in subject.columns if column.map}
    plotted = {(bundle.label, name): (bundle, band) for bundle, name, band in comparison.marked}
    for bundle in (entry.bundle for entry in subject.featured if entry.bundle):
        bands = ((name, comparison.band(bundle, name)) for name in maps)
        if first := next(((name, band) for name, band in bands if band), None):
            plotted.setdefault((bundle.label, first[0]), (bundle, first[1]))
    plots = [
        profile_picture([b], maps[name], band=band) for (_, name), (b, band) in plotted.items()
    ]
    yield Heading("Against controls")
    yield Text(comparison.summary)
    if plots:
        yield Pictures(plots, 4, "The controls’ band is grey, and the stretches that leave it red.")
    if comparison.left_out:
        items = [f"{title}: {why}" for title, why in comparison.left_out.items()]
        yield Text(lead="Not compared", style="note", items=items)


def _headings(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.title, column.unit) for column in columns]
