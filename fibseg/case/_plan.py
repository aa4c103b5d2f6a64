"""The plan: the few tracts that lead the results, in their order, and the surgical paths."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from fibseg._base.errors import InputError
from fibseg.case import _bundles
from fibseg.case._risks import Risk
from fibseg.case._state import Change, Chosen, State
from fibseg.data.surgical_paths import SurgicalPath
from fibseg.tracts.atlas.catalogue import is_surgical
from fibseg.tracts.bundles import Bundle, Tract

T = TypeVar("T")
Planned = str | Iterable[Chosen | Tract] | None

ALL = "all"


def planned(state: State, risks: Callable[[], Sequence[Risk]]) -> tuple[Bundle, ...]:
    bundles = {bundle.id: bundle for bundle in state.bundles}
    if chosen := [bundles[id_] for id_ in state.decisions.plan if id_ in bundles]:
        return tuple(chosen)
    present = [tract for tract in state.tracts if tract.id in bundles]
    wholes = {tract.id for tract in state.tracts if is_surgical(tract.code)}
    surgical = [tract for tract in present if wholes & {tract.id, tract.part_of}]
    at_risk = [risk.tract for risk in risks() if risk.tract in present]
    everything = list(dict.fromkeys([*at_risk, *present]))
    tracts = [tract for tract in at_risk if tract in surgical] or surgical or everything
    return tuple(bundles[tract.id] for tract in tracts) or state.bundles


def set_plan(state: State, plan: Planned) -> Change | None:
    before, ids = state, list[int]()
    for one in _listed(state, plan):
        if isinstance(one, Bundle) and one.tract is None:  # else another T would take it away
            state = _bundles.recolor(state, state.bundle(one), one.color).state
        ids.append(one.id)
    if (chosen := tuple(dict.fromkeys(ids))) == before.decisions.plan:
        return None
    return Change("Choose the plan" if chosen else "Use the default plan", state.but(plan=chosen))


def following(before: State, state: State) -> State:
    """A planned tract that is merged gives its place to the whole, and a dissolved one loses it."""
    kept = {tract.id for tract in state.tracts}
    if kept.issuperset(state.decisions.plan):
        return state
    ids = []
    for id_ in state.decisions.plan:
        heirs = [id_] if id_ in kept else np.unique(state.ids[before.tract_with_id(id_).fibers])
        ids += [int(heirs[0])] if len(heirs) == 1 and heirs[0] in kept else []
    return state.but(plan=tuple(dict.fromkeys(ids)))


def set_paths(state: State, paths: Iterable[SurgicalPath]) -> Change | None:
    paths, before = checked_paths(paths), state.decisions.paths
    if paths == before:
        return None
    new, gone = ([p.name for p in a if p not in b] for a, b in ((paths, before), (before, paths)))
    verb = "Change" if bool(new) == bool(gone) else "Add" if new else "Remove"
    names = new or gone
    what = f"the path {names[0]}" if len(names) == 1 else "the paths"
    return Change(f"{verb} {what}", state.but(paths=paths))


def checked_paths(paths: Iterable[SurgicalPath]) -> tuple[SurgicalPath, ...]:
    paths = tuple(paths)
    if not all(isinstance(path, SurgicalPath) for path in paths):
        raise InputError("each path is a fibseg.SurgicalPath")
    names = [path.name for path in paths]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two paths are called {twice[0]!r}", way_out="give each its own name")
    return paths


def looked_up(text: str, known: Mapping[str, T]) -> list[T]:
    """Read a list of codes or names in any case. ``CST`` is both sides; a name may hold commas."""
    loosely = {_plain(key): value for key, value in known.items() if key}
    words, found = [word for word in text.split(",") if word.strip()], []
    while words:
        runs = (",".join(words[:count]) for count in range(len(words), 0, -1))
        if (run := next((run for run in runs if _plain(run) in loosely), None)) is None:
            if all(f"{_plain(words[0])}_{side}" in loosely for side in "lr"):
                words[:1] = [f"{words[0].strip()}_{side}" for side in "LR"]
                continue
            raise InputError(
                f"the plan names {words[0].strip()!r}, which is none of the tracts",
                way_out="give their codes or names; fibseg atlas lists those of the atlas",
            )
        found.append(known.get(run.strip(), loosely[_plain(run)]))
        words = words[run.count(",") + 1 :]
    return found


def _plain(name: str) -> str:
    return " ".join(name.replace(",", " ").casefold().split())


def _listed(state: State, plan: Planned) -> list[Bundle | Tract]:
    if isinstance(plan, str) and _plain(plan) == ALL:
        return list(state.tracts)
    known: dict[str, Bundle | Tract] = {str(bundle.label): bundle for bundle in state.bundles}
    known |= {key: tract for tract in state.tracts for key in (tract.code, tract.name)}
    listed = list[Bundle | Tract]()
    for one in [plan] if isinstance(plan, str) else () if plan is None else plan:
        if isinstance(one, Tract) and all(one.id != tract.id for tract in state.tracts):
            raise InputError(f"{one.title} is no longer a tract")
        if isinstance(one, str):
            listed += looked_up(one, known)
        else:
            listed.append(one if isinstance(one, Tract) else state.bundle(one))
    return listed
