"""One run of the ensemble engine, as the command and the panel do it: generate, combine, judge."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fibseg import ensemble
from fibseg._base.progress import report
from fibseg.data.links import Links
from fibseg.ensemble._combine import Consensus
from fibseg.ensemble.generation import scaled, takes_links
from fibseg.ensemble.plots import CoassociationPlot, PartitionMap
from fibseg.workflow.ensemble_inputs import Problem

MAX_JUDGED_PIXELS = 200_000
MAX_BOUND_PARTITIONS = 200

CLUSTERS, SUM, BOUND, GAP = "Clusters", "Sum of distances", "Lower bound", "Gap to the bound (%)"
ERROR = "Error rate against the truth (%)"
_AGAINST_TRUTH = {
    "adjusted-rand": "Adjusted Rand",
    "rand": "Rand",
    "jaccard": "Jaccard",
    "fowlkes-mallows": "Fowlkes-Mallows",
    "f-measure": "F-measure",
    "wallace-ab": "Wallace (result)",
    "wallace-ba": "Wallace (truth)",
    "nmi": "NMI",
    "mi": "MI",
    "vi": "VI",
    "mirkin": "Mirkin",
    "van-dongen": "van Dongen",
}


@dataclass(frozen=True)
class Plan:
    """``generation`` holds keywords of `generate` or `generate_segmentations`, ``options`` those
    of the method. ``metric`` judges the result."""

    method: str = "auto"
    n_clusters: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    generation: Mapping[str, Any] = field(default_factory=dict)
    links: Links = field(default_factory=Links)
    weights: Sequence[float] | None = None
    metric: str = "vi"
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Run:
    """``labels`` has the problem's shape. ``partitions`` are the rows that were judged."""

    problem: Problem
    plan: Plan
    labels: np.ndarray
    partitions: np.ndarray
    reason: str
    measures: dict[str, float]
    seconds: float
    plots: list[PartitionMap | CoassociationPlot]

    @property
    def notes(self) -> list[str]:
        notes = [self.reason] if self.reason else []
        if len(self.partitions) < self.problem.count:
            notes.append(f"measured on {len(self.partitions):,} pixels drawn at random")
        if BOUND not in self.measures:
            notes.append(f"the bound needs 2 to {MAX_BOUND_PARTITIONS} partitions")
        return notes


def run_ensemble(problem: Problem, plan: Plan, *, plots: bool = True) -> Run:
    start = time.perf_counter()
    if problem.is_image:
        images, result = _combine_images(problem, plan)
        judged = _judged_pixels(problem.count)
        partitions = np.column_stack([image.flat[judged] for image in images])
    else:
        partitions, result = _combine_table(problem, plan)
        judged = np.arange(problem.count)
    seconds = time.perf_counter() - start
    labels = result.labels.flat[judged]
    truth = None if problem.truth is None else problem.truth.flat[judged]
    measures: dict[str, float] = {
        CLUSTERS: int(np.count_nonzero(np.bincount(result.labels[result.labels >= 0])))
    }
    measures |= _measure(partitions, labels, truth, plan)
    drawings: list[PartitionMap | CoassociationPlot] = []
    if plots:
        drawings = [
            PartitionMap.of(partitions, labels, truth, plan.metric),
            CoassociationPlot.of(partitions, labels, plan.weights),
        ]
    return Run(problem, plan, result.labels, partitions, result.reason, measures, seconds, drawings)


def _keywords(plan: Plan) -> dict[str, Any]:
    return {
        "n_clusters": plan.n_clusters,
        "must_link": plan.links.must,
        "cannot_link": plan.links.cannot,
        "weights": plan.weights,
        "random_state": plan.seed,
        **plan.options,
    }


def _combine_table(problem: Problem, plan: Plan) -> tuple[np.ndarray, Consensus]:
    keywords, partitions, X = _keywords(plan), problem.partitions, problem.X
    if partitions is None:
        assert X is not None
        generation = {"n_clusters": plan.n_clusters, **plan.generation}
        if takes_links(generation.get("algorithms")):
            generation |= {"must_link": plan.links.must, "cannot_link": plan.links.cannot}
        partitions = ensemble.generate(X, random_state=plan.seed, **generation)
        X = scaled(X, generation.get("scale", "standard"))  # as the partitions saw it
    return partitions, ensemble.combine(partitions, plan.method, X=X, **keywords)


def _combine_images(problem: Problem, plan: Plan) -> tuple[list[np.ndarray], Consensus]:
    keywords = _keywords(plan)
    if problem.segmentations is None:
        images = ensemble.generate_segmentations(problem.image, rgb=problem.rgb, **plan.generation)
    else:
        images = problem.segmentations.images
    return images, ensemble.combine_segmentations(
        images, plan.method, image=problem.image, **keywords
    )


def _judged_pixels(count: int) -> np.ndarray:
    if count <= MAX_JUDGED_PIXELS:
        return np.arange(count)
    return np.random.default_rng(0).choice(count, MAX_JUDGED_PIXELS, replace=False)


def _measure(
    partitions: np.ndarray, labels: np.ndarray, truth: np.ndarray | None, plan: Plan
) -> dict[str, float]:
    weighted: dict[str, Any] = {"weights": plan.weights}
    judged = {"metric": plan.metric, **weighted}
    report("Measuring the result")
    total = ensemble.sum_of_distances(partitions, labels, **judged)
    measures = {SUM: total}
    if 2 <= partitions.shape[1] <= MAX_BOUND_PARTITIONS:
        measures[BOUND] = bound = ensemble.lower_bound(partitions, **judged)
        measures[GAP] = 100 * (1 - bound / total) if total > bound * (1 + 1e-9) else 0.0
        measures["SoPD index"] = ensemble.sopd_index(partitions, labels, **judged)
    measures["Variability"] = ensemble.variability(partitions, metric=plan.metric)
    measures["ANMI"] = ensemble.anmi(partitions, labels, **weighted)
    report("Measuring the result", 0.8)
    measures["ACC"] = ensemble.acc(partitions, labels, **weighted)
    if truth is not None:
        compared = ensemble.compare(labels, truth)
        measures[ERROR] = 100 * compared["error-rate"]
        for key, title in _AGAINST_TRUTH.items():
            measures[f"{title} against the truth"] = compared[key]
    return measures


def format_measure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
