"""A genetic search for the median partition (thesis 3.3.1 A)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from fibseg._base.progress import report
from fibseg.ensemble._consensus.median import ranked_members, resolve_metric, set_median
from fibseg.ensemble._consensus.repair import repair
from fibseg.ensemble._consensus.search import LocalSearch
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.units import renumber

_PATIENCE = 5  # generations without a gain
_IMPROVED = 0.5  # the share of a child's units that take their best label


def genetic(task: ConsensusTask, *, metric: str, population: int, generations: int) -> np.ndarray:
    """Breed from the ensemble itself, by tournaments; the fittest distinct partitions survive."""
    task, metric = resolve_metric(task, metric)
    units, rng = task.units, task.rng()
    search = LocalSearch(units, metric, task.k is not None)
    founders = [set_median(task, metric), *ranked_members(task, metric)[: population - 1]]
    living = {}
    for labels in (repair(units, founder, task.k) for founder in founders):
        living[round(search.start(labels).cost, 10)] = labels
    stale = 0
    for generation in range(generations):
        report("Breeding", generation / generations)
        record, parents = min(living), [living[cost] for cost in sorted(living)]
        for mother, father in rng.integers(len(parents), size=(population, 2, 2)).min(axis=2):
            child = _mutate(_cross(parents[mother], parents[father], rng), rng)
            search.start(repair(units, child, task.k))
            search.sweep(np.flatnonzero(rng.random(len(units)) < _IMPROVED))
            living.setdefault(round(search.cost, 10), renumber(search.labels))
        living = {cost: living[cost] for cost in sorted(living)[:population]}
        stale = stale + 1 if min(living) == record else 0
        if stale == _PATIENCE:
            break
    return living[min(living)]


def _cross(mother: np.ndarray, father: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hand down some of the father's clusters, under the names that they have in the mother."""
    ours, theirs = mother.max() + 1, father.max() + 1
    overlap = np.bincount(father * ours + mother, minlength=ours * theirs).reshape(theirs, ours)
    names = ours + np.arange(theirs)
    matched, partners = linear_sum_assignment(overlap, maximize=True)
    names[matched] = partners
    return np.where((rng.random(theirs) < 0.5)[father], names[father], mother)


def _mutate(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    struck = rng.integers(len(labels), size=1 + len(labels) // 100)
    labels[struck] = rng.choice(labels, len(struck))
    return labels
