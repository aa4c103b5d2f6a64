"""A case's history as the plain records and arrays of its file, and back."""

import zlib
from collections.abc import Callable
from dataclasses import fields
from itertools import starmap
from typing import Any

import numpy as np

from fibseg._base.notes import Note
from fibseg.case._clusterer import Clusterer
from fibseg.case._history import History, Step
from fibseg.case._images import Alignment
from fibseg.case._masks import PlacedRegion
from fibseg.case._state import Decisions, State, StoredLink
from fibseg.data.fibers import Fibers
from fibseg.data.links import Link, Links
from fibseg.data.regions import Region, Sphere
from fibseg.data.strokes import Stroke
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.data.volume import Grid, Volume
from fibseg.io.case import CaseFile
from fibseg.tracts.bundles import NearMisses, Tract
from fibseg.tracts.clustering.settings import clustering_settings

Record = dict[str, Any]

_LISTS = ("links", "tracts", "regions", "alignments")
_FIBER_LISTS = ("fibers", "found", "origin")
_OF_A_MASK = ("image", "on_scan", "source", "named_by_file")
_MOST_IDS = 2**28


def history_record(history: History) -> tuple[Record, dict[str, np.ndarray]]:
    """Return the record and the arrays. An array that many steps share is stored once."""
    state, names = history.state, dict[int, str]()
    changes = np.frombuffer(b"".join(step.change for step in history.steps), np.uint8)
    arrays = {"clusters": state.clusters, "labels": state.labels.astype("i4"), "changes": changes}

    def store(array: np.ndarray) -> str:
        name = names.setdefault(id(array), f"array{len(names)}")
        arrays[name] = array
        return name

    steps, before = [], dict[str, tuple[Any, ...]].fromkeys(_LISTS, ())
    for step in history.steps:
        decisions = step.decisions
        record = {
            "description": step.description,
            "fibers": len(decisions.fibers),
            "settled": decisions.settled,
            "settings": decisions.settings.keywords(),
            "discarded": store(decisions.discarded),
            "anatomy": decisions.anatomy,
            "margin": decisions.margin,
            "plan": decisions.plan,
            "paths": [vars(path) for path in decisions.paths],
            "change_bytes": len(step.change),
        }
        for key in _LISTS:
            items = getattr(decisions, key)
            head, tail = _shared_ends(before[key], items)
            new = [_encoded(item, store) for item in items[head : len(items) - tail]]
            record[key], before[key] = {"keep": head, "then": new, "keep_last": tail}, items
        steps.append(record)
    numbers, next_id = list(state.clusterer.numbers), state.clusterer.ids.next_id
    whole = {"next_id": next_id, "numbers": numbers, "position": history.position, "history": steps}
    return whole, arrays


def read_history(case: CaseFile) -> History:
    """Raise ValueError, or another error of a damaged file, where the parts do not fit."""
    record, arrays = case.record, case.arrays
    lists: dict[str, Any] = dict.fromkeys(_LISTS, ())
    steps: list[Step] = []
    fibers, start = {len(case.fibers): case.fibers}, 0
    for step in record["history"]:
        count = step["fibers"]
        for key in _LISTS:
            new = [
                _decoded(key, item, arrays, count, record["next_id"]) for item in step[key]["then"]
            ]
            lists[key] = listed_items(step[key], lists[key], new)
        if count not in fibers:
            fibers[count] = _first(case.fibers, count)
        decisions = Decisions(
            fibers[count],
            range(count + 1).index(step["settled"]),
            clustering_settings(**step["settings"]),
            discarded=_numbers(arrays[step["discarded"]], count),
            anatomy=str(step["anatomy"]),
            margin=float(step["margin"]),
            plan=_plan(step.get("plan", ()), lists["tracts"]),
            paths=tuple(SurgicalPath(**path) for path in step.get("paths", ())),
            **lists,
        )
        change = arrays["changes"][start : start + step["change_bytes"]].tobytes()
        if steps:
            check_change(change, len(case.fibers))
        steps.append(Step(str(step["description"]), decisions, change))
        start += len(change)
    position = range(len(steps)).index(record["position"])
    numbers = {int(id_): number for number, id_ in enumerate(record["numbers"])}
    decisions = steps[position].decisions
    clusterer = Clusterer(decisions.settings.n_points, int(record["next_id"]), numbers)
    state = State(decisions, arrays["clusters"].astype(np.int32), clusterer)
    _check(state, arrays["labels"], record["next_id"])
    return History(tuple(steps), position, state)


def listed_items(record: Record, before: tuple[Any, ...], new: list[Any]) -> tuple[Any, ...]:
    """Return a step's list: the start of the step before's, the new items, and its end."""
    return (*before[: record["keep"]], *new, *before[len(before) - record["keep_last"] :])


def check_change(change: bytes, fibers: int) -> None:
    unpacker = zlib.decompressobj()
    unpacker.decompress(change, 4 * fibers + 1)
    if not unpacker.eof:
        raise ValueError("a step of its history does not fit its fibers")


def _shared_ends(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[int, int]:
    """Return how many items both lists start with, and how many more they end with."""
    most = min(len(a), len(b))
    head = next((n for n in range(most) if a[n] is not b[n]), most)
    return head, next((n for n in range(most - head) if a[-1 - n] is not b[-1 - n]), most - head)


def _encoded(item: Any, store: Callable[[np.ndarray], str]) -> Any:
    if isinstance(item, StoredLink):
        return [*item.link, item.tract, item.click]
    if isinstance(item, Tract):
        values = {field.name: getattr(item, field.name) for field in fields(item)}
        if item.near_misses:
            numbers, support, leeway = item.near_misses
            values["near_misses"] = [*map(store, (numbers, support, leeway.data)), leeway.affine]
        return {k: store(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}
    if isinstance(item, Alignment):
        return vars(item) | {"grid": _grid_record(item.grid)}
    region, shape = item.region, item.region.shape
    if isinstance(shape, Sphere):
        form = {"center": [float(x) for x in shape.center], "radius": float(shape.radius)}
    else:
        form = {"mask": store(shape.data), "affine": shape.affine}
    origin = {key: getattr(item, key) for key in _OF_A_MASK}
    origin["notes"] = [note.record for note in item.notes]
    if item.strokes:
        origin["strokes"] = [[store(points), inside] for points, inside in item.strokes]
        origin["stroked_on"] = item.stroked_on
    grid = item.grid and _grid_record(item.grid)
    words = {"role": region.role, "name": region.name, "kind": region.kind}
    return {**words, **form, "grid": grid, **origin}


def _decoded(key: str, item: Any, arrays: dict[str, np.ndarray], fibers: int, next_id: int) -> Any:
    if key == "links":
        kind, a, b, tract, click = item
        _numbers(np.array([a, b]), fibers)
        return StoredLink(Link.between(kind, a, b), int(tract), click and tuple(click))
    if key == "tracts":
        numbers = {part: _numbers(arrays[item[part]], fibers) for part in _FIBER_LISTS}
        range(next_id).index(item["id"])
        if stored := item.get("near_misses"):
            item = item | {"near_misses": _near_misses(stored, arrays, fibers)}
        inner = Links(map(tuple, item.get("inner_links", ())))
        inner.check_range(fibers, "fiber")
        item = item | {"inner_links": tuple(inner)}
        return Tract(**item | numbers | {"course": item["course"] and arrays[item["course"]]})
    if key == "alignments":
        return Alignment(**item | {"grid": _grid(item["grid"]), "matrix": _matrix(item["matrix"])})
    shape: Sphere | Volume
    if "mask" in item:
        shape = Volume(arrays[item["mask"]], _matrix(item["affine"]))
    else:
        shape = Sphere(tuple(item["center"]), item["radius"])
    region = Region(shape, role=item["role"], name=item["name"], kind=item.get("kind", ""))
    grid, origin = item["grid"], {key: item[key] for key in _OF_A_MASK}
    lines = ((arrays[name].reshape(-1, 3), bool(side)) for name, side in item.get("strokes", ()))
    origin |= {"strokes": tuple(starmap(Stroke, lines)), "stroked_on": item.get("stroked_on", "")}
    return PlacedRegion(
        region, grid and _grid(grid), notes=tuple(map(Note.of, item["notes"])), **origin
    )


def _near_misses(stored: list[Any], arrays: dict[str, np.ndarray], fibers: int) -> NearMisses:
    numbers, support, leeway = (arrays[name] for name in stored[:3])
    if support.shape != numbers.shape or leeway.ndim != 3:
        raise ValueError("a tract's extent does not fit its near misses")
    return NearMisses(_numbers(numbers, fibers), support, Volume(leeway, _matrix(stored[3])))


def _plan(ids: list[int], tracts: tuple[Tract, ...]) -> tuple[int, ...]:
    if not {tract.id for tract in tracts}.issuperset(ids):
        raise ValueError("its plan names a tract that it does not hold")
    return tuple(ids)


def _grid_record(grid: Grid) -> Record:
    return {"shape": grid.shape, "affine": grid.affine, "space": grid.space}


def _grid(record: Record) -> Grid:
    x, y, z = record["shape"]
    return Grid((x, y, z), _matrix(record["affine"]), int(record["space"]))


def _matrix(values: Any) -> np.ndarray:
    return np.array(values, float).reshape(4, 4)


def _numbers(numbers: np.ndarray, fibers: int) -> np.ndarray:
    if numbers.dtype.kind != "i" or not ((numbers >= 0) & (numbers < fibers)).all():
        raise ValueError("it refers to a fiber that it does not hold")
    return numbers


def _first(fibers: Fibers, count: int) -> Fibers:
    """Return the fibers as they were before more were added, without copying them."""
    points = fibers.offsets[count]
    return Fibers.from_flat(
        fibers.points[:points],
        fibers.offsets[: count + 1],
        per_point={name: values[:points] for name, values in fibers.per_point.items()},
        per_fiber={name: values[:count] for name, values in fibers.per_fiber.items()},
        groups=fibers.groups,
        grid=fibers.grid,
        sides_known=fibers.sides_known,
    )


def _check(state: State, labels: np.ndarray, next_id: int) -> None:
    clusters = state.clusters
    _ = state.links  # refuses a contradiction
    fits = clusters.shape == (len(state.decisions.fibers),) and clusters.min() >= -1
    if not (fits and clusters.max() < next_id <= _MOST_IDS):
        raise ValueError("its labels do not fit its fibers")
    if not np.array_equal(state.labels, labels):
        raise ValueError("its labels do not fit its bundles")
