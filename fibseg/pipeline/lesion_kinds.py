"""Reading ``--lesion-kinds``."""

import re

from fibseg._base.errors import InputError
from fibseg.data.lesion_kinds import kind_named
from fibseg.io.dicom import is_dicom
from fibseg.pipeline.recipe import Recipe

_WAY_OUT = "write tumour,oedema for two masks, or 1=tumour,2=oedema for the labels of one"


def lesion_kinds(recipe: Recipe) -> list[str | dict[int, str] | None]:
    """Return the kind of each lesion's file, or of its labels. None leaves it to the name."""
    files, text = recipe.lesion_files, recipe.lesion_kinds
    if not text:
        return [None] * len(files)
    if not isinstance(text, str):
        raise InputError(f"--lesion-kinds is a text, not {text!r}", way_out=_WAY_OUT)
    if any(map(is_dicom, files)):
        cause = "the kinds of a DICOM Segmentation's lesions come from its segments' names"
        raise InputError(cause, way_out="leave out --lesion-kinds")
    entries = re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text).strip(",; "))
    pairs = [re.fullmatch(r"(\d+)=(.*)", entry) for entry in entries]
    labels = {int(pair[1]): _kind(pair[2]) for pair in pairs if pair}
    if len(labels) == len(entries) and len(files) == 1:
        return [labels]
    if labels or len(entries) != len(files):
        cause = f"--lesion-kinds {text} does not fit the {len(files)} given with --lesion"
        raise InputError(cause, way_out=_WAY_OUT)
    return [_kind(entry) for entry in entries]


def _kind(word: str) -> str:
    if not (kind := kind_named(word)) and word.lower() != "unspecified":
        raise InputError(f"a lesion's kind is tumour, oedema or unspecified, not {word!r}")
    return kind
