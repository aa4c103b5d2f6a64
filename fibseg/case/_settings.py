"""Setting how the loose fibers are clustered, and what that clustering can tell."""

from numbers import Integral
from typing import Any

import numpy as np

from fibseg._base.errors import InputError
from fibseg.case._state import Change, State
from fibseg.tracts.clustering.settings import ClusteringSettings


def set_cutoff(state: State, min_size: float) -> Change | None:
    settings = state.settings.replace(min_size=min_size)
    if settings == state.settings:
        return None
    fibers = settings.smallest_bundle(state.decisions.settled)
    return Change(f"Set the cutoff to {fibers:,} fibers", state.but(settings=settings))


def set_cutoff_in_fibers(state: State, fibers: int) -> Change | None:
    """It is kept as a share, which suits another scan too when the settings are saved."""
    if isinstance(fibers, bool) or not isinstance(fibers, Integral) or fibers < 1:
        raise InputError(f"cutoff is a number of fibers from 1 up, not {fibers!r}")
    share = fibers / state.decisions.settled
    return set_cutoff(state, share if share < 1 else int(fibers))


def set_method(state: State, method: str | None) -> Change | None:
    settings = state.settings.for_method(method)
    return None if settings.method == state.settings.method else _set(state, "method", settings)


def set_value(state: State, name: str, value: Any) -> Change | None:
    """Set the threshold, the distance or the consensus."""
    return _set(state, name, state.settings.changed(**{name: value}))


def confidence(state: State) -> np.ndarray:
    sureness = state.engine.confidence(state.settings, state.ids)
    sureness[state.links.members] = 1
    for tract in state.tracts:
        if tract.locked:
            sureness[tract.fibers] = 1
    return sureness * (state.ids >= 0)


def threshold_curve(state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    loose = (state.ids >= 0) & ~state.in_tract
    thresholds, tallies = state.engine.sizes_by_threshold(state.settings, loose)
    smallest = state.settings.smallest_bundle(state.decisions.settled)
    found, accepted = ([tally[size:].sum() for tally in tallies] for size in (1, smallest))
    return thresholds.copy(), np.array(found), np.array(accepted)


def _set(state: State, name: str, settings: ClusteringSettings) -> Change | None:
    if settings.threshold is None:
        settings = state.engine.resolved(settings)
    if settings == state.settings:
        return None
    # Added fibers take part from now on, unless all are in tracts, which ignore T.
    settled = state.decisions.settled
    settled = settled if state.in_tract[settled:].all() else len(state.fibers)
    value = settings.keywords()[name]
    what = f"T to {value:g} mm" if name == "threshold" else f"the {name} to {value}"
    return Change(f"Set {what}", state.but(settings=settings, settled=settled).clustered())
