"""Numbering a series' slices anew, since dcm2niix takes their numbers for their order in time."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fibseg.io.dicom.series import Instance


def new_numbers(places: Sequence[Sequence["Instance"]]) -> dict["Instance", int]:
    """Sort the files by the weighting that each states, unless their numbers agree with that.

    ``places`` lists the files of each slice by their numbers, from the lowest slice up.
    """
    first = [one.weighting for one in places[0]]
    orders = [[one.weighting for one in place] for place in places]
    is_numbered = all(len({one.number for one in place}) == len(place) for place in places)
    if is_numbered and all(order == first for order in orders):
        return {}
    if len(set(first)) < 2 or any(Counter(order) != Counter(first) for order in orders):
        return {}
    numbers = {}
    for height, place in enumerate(places):
        waiting = list(place)
        for volume, weighting in enumerate(first):
            waiting.remove(one := next(one for one in waiting if one.weighting == weighting))
            numbers[one] = 1 + volume * len(places) + height
    return numbers
