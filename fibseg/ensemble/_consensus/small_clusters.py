"""Two ways in which a median partition wrongs a small cluster, and how to tell them."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from fibseg.ensemble._consensus.centres import expect_and_maximise
from fibseg.ensemble._consensus.median import resolve_metric
from fibseg.ensemble._consensus.repair import repair, winners
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.units import Units, indicator, renumber

_STRAY_SHARE = 0.1  # of a cluster's objects; a few always lie nearer to another cluster
_CHECKED_UNITS = 5000
_ROUNDS = 5


def unanimous_clusters(units: Units) -> np.ndarray:
    """Number the clusters that no partition splits or adds to, and give the other units -1.

    A sum of distances hardly feels a few objects, so it would merge such a cluster into another in
    order to split a large one.
    """
    starts, columns, _ = units.rows
    labelled = np.flatnonzero(np.diff(starts))
    first = np.full(len(units), -1)
    first[labelled] = columns[starts[labelled]]
    overlaps = indicator(first, len(units.owner)) @ units.cells
    count, component = connected_components(overlaps, directed=False)
    pairs, repeats = np.unique(np.c_[component, units.owner], axis=0, return_counts=True)
    support = np.bincount(pairs[:, 0], units.weights[pairs[:, 1]], count)
    unanimous = np.append(support > units.weights.sum() / 2, False)
    unanimous[pairs[repeats > 1, 0]] = False
    of_unit = np.append(component, -1)[first]
    a, b = of_unit[units.apart.T]
    unanimous[a[a == b]] = False
    return renumber(np.where(unanimous[of_unit], of_unit, -1))


def without_catch_all(task: ConsensusTask, labels: np.ndarray) -> np.ndarray | None:
    """Return better labels for the objects if a cluster holds strays from the others, else None.

    The metric "auto" is Mirkin in heavy noise. An object that is with no cluster in half of the
    partitions costs least by Mirkin in the smallest one, which so fills with strays. A mixture
    model, which knows that a small cluster is unlikely, then places the objects.
    """
    if resolve_metric(task, "auto")[1] != "mirkin":
        return None
    units, by_unit = task.units, task.to_units(labels)
    checked = np.setdiff1d(units.sample(_CHECKED_UNITS, task.rng()), units.apart)
    if not len(checked):
        return None
    association = units.only(checked).association(units.merged(by_unit))
    own, sizes = by_unit[checked], units.sizes[checked]
    strays = association[np.arange(len(own)), own] < association.max(axis=1) - 1e-9
    if (np.bincount(own, sizes * strays) <= _STRAY_SHARE * np.bincount(own, sizes)).all():
        return None
    for _ in range(_ROUNDS):
        by_unit = winners(units.affinity(by_unit))
    placed = expect_and_maximise(units, by_unit)[1]
    return task.to_objects(repair(units, placed, int(by_unit.max()) + 1))
