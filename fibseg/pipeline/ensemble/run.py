"""One run of the ensemble engine, as the command and the panel do it: generate, combine, judge."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fibseg import ensemble
from fibseg._base.errors import warn
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.links import Links
from fibseg.ensemble.plots import CoassociationPlot, PartitionMap
from fibseg.ensemble.trust import SIGNIFICANCE
from fibseg.pipeline.ensemble.inputs import Problem

MAX_JUDGED_PIXELS = 200_000
MAX_BOUND_PARTITIONS = 200

CLUSTERS, SUM, BOUND, GAP = "Clusters", "Sum of distances", "Lower bound", "Gap to the bound (%)"
ERROR = "Error rate against the truth (%)"
STABILITY, P_VALUE = "Mean stability", "p against shuffled data"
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
class RunPlan:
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
    """``labels`` has the problem's shape. ``partitions`` are the rows that were judged.

    ``columns`` holds what a table's result tells of each object besides its label.
    """

    problem: Problem
    plan: RunPlan
    labels: np.ndarray
    partitions: np.ndarray
    reason: str
    measures: dict[str, float]
    seconds: float
    plots: list[PartitionMap | CoassociationPlot]
    columns: dict[str, np.ndarray]

    @property
    def notes(self) -> list[str]:
        notes = [self.reason] if self.reason else []
        if len(self.partitions) < self.problem.count:
            notes.append(f"measured on {len(self.partitions):,} pixels drawn at random")
        if BOUND not in self.measures:
            notes.append(f"the bound needs 2 to {MAX_BOUND_PARTITIONS} partitions")
        if self.measures.get(P_VALUE, 0) > SIGNIFICANCE:
            notes.append("the structure is no stronger than in shuffled data")
        return notes

    @property
    def gap_in_words(self) -> str:
        """Say what the gap to the lower bound means."""
        if GAP not in self.measures:
            return ""
        if self.measures[GAP] == 0:
            return "No other result can agree better with the partitions."
        return (
            "Another result could lower the disagreement with the partitions by "
            f"{self.measures[GAP]:.1f}% at most, and perhaps not at all. This tells how well they "
            "were combined, not whether the clusters are real."
        )


def run_ensemble(problem: Problem, plan: RunPlan, *, plots: bool = True) -> Run:
    start = time.perf_counter()
    result: ensemble.Consensus | ensemble.Subgroups
    judged, columns, trust = np.arange(problem.count), {}, {}
    if problem.is_image:
        images, result = _combine_images(problem, plan)
        judged = _judged_pixels(problem.count)
        partitions = np.column_stack([image.flat[judged] for image in images])
    elif problem.partitions is None:
        result = _find_subgroups(problem, plan)
        partitions, columns["stability"] = result.partitions, result.stability
        if result.filled.any():
            columns["filled_cells"] = result.filled
        trust[P_VALUE] = result.p_value
    else:
        partitions = problem.partitions
        result = ensemble.combine(partitions, plan.method, X=problem.X, **_keywords(plan))
        columns["stability"] = ensemble.stability(partitions, result.labels, weights=plan.weights)
        trust = _against_shuffled(partitions, plan)
    seconds = time.perf_counter() - start
    labels = result.labels.flat[judged]
    truth = None if problem.truth is None else problem.truth.flat[judged]
    measures: dict[str, float] = {CLUSTERS: len(np.unique(result.labels[result.labels >= 0]))}
    if columns:
        measures[STABILITY] = float(np.nanmean(columns["stability"]))
    measures |= trust | _measure(partitions, labels, truth, plan)
    drawings: list[PartitionMap | CoassociationPlot] = []
    if plots:
        drawings = [
            PartitionMap.of(partitions, labels, truth, plan.metric),
            CoassociationPlot.of(partitions, labels, plan.weights),
        ]
    return Run(
        problem,
        plan,
        result.labels,
        partitions,
        result.reason,
        measures,
        seconds,
        drawings,
        columns,
    )


def _keywords(plan: RunPlan, *, options: bool = True) -> dict[str, Any]:
    return {
        "n_clusters": plan.n_clusters,
        "must_link": plan.links.must,
        "cannot_link": plan.links.cannot,
        "weights": plan.weights,
        "random_state": plan.seed,
        **(plan.options if options else {}),
    }


def _find_subgroups(problem: Problem, plan: RunPlan) -> ensemble.Subgroups:
    assert problem.X is not None
    return ensemble.find_subgroups(
        problem.X,
        method=plan.method,
        missing=problem.missing,
        generation=plan.generation,
        options=plan.options,
        **_keywords(plan, options=False),
    )


def _against_shuffled(partitions: np.ndarray, plan: RunPlan) -> dict[str, float]:
    counted = partitions if plan.weights is None else partitions[:, np.greater(plan.weights, 0)]
    if counted.shape[1] < 2:
        return {}
    p_value = ensemble.agreement_p_value(counted, random_state=plan.seed)
    if p_value > SIGNIFICANCE:
        warn(
            Kind.WEAK_CLUSTERS,
            f"the partitions' agreement is no stronger than in shuffled data (p = {p_value:.2f}), "
            "so their consensus is no evidence of clusters",
        )
    return {P_VALUE: p_value}


def _combine_images(problem: Problem, plan: RunPlan) -> tuple[list[np.ndarray], ensemble.Consensus]:
    keywords = _keywords(plan)
    if problem.segmentations is None:
        assert problem.image is not None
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
    partitions: np.ndarray, labels: np.ndarray, truth: np.ndarray | None, plan: RunPlan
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
