"""Converting the record and arrays of a version 1 case file to those of version 2.

Version 1 kept a name or colour as a tag on some anchor fibers, and a lock as a list of fibers. Each
cluster that had either becomes a tract, at every step. It kept an alignment in ``details``, beside
a moved copy of the image, and it kept every warning for good.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg.case._history import apply_change, packed_change
from fibseg.case._state import LOOSE
from fibseg.case._stored import Record, check_change
from fibseg.data.grids import is_part_of
from fibseg.data.maps import MAP_KINDS
from fibseg.data.volume import SCANNER_SPACE, Grid
from fibseg.io.case import CaseFile
from fibseg.io.images import load_grid
from fibseg.tracts.bundles import OUTLIERS_NAME
from fibseg.tracts.clustering.settings import clustering_settings
from fibseg.tracts.palette import color_of

_OUR_DETAILS = ("tracking", "maps", "alignment", "history_as_written", "autosave_of")
_NOW_FROM_THE_STATE = re.compile(
    "fibers leave the box|the fibers miss|image is not at|has changed since it was saved"
    "|image is gone|to the patient's (left|right) of|under two different points"
)


def converted(case: CaseFile, folder: Path) -> CaseFile:
    old, arrays = case.record, dict(case.arrays)
    details, spare = old["details"], int(old["next_id"])
    arrays["none"] = np.empty(0, np.int32)
    images = {
        role: image | {"affine": None, "measured": role in details.get("maps", ())}
        for role, image in old["images"].items()
    }
    alignments = (
        [_alignment(details["alignment"], images, folder)] if "alignment" in details else []
    )
    lists: dict[str, list[Any]] = {"tags": [], "locks": []}
    steps: list[Record] = []
    changes, before = [], None
    for step, ids in zip(old["history"], _ids_of_each_step(case), strict=True):
        for key, items in lists.items():
            items[step[key]["keep"] :] = step[key]["then"]
        tracts = _tracts(
            step, ids, lists["tags"], [arrays[lock] for lock in lists["locks"]], arrays
        )
        # A tract keeps its id, so the loose cluster under it needs another.
        clusters = np.where(np.isin(ids, [tract["id"] for tract in tracts]), ids + spare, ids)
        if len(steps) == old["position"]:
            arrays["clusters"] = clusters
        changes.append(b"" if before is None else packed_change(before, clusters))
        links = [[*link, LOOSE, None] for link in step["links"]["then"]]
        regions = [_region(region, arrays, alignments) for region in step["regions"]["then"]]
        new = {
            "settled": step["fibers"],
            "discarded": "none",
            "margin": 0,
            "change_bytes": len(changes[-1]),
            "links": _list(step["links"]["keep"], links),
            "regions": _list(step["regions"]["keep"], regions),
            "tracts": _list(0, tracts),
            "alignments": _list(len(alignments), []) if steps else _list(0, alignments),
        }
        steps.append(step | new)
        before = clusters
    arrays["changes"] = np.frombuffer(b"".join(changes), np.uint8)
    record = old | {
        "history": steps,
        "next_id": 2 * spare,
        "numbers": [],
        "images": images,
        "warnings": [text for text in old["warnings"] if not _NOW_FROM_THE_STATE.search(text)],
        "details": {key: value for key, value in details.items() if key not in _OUR_DETAILS},
        "provenance": {"tracking": details.get("tracking")},
        "view": {"autosave_of": details["autosave_of"]} if "autosave_of" in details else {},
    }
    return CaseFile(record, arrays, case.fibers)


def _list(keep: int, then: list[Any]) -> Record:
    return {"keep": keep, "then": then, "keep_last": 0}


def _ids_of_each_step(case: CaseFile) -> Iterator[np.ndarray]:
    steps, packed = case.record["history"], case.arrays["changes"].tobytes()
    ends = np.cumsum([step["change_bytes"] for step in steps])
    changes = [
        packed[end - step["change_bytes"] : end] for step, end in zip(steps, ends, strict=True)
    ]
    for change in changes[1:]:
        check_change(change, len(case.fibers))
    ids = case.arrays["ids"].astype(np.int32)
    for change in changes[range(len(steps)).index(case.record["position"]) : 0 : -1]:
        ids = apply_change(ids, change)
    for step, change in zip(steps, changes, strict=True):
        ids = (apply_change(ids, change) if change else ids)[: step["fibers"]]
        yield ids


def _tracts(
    step: Record,
    ids: np.ndarray,
    tags: list[Any],
    locks: list[np.ndarray],
    arrays: dict[str, np.ndarray],
) -> list[Record]:
    locked = [int(ids[lock[0]]) for lock in locks]
    tagged: dict[int, list[Any]] = {id_: [] for id_ in locked}
    for tag in tags:
        homes, votes = np.unique(ids[tag[2]], return_counts=True)
        tagged.setdefault(int(homes[votes.argmax()]), []).append(tag)
    smallest = clustering_settings(**step["settings"]).smallest_bundle(len(ids))
    tracts = []
    for id_, own in tagged.items():
        fibers = np.flatnonzero(ids == id_).astype(np.int32)
        name = " + ".join(tag[0] for tag in own if tag[0])
        if not (name or id_ in locked or len(fibers) >= smallest):
            continue  # a colour alone did not lift a cluster over the cutoff
        array = f"tract{id_}-{hash(fibers.tobytes())}"
        arrays.setdefault(array, fibers)
        tracts.append(
            {
                "id": id_,
                "fibers": array,
                "origin": array,
                "name": f"{name} (bundle)" if name.casefold() == OUTLIERS_NAME else name,
                "color": next((tag[1] for tag in own if tag[1]), color_of(id_)),
                "locked": id_ in locked,
                "course": None,
            }
        )
    return tracts


def _alignment(old: Record, images: dict[str, Record], folder: Path) -> Record:
    """Find the moved copy, and have it read with the matrix of its original."""
    x, y, z = old["shape"]
    moved = Grid((x, y, z), np.array(old["matrix"]) @ old["from"])

    def is_the_copy(image: Record) -> bool:
        try:
            return load_grid(folder / image["path"], orientation="unknown").matches(moved)
        except InputError:  # it is away
            return "_aligned." in image["path"] or Path(image["path"]).name.startswith("t1.")

    others = (role for role in images if role not in (*MAP_KINDS, "dwi"))
    role = next((role for role in others if is_the_copy(images[role])), "anatomy")
    if role in images:
        images[role]["affine"] = old["from"]
    grid = {"shape": old["shape"], "affine": old["from"], "space": SCANNER_SPACE}
    return {"role": role, "grid": grid, "matrix": old["matrix"], "fitted": True}


def _region(old: Record, arrays: dict[str, np.ndarray], alignments: list[Record]) -> Record:
    new = old | {"grid": None, "image": "", "on_scan": False, "source": ""}
    if "mask" in old:
        x, y, z = arrays[old["mask"]].shape[:3]
        new["grid"] = {"shape": (x, y, z), "affine": old["affine"], "space": SCANNER_SPACE}
        for alignment in alignments:
            place = np.array(alignment["matrix"]) @ alignment["grid"]["affine"]
            moved = Grid(tuple(alignment["grid"]["shape"]), place)
            if is_part_of(Grid((x, y, z), np.array(old["affine"])), moved):
                new["image"] = alignment["role"]
    return new
