"""A bound on every probe, for rows that take few distinct values.

The best probe of such rows is a table from each value to the group under which it is likeliest.
A table that is chosen on the very rows that score it does at least as well there as the true best
one. That one is fixed, so Hoeffding's inequality says how far its score can fall short by chance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

# How often a bound may fail.
_RISK = 0.05


@dataclass(frozen=True)
class Tally:
    """Each row's value, group and stratum as codes, and its cluster. Every stratum has two groups.

    Accuracy is balanced within each stratum, and a stratum counts by how precisely it is measured.
    """

    values: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    clusters: np.ndarray

    @staticmethod
    def usable(groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """A mask of the rows that are known, and whose stratum has two groups to tell apart."""
        known = (groups >= 0) & (strata >= 0)
        if known.any():
            present = (_cross_table(strata[known], groups[known]) > 0).sum(1)
            known[known] = present[strata[known]] > 1
        return known

    def take(self, rows: np.ndarray) -> "Tally":
        return Tally(self.values[rows], self.groups[rows], self.strata[rows], self.clusters[rows])

    @property
    def chance(self) -> float:
        present = (self._sizes > 0).sum(1)
        return float(self._weights @ (1 / present[self.strata]))

    @property
    def majority_rate(self) -> float:
        return float(self._sizes.max(1).sum() / len(self.groups))

    def upper_bound(self) -> float:
        """The balanced accuracy that no probe passes on new rows, at 95% confidence."""
        best = float(self._weights @ self._hits(np.ones(len(self.groups), dtype=bool)))
        return min(1.0, best + self._margin())

    def held_out(self, tested: np.ndarray) -> tuple[float, float]:
        """What a table from the other rows reaches on `tested`, and the least that it truly has."""
        scored = tested & Tally.usable(np.where(tested, self.groups, -1), self.strata)
        if tested.all() or not scored.any():
            return self.chance, self.chance
        test = self.take(scored)
        accuracy = float(test._weights @ self._hits(~tested)[scored])
        return accuracy, accuracy - test._margin()

    @cached_property
    def _sizes(self) -> np.ndarray:
        return _cross_table(self.strata, self.groups)

    @cached_property
    def _weights(self) -> np.ndarray:
        """Each row's part in the balanced accuracy. They sum to 1."""
        sizes = self._sizes
        present, inverse = (sizes > 0).sum(1), (sizes > 0) / sizes.clip(1)
        precision = present**2 / inverse.sum(1).clip(1e-12)
        by_group = precision / precision.sum() / present.clip(1)
        return by_group[self.strata] * inverse[self.strata, self.groups]

    def _hits(self, train: np.ndarray) -> np.ndarray:
        """Which rows get their own group from the best table for the `train` rows."""
        entries = pd.factorize(self.strata * (self.values.max() + 1) + self.values)[0]
        weights = np.zeros(len(entries))
        weights[train] = self.take(train)._weights
        return _cross_table(entries, self.groups, weights).argmax(1)[entries] == self.groups

    def _margin(self) -> float:
        """Hoeffding's margin. A cluster's rows may all agree, so they count as one heavy row."""
        by_cluster = np.bincount(pd.factorize(self.clusters)[0], self._weights)
        return float(np.sqrt(np.log(1 / _RISK) / 2 * (by_cluster**2).sum()))


def _cross_table(a: np.ndarray, b: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The number or weight of the rows with each pair of codes."""
    shape = a.max() + 1, b.max() + 1
    return np.bincount(a * shape[1] + b, weights, shape[0] * shape[1]).reshape(shape)
