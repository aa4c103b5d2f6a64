"""The side that a bundle's name states, the pairs that names form, and where they are wrong."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fibseg._base.notes import Kind, Note
from fibseg.data.fibers import Fibers
from fibseg.data.volume import Volume
from fibseg.tracts.bundles import Tract

_MIDLINE_MM = 5  # a bundle's centre must be this far on the wrong side to be called out
_CENTRE_FIBERS = 200  # enough to place a bundle, and few enough to do so after every click
_SIDES = dict.fromkeys(("l", "lh", "left"), "left") | dict.fromkeys(("r", "rh", "right"), "right")


def split_side(name: str) -> tuple[str | None, str]:
    """Return the side that a name such as ``CST_L`` or ``Left CST`` states, and the rest of it."""
    words = re.findall(
        r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=Left|Right)", " ", name)
    )
    sides = {_SIDES[word.lower()] for word in words if word.lower() in _SIDES}
    rest = " ".join(word for word in words if word.lower() not in _SIDES)
    return (sides.pop(), rest) if len(sides) == 1 else (None, name)


def named_pairs(names: Mapping[int, str]) -> list[tuple[str, int, int]]:
    """Return the shared name and the two keys of each left and right that belong together."""
    found: dict[tuple[str | None, str], list[int]] = {}
    for key, name in names.items():
        side, rest = split_side(name)
        found.setdefault((side, rest.casefold()), []).append(key)
    return [
        (split_side(names[left[0]])[1], left[0], right[0])
        for (side, rest), left in found.items()
        if side == "left" and len(left) == len(right := found.get(("right", rest), [])) == 1
    ]


def midline_of(fa: Volume | None) -> float | None:
    """Return the x of the brain's middle, if there is a brain."""
    if fa is None or not (brain := fa.data > 0).any():
        return None
    return float(fa.grid.to_world(np.argwhere(brain).mean(axis=0))[0])


def side_warnings(fibers: Fibers, tracts: Sequence[Tract], midline: float | None) -> Iterator[Note]:
    """Call out names that contradict the anatomy. x grows towards the patient's right."""
    names, x = {}, {}
    for tract in tracts:
        if split_side(tract.name)[0] and len(tract.fibers):
            sample = fibers.take(tract.fibers[:: len(tract.fibers) // _CENTRE_FIBERS + 1])
            names[tract.id], x[tract.id] = tract.name, sample.points[:, 0].mean(dtype=float)
    for _, left, right in named_pairs(names):
        if x[left] > x[right]:
            yield Note(
                Kind.WRONG_SIDE,
                f"{names[left]!r} lies to the patient's right of {names[right]!r}",
                way_out="check the names, and the sides of the scan",
            )
    if midline is None:
        return
    for label, name in names.items():
        offset = x[label] - midline
        found = "right" if offset > 0 else "left"
        if abs(offset) > _MIDLINE_MM and found != split_side(name)[0]:
            yield Note(
                Kind.WRONG_SIDE,
                f"{name!r} has its centre {abs(offset):.0f} mm to the patient's {found} of "
                "the brain's middle",
                way_out="check the name, and the sides of the scan",
            )
