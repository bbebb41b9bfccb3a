"""Main directions and variances of rows, at a cost that follows the smaller of rows and width."""

from dataclasses import dataclass
from typing import Any

import numpy as np


def main_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal directions, (r, d), by falling share of the rows' squares."""
    is_wide = len(rows) < rows.shape[1]
    energies, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    main = np.flatnonzero(energies > 1e-10 * energies.max(initial=0))[::-1][:count]
    if is_wide:
        return (axes[:, main] / np.sqrt(energies[main])).T @ rows
    return axes[:, main].T


def without(directions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """What is left of `rows` once the orthonormal `directions`, (r, d), are removed."""
    return rows - rows @ directions.T @ directions


def leaves_nothing(directions: np.ndarray, rows: np.ndarray) -> bool:
    """Whether `rows` differ only along `directions`, but for float32's rounding of each column."""
    if len(directions) in (0, rows.shape[1]):
        return len(directions) > 0
    sizes = np.abs(rows).max(0)
    return bool((without(directions, rows).std(0) <= 1e-6 * sizes + 1e-12 * sizes.max()).all())


@dataclass(frozen=True)
class Scatter:
    """The sum of weighted rows' outer products. Each row ends in a 1, which records their mean.

    While the rows are fewer than their width, `table` is a factor F of the sum FᵀF. From then on
    it is the square sum itself.
    """

    table: np.ndarray
    squared_weights: float = 0.0

    @property
    def _is_factor(self) -> bool:
        return len(self.table) < self.table.shape[1]

    def __getstate__(self) -> dict[str, Any]:
        """Rotate the factor, so that a pickled pipeline holds none of the user's rows."""
        if not self._is_factor:
            return vars(self)
        rotation = np.linalg.eigh(self.table @ self.table.T)[1]
        return vars(self) | {"table": rotation.T @ self.table}

    def plus(self, rows: np.ndarray, weights: np.ndarray) -> "Scatter":
        squared_weights = self.squared_weights + float(weights @ weights)
        new = (rows * np.sqrt(weights)[:, None])[weights > 0]
        if not self._is_factor:
            return Scatter(self.table + new.T @ new, squared_weights)
        factor = np.vstack([self.table, new])
        is_wide = len(factor) < factor.shape[1]
        return Scatter(factor if is_wide else factor.T @ factor, squared_weights)

    def noise_variances(self, removed: np.ndarray) -> np.ndarray:
        """The variance of a mean times its rows' weight, along each main axis but the `removed`."""
        if self._is_factor:
            rows, roots = self.table[:, :-1], self.table[:, -1]
            total = roots @ roots
            centred = without(removed, rows - np.outer(roots, roots @ rows / total))
            gram = centred @ centred.T
        else:
            total, sums = self.table[-1, -1], self.table[-1, :-1]
            centred = self.table[:-1, :-1] - np.outer(sums, sums / total)
            gram = without(removed, without(removed, centred).T)
        return np.linalg.eigvalsh(gram).clip(0) * self.squared_weights / total**2
