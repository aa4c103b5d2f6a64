"""Copies of a table that have its values and its correlations, but form one cloud."""

import numpy as np
from scipy.stats import norm, rankdata, zscore

_CALIBRATIONS, _CALIBRATION_COPIES, _CALIBRATED_COLUMNS = 6, 8, 300
_MATCHINGS = 3
_ROWS_A_COLUMN = 3  # with fewer, no shuffled copy can come near the table's covariance


class Shuffler:
    """Iman and Conover's way: each column takes the order of one of correlated normal draws."""

    def __init__(self, table: np.ndarray, rng: np.random.Generator) -> None:
        table = table[:, np.ptp(table, axis=0) > 0]
        centred = table - table.mean(axis=0)
        self._rng, self._values, self._root = rng, np.sort(centred, axis=0), _root(centred)
        scores = zscore(norm.ppf(rankdata(table, axis=0) / (len(table) + 1)))
        self._mixing = _root(scores)
        if table.shape[1] <= _CALIBRATED_COLUMNS:
            self._calibrate(scores)

    def draw(self) -> np.ndarray:
        """Return a copy. Its covariance must be the table's, or that would decide the test."""
        copy = self._shuffled(self._values)
        if len(copy) < _ROWS_A_COLUMN * copy.shape[1]:
            # With so few rows no copy can keep both the values and the covariance, so keep either.
            return copy if self._rng.random() < 0.5 else self._with_covariance(copy)
        for _ in range(_MATCHINGS):
            copy = _in_order_of(self._with_covariance(copy), self._values)
        return copy

    def _calibrate(self, scores: np.ndarray) -> None:
        """Ties, as in yes-or-no answers, weaken a correlation, so the draws need a stronger one."""
        latent = wanted = scores.T @ scores / len(scores)
        rising = np.sort(scores, axis=0)
        for _ in range(_CALIBRATIONS):
            copies = np.vstack([self._shuffled(rising) for _ in range(_CALIBRATION_COPIES)])
            values, vectors = np.linalg.eigh(latent + wanted - copies.T @ copies / len(copies))
            mixing = (vectors * np.sqrt(values.clip(min=0))).T
            self._mixing = mixing / np.linalg.norm(mixing, axis=0)
            latent = self._mixing.T @ self._mixing

    def _shuffled(self, rising: np.ndarray) -> np.ndarray:
        draws = self._rng.normal(size=(len(rising), len(self._mixing))) @ self._mixing
        return _in_order_of(draws, rising)

    def _with_covariance(self, copy: np.ndarray) -> np.ndarray:
        """Return the nearest table that has exactly the covariance (orthogonal Procrustes)."""
        left, _, right = np.linalg.svd(copy @ self._root.T, full_matrices=False)
        return np.asarray(left @ right @ self._root)


def _in_order_of(model: np.ndarray, rising: np.ndarray) -> np.ndarray:
    return np.take_along_axis(rising, model.argsort(axis=0).argsort(axis=0), axis=0)


def _root(table: np.ndarray) -> np.ndarray:
    """Return a matrix of few rows whose columns have the same inner products as the table's."""
    _, spreads, axes = np.linalg.svd(table, full_matrices=False)
    return np.asarray(spreads[:, None] * axes)
