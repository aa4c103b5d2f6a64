"""Converting the record of a version 2 case file to that of version 3.

Version 2 kept each warning as a bare sentence, made its exports for the image that was aligned
last, and took any voxel other than 0 for part of a mask. What it did not keep of a tract, such as
the fibers that the search gave it, is read from its history.
"""

from typing import Any

import numpy as np

from fibseg._base.notes import Kind, Note
from fibseg.case._stored import Record, listed_items
from fibseg.data.masks import are_labels
from fibseg.io.case import CaseFile

_SEARCH = "Find the atlas's tracts"


def converted(case: CaseFile) -> CaseFile:
    old, arrays = case.record, dict(case.arrays, none=np.empty(0, np.int32))
    lists: dict[str, tuple[Any, ...]] = dict.fromkeys(("tracts", "regions", "alignments"), ())
    searches: dict[int, Record] = {}
    steps = []
    for step in old["history"]:
        lists = {
            key: listed_items(step[key], items, step[key]["then"]) for key, items in lists.items()
        }
        lesions = [_place(region) for region in lists["regions"] if region["role"] == "lesion"]
        from_scan = step["description"] == _SEARCH and "fod" in old["images"]
        for tract in lists["tracts"]:
            known = {"found": tract["fibers"], "lesions": lesions, "from_scan": from_scan}
            searches.setdefault(tract["id"], known)
        tracts = [_tract(tract, searches[tract["id"]], lesions) for tract in lists["tracts"]]
        regions = [_region(region, arrays) for region in step["regions"]["then"]]
        new = {
            "anatomy": lists["alignments"][-1]["role"] if lists["alignments"] else "",
            "tracts": {"keep": 0, "then": tracts, "keep_last": 0},
            "regions": step["regions"] | {"then": regions},
        }
        steps.append(step | new)
    record = old | {
        "history": steps,
        "images": {role: image | {"anonymous": False} for role, image in old["images"].items()},
        "warnings": [_note(str(sentence)).record for sentence in old["warnings"]],
        "provenance": old["provenance"] | {"release": str(old["written_by"])},
    }
    return CaseFile(record, arrays, case.fibers)


def _tract(old: Record, search: Record, lesions: list[Any]) -> Record:
    if old.get("confidence") is None:  # no search has judged it
        return old | {"found": "none"}
    return old | {
        "found": search["found"],
        "confirmed": old["reason"] == "confirmed by the user",
        "withheld": old["reason"].startswith("perhaps there"),
        "from_scan": search["from_scan"],
        "unaware_of_lesion": lesions != search["lesions"],
    }


def _place(region: Record) -> list[Any]:
    return [region.get(key) for key in ("mask", "affine", "center", "radius")]


def _region(old: Record, arrays: dict[str, np.ndarray]) -> Record:
    if "mask" in old and not are_labels(values := np.nan_to_num(arrays[old["mask"]])):
        arrays[old["mask"]] = values != 0
    return old | {"named_by_file": "mask" in old, "notes": []}


def _note(sentence: str) -> Note:
    """The report treats these kinds apart, and only their words tell them here."""
    kinds = {"user's word": Kind.OVERRIDDEN, "the head moved by": Kind.MOTION}
    return Note(next((k for words, k in kinds.items() if words in sentence), Kind.PLAIN), sentence)
