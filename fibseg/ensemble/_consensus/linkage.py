"""Evidence accumulation (thesis 3.3.2 and 9.2.2): linkage on the co-association."""

import numpy as np

from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.ensemble._consensus.repair import keep_largest, repair
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble._consensus.tree import MergeTree
from fibseg.ensemble.units import Units, distinct_rows


def average(task: ConsensusTask, *, sample: int) -> np.ndarray:
    units = task.units
    chosen = units.sample(max(sample, 2 * (task.k or 0)), task.rng())
    sampled = units.only(chosen)
    labels = np.full(len(units), -1)
    labels[chosen] = cut(MergeTree.grow(sampled), sampled, task.k)
    return repair(units, labels, task.k)


def single(task: ConsensusTask) -> np.ndarray:
    return cut(MergeTree.grow(task.units, _closest(task)), task.units, task.k)


def cut(tree: MergeTree, units: Units, k: int | None) -> np.ndarray:
    if k is None:
        return tree.cut(tree.longest_lived(2 * units.cluster_counts.max()))
    if k >= tree.fewest:
        return tree.cut(k)
    # Greedy merging can run into a dead end above a K that the links do allow.
    return repair(units, keep_largest(units, tree.cut(k), k), k)


def _closest(task: ConsensusTask) -> np.ndarray:
    """Return, for each two units, the co-association of their most alike objects."""
    units = task.units
    if not len(task.links.must):
        return units.association(units, np.float32)
    kinds = np.c_[task.unit_of, distinct_rows(task.partitions)]
    kinds, objects = np.unique(kinds, axis=0, return_index=True)
    unit, objects = kinds[kinds[:, 0] >= 0, 0], objects[kinds[:, 0] >= 0]
    rows = Units.of_rows(task.partitions, units.weights).only(objects)
    starts = np.searchsorted(unit, np.arange(len(units)))
    closest = np.zeros((len(units),) * 2, np.float32)
    for span in spans(len(rows), max(1, 2_000_000 // len(rows))):
        report("Comparing objects", span.start / len(rows))
        block = rows.association(rows.only(np.arange(span.start, span.stop)), np.float32)
        for target, values in zip(unit[span], np.maximum.reduceat(block, starts).T, strict=True):
            np.maximum(closest[target], values, out=closest[target])
    return closest
