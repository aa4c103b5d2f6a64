"""Run the methods that suit a task, and keep the result nearest to the ensemble."""

import numpy as np

from fibseg._base.progress import report
from fibseg.ensemble._consensus.median import resolve_metric
from fibseg.ensemble._consensus.search import LocalSearch
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.registry import describe
from fibseg.ensemble.units import Units

_MANY_OBJECTS, _MANY_CLUSTERS, _MANY_CELLS = 5000, 150, 25_000_000


def auto(task: ConsensusTask, *, metric: str) -> tuple[np.ndarray, str, str, dict[str, float]]:
    """Return the objects' labels, the method that won, the reason, and each method's score."""
    asked, (task, metric) = metric, resolve_metric(task, metric)
    names, results = _suitable(task), {}
    # Only the walker can split a unit, so only its result must be scored object by object.
    objects = (
        Units.of_rows(task.partitions, task.units.weights) if "random-walker" in names else None
    )

    def cost_of(labels: np.ndarray) -> float:
        if objects is None:
            return task.units.cost(task.to_units(labels), metric)
        return objects.cost(labels, metric)

    for done, name in enumerate(names):
        report(f"Trying {name}", done / len(names))
        method = describe(name)
        given = {"metric": metric} if any(o.name == "metric" for o in method.options) else {}
        results[name] = task.run(method._function(), method._settings(given))
    scores = {name: cost_of(labels) for name, labels in results.items()}
    winner = min(names, key=lambda name: float(f"{scores[name]:.12g}"))
    reason = (
        f"{winner} had the least sum of {metric} distances to the partitions, "
        f"{scores[winner]:.6g}, of {', '.join(names)}"
    )
    if asked == "auto" and metric != "vi":
        reason = f"the partitions disagree too much for vi to judge; {reason}"
    by_unit = task.to_units(results[winner])
    if task.k in (None, len(np.unique(by_unit))):
        search = LocalSearch(task.units, metric, task.k is not None).start(by_unit)
        refined = task.to_objects(search.descend())
        if (cost := cost_of(refined)) < scores[winner] * (1 - 1e-9):
            return refined, winner, f"{reason}; one-element moves lowered it to {cost:.6g}", scores
    return results[winner], winner, reason, scores


def _suitable(task: ConsensusTask) -> list[str]:
    names, clusters = ["eac-al", "boem"], task.k or task.units.cluster_counts.max()
    if clusters <= _MANY_CLUSTERS and clusters * len(task.units) <= _MANY_CELLS:
        names += ["voting", "qmi", "mixture", "mcla"]
        if len(task.partitions) <= _MANY_OBJECTS:
            names.append("annealing")
            if task.X is not None or task.graph is not None:
                names.append("random-walker")
    return [
        method.name
        for method in map(describe, names)
        if (task.k or not method.needs_k) and (method.takes_links or not task.links)
    ]
