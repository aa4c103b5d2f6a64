"""An ensemble as the consensus functions see it: units of objects that stay together."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from fibseg._base.errors import InputError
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
        starts = np.r_[0, np.cumsum(placed.sum(axis=1))]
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
        groups = np.full(len(self), -1)
        groups[chosen] = np.arange(len(chosen))
        return self.merged(groups)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return about ``count`` units: those with a cannot-link, and a draw weighted by size."""
        if len(self) <= count:
            return np.arange(len(self))
        drawn = np.argsort(rng.exponential(size=len(self)) / self.sizes)[:count]
        return np.union1d(drawn, self.apart)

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
        return bool(self.cells.sum() == self.sizes.sum() * len(self.weights))

    @cached_property
    def cluster_counts(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=len(self.weights))

    @cached_property
    def enemies(self) -> sparse.csr_array:
        a, b = self.apart.T
        ends = np.r_[a, b], np.r_[b, a]
        return sparse.csr_array((np.ones(2 * len(a)), ends), shape=(len(self),) * 2)

    def member(self, partition: int) -> np.ndarray:
        """Return the label that most objects of each unit have in one partition, or -1."""
        votes = sparse.coo_array(self._by_column[:, np.flatnonzero(self.owner == partition)])
        order = np.argsort(votes.data, kind="stable")
        labels = np.full(len(self), -1)
        labels[votes.row[order]] = votes.col[order]
        return renumber(labels)

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return self.cells.tocsc()

    def table(self, labels: np.ndarray, count: int | None = None) -> np.ndarray:
        """Return the contingency tables of the labels with all partitions, side by side."""
        members = indicator(labels, count)
        check_cells(members.shape[0], len(self.owner))
        return (members @ self.cells).toarray()

    def table_of_member(self, partition: int) -> sparse.csr_array:
        """Return one partition's tables with all the others. The units must hold no links."""
        return indicator(self.member(partition)) @ self.cells

    def prices(self, metric: str) -> np.ndarray:
        """Return what turns each of `totals_to` into a weighted distance."""
        if metric != "vi":
            return self.weights
        return self.weights / np.maximum(self.by_partition @ self.cells.sum(axis=0), 1)

    def likeness(self, others: "Units", dtype: type = np.float64) -> np.ndarray:
        """Return the mean co-association (eq. 3.8) of each unit with each of the others.

        A partition counts for the pairs that it labels; a pair that none labels has 0.
        """
        check_cells(len(self), len(others), MAX_CELLS * 8 // np.dtype(dtype).itemsize)
        weighted = (others.cells * self.weights[self.owner]).tocsr()
        result: np.ndarray = np.empty((len(self), len(others)), dtype)
        for span in spans(len(others), max(1, _BLOCK_CELLS // max(self.cells.shape))):
            if span.start:
                report("Comparing objects", span.start / len(others))
            together = self.cells @ weighted[span].T.toarray(order="C")
            if self.complete and others.complete:
                judged = np.outer(self.sizes, others.sizes[span] * self.weights.sum())
            else:
                judged = self.seen @ (others.seen[span] * self.weights).T
            result[:, span] = np.divide(together, judged, out=together, where=judged > 0)
        return result

    def affinity(self, labels: np.ndarray) -> np.ndarray:
        """Return the mean co-association of each unit with each cluster."""
        return self.likeness(self.merged(labels))

    def distances(self, labels: np.ndarray, metric: str) -> np.ndarray:
        """Return the distance to each partition, on the objects that both label."""
        totals, common = totals_to(indicator(labels) @ self.cells, self.by_partition, metric)
        return totals / np.maximum(common, 1) if metric == "vi" else totals

    def cost(self, labels: np.ndarray, metric: str) -> float:
        """Return the weighted sum of distances, which the median partition minimises."""
        return float((self.weights * self.distances(labels, metric)).sum())


def totals_to(
    table: sparse.csr_array, by_partition: sparse.csr_array, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances that side-by-side tables hold, VI times its objects, and the objects."""
    owner, count = by_partition.tocsc().indices, by_partition.shape[0]
    joint = table.tocoo()
    ours = joint.row.astype(np.int64) * count + owner[joint.col]
    our_sizes = np.bincount(ours, joint.data, table.shape[0] * count).reshape(-1, count)
    their_sizes = np.bincount(joint.col, joint.data, len(owner))
    common = our_sizes.sum(axis=0)
    if metric == "van-dongen":
        our_best, their_best = np.zeros(our_sizes.size), np.zeros(len(owner))
        np.maximum.at(our_best, ours, joint.data)
        np.maximum.at(their_best, joint.col, joint.data)
        matched = our_best.reshape(-1, count).sum(axis=0) + by_partition @ their_best
        return 2 * common - matched, common
    shared = np.bincount(owner[joint.col], mass(joint.data, metric), count)
    totals = mass(our_sizes, metric).sum(axis=0) + by_partition @ mass(their_sizes, metric)
    difference = totals - 2 * shared
    return np.where(difference > 1e-13 * totals, difference, 0.0), common


def mass(counts: np.ndarray, metric: str) -> np.ndarray:
    """Mirkin, and VI times n, are the masses of both margins less twice those of the cells."""
    return xlogy(counts, counts) / np.log(2) if metric == "vi" else np.square(counts, dtype=float)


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
    starts = np.r_[0, np.cumsum(np.bincount(labels[placed], minlength=count))]
    columns = placed[np.argsort(labels[placed], kind="stable")]
    return sparse.csr_array((np.ones(len(placed)), columns, starts), shape=(count, len(labels)))


def renumber(labels: np.ndarray) -> np.ndarray:
    """Close the gaps in the labels; -1 stays."""
    used = np.bincount(labels + 1) > 0
    used[0] = False
    return (np.cumsum(used) - 1)[labels + 1]


def distinct_rows(partitions: np.ndarray) -> np.ndarray:
    """Number the distinct rows in the order in which they first appear."""
    rows = np.ascontiguousarray(partitions).view(f"V{partitions.itemsize * partitions.shape[1]}")
    _, first, inverse = np.unique(rows.ravel(), return_index=True, return_inverse=True)
    return renumber(first[inverse])


def check_cells(rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if int(rows) * int(columns) > limit:
        raise InputError(
            f"this needs a table of {rows:,} by {columns:,}, over the limit of {limit:,} cells; "
            "use fewer clusters or fewer objects"
        )
