"""The figures of all tracts and bundles: tables, left against right, and profiles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fibseg._base.threads import spans, thread_map
from fibseg.case import UNSURE
from fibseg.results.columns import (
    RISK_COLORS,
    Column,
    asymmetry_text,
    distance_text,
    possible_text,
    risk_of,
)
from fibseg.results.report.distances import possible_label
from fibseg.results.report.document import Block, Heading, Label, Pictures, Row, Table, Text
from fibseg.results.report.entries import Entry
from fibseg.results.report.figures import profile_picture
from fibseg.results.report.subject import Subject
from fibseg.tracts.measures import BundleMeasures, Pair

_FIGURES_ACROSS = 6
_MOST_LOOSE, _MOST_LOOSE_AFTER_TRACTS = 40, 10
_MOST_PLOTS = 32
_ALL_MAPS_UP_TO = 3  # plotted tracts or pairs; more get the first map only


def measure_pages(subject: Subject) -> Iterator[Block]:
    if subject.tracts:
        yield Heading("All tracts")
        yield from _tables(subject, subject.tracts, are_tracts=True)
    if subject.loose:
        yield Heading("Loose bundles")
        bundles = sorted(subject.loose_bundles, key=lambda e: e.bundle.label if e.bundle else 0)
        most = _MOST_LOOSE_AFTER_TRACTS if subject.featured else _MOST_LOOSE
        outliers = [entry for entry in subject.loose if entry not in bundles]
        yield from _tables(subject, [*bundles[:most], *outliers], are_tracts=False)
        if discarded := len(subject.case.discarded):
            text = f"{discarded:,} of the outliers are near misses of tracts, or were taken out."
            yield Text(f"{text} They are not drawn.", style="note")
        if len(bundles) > most:
            yield Text(
                f"{len(bundles) - most:,} smaller ones are in bundles.csv only.", style="note"
            )
    voxel = "×".join(f"{size:.3g}" for size in subject.measures.grid.voxel_size)
    maps = (
        " Maps give the mean along all fibers. Where a map covers under 95% "
        "of a bundle’s length, the share that it covers stands instead."
    )
    yield Text(
        f"Length is the mean over the fibers. Volume counts the voxels of {voxel} mm that a fiber "
        f"crosses.{maps * bool(subject.measures.maps)}",
        style="note",
    )
    yield from _asymmetries(subject)
    yield from _against_controls(subject)
    yield from _profiles(subject)


def _tables(subject: Subject, entries: Sequence[Entry], *, are_tracts: bool) -> Iterator[Table]:
    """Yield as many tables as the maps need. The first also has each status and distance."""
    for span in spans(len(subject.columns), _FIGURES_ACROSS):
        columns, is_first = subject.columns[span], span.start == 0
        has_distance = is_first and bool(subject.measures.lesions)
        headings = (
            [("Tract", ""), ("Status", "")] if are_tracts else [("Bundle", ""), ("Label", "")]
        )
        headings = headings[: 1 + is_first] + [("Lesion", "least, mm")] * has_distance
        headings += [("", "possible")] * (has_distance and are_tracts)
        rows = []
        for entry in entries:
            bundle = entry.bundle
            second = entry.verdict if are_tracts or bundle is None else str(bundle.label)
            cells: list[Label | str] = [entry.label, second][: 1 + is_first]
            if has_distance:
                near = entry.nearest[1] if entry.nearest else None
                ink = RISK_COLORS.get(risk_of(near, subject.measures.margin), "")
                cells.append(Label(distance_text(near), ink=ink))
            if has_distance and are_tracts:
                near = entry.nearest_possible
                label = possible_label(near, subject.measures.margin)
                cells.append(label._replace(text=possible_text(near)) if label.ink else label)
            cells += [column.text(bundle, spread=False) if bundle else "–" for column in columns]
            rows.append(Row(cells, entry.reason if is_first else ""))
        yield Table(headings + _headings(columns), rows, 1 + (is_first and are_tracts))


def _asymmetries(subject: Subject) -> Iterator[Block]:
    if not (pairs := _pairs(subject)):
        return
    yield Heading("Left against right")
    compared = [column for column in subject.columns if column.key != "fibers"]
    for span in spans(len(compared), 2 * _FIGURES_ACROSS):
        columns, rows = compared[span], []
        for pair in pairs:
            values = {key: asymmetry_text(asymmetry) for key, _, _, asymmetry in pair.figures()}
            rows.append(Row([_pair_label(pair), *(values[column.key] for column in columns)]))
        yield Table([("Asymmetry", ""), *((column.title, "") for column in columns)], rows)
    yield Text(
        "Asymmetry is (left − right) / (left + right). A doubtful tract is in no pair. The number "
        "of fibers follows the seeding, not the patient, and is left out.",
        style="note",
    )


def _profiles(subject: Subject) -> Iterator[Block]:
    """Plot the tracts, or else the largest bundles."""
    maps = [column for column in subject.columns if column.map]
    entries = _plotted(subject) or subject.loose_bundles[:4]
    bundles = {e.bundle.label: e.bundle for e in entries if e.bundle and e.bundle.profile}
    groups: list[tuple[Label, list[BundleMeasures]]] = []
    for pair in _pairs(subject):
        if {pair.left.label, pair.right.label} <= bundles.keys():
            both = [bundles.pop(pair.left.label), bundles.pop(pair.right.label)]
            groups.append((_pair_label(pair), both))
    has_pairs = bool(groups)
    groups += [(Label(bundle.title, bundle.color), [bundle]) for bundle in bundles.values()]
    if not (maps and groups):
        return
    maps = maps[: 3 if len(groups) <= _ALL_MAPS_UP_TO else 1]
    plotted = [
        (group, column, [label, *[Label(column.heading)] * (len(maps) > 1)])
        for label, group in groups[:_MOST_PLOTS]
        for column in maps
    ]
    plots = thread_map(lambda each: profile_picture(*each), plotted)
    caption = "The mean and one standard deviation along each. "
    caption += "Left is solid, and right is dashed. " * has_pairs
    heading = "Profiles" if len(maps) > 1 else f"Profiles of {maps[0].heading}"
    yield Heading(heading + " along the largest bundles" * (not subject.featured))
    yield Pictures(
        plots, 3 if len(maps) > 1 else 4, caption + "profiles.csv has all, for every map."
    )


def _plotted(subject: Subject) -> list[Entry]:
    """Return a chosen plan, or else all tracts that have fibers."""
    return subject.featured if subject.is_plan_chosen else [e for e in subject.tracts if e.bundle]


def _pairs(subject: Subject) -> list[Pair]:
    """Return the pairs in the order of the tracts, and in the colours that the report gave them."""
    pairs = {pair.left.label: pair for pair in subject.measures.pairs}
    bundles = (entry.bundle for entry in subject.tracts if entry.bundle)
    return [replace(pairs[left.label], left=left) for left in bundles if left.label in pairs]


def _pair_label(pair: Pair) -> Label:
    sides = {"left": pair.left, "right": pair.right}
    doubts = ", ".join(f"{side} {b.status}" for side, b in sides.items() if b.status in UNSURE)
    return Label(pair.name + f" ({doubts})" * bool(doubts), pair.left.color)


def _against_controls(subject: Subject) -> Iterator[Block]:
    if (comparison := subject.comparison) is None:
        return
    maps = {column.map: column for column in subject.columns if column.map}
    plotted = {(bundle.label, name): (bundle, band) for bundle, name, band in comparison.marked}
    for bundle in (entry.bundle for entry in _plotted(subject) if entry.bundle):
        bands = ((name, comparison.band(bundle, name)) for name in maps)
        if first := next(((name, band) for name, band in bands if band), None):
            plotted.setdefault((bundle.label, first[0]), (bundle, first[1]))
    plots = []
    for (_, name), (bundle, band) in plotted.items():
        finding = maps[name].heading + f": {band.text}" * bool(band.stretches)
        title = [Label(bundle.title, bundle.color), Label(finding)]
        plots.append(profile_picture([bundle], maps[name], title, band=band))
    yield Heading("Against controls")
    yield Text(comparison.summary)
    if plots:
        caption = "The controls’ band is grey, and the stretches that leave it are red. "
        yield Pictures(plots, 4, caption + "Positions run from 0 at the left to 99 at the right.")
    if comparison.left_out:
        items = [f"{title}: {why}" for title, why in comparison.left_out.items()]
        yield Text(lead="Not compared", style="note", items=items)


def _headings(columns: Sequence[Column]) -> list[tuple[str, str]]:
    return [(column.title, column.unit) for column in columns]
