"""The part that an image plays in a case, such as "fa" or "t1"."""

import re
from collections.abc import Mapping
from pathlib import Path

from fibseg.data.volume import Volume
from fibseg.io.images import image_stem

_TITLES = {"fa": "FA", "color_fa": "Colour FA", "t1": "T1", "b0": "b0", "md": "MD", "ra": "RA"}
_UNSHOWN = ("dwi", "mask", "tensor", "v1")

TRACKED = ("color_fa", "fa", "b0", "md", "ra", "mask", "tensor", "v1")


def title_of(role: str) -> str:
    return _TITLES.get(role, role)


def shown_images(volumes: Mapping[str, Volume]) -> dict[str, Volume]:
    """Return the images worth looking at, in the order in which they are offered."""
    roles = [role for role in dict.fromkeys([*_TITLES, *volumes]) if role in volumes]
    return {
        role: volumes[role]
        for role in roles
        if role not in _UNSHOWN and volumes[role].data.shape[3:] in ((), (3,))
    }


def role_of(path: Path) -> str:
    """Read an image's role from the end of its name; any other image goes by that name."""
    stem = image_stem(path)
    if re.search(r"(?<![a-z0-9])(t1w?|mprage|spgr)(?![a-z0-9])", stem, re.IGNORECASE):
        return "t1"
    known = (role for role in TRACKED if re.search(rf"(^|[\W_]){role}$", stem, re.IGNORECASE))
    return next(known, stem if stem != "dwi" else "dwi image")
