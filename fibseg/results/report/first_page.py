"""The surgeon's page: whose case it is, the plan, what is at risk, and what it all rests on."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from fibseg._base.notes import Kind, Note
from fibseg._base.paths import without_paths
from fibseg.case import UNSURE, Segmentation
from fibseg.data import maps
from fibseg.data.lesion_kinds import OEDEMA, TUMOUR
from fibseg.diffusion.quality import Quality
from fibseg.results.notes import one_for_each_cause
from fibseg.results.report.distances import (
    MEANING,
    lesion_facts,
    lesion_name,
    possible_label,
    remark,
    risk_table,
)
from fibseg.results.report.document import (
    Block,
    Facts,
    Heading,
    Label,
    Pictures,
    Row,
    Table,
    Text,
    Title,
)
from fibseg.results.report.entries import Entry, hazard_of
from fibseg.results.report.methods import caution, counted, tally
from fibseg.results.report.path_pages import path_summary
from fibseg.results.report.subject import HAZE, STRIPES, Subject
from fibseg.tracts.bundles import DOUBTFUL
from fibseg.tracts.lesion import RISKS, TOUCHES, risk_of, rounded_down

if TYPE_CHECKING:
    from fibseg.results.comparison import Comparison

_MOST_UNASKED_ROWS = 16  # of a plan that nobody chose, in a case without a lesion
_NO_RECORD = (
    "Susceptibility distortion remains, unless the scan was corrected before. Tracts can then lie "
    "several millimetres off the anatomy."
)


def title_of(case: Segmentation) -> str:
    return case.name or "Unnamed case"


def patient_of(case: Segmentation) -> str:
    """Return the patient's name, id and scan date, as far as the case may show them."""
    patient = {} if case.provenance.anonymous else case.provenance.patient or {}
    forms = {"name": "{}", "id": "ID {}", "date": "scanned {}"}
    return " · ".join(form.format(patient[key]) for key, form in forms.items() if patient.get(key))


def first_page(subject: Subject, troubles: Sequence[str]) -> Iterator[Block]:
    case = subject.case
    yield Title(Label(title_of(case)), "Fiber tract report")
    yield Facts(list(_heading_facts(case)))
    yield Text(caution(case), "For research only. This software is not a medical device.", "notice")
    yield from _pictures(subject)
    yield from (tables := list(_plan(subject)))
    yield from _risks(subject) if subject.measures.lesions or case.paths else _contents(subject)
    told = [*subject.risks, *(subject.plan if tables else ())]
    if unsure := list(_unsure([entry for entry in subject.tracts if entry not in told])):
        lead = "Other tracts" if told else "Tracts"
        yield Text(lead=f"{lead} that were not found for sure", style="alert", items=unsure)
    if subject.comparison is not None:
        yield _against_controls(subject.comparison)
    yield Heading("What the result rests on")
    yield Facts([(name, text) for name, text in _corrections(subject) if text])
    notes = one_for_each_cause([*case.warnings, *troubles], subject.measures)
    if warnings := _warnings(case, notes):
        yield Text(lead="Warnings", style="alert", items=warnings)


def _against_controls(comparison: "Comparison") -> Text:
    compared = counted(len({label for label, _ in comparison.bands}), "tract")
    marked = [
        f"{b.title}, {maps.title_of(name)}: {band.text}" for b, name, band in comparison.marked
    ]
    text = f"{compared} could be compared"
    text += f", and {len(comparison.left_out)} could not." if comparison.left_out else "."
    return Text(text + " No profile leaves the band." * (not marked), "Controls:", items=marked)


def _warnings(case: Segmentation, notes: Sequence[Note]) -> list[str]:
    """Return what the page has not said yet, as sentences, and the overridden checks first."""
    left = [without_paths(note) for note in notes if note.kind != Kind.TRACT_STATUS]
    if case.provenance.quality:  # it tells of motion, eddy currents and the scan's parts
        told = (Kind.MOTION, Kind.EDDY_CURRENTS)
        left = [note for note in left if note.kind not in told and "parts" not in note.facts]
    sentences = []
    for note in sorted(left, key=lambda note: note.kind != Kind.OVERRIDDEN):
        is_word = re.match(r"[a-z]+[ ,]", note)  # a file's name keeps its letters
        sentences.append(f"{note[0].upper() if is_word else note[:1]}{note[1:].rstrip('.')}.")
    return list(dict.fromkeys(sentences))


def _heading_facts(case: Segmentation) -> Iterator[tuple[str, str]]:
    known = case.provenance
    yield "Patient", patient_of(case) or ("anonymous" if known.anonymous else "not recorded")
    written = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
    yield "Written", f"{written} by {known.author}" if known.author else written
    if known.comment:
        yield "Comment", known.comment


def _pictures(subject: Subject) -> Iterator[Block]:
    shown, draw, lesion = subject.shown, subject.illustrator, subject.lesion
    views, point = subject.views("foremost"), lesion.center if lesion else draw.middle
    extents, numbered = subject.extents, subject.plan if _has_plan_table(subject) else ()
    sentences = ["The plan." if subject.featured else "All bundles, with the outliers in grey."]
    if not views:
        pictures = draw.slices(draw.painted(shown), point, numbered=numbered, extents=extents)
    elif subject.has_slice:
        painted = draw.painted(shown)
        axial = draw.slices(painted, point, width=720, axes=[2], numbered=numbered, extents=extents)
        pictures = [views[0], *axial]
    else:
        pictures = views
    if views and len(subject.foremost) < len(shown):
        sentences.append(f"The 3D view has only the first {len(subject.foremost)}.")
    if lesion and subject.has_slice:
        cut, lesions = "The slice runs" if views else "The slices run", subject.measures.lesions
        name = lesion_name(subject.measures, lesions.index(lesion))
        sentences.append(f"{cut} through the centre of {name if lesions[1:] else 'the lesion'}.")
    if extents:
        sentences.append(HAZE if len(extents) == len(shown) else f"{HAZE[:-1]} of the first few.")
    sentences += [STRIPES] * any(entry.status == DOUBTFUL for entry in shown)
    key = subject.key([entry for entry in subject.keyed if entry not in numbered])
    if pictures:
        yield Pictures(pictures, len(pictures), " ".join([*sentences, subject.sides()]), key)


def _has_plan_table(subject: Subject) -> bool:
    is_wanted = subject.is_plan_chosen or subject.measures.lesions or subject.case.paths
    return bool(subject.plan and (is_wanted or len(subject.plan) <= _MOST_UNASKED_ROWS))


def _plan(subject: Subject) -> Iterator[Block]:
    if not _has_plan_table(subject):
        return
    yield Heading("The plan" if subject.is_plan_chosen else "The plan, as fibseg proposes it")
    if subject.measures.lesions:
        yield risk_table(subject.plan, subject.measures)
        yield Text(MEANING, style="note")
        return
    columns, rows = subject.columns[1:4], []
    for entry in subject.plan:
        figures = (c.text(entry.bundle, spread=False) if entry.bundle else "–" for c in columns)
        rows.append(Row([entry.numbered_label, entry.verdict, *figures], remark(entry)))
    yield Table([("Tract", ""), ("Status", ""), *((c.title, c.unit) for c in columns)], rows, 2)


def _risks(subject: Subject) -> Iterator[Block]:
    case, measures, risks = subject.case, subject.measures, subject.risks
    for path in case.paths:
        yield Text(path_summary(subject, path), "Path:")
    within = f"within {subject.reach:g} mm of {hazard_of(case)}"
    if unplanned := [entry for entry in risks if not entry.number]:
        kinds = {lesion.kind for lesion in measures.lesions} - {OEDEMA}
        touched = TUMOUR if kinds == {TUMOUR} else "lesion"
        lead = "Also at risk, and not in the plan:"
        text = f"{within}. Least distance in mm, and in brackets the possible one."
        yield Text(text, lead, "alert", list(_risk_lines(unplanned, touched)))
    text = "No tract has a name, so none can be listed. "
    if subject.tracts:
        text = f"Of the case’s {counted(len(subject.tracts), 'tract')}, {len(risks) or 'none'} "
        text += f"{'are' if risks[1:] else 'is'} at risk, {within}; no others were measured. "
    if others := [entry for entry in subject.tracts if entry.nearest and not entry.risk]:
        entry = min(others, key=lambda entry: entry.possible)
        assert entry.nearest is not None
        possible = possible_label(entry.nearest_possible, measures.margin).text
        text += (
            f"The {'next' if risks else 'nearest'} is {entry.title}, "
            f"at {entry.distance:.1f} mm (possible: {possible}). "
        )
    if count := len(subject.unnamed_near):
        text += f"Loose fibers within {subject.reach:g} mm: {count:,}; see “Around the lesion”."
    yield Text(text.strip())


def _risk_lines(entries: Sequence[Entry], touched: str) -> Iterator[str]:
    """Those with one flag share a line. One whose figure may mislead has its own, and says why."""
    flagged: dict[str, list[str]] = {flag: [] for flag in (*RISKS, "")}
    for entry in entries:
        assert entry.risk is not None
        risk, near = entry.risk, entry.nearest[1] if entry.nearest else None
        flag, drawn, possible = risk_of(near, entry.margin), risk.drawn, risk.possible
        if near and flag:
            drawn, possible = rounded_down(near.distance), rounded_down(near.possible_distance)
        figures = f" {drawn:.1f} ({f'{possible:.1f}' if possible < np.inf else 'unknown'})"
        text = entry.title + figures * bool(entry.bundle)
        if min(risk.expected, risk.removed) < risk.drawn and (entry.status != DOUBTFUL or not flag):
            yield f"{text}. {remark(entry)}"
        else:
            flagged[flag].append(text)
    for flag, texts in flagged.items():
        if texts:
            heading = f"Touches the {touched}" if flag == TOUCHES else flag.capitalize() or "Near"
            yield f"{heading}: {'; '.join(texts)}."


def _contents(subject: Subject) -> Iterator[Block]:
    yield Heading("Contents of the case")
    sought = [entry for entry in subject.tracts if entry.status]
    named = sum(bool(entry.name and not entry.status) for entry in subject.tracts)
    parts = [f"{len(subject.case.fibers):,} fibers."]
    parts += [f"Tracts sought: {tally(sought)}."] * bool(sought)
    parts += [f"Tracts named by the user or the files: {named}."] * bool(named)
    parts += [f"Loose bundles: {len(subject.loose_bundles):,}.", "No lesion is marked."]
    yield Text(" ".join(parts))


def _unsure(entries: Sequence[Entry]) -> Iterator[str]:
    """Name every tract that is not sure. Those with one reason share a line."""
    for status in UNSURE:
        names: dict[str, list[str]] = {}
        for entry in (entry for entry in entries if entry.status == status):
            names.setdefault("" if status == DOUBTFUL else entry.reason, []).append(entry.name)
        for reason, group in names.items():
            yield f"{status.capitalize()}: {'; '.join(group)}. {reason}".strip()


def _corrections(subject: Subject) -> Iterator[tuple[str, str]]:
    case, measures = subject.case, subject.measures
    corrected, remaining = list[str](), [_NO_RECORD]
    if recorded := case.provenance.quality:
        quality = Quality.model_validate(recorded)
        yield "Scan quality", f"{quality.text}. {quality.limits}".strip()
        corrected, remaining = list(quality.corrected), list(quality.not_corrected)
    elif case.provenance.tracking is None:
        remaining.insert(0, "The fibers came from a file, so this is not known.")
    elif case.provenance.tracking.get("correct_motion"):
        corrected.append("Head motion.")
    yield "Scan corrections", " ".join(corrected) or ("None." if recorded else "")
    yield "Left in the scan", " ".join(remaining)
    yield (
        "Anatomy",
        " ".join(f"{maps.title_of(role)}: {how}." for role, how in case.alignments.items()),
    )
    bases = [b for r, b in zip(case.regions, case.region_bases, strict=True) if r.role == "lesion"]
    lesions = [
        f"{lesion_name(measures, number)}, {lesion_facts(lesion)}, {basis}."
        for number, (lesion, basis) in enumerate(zip(measures.lesions, bases, strict=True))
    ]
    margin = f" The safety margin is {measures.margin:g} mm." * bool(measures.margin and lesions)
    yield "Lesion", " ".join(lesions) + margin
    edited = [entry.name for entry in subject.tracts if entry.is_edited]
    yield "Edited tracts", "; ".join(edited) + "." * bool(edited)
    if any(entry.status for entry in subject.tracts):
        yield "Atlas", case.provenance.atlas
