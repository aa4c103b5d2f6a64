"""A segmentation's history as the plain records and arrays of a case file, and back."""

import os
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fibseg.data.fibers import Fibers
from fibseg.data.links import Link, Links
from fibseg.data.regions import Region, Sphere
from fibseg.data.volume import Volume
from fibseg.io.case import CaseFile, damaged_as_input_error, load_case, save_case
from fibseg.tracts.case.history import History, Step
from fibseg.tracts.case.state import Decisions, State, Tag
from fibseg.tracts.clustering.settings import Settings

_LISTS = ("links", "tags", "locks", "regions")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A case at one moment. It shares nothing that changes, so another thread may save it."""

    history: History
    next_id: int
    name: str
    warnings: list[str]
    details: dict[str, Any]
    images: dict[str, Path]

    def save(self, path: str | os.PathLike[str], *, final_folder: Path | None = None) -> None:
        """``final_folder`` is where the file will end up, if it is written to a staging folder."""
        history = self.history
        arrays = {"ids": history.state.ids, "labels": history.state.labels.astype(np.int32)}
        record = {
            "name": self.name,
            "warnings": self.warnings,
            "details": self.details,
            "next_id": self.next_id,
            "position": history.position,
            "history": _step_records(history.steps, arrays),
        }
        changes = [np.frombuffer(step.change, np.uint8) for step in history.steps]
        arrays["changes"] = np.concatenate(changes)
        case = CaseFile(record, arrays, history.steps[-1].decisions.fibers, self.images)
        save_case(case, path, final_folder=final_folder)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Snapshot":
        case = load_case(path)
        record = case.record
        with damaged_as_input_error(path):
            steps = _steps(case)
            position = range(len(steps)).index(record["position"])
            state = State(steps[position].decisions, case.arrays["ids"].astype(np.int32))
            _check(state, case.arrays["labels"], record["next_id"])
            return cls(
                History(steps, position, state),
                int(record["next_id"]),
                str(record["name"]),
                [str(warning) for warning in record["warnings"]],
                dict(record["details"]),
                case.images,
            )


def _step_records(steps: tuple[Step, ...], arrays: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """Each list is stored as how much of the step before it keeps, and what follows that."""
    stored: dict[int, str] = {}

    def array_name(array: np.ndarray) -> str:
        name = stored.setdefault(id(array), f"array{len(stored)}")
        arrays[name] = array
        return name

    def encoded(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return array_name(item)
        if not isinstance(item, Region):
            return list(item)
        shape = item.shape
        if isinstance(shape, Sphere):
            form = {"center": [float(x) for x in shape.center], "radius": float(shape.radius)}
            return {"role": item.role, "name": item.name, **form}
        mask = {"mask": array_name(shape.data), "affine": np.asarray(shape.affine).tolist()}
        return {"role": item.role, "name": item.name, **mask}

    records: list[dict[str, Any]] = []
    before: dict[str, tuple[Any, ...]] = dict.fromkeys(_LISTS, ())
    for step in steps:
        record = {
            "description": step.description,
            "fibers": len(step.decisions.fibers),
            "settings": asdict(step.decisions.settings),
            "change_bytes": len(step.change),
        }
        for key in _LISTS:
            items = getattr(step.decisions, key)
            keep = _shared_start(before[key], items)
            record[key] = {"keep": keep, "then": [encoded(item) for item in items[keep:]]}
            before[key] = items
        records.append(record)
    return records


def _shared_start(a: tuple[Any, ...], b: tuple[Any, ...]) -> int:
    for place, (x, y) in enumerate(zip(a, b, strict=False)):
        if x is not y and not (isinstance(x, tuple) and x == y):
            return place
    return min(len(a), len(b))


def _steps(case: CaseFile) -> tuple[Step, ...]:
    def region(item: dict[str, Any]) -> Region:
        shape: Sphere | Volume
        if "mask" in item:
            shape = Volume(case.arrays[item["mask"]], np.array(item["affine"], float))
        else:
            shape = Sphere(tuple(item["center"]), item["radius"])
        return Region(shape, role=item["role"], name=item["name"])

    decoders: dict[str, Any] = {
        "links": lambda item: Link.between(*item),
        "tags": lambda item: Tag(str(item[0]), str(item[1]), tuple(item[2])),
        "locks": case.arrays.__getitem__,
        "regions": region,
    }
    lists: dict[str, Any] = dict.fromkeys(_LISTS, ())
    steps: list[Step] = []
    fibers, start = {len(case.fibers): case.fibers}, 0
    for record in case.record["history"]:
        for key, decode in decoders.items():
            added = [decode(item) for item in record[key]["then"]]
            _check_numbers(added, record["fibers"])
            lists[key] = (*lists[key][: record[key]["keep"]], *added)
        if record["fibers"] not in fibers:
            fibers[record["fibers"]] = _first(case.fibers, record["fibers"])
        decisions = Decisions(fibers[record["fibers"]], Settings(**record["settings"]), **lists)
        change = case.arrays["changes"][start : start + record["change_bytes"]].tobytes()
        if steps:
            _check_change(change, len(case.fibers))
        steps.append(Step(str(record["description"]), decisions, change))
        start += len(change)
    return tuple(steps)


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


def _check_numbers(items: list[Any], fibers: int) -> None:
    for item in items:
        if not isinstance(item, Region):
            numbers = item[1:] if isinstance(item, Link) else getattr(item, "anchors", item)
            if np.min(numbers) < 0 or np.max(numbers) >= fibers:
                raise ValueError("it refers to a fiber that it does not hold")


def _check_change(change: bytes, fibers: int) -> None:
    unpacker = zlib.decompressobj()
    unpacker.decompress(change, 4 * fibers + 1)
    if not unpacker.eof:
        raise ValueError("a step of its history does not fit its fibers")


def _check(state: State, labels: np.ndarray, next_id: int) -> None:
    count = len(state.decisions.fibers)
    Links(state.decisions.links)  # refuses a contradiction
    if state.ids.shape != (count,) or state.ids.min() < -1 or state.ids.max() >= next_id:
        raise ValueError("its labels do not fit its fibers")
    if next_id > 2**28 or not np.array_equal(state.labels, labels):
        raise ValueError("its labels do not fit its bundles")
