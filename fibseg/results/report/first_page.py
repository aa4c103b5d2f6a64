"""The surgeon's page: whose case it is, what is at risk, and what the result rests on."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from fibseg._base.notes import Kind, Note
from fibseg._base.paths import without_paths
from fibseg.case import Segmentation
from fibseg.data import maps
from fibseg.diffusion.quality import Quality
from fibseg.results.columns import distance_text
from fibseg.results.notes import one_for_each_cause
from fibseg.results.report.distances import MEANING, lesion_name, possible_label, risk_table
from fibseg.results.report.document import Block, Facts, Heading, Label, Pictures, Text, Title
from fibseg.results.report.methods import caution, counted, tally
from fibseg.results.report.risks import UNSURE, Entry
from fibseg.results.report.subject import HAZE, STRIPES, Subject
from fibseg.tracts.bundles import DOUBTFUL

if TYPE_CHECKING:
    from fibseg.results.comparison import Comparison

_MOST_IN_KEY = 16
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
    yield from _risks(subject) if subject.measures.lesions else _contents(subject)
    if unsure := list(_unsure([entry for entry in subject.tracts if entry not in subject.risks])):
        lead = "Other tracts" if subject.risks else "Tracts"
        yield Text(lead=f"{lead} that were not found for sure", style="alert", items=unsure)
    if subject.comparison is not None:
        yield _against_controls(subject.comparison)
    yield Heading("What was and was not corrected")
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
    shown, draw, lesions = subject.shown, subject.illustrator, subject.measures.lesions
    views, point = subject.views("foremost"), lesions[0].center if lesions else draw.middle
    sentences, extents = [], subject.foremost_extents
    if not subject.featured:
        sentences.append("All bundles, with the outliers in grey.")
    elif all(entry in subject.risks for entry in shown):
        sentences.append("The tracts at risk, as in the table.")
    elif len(shown) > _MOST_IN_KEY:
        sentences.append(f"{len(shown)} tracts.")
    if not views:
        pictures = draw.slices(draw.painted(shown), point, numbered=subject.risks, extents=extents)
    elif subject.has_slice:
        painted, risks = draw.painted(shown), subject.risks
        axial = draw.slices(painted, point, width=720, axes=[2], numbered=risks, extents=extents)
        pictures = [views[0], *axial]
    else:
        pictures = views
    if views and len(subject.foremost) < len(shown):
        sentences.append(f"The 3D view has only the first {len(subject.foremost)}.")
    if subject.has_slice:
        cut = "The slice runs" if views else "The slices run"
        lesion = lesion_name(subject.measures, 0) if len(lesions) > 1 else "the lesion"
        sentences.append(f"{cut} through the centre of {lesion}.")
    if extents:
        sentences.append(HAZE if len(extents) == len(shown) else f"{HAZE[:-1]} of the first few.")
    sentences += [STRIPES] * any(entry.status == DOUBTFUL for entry in shown)
    keyed = shown if len(shown) <= _MOST_IN_KEY else [entry for entry in shown if entry.doubt]
    key = subject.key([e for e in keyed if e in subject.tracts and e not in subject.risks])
    if pictures:
        yield Pictures(pictures, len(pictures), " ".join([*sentences, subject.sides()]), key)


def _risks(subject: Subject) -> Iterator[Block]:
    measures, risks = subject.measures, subject.risks
    yield Heading(f"Tracts at risk: within {subject.reach:g} mm of the lesion")
    if risks:
        yield risk_table(risks, measures, numbered=True)
    others = [entry for entry in subject.tracts if entry.nearest and entry not in risks]
    text = "No tract has a name, so none can be listed. "
    if subject.featured:
        text = f"Only the case's {counted(len(subject.tracts), 'tract')} can be listed here. "
    if others:
        entry = min(others, key=lambda entry: entry.possible)
        assert entry.nearest is not None
        possible = possible_label(entry.nearest_possible, measures.margin).text
        text += (
            f"{'The next' if risks else 'None was found so near. The nearest'} is "
            f"{entry.title}, at {distance_text(entry.nearest[1])} mm (possible: {possible}). "
        )
    if count := len(subject.unnamed_near):
        text += f"Loose fibers within {subject.reach:g} mm: {count:,}; see “Around the lesion”."
    yield from [Text(text.strip())] if text else []
    yield from [Text(MEANING, style="note")] if risks else []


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
    yield "Corrected", " ".join(corrected) or ("Nothing." if recorded else "")
    yield "Not corrected", " ".join(remaining)
    yield (
        "Anatomy",
        " ".join(f"{maps.title_of(role)}: {how}." for role, how in case.alignments.items()),
    )
    bases = [b for r, b in zip(case.regions, case.region_bases, strict=True) if r.role == "lesion"]
    lesions = [
        f"{lesion_name(measures, number)}, {lesion.volume_mm3 / 1000:.1f} mL, {basis}."
        for number, (lesion, basis) in enumerate(zip(measures.lesions, bases, strict=True))
    ]
    margin = f" The safety margin is {measures.margin:g} mm." * bool(measures.margin and lesions)
    yield "Lesion", " ".join(lesions) + margin
    if any(entry.status for entry in subject.tracts):
        yield "Atlas", case.provenance.atlas
