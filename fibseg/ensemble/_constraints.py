"""Links: their closure, drawing them from a truth, and what they are worth (thesis 8.1)."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.data.links import CANNOT, MUST, Link, Links
from fibseg.ensemble._table import Pairs, as_links, as_table
from fibseg.ensemble.options import Keywords
from fibseg.ensemble.partitions import as_labels, as_partitions, as_weights
from fibseg.ensemble.units import pair_agreement

PairList = list[tuple[int, int]]
MAX_SOFT_OBJECTS = 1000
_MAX_SEARCHED = 3000


def closure(must_link: Pairs = (), cannot_link: Pairs = ()) -> tuple[PairList, PairList]:
    """Return all links that these imply (Table 8.1).

    Contradictory links raise `fibseg.LinkConflict`.

    Parameters
    ----------
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.

    Returns
    -------
    tuple of two lists of (int, int)
        The must-links and the cannot-links.

    Examples
    --------
    >>> closure([(0, 1)], [(1, 2)])
    ([(0, 1)], [(0, 2), (1, 2)])
    """
    links = Links.from_pairs(must_link, cannot_link)
    groups: dict[int, list[int]] = {}
    for member in links.members.tolist():
        groups.setdefault(links.group_of(member), []).append(member)
    must = [pair for group in groups.values() for pair in combinations(group, 2)]
    cannot = [(min(p), max(p)) for a, b in links.apart for p in product(groups[a], groups[b])]
    return sorted(must), sorted(cannot)


def soft_closure(links: Iterable[Sequence[float]]) -> list[tuple[int, int, float]]:
    """Return all soft links that these imply (Table 8.2).

    A chain is as strong as its weakest link, and negative if exactly one link is. Each pair takes
    its strongest chain, and none if the two signs tie.

    Parameters
    ----------
    links : sequence of (int, int, float)
        Two objects and a strength, from -1 (cannot-link) to 1 (must-link).

    Returns
    -------
    list of (int, int, float)

    Examples
    --------
    >>> soft_closure([(0, 1, 0.9), (1, 2, -0.4)])
    [(0, 1, 0.9), (0, 2, -0.4), (1, 2, -0.4)]
    """
    given = [_as_soft(link) for link in links]
    Links(link for link, strength in given if strength == 1)  # raises if hard links clash
    names = sorted({end for link, _ in given for end in link[1:]})
    if len(names) > MAX_SOFT_OBJECTS:
        raise InputError(
            f"the soft closure takes links among up to {MAX_SOFT_OBJECTS:,} objects, "
            f"not {len(names):,}",
            kind=Kind.TOO_LARGE,
        )
    place = {name: number for number, name in enumerate(names)}
    joined, parted = np.eye(len(names)), np.zeros((len(names),) * 2)
    for (kind, a, b), strength in given:
        matrix, i, j = joined if kind == MUST else parted, place[a], place[b]
        matrix[i, j] = matrix[j, i] = max(matrix[i, j], strength)
    for via in range(len(names)):
        report("Closing the links", via / len(names))
        np.maximum(joined, np.minimum.outer(joined[via], joined[via]), out=joined)
    parted = _weakest_link_product(_weakest_link_product(joined, parted), joined)
    strengths = np.where(joined > parted, joined, -parted) * (joined != parted)
    return [
        (names[i], names[j], float(strengths[i, j])) for i, j in np.argwhere(np.triu(strengths, 1))
    ]


def _as_soft(link: Sequence[float]) -> tuple[Link, float]:
    if len(link) != 3 or not isinstance(link[2], Real) or not -1 <= link[2] <= 1:
        raise InputError(f"a soft link is (a, b, strength from -1 to 1), not {link!r}")
    # An array of such rows holds the objects' numbers as floats.
    a, b = (int(end) if isinstance(end, float) and end.is_integer() else end for end in link[:2])
    return Link.between(MUST if link[2] >= 0 else CANNOT, a, b), abs(link[2])  # type: ignore[arg-type]


def _weakest_link_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    result = np.zeros_like(first)
    for via in range(len(first)):
        report("Closing the links", via / len(first))
        np.maximum(result, np.minimum.outer(first[:, via], second[via]), out=result)
    return result


def draw_links(
    truth: ArrayLike,
    *,
    n_must: int,
    n_cannot: int,
    X: ArrayLike | None = None,
    sample: float = 0.4,
    random_state: int | None = 0,
) -> tuple[PairList, PairList]:
    """Draw links that hold in the truth.

    Parameters
    ----------
    truth : array of shape (objects,)
        The true classes.
    n_must : int
        How many must-links to draw.
    n_cannot : int
        How many cannot-links to draw.
    X : array of shape (objects, attributes), optional
        With it, the links are not random, but the farthest pairs of one class and the nearest pairs
        of two (Algorithm 8.4).
    sample : float
        The share of the objects that is searched, if ``X`` is given.
    random_state : int or None
        The seed.

    Returns
    -------
    tuple of two lists of (int, int)
        The must-links and the cannot-links.

    Examples
    --------
    >>> draw_links([0, 0, 1], n_must=1, n_cannot=0)
    ([(0, 1)], [])
    """
    classes, rng = as_labels(truth, "truth"), np.random.default_rng(random_state)
    asked = Keywords(n_must=n_must, n_cannot=n_cannot)
    wanted = asked.n_must, asked.n_cannot
    if not 0 < sample <= 1:
        raise InputError(f"sample is a share above 0 and up to 1, not {sample!r}")
    known = rng.permutation(np.flatnonzero(classes >= 0))
    if X is None:
        return _random_pairs(classes, known, wanted[0], True, rng), _random_pairs(
            classes, known, wanted[1], False, rng
        )
    table = as_table(X)
    if len(table) != len(classes):
        raise InputError(f"X has {len(table):,} rows, but the truth has {len(classes):,}")
    searched = np.sort(known[: min(round(sample * len(known)), _MAX_SEARCHED)])
    pairs = searched[np.c_[np.triu_indices(len(searched), 1)]]
    pairs = pairs[np.argsort(pdist(table[searched]), kind="stable")]
    same = classes[pairs[:, 0]] == classes[pairs[:, 1]]
    _check_enough(wanted[0], same.sum(), "the sample", MUST)
    _check_enough(wanted[1], (~same).sum(), "the sample", CANNOT)
    must, cannot = pairs[same][::-1][: wanted[0]], pairs[~same][: wanted[1]]
    return [(a, b) for a, b in must.tolist()], [(a, b) for a, b in cannot.tolist()]


def _random_pairs(
    classes: np.ndarray, known: np.ndarray, count: int, same: bool, rng: np.random.Generator
) -> PairList:
    """Number the pairs without listing them: sorted by class, an object's partners are a run."""
    objects = known[np.argsort(classes[known], kind="stable")]
    class_end = np.searchsorted(classes[objects], classes[objects], side="right")
    first = np.arange(1, len(objects) + 1) if same else class_end
    partners = (class_end if same else len(objects)) - first
    _check_enough(count, partners.sum(), "the truth", MUST if same else CANNOT)
    numbers, ends = rng.choice(partners.sum(), count, replace=False), np.cumsum(partners)
    a = np.searchsorted(ends, numbers, side="right")
    b = first[a] + numbers - (ends - partners)[a]
    return [(min(pair), max(pair)) for pair in objects[np.c_[a, b]].tolist()]


def _check_enough(wanted: int, there: int, where: str, kind: str) -> None:
    if wanted > there:
        raise InputError(f"{where} holds only {there:,} {kind}-links, not {wanted:,}")


def link_relevance(
    partitions: ArrayLike,
    *,
    must_link: Pairs = (),
    cannot_link: Pairs = (),
    weights: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each link, the share of the partitions that break it.

    A link that clustering keeps by itself tells nothing. The mean is the links' informativeness.

    Parameters
    ----------
    partitions : array of shape (objects, partitions)
        The ensemble, as whole numbers or text. -1 is a missing label.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    weights : array of shape (partitions,), optional
        How much each partition counts. By default all count the same.

    Returns
    -------
    tuple of two numpy.ndarray
        The shares of the must-links, and those of the cannot-links.

    Examples
    --------
    >>> link_relevance([[0, 0], [0, 0], [0, 1], [1, 1]], must_link=[(0, 2)], cannot_link=[(0, 3)])
    (array([0.5]), array([0.]))
    """
    table, must, cannot = as_partitions(partitions), list(must_link), list(cannot_link)
    as_links(must, cannot, len(table))
    shares = as_weights(weights, table.shape[1])
    a, b = np.array([*must, *cannot], np.int64).reshape(-1, 2).T
    agreement = pair_agreement(table, shares, a, b)
    return 1 - agreement[: len(must)], agreement[len(must) :]


def link_coherence(X: ArrayLike, *, must_link: Pairs, cannot_link: Pairs) -> float:
    """Return the share of (must-link, cannot-link) pairs that do not pull against each other.

    Two links pull against each other if the segment of one, projected onto the other, overlaps it.

    Parameters
    ----------
    X : array of shape (objects, attributes)
        The data table.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> link_coherence([[0], [1], [5], [9]], must_link=[(0, 1)], cannot_link=[(2, 3)])
    1.0
    """
    table = as_table(X)
    links = as_links(must_link, cannot_link, len(table))
    if not len(links.must) or not len(links.cannot):
        return 1.0
    must, cannot = table[links.must], table[links.cannot]
    return float(1 - (_overlap(must, cannot) | _overlap(cannot, must).T).mean())


def _overlap(onto: np.ndarray, segments: np.ndarray) -> np.ndarray:
    direction = onto[:, 1] - onto[:, 0]
    start, end = (np.einsum("ld,ld->l", onto[:, side], direction)[:, None] for side in (0, 1))
    a, b = direction @ segments[:, 0].T, direction @ segments[:, 1].T
    return np.minimum(np.maximum(a, b), end) > np.maximum(np.minimum(a, b), start)
