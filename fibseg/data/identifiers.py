"""Telling the columns that name a table's objects from those that measure them."""

import re

import numpy as np

_OBJECTS = "subject|subj|sub|patient|pat|participant|person|proband|case|animal|scan|session|record"
_TAGS = "id|uid|no|nr|num|number|code|name|index|idx|key"
_ALWAYS = re.compile(
    rf"({_OBJECTS})s?({_TAGS}|label)?|(pt|sample|study|row|object|fiber|accession)({_TAGS})+"
    r"|[psru]?id|uuid|guid|identifier|mrn|visit"
)
_IF_DISTINCT = re.compile(rf"|unnamed0|object|fiber|row|sample|{_TAGS}|.*name")
_FEWEST_ROWS = 8  # in fewer, measurements can be in order or without gaps by chance
_EXPECTED_TIES = 7  # measurements would then all differ in under one table of a thousand


def is_identifier(name: str, numbers: np.ndarray | None, *, distinct: bool) -> bool:
    """Tell an identifier by its name or its values.

    ``numbers`` are the column's values, or None if it holds text. ``distinct`` says that no value
    comes twice.
    """
    letters = re.sub(r"[\W_]+", "", name).casefold()
    if _ALWAYS.fullmatch(letters):
        return True
    if not distinct or not (numbers is None or are_whole(numbers)):
        return False
    if _IF_DISTINCT.fullmatch(letters) or is_named_id(name):
        return True
    if numbers is None:
        return False
    # A running number, in any order and with some gaps: measurements this close would have ties.
    count, span = len(numbers), np.ptp(numbers) + 1
    return count >= _FEWEST_ROWS and (span == count or count**2 / (2 * span) > _EXPECTED_TIES)


def is_named_id(name: str) -> bool:
    """Tell a name such as ``site_id`` or ``FamilyID``, but not ``lipid``."""
    return bool(re.fullmatch(r".*([\W_](?i:id)|[a-z]I[Dd])", name))


def may_be_identifier(numbers: np.ndarray, *, is_first: bool) -> bool:
    """Tell whole numbers that suit an identifier as well as a measurement: they rise from row to
    row, or are long numbers of one length in the table's first column."""
    count = len(numbers)
    if count < _FEWEST_ROWS or not are_whole(numbers) or len(np.unique(numbers)) < count:
        return False
    long = numbers.min() >= 1000 and len(str(int(numbers.min()))) == len(str(int(numbers.max())))
    return bool((np.diff(numbers) > 0).all() or (is_first and long))


def are_whole(numbers: np.ndarray) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all())
