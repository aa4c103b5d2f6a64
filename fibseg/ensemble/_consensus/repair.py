"""Bringing labels into line: every unit placed, K clusters, and no cannot-link broken."""

import heapq

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg._base.threads import spans
from fibseg.ensemble._consensus.tree import MergeTree
from fibseg.ensemble.units import Units, renumber

_COLOURING_SECONDS = 20
_TABU_STEPS = 200  # for each row
_TABU_WORK = 500_000_000  # the most steps times rows
_MAX_MERGED = 5000
_CELLS_AT_ONCE = 10_000_000


def repair(units: Units, labels: np.ndarray, k: int | None) -> np.ndarray:
    """Change the labels as little as it takes to place all units, keep the links and have K."""
    labels = completed(units, labels)
    if k is None:
        return _mend_cannot_links(units, labels)
    if labels.max() >= k:
        labels = _merge(units, labels, k)
    if labels.max() + 1 < k:
        labels = _split(units, labels, k)
    if _broken(units, labels).any():
        scores = units.affinity(labels)
        scores[np.arange(len(units)), labels] += 1e-6
        bound = np.unique(units.apart)
        labels[bound] = _colour(scores[bound] * units.sizes[bound, None], units.only(bound))
        labels = _fill_empty(labels, scores)
    return labels


def completed(units: Units, labels: np.ndarray) -> np.ndarray:
    """Give each unit without a label the cluster that it is most often found with."""
    labels = renumber(labels)
    lost = np.flatnonzero(labels < 0)
    if len(lost) == len(labels):
        return np.zeros_like(labels)
    if len(lost):
        clusters = units.merged(labels)
        for span in spans(len(lost), max(1, _CELLS_AT_ONCE // len(clusters))):
            labels[lost[span]] = units.only(lost[span]).association(clusters).argmax(axis=1)
    return labels


def winners(scores: np.ndarray) -> np.ndarray:
    """Give each unit its best column; a column that wins none takes the unit that loses least."""
    return _fill_empty(scores.argmax(axis=1), scores)


def _fill_empty(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    counts = np.bincount(labels, minlength=scores.shape[1])
    for empty in np.flatnonzero(counts == 0):
        spare = np.flatnonzero(counts[labels] > 1)
        moved = spare[(scores[spare, labels[spare]] - scores[spare, empty]).argmin()]
        counts[labels[moved]] -= 1
        labels[moved], counts[empty] = empty, 1
    return labels


def _broken(units: Units, labels: np.ndarray) -> np.ndarray:
    return labels[units.apart[:, 0]] == labels[units.apart[:, 1]]


def _merge(units: Units, labels: np.ndarray, k: int) -> np.ndarray:
    if labels.max() >= max(k, _MAX_MERGED):
        labels = keep_largest(units, labels, max(k, _MAX_MERGED))
    clusters = units.merged(labels)
    # Links are left to the colouring: one stray object must not keep two halves of a cluster apart.
    free = Units(clusters.cells, clusters.sizes, clusters.owner, clusters.weights)
    return MergeTree.grow(free).cut(k)[labels]


def keep_largest(units: Units, labels: np.ndarray, k: int) -> np.ndarray:
    largest = np.argsort(-np.bincount(labels, units.sizes), kind="stable")[:k]
    return completed(units, np.where(np.isin(labels, largest), labels, -1))


def _split(units: Units, labels: np.ndarray, k: int) -> np.ndarray:
    """Halve the cluster on which the partitions disagree most, until there are K."""
    disagreements = list(_disagreement(units, labels).sum(axis=1))
    while len(disagreements) < k:
        report("Splitting clusters", len(disagreements) / k)
        cluster = np.where(np.bincount(labels) > 1, disagreements, -1).argmax()
        inside = np.flatnonzero(labels == cluster)
        part = units.only(inside)
        divider = _disagreement(part, np.zeros(len(part), int)).toarray().argmax()
        side = (2 * part.cells[:, [divider]].toarray()[:, 0] > part.sizes).astype(int)
        if side.min() == side.max():
            side = (np.arange(len(inside)) == len(inside) - 1).astype(int)
        for _ in range(3):
            side = winners(part.affinity(side))
        labels[inside[side == 1]] = len(disagreements)
        disagreements[cluster], other_half = _disagreement(part, side).sum(axis=1)
        disagreements.append(other_half)
    return labels


def _disagreement(units: Units, labels: np.ndarray) -> sparse.coo_array:
    """Return how evenly each cluster of the ensemble cuts each of ours, times its size."""
    clusters = units.merged(labels)
    cuts = clusters.cells.tocoo(copy=True)
    owner = units.owner[cuts.col]
    cuts.data *= units.weights[owner] * (1 - cuts.data / clusters.seen[cuts.row, owner])
    return cuts


def _mend_cannot_links(units: Units, labels: np.ndarray) -> np.ndarray:
    """Move one end of each broken link to its best open cluster, or to a new one."""
    ends = np.unique(units.apart[_broken(units, labels)])
    if not len(ends):
        return labels
    scores = units.only(ends).association(units.merged(labels))
    for row in np.argsort(scores[np.arange(len(ends)), labels[ends]], kind="stable"):
        closed = labels[_cannot_linked_to(units, ends[row])]
        if labels[ends[row]] in closed:
            choices = np.zeros(labels.max() + 2)
            choices[: scores.shape[1]] = scores[row]
            choices[closed] = -1
            labels[ends[row]] = choices.argmax()
    return renumber(labels)


def _cannot_linked_to(units: Units, unit: int) -> np.ndarray:
    return units.cannot_linked.indices[
        units.cannot_linked.indptr[unit] : units.cannot_linked.indptr[unit + 1]
    ]


def _colour(scores: np.ndarray, units: Units) -> np.ndarray:
    """Give each unit a column that no unit cannot-linked to it has, with a high total score."""
    left, labels = scores.copy(), np.full(len(units), -1)

    def urgency(unit: int) -> tuple[float, int]:
        ranked = np.sort(np.r_[-np.inf, left[unit]])
        return (ranked[-2] - ranked[-1] if ranked[-2] > -np.inf else -np.inf), unit

    queue = sorted(map(urgency, range(len(units))))
    while queue:
        _, unit = heapq.heappop(queue)
        if labels[unit] >= 0:
            continue
        if left[unit].max() == -np.inf:
            return colour_exactly(scores, units.apart)
        labels[unit] = left[unit].argmax()
        for other_end in _cannot_linked_to(units, unit):
            if labels[other_end] < 0:
                left[other_end, labels[unit]] = -np.inf
                heapq.heappush(queue, urgency(other_end))
    return labels


def colour_exactly(scores: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Give the two rows of each pair ``apart`` different columns, or prove that nothing can."""
    report("Satisfying the cannot-links")
    count, k = scores.shape
    cannot_linked = sparse.csr_array(
        (np.ones(apart.size), (apart.ravel(), apart[:, ::-1].ravel())), shape=(count, count)
    )
    tenures = np.random.default_rng(0).integers(
        10, size=min(_TABU_STEPS * count, _TABU_WORK // count)
    )
    labels, preference = scores.argmax(axis=1), scores / (4 * np.abs(scores).max() or 1)
    if _tabu(
        labels,
        preference,
        cannot_linked.indptr.astype(int),
        cannot_linked.indices.astype(int),
        tenures,
    ):
        return labels
    report("Satisfying the cannot-links", 0.5)
    pick = sparse.eye_array(count, format="csr")
    edges = pick[apart[:, 0]] + pick[apart[:, 1]]
    solved = milp(
        (scores.max(axis=1, keepdims=True) - scores).ravel(),
        constraints=[
            LinearConstraint(sparse.kron(pick, np.ones((1, k))), 1, 1),
            LinearConstraint(sparse.kron(edges, sparse.eye_array(k)), 0, 1),
        ],
        integrality=np.ones(count * k),
        bounds=Bounds(0, 1),
        options={"time_limit": _COLOURING_SECONDS, "mip_rel_gap": 0.2},
    )
    if solved.x is not None:
        return solved.x.reshape(count, k).argmax(axis=1)
    if solved.status == 2:
        raise InputError(
            f"the cannot-links make n_clusters={k} impossible", way_out="raise it, or leave it out"
        )
    raise InputError(
        f"no way to keep the cannot-links with n_clusters={k} was found in {_COLOURING_SECONDS} s",
        way_out="raise it, or leave it out",
        kind=Kind.FAILED,
    )


@kernel()
def _tabu(
    labels: np.ndarray,
    preference: np.ndarray,
    starts: np.ndarray,
    cannot_linked: np.ndarray,
    tenures: np.ndarray,
) -> bool:
    """Make the move that mends most links, and forbid undoing it for a while. Tell if all hold."""
    clashes, barred_until = (
        np.zeros(preference.shape, np.int64),
        np.zeros(preference.shape, np.int64),
    )
    for row in range(len(labels)):
        for other_end in cannot_linked[starts[row] : starts[row + 1]]:
            clashes[other_end, labels[row]] += 1
    for step, tenure in enumerate(tenures):
        best, mover, target, troubled = -np.inf, -1, -1, 0
        for row, old in enumerate(labels):
            if clashes[row, old]:
                troubled += 1
                for new in range(preference.shape[1]):
                    gain = (
                        clashes[row, old]
                        - clashes[row, new]
                        + preference[row, new]
                        - preference[row, old]
                    )
                    if gain > best and new != old and barred_until[row, new] <= step:
                        best, mover, target = gain, row, new
        if not troubled:
            return True
        if mover >= 0:
            barred_until[mover, labels[mover]] = step + 2 + tenure + troubled
            for other_end in cannot_linked[starts[mover] : starts[mover + 1]]:
                clashes[other_end, labels[mover]] -= 1
                clashes[other_end, target] += 1
            labels[mover] = target
    return False
