"""Methods that factor the co-association matrix: NMF (thesis 3.3.1 B) and the SDP.

The SDP is that of Singh and others' poster on ensemble clustering by semidefinite programming.
"""

import numpy as np
import scs
from scipy import sparse
from sklearn.cluster import KMeans

from fibseg._base.errors import InputError
from fibseg._base.notes import Kind
from fibseg._base.progress import report
from fibseg.ensemble._consensus.centres import qmi
from fibseg.ensemble._consensus.repair import repair, winners
from fibseg.ensemble._consensus.task import ConsensusTask
from fibseg.ensemble.units import Units

_TINY = 1e-300
_SOLVER_STEPS, _SOLVER_CALLS = 250, 40


def nmf(task: ConsensusTask, *, rounds: int) -> np.ndarray:
    """Fit Q S Q' to the co-association, with Q and S not negative and Q near orthogonal."""
    units, k = task.units, task.known_k
    root = _root(units)
    # As usual for this factorisation, start from k-means, and leave no entry at 0.
    q = (np.eye(k)[qmi(task, starts=3)] + 0.2) * np.sqrt(units.sizes)[:, None]
    q /= np.linalg.norm(q, axis=0)
    s = (root.T @ q).T @ (root.T @ q)
    s = np.diag(s.diagonal()) + 0.01 * s
    for done in range(rounds):
        report("Factoring", done / rounds)
        image, gram = root @ (root.T @ q), q.T @ q
        s *= np.sqrt(q.T @ image / (gram @ s @ gram + _TINY))
        pull = image @ s
        previous, q = q, q * np.sqrt(pull / (q @ (q.T @ pull) + _TINY))
        if np.linalg.norm(q - previous) < 1e-5:
            break
    return winners(q * np.sqrt(s.diagonal()))


def sdp(task: ConsensusTask, *, tolerance: float) -> np.ndarray:
    units, k = task.units, task.known_k
    vectors = np.linalg.eigh(relax(units, k, tolerance)[1])[1][:, -k:]
    points = vectors / np.sqrt(units.sizes)[:, None]
    rounding = KMeans(k, n_init=10, random_state=task.seed % 2**32)
    return repair(units, rounding.fit_predict(points, sample_weight=units.sizes), k)


def relax(units: Units, k: int, tolerance: float) -> tuple[float, np.ndarray]:
    """Maximise tr(BZ) with tr Z = k, Z1 = 1, Z >= 0 and Z positive semidefinite.

    Return the optimum, and Z with each unit's row and column scaled by the root of its size.
    """
    count, root = len(units), _root(units)
    gains = (root @ root.T).toarray()
    scale = np.linalg.norm(gains) / np.sqrt(count)
    # SCS holds the lower triangle by columns, with the entries off the diagonal times root 2.
    j, i = np.triu_indices(count)
    entries, off = np.arange(len(i)), i != j
    stretch, roots = np.where(off, np.sqrt(2), 1), np.sqrt(units.sizes / units.sizes.mean())
    row_sums = sparse.coo_array(
        (
            np.r_[roots[j] / stretch, (roots[i] / stretch)[off]],
            (np.r_[i, j[off]], np.r_[entries, entries[off]]),
        )
    )
    every = -sparse.eye_array(len(i), format="csr")
    rows = sparse.vstack([sparse.coo_array(1.0 * ~off[None]), row_sums, every[entries[off]], every])
    solver = scs.SCS(
        {
            "A": sparse.csc_matrix(rows),
            "b": np.r_[k, roots, np.zeros(off.sum() + len(i))],
            "c": -gains[i, j] * stretch / scale,
        },
        {"z": 1 + count, "l": int(off.sum()), "s": [count]},
        eps_abs=tolerance / count,
        eps_rel=tolerance,
        max_iters=_SOLVER_STEPS,
        verbose=False,
    )
    for call in range(_SOLVER_CALLS):  # each call goes on from the last
        report("Solving the SDP", call / _SOLVER_CALLS)
        solution = solver.solve()
        if solution["info"]["status_val"] == scs.SIGINT:  # SCS catches Ctrl-C itself
            raise KeyboardInterrupt
        if solution["info"]["status_val"] == scs.SOLVED:
            break
    else:
        raise InputError(
            f"sdp did not reach tolerance={tolerance:g}",
            way_out="raise it, or use qmi",
            kind=Kind.FAILED,
        )
    z = np.zeros((count, count))
    z[i, j] = z[j, i] = solution["x"] / stretch
    return float((gains * z).sum()), z


def _root(units: Units) -> sparse.csr_array:
    """Return R such that R R' is the co-association, with units scaled by their size's root.

    Every object's row has length 1, however many of its labels are missing.
    """
    lengths = np.sqrt(units.seen @ units.weights)
    return sparse.csr_array(units.cells * np.sqrt(units.weights[units.owner]) / lengths[:, None])
