"""An ensemble as the consensus functions see it: units of objects that stay together."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.data.links import Links

METRICS = ("vi", "mirkin", "van-dongen")
MAX_CELLS = 60_000_000
_BLOCK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Units:
    """A unit is a must-link group, or the unlinked objects that no partition tells apart.

    The clusters of all the partitions are numbered through. ``cells[u, c]`` counts the objects of
    unit u in cluster c, and ``owner[c]`` is the partition that has c.
    """

    cells: sparse.csr_array
    sizes: np.ndarray
    owner: np.ndarray
    weights: np.ndarray
    apart: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    def __len__(self) -> int:
        return len(self.sizes)

    @classmethod
    def of_rows(cls, partitions: np.ndarray, weights: np.ndarray) -> "Units":
        """Make each object a unit."""
        counts, placed = partitions.max(axis=0) + 1, partitions >= 0
        columns = (partitions + (np.cumsum(counts) - counts).astype(np.int32))[placed]
        starts = _starts(placed.sum(axis=1))
        cells = sparse.csr_array(
            (np.ones(len(columns)), columns, starts), shape=(len(partitions), counts.sum())
        )
        owner = np.repeat(np.arange(len(counts)), counts)
        return cls(cells, np.ones(len(partitions)), owner, weights)

    @classmethod
    def gather(
        cls, partitions: np.ndarray, weights: np.ndarray, links: Links | None = None
    ) -> tuple["Units", np.ndarray]:
        """Return the units, and each object's; -1 for one with neither a label nor a link."""
        links = links or Links()
        keys = distinct_rows(partitions)
        keys[(partitions < 0).all(axis=1)] = -1
        keys[links.members] = len(keys) + links.groups(len(keys))[links.members]
        unit_of = renumber(keys)
        units = cls.of_rows(partitions, weights).merged(unit_of)
        apart = unit_of[np.array(sorted(links.apart), np.int64).reshape(-1, 2)]
        return replace(units, apart=apart), unit_of

    def merged(self, groups: np.ndarray) -> "Units":
        """Make one unit of each group, numbered from 0, and leave out the units of group -1."""
        members = indicator(groups)
        cells = members @ self.cells
        cells.sort_indices()
        apart = groups[self.apart]
        apart = apart[(apart >= 0).all(axis=1)]
        return Units(cells, members @ self.sizes, self.owner, self.weights, apart)

    def only(self, chosen: np.ndarray) -> "Units":
        """Return the chosen units, in this order."""
        places = np.full(len(self), -1)
        places[chosen] = np.arange(len(chosen))
        apart = places[self.apart]
        apart = apart[(apart >= 0).all(axis=1)]
        return Units(self.cells[chosen], self.sizes[chosen], self.owner, self.weights, apart)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return about ``count`` units, drawn by size.

        Those with a cannot-link are added, and one from each cluster that the draw has missed, so
        that a small cluster is not lost.
        """
        if len(self) <= count:
            return np.arange(len(self))
        drawn = np.argsort(rng.exponential(size=len(self)) / self.sizes)[:count]
        missed = np.flatnonzero(self.cells[drawn].sum(axis=0) == 0)
        inside = self.cells[:, missed].tocsc()
        examples = np.unique(inside.indices[inside.indptr[:-1][np.diff(inside.indptr) > 0]])
        largest = examples[np.argsort(-self.sizes[examples], kind="stable")[: count // 4]]
        return np.union1d(np.r_[drawn, largest], self.apart)

    @cached_property
    def by_partition(self) -> sparse.csr_array:
        """Sums the clusters of each partition."""
        return indicator(self.owner, len(self.weights))

    @cached_property
    def seen(self) -> np.ndarray:
        """For each unit and partition, how many of its objects have a label."""
        return (self.cells @ self.by_partition.T).toarray()

    @cached_property
    def complete(self) -> bool:
        return bool(self.cells.data.sum() == self.sizes.sum() * len(self.weights))

    @cached_property
    def cluster_counts(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.weights))

    @cached_property
    def cluster_sizes(self) -> np.ndarray:
        return self.table(np.zeros(len(self), np.int64))[0]

    @cached_property
    def cannot_linked(self) -> sparse.csr_array:
        """For each unit, a row that marks the units from which it must stay apart."""
        a, b = self.apart.T
        ends = np.r_[a, b], np.r_[b, a]
        return sparse.csr_array((np.ones(2 * len(a)), ends), shape=(len(self),) * 2)

    def member(self, partition: int) -> np.ndarray:
        """Return the label that most objects of each unit have in one partition, or -1."""
        return renumber(self._members[partition])

    @cached_property
    def _members(self) -> np.ndarray:
        members = np.full((len(self.weights), len(self)), -1, np.int32)
        _fill_majorities(members, *self.rows, self.owner)
        return members

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arrays of ``cells``, in the types for which the kernels are compiled."""
        cells = self.cells
        return cells.indptr.astype(np.int64), cells.indices.astype(np.int32, copy=False), cells.data

    def table(self, labels: np.ndarray, count: int | None = None) -> np.ndarray:
        """Return the contingency tables of the labels with all partitions, side by side."""
        count = int(labels.max(initial=-1)) + 1 if count is None else count
        check_cells(count, len(self.owner))
        table = np.zeros((count, len(self.owner)))
        _fill_table(table, np.ascontiguousarray(labels, np.int64), *self.rows)
        return table

    def sum_by_partition(self, of_clusters: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, of_clusters, len(self.weights))

    def coefficients(self, metric: str) -> np.ndarray:
        """Return what turns each of `totals` into a weighted distance."""
        if metric != "vi":
            return self.weights
        return self.weights / np.maximum(self.sum_by_partition(self.cluster_sizes), 1)

    def association(self, others: "Units", dtype: type = np.float64) -> np.ndarray:
        """Return the mean co-association (eq. 3.8) of each unit with each of the others.

        A partition counts for the pairs that it labels; a pair that none labels has 0.
        """
        check_cells(len(self), len(others), MAX_CELLS * 8 // np.dtype(dtype).itemsize)
        weights = self.weights[self.owner, None]
        result: np.ndarray = np.empty((len(self), len(others)), dtype)
        for span in spans(len(others), max(1, _BLOCK_CELLS // max(self.cells.shape))):
            if span.start:
                report("Comparing objects", span.start / len(others))
            block = others.cells if span.stop - span.start == len(others) else others.cells[span]
            together = self.cells @ (block.toarray(order="F").T * weights)
            if self.complete and others.complete:
                judged = np.outer(self.sizes, others.sizes[span] * self.weights.sum())
            else:
                judged = self.seen @ (others.seen[span] * self.weights).T
            result[:, span] = np.divide(together, judged, out=together, where=judged > 0)
        return result

    def affinity(self, labels: np.ndarray) -> np.ndarray:
        """Return the mean co-association of each unit with each cluster."""
        return self.association(self.merged(labels))

    def totals(self, labels: np.ndarray, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return `contingency_totals` of the labels with each partition."""
        if (int(labels.max()) + 1) * len(self.owner) <= _BLOCK_CELLS // 10:
            table = self.table(labels)
            ours, theirs = table.nonzero()
            counts = table[ours, theirs]
        else:
            joint = (indicator(labels) @ self.cells).tocoo()
            ours, theirs, counts = joint.row, joint.col, joint.data
        return contingency_totals(ours, theirs, counts, self.owner, len(self.weights), metric)

    def distances(self, labels: np.ndarray, metric: str) -> np.ndarray:
        """Return the distance to each partition, on the objects that both label."""
        totals, common = self.totals(labels, metric)
        return totals / np.maximum(common, 1) if metric == "vi" else totals

    def cost(self, labels: np.ndarray, metric: str) -> float:
        """Return the weighted sum of distances, which the median partition minimises."""
        return float((self.weights * self.distances(labels, metric)).sum())


@kernel()
def _fill_table(
    table: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A sparse product would read the units cluster by cluster, which misses the cache."""
    for unit, label in enumerate(labels):
        if label >= 0:
            for entry in range(starts[unit], starts[unit + 1]):
                table[label, columns[entry]] += counts[entry]


@kernel()
def _fill_majorities(
    members: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    counts: np.ndarray,
    owner: np.ndarray,
) -> None:
    for unit in range(len(starts) - 1):
        most = 0.0
        for entry in range(starts[unit], starts[unit + 1]):
            partition = owner[columns[entry]]
            if members[partition, unit] < 0 or counts[entry] >= most:
                members[partition, unit], most = columns[entry], counts[entry]


def contingency_totals(
    ours: np.ndarray,
    theirs: np.ndarray,
    counts: np.ndarray,
    owner: np.ndarray,
    partitions: int,
    metric: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance of some labels to each partition, and the objects that both label.

    ``counts`` objects lie in both the cluster ``ours`` and the cluster ``theirs``. VI is returned
    times the number of objects.
    """
    size = (int(ours.max(initial=0)) + 1) * partitions
    ours = ours.astype(np.int64) * partitions + owner[theirs]
    our_sizes = np.bincount(ours, counts, size).reshape(-1, partitions)
    their_sizes = np.bincount(theirs, counts, len(owner))
    common = our_sizes.sum(axis=0)
    if metric == "van-dongen":
        our_best, their_best = np.zeros(size), np.zeros(len(owner))
        np.maximum.at(our_best, ours, counts)
        np.maximum.at(their_best, theirs, counts)
        matched = our_best.reshape(-1, partitions).sum(axis=0)
        return 2 * common - matched - np.bincount(owner, their_best, partitions), common
    shared = np.bincount(owner[theirs], count_term(counts, metric), partitions)
    totals = count_term(our_sizes, metric).sum(axis=0)
    totals += np.bincount(owner, count_term(their_sizes, metric), partitions)
    difference = totals - 2 * shared
    return np.where(difference > 1e-13 * totals, difference, 0.0), common


def count_term(counts: np.ndarray, metric: str) -> np.ndarray:
    """Return n² or n log n. Mirkin, and VI times the objects, are the sum of these terms over both
    margins of a contingency table, less twice their sum over its cells."""
    if metric == "vi":
        return xlogy(counts, counts) / np.log(2)
    return np.square(counts, dtype=float)


def pair_agreement(
    partitions: np.ndarray, weights: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Return the co-association of the pairs (a, b); 0 for one that no partition labels."""
    together, judged = np.zeros((2, len(a)))
    for labels, weight in zip(np.ascontiguousarray(partitions.T), weights, strict=True):
        ours, theirs = labels[a], labels[b]
        both = weight * ((ours >= 0) & (theirs >= 0))
        judged += both
        together += both * (ours == theirs)
    return np.divide(together, judged, out=together, where=judged > 0)


def indicator(labels: np.ndarray, count: int | None = None) -> sparse.csr_array:
    """Return the matrix with a row for each label, and 1 in the columns that have it."""
    count = labels.max(initial=-1) + 1 if count is None else count
    placed = np.flatnonzero(labels >= 0)
    starts = _starts(np.bincount(labels[placed], minlength=count))
    columns = placed[np.argsort(labels[placed], kind="stable")].astype(starts.dtype)
    return sparse.csr_array((np.ones(len(placed)), columns, starts), shape=(count, len(labels)))


def _starts(lengths: np.ndarray) -> np.ndarray:
    """Return where the rows of a sparse matrix begin, in 32 bits if they fit, to save memory."""
    starts = np.zeros(len(lengths) + 1, np.int32 if lengths.sum() < 2**31 else np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def renumber(labels: np.ndarray) -> np.ndarray:
    """Close the gaps in the labels; -1 stays."""
    used = np.bincount(labels + 1) > 0
    used[0] = False
    return (np.cumsum(used) - 1)[labels + 1]


def distinct_rows(partitions: np.ndarray) -> np.ndarray:
    """Number the distinct rows in the order in which they first appear."""
    keys, kinds = np.zeros(len(partitions), np.int64), 1
    for labels in partitions.T:  # each row becomes one number, which sorts far faster
        width = int(labels.max()) + 2
        if kinds * width >= 2**62:
            keys, kinds = np.unique(keys, return_inverse=True)[1], len(keys)
        keys *= width
        keys += labels + 1
        kinds *= width
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return renumber(first[inverse])


def check_cells(rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if int(rows) * int(columns) > limit:
        raise InputError(
            f"this needs a table of {rows:,} by {columns:,}, over the limit of {limit:,} cells",
            way_out="use fewer clusters or fewer objects",
            kind=Kind.TOO_LARGE,
        )
