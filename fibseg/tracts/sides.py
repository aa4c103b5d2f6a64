"""The side that a bundle's name states, and the pairs that names form."""

import re
from collections.abc import Mapping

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
