"""Distance metric learning after Xing, Ng, Jordan and Russell (thesis 8.2 and 8.3, "DMLM")."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from fibseg._base.errors import InputError
from fibseg.data.links import Links
from fibseg.ensemble._table import Pairs, as_links, as_table

# Worth this many must-links between random objects. Without it, fewer must-links than attributes
# leave a direction that costs nothing, and the problem has no minimum.
_RIDGE = 0.1


def learn_metric(
    X: ArrayLike, *, must_link: Pairs, cannot_link: Pairs, diagonal: bool = False
) -> np.ndarray:
    """Learn a linear map under which the distances suit the links.

    It minimises the squared distances of the must-links, given that the distances of the
    cannot-links average 1.

    Parameters
    ----------
    X : array of shape (objects, attributes)
        The data table.
    must_link : sequence of (int, int)
        Pairs of objects that belong together.
    cannot_link : sequence of (int, int)
        Pairs of objects that belong apart.
    diagonal : bool
        Only weigh the attributes, and do not mix them.

    Returns
    -------
    numpy.ndarray
        The matrix ``L``. Cluster ``X @ L``.

    Examples
    --------
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8]])
    >>> L = learn_metric(X, must_link=[(0, 1)], cannot_link=[(0, 3)])
    >>> round(float(np.linalg.norm((X[0] - X[3]) @ L)), 3)
    1.0
    """
    table = as_table(X)
    return fit_metric(table, as_links(must_link, cannot_link, len(table)), diagonal)


def fit_metric(X: np.ndarray, links: Links, diagonal: bool = False) -> np.ndarray:
    if not len(links.must) or not len(links.cannot):
        raise InputError("metric learning needs both must-links and cannot-links")
    spread = X.std(axis=0)
    units = 1 / np.where(spread > 0, spread, 1)
    near, far = ((X[pairs[:, 0]] - X[pairs[:, 1]]) * units for pairs in (links.must, links.cannot))
    identity = np.eye(X.shape[1])
    if not far.any():  # all cannot-links join equal rows, which no metric can separate
        return np.diag(units)
    scatter = (near.T @ near + 2 * _RIDGE * identity) / len(near)
    free = identity if diagonal else np.ones_like(identity)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        # The logarithm stands in for the constraint: both problems have one solution but for scale.
        factor = flat.reshape(identity.shape)
        mapped = far @ factor
        lengths = np.sqrt((mapped**2).sum(axis=1) + 1e-18)
        pull, push = scatter @ factor, far.T @ (mapped / lengths[:, None]) / lengths.sum()
        return (factor * pull).sum() - np.log(lengths.sum()), ((2 * pull - push) * free).ravel()

    start = identity / np.sqrt(np.trace(scatter))
    factor = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(start.shape)
    return units[:, None] * factor / np.linalg.norm(far @ factor, axis=1).mean()
