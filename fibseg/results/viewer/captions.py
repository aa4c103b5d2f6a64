"""The viewer's words: whose case it is, each item with its distances, and what is not drawn."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fibseg._base.notes import Kind
from fibseg._base.paths import without_paths
from fibseg.case import Bundle, Risk
from fibseg.results.exports import Export
from fibseg.results.notes import one_for_each_cause
from fibseg.results.report.distances import lesion_facts, lesion_name
from fibseg.results.report.first_page import patient_of, title_of
from fibseg.results.report.methods import caution
from fibseg.tracts.lesion import rounded_down

_HOW = (
    "Drag the 3D view to turn it. Scroll over a slice, or click a name to move the slices there. "
    "The slices show all of a tract, striped where tracts overlap; the 3D view shows a sample."
)


def captions(export: Export) -> dict[str, Any]:
    """The rows of the ``groups`` are in the order of the scene's items."""
    case, plan, measures = export.case, export.plan, export.measures
    distances = _distances(export)
    tracts = [
        (f"{plan.number_of(bundle)}. {_title(bundle, export)}", distances[bundle.label])
        for bundle in plan.bundles
    ]
    lesions = [
        (lesion_name(measures, number), [lesion_facts(lesion)])
        for number, lesion in enumerate(measures.lesions)
    ]
    paths = [(path.name, [f"{path.length:.0f} mm from entry to target"]) for path in case.paths]
    others = [risk for risk in case.risks if not plan.number_of(risk.tract)]
    notes = one_for_each_cause(case.warnings, measures)
    return {
        "title": title_of(case),
        "patient": patient_of(case),
        "groups": {"Plan": tracts, "Lesions": lesions, "Paths": paths},
        "alerts": {
            "Planned, but not found": [f"{plan.number_of(t)}. {t.name}" for t in plan.missing],
            "Also at risk, and not drawn": [_risk_line(risk) for risk in others],
            "Warnings": [without_paths(note) for note in notes if note.kind != Kind.MOTION],
        },
        "notes": [_sides(export), _HOW, caution(case)],
    }


def _title(bundle: Bundle, export: Export) -> str:
    rejected = export.review.rejected if export.review else {}
    is_rejected = "" in rejected or (bundle.tract and bundle.tract.name in rejected)
    return bundle.title + " (rejected)" * bool(is_rejected)


def _distances(export: Export) -> dict[int, list[str]]:
    case, measures = export.case, export.measures
    lines = {row.label: list(_to_lesions(row.approaches, export)) for row in measures.bundles}
    for path in case.paths:
        for near in case.path_distances(path, export.plan.bundles):
            both = _both(near.distance, near.possible_distance)
            lines[near.bundle.label].append(f"{path.name}, {near.depth:.0f} mm deep: {both}")
    return lines


def _to_lesions(approaches: tuple[Any, ...], export: Export) -> Iterator[str]:
    for number, near in enumerate(approaches):
        if near:
            name = lesion_name(export.measures, number)
            yield f"{name}: {_both(near.distance, near.possible_distance)}"


def _both(drawn: float, possible: float) -> str:
    second = f"possibly {rounded_down(possible):.1f}" if np.isfinite(possible) else "extent unknown"
    return f"{rounded_down(drawn):.1f} mm, {second}"


def _risk_line(risk: Risk) -> str:
    if not len(risk.tract.fibers):
        return f"{risk.tract.name}: not found"
    text = f"{risk.tract.title}: {_both(risk.drawn, risk.possible)}"
    if risk.removed < risk.drawn:
        text += f"; {risk.removed:.1f} before it was edited"
    return text + f"; its usual course at {risk.expected:.1f}" * (risk.expected < risk.drawn)


def _sides(export: Export) -> str:
    if not export.case.fibers.sides_known:
        return "The sides are unknown."
    side = "left" if export.radiological else "right"
    return f"On the slices, the patient’s right is on the picture’s {side}."
