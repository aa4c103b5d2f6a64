"""The lesions that one mask holds: all of it, each label, or the labels of each kind."""

from collections.abc import Mapping

import numpy as np

from fibseg._base.errors import InputError, warn
from fibseg._base.notes import Kind
from fibseg.data.lesion_kinds import kind_named
from fibseg.data.regions import Region
from fibseg.data.volume import Volume
from fibseg.tracts.voxels import cropped

Kinds = str | Mapping[int, str] | None

_MOST_COMPARTMENTS = 16


def compartments(volume: Volume, name: str, split: bool, kinds: Kinds, hint: str) -> list[Region]:
    """``hint`` is the name that may tell the kind. It says nothing of several labels."""
    values = np.nan_to_num(volume.data)
    if values.ndim != 3 or not values.any():
        raise InputError("choose a 3D mask with voxels other than 0", about=name)
    labels = np.unique(values[values != 0]).tolist()

    def lesion(chosen: list[float], title: str, kind: str) -> Region:
        mask = cropped(Volume(np.isin(values, chosen), volume.affine))
        return Region(mask, role="lesion", name=title, kind=kind)

    if (split or isinstance(kinds, Mapping)) and len(labels) > _MOST_COMPARTMENTS:
        raise InputError(
            f"{len(labels):,} different values are no labels of compartments",
            about=name,
            way_out="leave out --split-lesion and --lesion-kinds, or choose a label image",
        )
    if kinds is None:
        kinds = kind_named(hint) if len(labels) == 1 else ""
    if isinstance(kinds, Mapping) and not set(kinds) & set(labels):
        found = ", ".join(f"{label:g}" for label in labels)
        raise InputError(f"no kind is given for any of its labels, which are {found}", about=name)
    kind_of = {n: kinds.get(n, "") if isinstance(kinds, Mapping) else kinds for n in labels}
    if split and len(labels) > 1:
        return [lesion([label], f"{name} {label:g}", kind_of[label]) for label in labels]
    if len(present := dict.fromkeys(kind_of.values())) > 1:
        return [
            lesion([n for n in labels if kind_of[n] == kind], kind.capitalize() or name, kind)
            for kind in sorted(present, reverse=True)
        ]
    if len(labels) > 1 and not any(present):
        warn(
            Kind.INTERPRETED,
            f"the lesion {name!r} has {len(labels):,} different values; they count as one lesion, "
            "whose distance is to the nearest of them, and --split-lesion makes one of each label",
        )
    return [lesion(labels, name, *present)]
