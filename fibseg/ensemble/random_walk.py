"""The random walker (thesis 4.1): each object takes the seed that a walk from it meets first."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from fibseg._base.jit import kernel
from fibseg._base.progress import report

_DIRECT_LIMIT = 3_000  # objects; the fill of a factorisation grows faster than the graph
_WEAKEST = 1e-9  # of the strongest edge; weaker ones would make the system singular in floats
_TOLERANCE = 1e-7


def walk(graph: sparse.sparray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's label and its probability; -1 and 0 where no seed can be reached.

    ``graph`` holds symmetric weights, and ``seeds`` a label for each object, or -1.
    """
    names, chances = probabilities(graph, seeds)
    if not len(names):
        return np.full(len(seeds), -1), np.zeros(len(seeds))
    best = chances.max(axis=1)
    return np.where(best > 0, names[chances.argmax(axis=1)], -1), best


def probabilities(graph: sparse.sparray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the seeds' distinct labels, and each object's chance of meeting each one first."""
    weights = sparse.csr_array(graph, dtype=float, copy=True)
    weights.eliminate_zeros()
    np.maximum(weights.data, _WEAKEST * weights.data.max(initial=0), out=weights.data)
    seeded = np.flatnonzero(seeds >= 0)
    names, columns = np.unique(seeds[seeded], return_inverse=True)
    chances = np.zeros((len(seeds), len(names)))
    chances[seeded, columns] = 1
    component = csgraph.connected_components(weights, directed=False)[1]
    free = np.flatnonzero(np.isin(component, component[seeded]) & (seeds < 0))
    if len(free):
        rows = weights[free]
        laplacian = sparse.diags_array(rows.sum(axis=1)) - rows[:, free]
        solved = _solve(sparse.csr_array(laplacian), rows @ chances[:, :-1])
        chances[free, :-1] = solved
        chances[free, -1] = 1 - solved.sum(axis=1)
    return names, chances.clip(0, 1, out=chances)


def _solve(laplacian: sparse.csr_array, sources: np.ndarray) -> np.ndarray:
    if not sources.size:
        return sources
    if len(sources) <= _DIRECT_LIMIT:
        options = {"SymmetricMode": True}
        factors = splu(laplacian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
        return factors.solve(sources)
    scale = sparse.diags_array(laplacian.diagonal() ** -0.5)
    scaled = sparse.csr_array(scale @ laplacian @ scale)
    arrays = scaled.indptr.astype(np.uint64), scaled.indices.astype(np.uint32), scaled.data
    solved = np.ascontiguousarray((scale @ sources).T)
    for done, column in enumerate(solved):
        report("Walking", done / len(solved))
        column[:] = _conjugate_gradients(*arrays, column)
    return scale @ solved.T


@kernel(fastmath=True)
def _conjugate_gradients(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, source: np.ndarray
) -> np.ndarray:
    """scipy's solver sums through BLAS, whose result changes with the number of threads."""
    solution, image = np.zeros_like(source), np.empty_like(source)
    residual, direction = source.copy(), source.copy()
    error = (residual * residual).sum()
    goal = error * _TOLERANCE**2
    for _ in range(10 * len(source)):
        if error <= goal:
            break
        curvature = 0.0
        for row in range(len(source)):
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * direction[columns[entry]]
            image[row] = total
            curvature += total * direction[row]
        step, previous, error = error / curvature, error, 0.0
        for row in range(len(source)):
            solution[row] += step * direction[row]
            residual[row] -= step * image[row]
            error += residual[row] ** 2
        for row in range(len(source)):
            direction[row] = residual[row] + error / previous * direction[row]
    return solution
