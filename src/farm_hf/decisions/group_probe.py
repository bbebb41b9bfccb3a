"""A linear guess at a row's groups, from what sets them apart among rows of one label."""

from typing import Any, Self

import numpy as np
from scipy.linalg import solve
from sklearn.base import BaseEstimator, ClassifierMixin

# The ridge on the scatter of standardised columns, for each column, in rows.
_RIDGE_PER_COLUMN = 3.0


class WithinLabelProbe(ClassifierMixin, BaseEstimator):
    """Linear discriminant analysis in which a row's mean is its label's plus its profile's.

    Where label and group go together, a plain probe mostly learns the label. This one allows for
    the columns of `within`, such as one for each label. It costs one Gram matrix.
    """

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        within: np.ndarray,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        self.classes_, profiles = np.unique(y, return_inverse=True)
        x = _numbers(X)
        is_known = np.isfinite(x)
        self.mean_ = mean = x.sum(0, dtype=float, where=is_known) / is_known.sum(0).clip(1)
        root = np.sqrt(weights, dtype=x.dtype)[:, None]
        z = self._centred(x) * root
        design = np.hstack([np.eye(len(self.classes_))[profiles], within], dtype=x.dtype) * root
        scatter, moments = (z.T @ z).astype(float), (design.T @ z).astype(float)
        # A row's worth of ridge makes the two sets of means, which share a constant, unique.
        means = solve((design.T @ design).astype(float) + np.eye(design.shape[1]), moments)
        residual = scatter - moments.T @ means
        spread = np.sqrt(residual.diagonal().clip(1e-4 * scatter.diagonal()) / len(y))
        # Rounding is all that varies in a constant column.
        spread = np.where(spread > 1e-6 * abs(mean), spread, np.inf)
        residual /= np.outer(spread, spread)
        residual[np.diag_indices(len(mean))] += _RIDGE_PER_COLUMN * len(mean) + 1e-4 * len(y)
        shares = np.bincount(profiles, weights) / len(y)
        effects = (means[: len(shares)] - shares @ means[: len(shares)]) / spread
        directions = len(y) * solve(residual, effects.T, assume_a="pos").T
        self.coef_ = directions / spread
        self.intercept_ = np.log(shares) - (directions * effects).sum(1) / 2
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self._centred(_numbers(X)) @ self.coef_.T + self.intercept_

    def _centred(self, x: np.ndarray) -> np.ndarray:
        """The rows less their mean. A missing value, which trees accept, stands at the mean."""
        centred = x - self.mean_.astype(x.dtype)
        centred[~np.isfinite(centred)] = 0
        return centred


def _numbers(x: Any) -> np.ndarray:
    return np.asarray(x, np.float32 if getattr(x, "dtype", None) == np.float32 else float)
