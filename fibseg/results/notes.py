"""What needs a look in a case and its measures, with one note for each cause."""

from collections.abc import Iterable

from fibseg._base.notes import Kind, Note
from fibseg.tracts.measures import Measures


def one_for_each_cause(of_case: Iterable[str], measures: Measures) -> list[Note]:
    """That fibers leave a map's box comes last, as the measures tell better what that costs."""
    notes = [Note.of(note) for note in of_case]
    slight = [n for n in notes if n.kind == Kind.OUTSIDE_IMAGE and not n.facts.get("grave")]
    kept: list[Note] = []
    for note in (*(n for n in notes if n not in slight), *measures.warnings, *slight):
        if not any(map(note.repeats, kept)):
            kept.append(note)
    return kept
