"""Converting the record of a version 2 case file to that of version 3.

Version 2 kept each warning as a bare sentence.
"""

from fibseg._base.notes import Kind, Note
from fibseg.io.case import CaseFile


def converted(case: CaseFile) -> CaseFile:
    old = case.record
    record = old | {
        "warnings": [_note(str(sentence)).record for sentence in old["warnings"]],
        "provenance": old["provenance"] | {"release": str(old["written_by"])},
    }
    return case._replace(record=record)


def _note(sentence: str) -> Note:
    """The report puts the overridden checks first, and only their words tell them here."""
    return Note(Kind.OVERRIDDEN if "user's word" in sentence else Kind.PLAIN, sentence)
