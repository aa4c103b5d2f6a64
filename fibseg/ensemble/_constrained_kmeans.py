"""COP-KMeans (thesis Algorithm 9.5) and COPGB-KMeans (8.2)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist

from fibseg._base.errors import InputError
from fibseg._base.jit import kernel
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.links import Links
from fibseg.ensemble._consensus.repair import colour_exactly
from fibseg.ensemble._table import Pairs, as_cluster_count, as_links, as_table
from fibseg.ensemble.options import Keywords

MAX_SHORTCUT_OBJECTS = 5000
MAX_SHORTCUT_LINKS = 2000
_FAR = 0.9  # a quantile of the distances; the largest would follow one outlier
_MAX_ROUNDS = 100
_MEDOID_SEARCH = 0.4  # the share of objects tried as centres in each round: the thesis's L

Start = Callable[[int, np.random.Generator], tuple[float, np.ndarray]]


def cop_kmeans(
    X: ArrayLike,
    *,
    n_clusters: int,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    n_init: int = 10,
    random_state: int | None = 0,
) -> np.ndarray:
    """Cluster by k-means, giving each object the nearest centre that its links allow.

    Parameters
    ----------
    X : array of shape (objects, attributes)
        The data table.
    n_clusters : int
        The number of clusters.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    n_init : int
        The number of starts, of which the best is kept.
    random_state : int or None
        The seed.

    Returns
    -------
    numpy.ndarray
        One label for each object.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]]
    >>> labels = cop_kmeans(X, n_clusters=2, must_link=[(2, 3)])
    >>> bool(labels[2] == labels[3])
    True
    """
    return _best(cop_starts, X, n_clusters, must_link, cannot_link, n_init, random_state)


def copgb_kmeans(
    X: ArrayLike,
    *,
    n_clusters: int,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    n_init: int = 10,
    random_state: int | None = 0,
) -> np.ndarray:
    """Cluster as `cop_kmeans` does, with distances that carry a link to the objects near it.

    A must-link is a shortcut of length 0, a cannot-link is a long way, and the centres are objects.

    Parameters
    ----------
    X : array of shape (objects, attributes)
        The data table.
    n_clusters : int
        The number of clusters.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    n_init : int
        The number of starts, of which the best is kept.
    random_state : int or None
        The seed.

    Returns
    -------
    numpy.ndarray
        One label for each object.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]]
    >>> labels = copgb_kmeans(X, n_clusters=2, cannot_link=[(0, 1)])
    >>> bool(labels[0] != labels[1])
    True
    """
    return _best(copgb_starts, X, n_clusters, must_link, cannot_link, n_init, random_state)


def _best(
    prepare: Callable[[np.ndarray, Links], Start],
    X: ArrayLike,
    n_clusters: int,
    must_link: Pairs,
    cannot_link: Pairs,
    n_init: int,
    random_state: int | None,
) -> np.ndarray:
    table, rng = as_table(X), np.random.default_rng(random_state)
    links = as_links(must_link, cannot_link, len(table))
    k = as_cluster_count(n_clusters, len(table))
    start, results = prepare(table, links), []
    for run in range(Keywords(n_init=n_init).n_init):
        report("Clustering with links", run / n_init)
        results.append(start(k, rng))
    return min(results, key=lambda result: result[0])[1]


class _Assigner:
    """Gives each must-link group the cheapest cluster that its cannot-links leave open."""

    def __init__(self, links: Links, count: int) -> None:
        names, self.group = np.unique(links.groups(count), return_inverse=True)
        self._sum = sparse.csr_array((np.ones(count), (self.group, np.arange(count))))
        apart = np.searchsorted(names, np.array(sorted(links.apart), np.int64).reshape(-1, 2))
        self._bound, ends = np.unique(apart, return_inverse=True)
        self._apart = ends.reshape(-1, 2)
        a, b = self._apart.T
        self._cannot_linked = sparse.csr_array(
            (np.ones(2 * len(a)), (np.r_[a, b], np.r_[b, a])), shape=(len(self._bound),) * 2
        )

    def __call__(self, cost: np.ndarray, *, insist: bool) -> np.ndarray:
        """A dead end leaves -1. To ``insist`` is to search on then, or refuse an impossible K."""
        summed = self._sum @ cost
        labels = summed.argmin(axis=1)
        if len(self._bound):
            labels[self._bound] = _assign_bound(
                summed[self._bound], self._cannot_linked.indptr, self._cannot_linked.indices
            )
        if insist and labels.min() < 0:
            bound = summed[self._bound]
            labels[self._bound] = colour_exactly(-bound / (bound.max() or 1), self._apart)
        return labels[self.group]


@kernel()
def _assign_bound(cost: np.ndarray, starts: np.ndarray, cannot_linked: np.ndarray) -> np.ndarray:
    """Serve first the group with the fewest open clusters, then the one with most to lose.

    Taking the objects in their order, as the thesis does, often runs into a dead end.
    """
    count, k = cost.shape
    labels, waiting = np.full(count, -1), np.ones(count, np.bool_)
    closed, regret = np.zeros(count, np.int64), np.zeros(count)
    for group in range(count):
        ranked = np.sort(cost[group])
        regret[group] = ranked[min(1, k - 1)] - ranked[0]
    for _ in range(count):
        group = -1
        for other in range(count):
            if waiting[other] and (
                group < 0 or (closed[other], regret[other]) > (closed[group], regret[group])
            ):
                group = other
        waiting[group] = False
        if closed[group] < k:
            label = labels[group] = cost[group].argmin()
            for other_end in cannot_linked[starts[group] : starts[group + 1]]:
                if cost[other_end, label] < np.inf:
                    cost[other_end, label] = np.inf
                    closed[other_end] += 1
    return labels


def _alternate(
    cost_to: Callable[[np.ndarray], np.ndarray],
    recentre: Callable[[np.ndarray, int], np.ndarray],
    assign: _Assigner,
    k: int,
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """Run Lloyd's rounds from a k-means++ start for as long as they gain.

    ``cost_to(object)`` is every object's cost at that centre, and ``recentre(members, cluster)``
    their cost at the members' best centre.
    """
    count = len(assign.group)
    cost, nearest = np.empty((count, k)), np.ones(count)
    for cluster in range(k):
        chances = nearest / nearest.sum() if nearest.any() else None
        cost[:, cluster] = cost_to(np.asarray(rng.choice(count, p=chances)))
        nearest = np.minimum(nearest, cost[:, cluster]) if cluster else cost[:, 0]
    best, labels = np.inf, np.zeros(count, np.int64)
    for done in range(_MAX_ROUNDS):
        proposed = assign(cost, insist=not done)
        if proposed.min() < 0:
            break
        for cluster in np.unique(proposed):
            cost[:, cluster] = recentre(proposed == cluster, cluster)
        score = float(cost[np.arange(count), proposed].sum())
        if score >= best:
            break
        best, labels = score, proposed
    return best, labels


def cop_starts(X: np.ndarray, links: Links) -> Start:
    assign = _Assigner(links, len(X))

    def squares_to(centre: np.ndarray) -> np.ndarray:
        return cdist(X, centre[None], "sqeuclidean")[:, 0]

    return lambda k, rng: _alternate(
        lambda centre: squares_to(X[centre]),
        lambda members, _: squares_to(X[members].mean(axis=0)),
        assign,
        k,
        rng,
    )


def copgb_starts(X: np.ndarray, links: Links) -> Start:
    squares, assign = shortcut_distances(X, links) ** 2, _Assigner(links, len(X))

    def start(k: int, rng: np.random.Generator) -> tuple[float, np.ndarray]:
        medoids: dict[int, int] = {}

        def recentre(members: np.ndarray, cluster: int) -> np.ndarray:
            inside = np.flatnonzero(members)
            tried = rng.choice(inside, int(np.ceil(_MEDOID_SEARCH * len(inside))), replace=False)
            tried = np.append(tried, medoids.get(cluster, tried[0]))
            medoids[cluster] = tried[squares[np.ix_(tried, inside)].sum(axis=1).argmin()]
            return squares[medoids[cluster]]

        return _alternate(lambda centre: squares[centre], recentre, assign, k, rng)

    return start


def shortcut_distances(X: np.ndarray, links: Links) -> np.ndarray:
    """Return all distances as the links bend them.

    First the shortest paths, when must-links are free. Then the ends of a cannot-link are set far
    apart, and the triangle inequality pushes the objects around them apart too.
    """
    if len(X) > MAX_SHORTCUT_OBJECTS or len(links) > MAX_SHORTCUT_LINKS:
        raise InputError(
            f"COPGB-KMeans takes up to {MAX_SHORTCUT_OBJECTS:,} objects and "
            f"{MAX_SHORTCUT_LINKS:,} links, not {len(X):,} and {len(links):,}",
            way_out="use COP-KMeans",
            kind=Kind.TOO_LARGE,
        )
    paths = cdist(X, X).astype(np.float32)
    groups = links.groups(len(X))
    for done, name in enumerate(names := np.unique(groups[links.must])):
        report("Spreading the must-links", done / len(names))
        to_group = paths[groups == name].min(axis=0)
        np.minimum(paths, to_group[:, None] + to_group, out=paths)
    far, distances = np.quantile(paths, _FAR), paths.copy()
    for done, (a, b) in enumerate(links.apart):
        report("Spreading the cannot-links", done / len(links.apart))
        np.maximum(distances, far - paths[a, :, None] - paths[b], out=distances)
    np.fill_diagonal(distances, 0)
    return np.maximum(distances, distances.T)
