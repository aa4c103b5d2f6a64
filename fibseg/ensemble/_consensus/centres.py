"""Methods that describe each cluster by the labels of its objects (thesis 3.3.2 A, F and G)."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from fibseg._base.progress import report
from fibseg.ensemble._consensus.median import set_median
from fibseg.ensemble._consensus.repair import completed, repair, winners
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.units import Units, check_cells, renumber

_MAX_ROUNDS = 100
_SAMPLE = 5000  # starts and values of K are compared on this many units
_PRIOR = 0.01  # added to every count, so that no label has a probability of 0
_MAX_TRIED_KS = 12


def voting(task: ConsensusTask) -> np.ndarray:
    """Match each partition's labels to the consensus, vote, and repeat until nothing changes."""
    units, labels = task.units, set_median(task)
    check_cells(len(units), labels.max() + 1)
    for _ in range(_MAX_ROUNDS):
        report("Voting")
        table = units.table(labels)
        meaning = table.argmax(axis=0)  # unmatched clusters vote for their largest overlap
        for partition in range(len(units.weights)):
            own = np.flatnonzero(units.owner == partition)
            ours, theirs = linear_sum_assignment(table[:, own], maximize=True)
            overlap = table[ours, own[theirs]] > 0
            meaning[own[theirs[overlap]]] = ours[overlap]
        ballots = np.zeros(table.T.shape)
        ballots[np.arange(len(meaning)), meaning] = units.weights[units.owner]
        votes = units.cells @ ballots
        votes[np.arange(len(units)), labels] *= 1 + 1e-9  # on a tie, a unit keeps its label
        previous, labels = labels, winners(votes) if task.k else renumber(votes.argmax(axis=1))
        if np.array_equal(previous, labels):
            break
    return labels


def qmi(task: ConsensusTask, *, starts: int) -> np.ndarray:
    """Maximise the category utility, which is k-means on the one-hot labels."""
    units, k, rng = task.units, task.known_k, task.rng()
    check_cells(len(units), k)
    chosen = units.sample(max(_SAMPLE, 20 * k), rng)
    sampled = units.only(chosen)
    tried = (
        _k_means(sampled, s) for s in _starts(sampled, set_median(task)[chosen], k, starts, rng)
    )
    return _k_means(units, _spread(units, chosen, min(tried, key=lambda run: run[0])[1]))[1]


def mixture(task: ConsensusTask, *, starts: int) -> np.ndarray:
    """Fit a mixture of products of multinomials by EM; without K, take the one of least BIC."""
    units, rng = task.units, task.rng()
    counts = units.cluster_counts
    ks = np.unique(np.geomspace(counts.min(), counts.max(), _MAX_TRIED_KS).round().astype(int))
    if task.k:
        ks = np.array([task.k])
    elif counts.min() > 2:
        ks = np.union1d(ks, counts.min() - 1)
    ks = np.unique(ks.clip(max=len(units)))
    check_cells(len(units), ks[-1])
    chosen = units.sample(max(_SAMPLE, 20 * ks[-1]), rng)
    sampled, median = units.only(chosen), set_median(task)[chosen]

    def best_fit(k: int, tries: int) -> tuple[float, int, np.ndarray]:
        fits = (expect_and_maximise(sampled, s) for s in _starts(sampled, median, k, tries, rng))
        likelihood, labels = max(fits, key=lambda fit: fit[0])
        parameters = k * (1 + (counts - 1).sum()) - 1
        return parameters * np.log(sampled.sizes.sum()) - 2 * likelihood, k, labels

    k = min(best_fit(k, 1) for k in ks)[1] if len(ks) > 1 else ks[0]
    labels = _spread(units, chosen, best_fit(k, starts)[2])
    return expect_and_maximise(units, labels, keep_all=task.k is not None)[1]


def _starts(
    units: Units, median: np.ndarray, k: int, count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the set median, then the clusters around seeds drawn as in k-means++."""
    yield repair(units, median, k)
    for _ in range(count - 1):
        nearest, association = np.zeros(len(units)), np.empty((len(units), k))
        for cluster in range(k):
            chances = units.sizes * (1 - nearest).clip(min=1e-6) ** 2
            seed = units.cells[[rng.choice(len(units), p=chances / chances.sum())]].toarray()[0]
            seed = (seed > 0) * units.weights[units.owner]
            association[:, cluster] = units.cells @ seed / (units.sizes * seed.sum())
            nearest = np.maximum(nearest, association[:, cluster])
        yield winners(association)


def _spread(units: Units, chosen: np.ndarray, labels: np.ndarray) -> np.ndarray:
    spread = np.full(len(units), -1)
    spread[chosen] = labels
    return completed(units, spread)


def _shares(units: Units, table: np.ndarray) -> np.ndarray:
    """Turn counts, a row for each cluster of the ensemble, into shares within each partition."""
    return table / np.maximum(units.by_partition @ table, 1e-300)[units.owner]


def _k_means(units: Units, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the squared error, less a constant, and the labels. A missing label costs nothing."""
    weights, lowest = units.weights[units.owner, None], np.inf
    for _ in range(_MAX_ROUNDS):
        report("Moving centres")
        centres = _shares(units, units.table(labels).T)
        lengths = (units.by_partition @ centres**2)[units.owner]
        gains = units.cells @ (weights * (2 * centres - lengths))
        error = -gains[np.arange(len(units)), labels].sum()
        if error >= lowest - 1e-9 * abs(error):
            break
        lowest, labels = error, winners(gains)
    return error, labels


def expect_and_maximise(
    units: Units, labels: np.ndarray, keep_all: bool = True
) -> tuple[float, np.ndarray]:
    """Return the log-likelihood and the likeliest labels. A weight repeats its partition."""
    weights = (units.weights / units.weights.mean())[units.owner, None]
    belief, previous = np.zeros((len(units), labels.max() + 1)), -np.inf
    belief[np.arange(len(units)), labels] = 1
    for _ in range(_MAX_ROUNDS):
        report("Fitting the mixture")
        logs = units.cells @ (weights * np.log(_shares(units, units.cells.T @ belief + _PRIOR)))
        logs /= units.sizes[:, None]
        sizes = np.einsum("u,uk->k", units.sizes, belief) + _PRIOR
        logs += np.log(sizes / sizes.sum())
        top = logs.max(axis=1, keepdims=True)
        np.exp(np.subtract(logs, top, out=belief), out=belief)
        total = belief.sum(axis=1, keepdims=True)
        belief /= total
        likelihood = float((units.sizes * (top + np.log(total))[:, 0]).sum())
        if likelihood - previous <= 1e-6 * abs(likelihood):
            break
        previous = likelihood
    return likelihood, winners(logs) if keep_all else renumber(logs.argmax(axis=1))
