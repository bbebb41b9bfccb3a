"""Counts the cells, each one group's rows of one rate, and lists the pairs to compare."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ..auditing.statistics.cells import Cells
from .criteria import HeldRates
from .rows import LabelledRows

# A rate from fewer rows says nothing, and is not held equal to any other.
FEWEST_ROWS = 5


@dataclass(frozen=True)
class RuleCells:
    """All attributes' cells, in tables of (rates, groups). `plain` are the model's decisions."""

    rates: HeldRates
    rows: LabelledRows
    plain: np.ndarray

    @cached_property
    def _audited(self) -> Cells:
        rates, rows = self.rates, self.rows
        eligible, hit = rates.true.T.astype(bool), rates.chosen.T.astype(bool)
        return Cells.count(
            rows.members(), eligible[rows.labels], hit[self.plain], rows.weights, rows.clusters
        )

    @property
    def effective(self) -> np.ndarray:
        """How many independent rows of equal weight would tell as much as each cell's do."""
        return self._audited.effective.T

    @cached_property
    def is_judged(self) -> np.ndarray:
        return self._audited.rows.T >= FEWEST_ROWS

    @cached_property
    def rivals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each ordered pair of cells of one rate and attribute, as places in a flattened table."""
        sizes = [len(attribute.single_groups) for attribute in self.rows.attributes]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        are_rivals = (owners[:, None] == owners) & ~np.eye(len(owners), dtype=bool)
        both_judged = self.is_judged[:, :, None] & self.is_judged[:, None, :]
        rate, one, other = np.nonzero(are_rivals & both_judged)
        return rate * len(owners) + one, rate * len(owners) + other

    def gaps(self, rates: np.ndarray) -> np.ndarray:
        """For each pair of `rivals`, the first's rate less the second's."""
        return rates.take(self.rivals[0]) - rates.take(self.rivals[1])

    def net(self, by_pair: np.ndarray) -> np.ndarray:
        """For each cell, the sum of the pairs that it leads less those in which it is second."""
        first, second = (np.bincount(side, by_pair, self.is_judged.size) for side in self.rivals)
        return (first - second).reshape(self.is_judged.shape)

    def widest(self, rates: np.ndarray) -> float:
        return float(self.gaps(rates).max(initial=0))

    def counted(self, decisions: np.ndarray) -> np.ndarray:
        classes = len(self.rows.classes)
        rows, groups = self._memberships
        places = (self.rows.labels[rows] * self.is_judged.shape[1] + groups) * classes
        size = classes**2 * self.is_judged.shape[1]
        confusion = np.bincount(places + decisions[rows], self.rows.weights[rows], size)
        confusion = confusion.reshape(classes, -1, classes)
        return self.rates.hits(confusion) / (self.rates.true @ confusion.sum(2)).clip(1e-300)

    @cached_property
    def _memberships(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.rows.members())

    def variances(self, rates: np.ndarray) -> np.ndarray:
        """The variances of counted rates. Two rows are added, so that no rate seems exact."""
        rates = (rates.clip(0, 1) * self.effective + 1) / (self.effective + 2)
        return rates * (1 - rates) / self.effective.clip(1e-9)

    @cached_property
    def standard_errors(self) -> np.ndarray:
        """The standard error of each pair's counted gap."""
        variances = self.variances(np.nan_to_num(self._audited.rate.T))
        return np.sqrt(variances.take(self.rivals[0]) + variances.take(self.rivals[1]))

    @cached_property
    def are_shown_apart(self) -> np.ndarray:
        """Whether each pair's groups differ beyond chance, in any rate of the plain model."""
        bar = ndtri(1 - 0.05 / max(len(self.standard_errors), 1))
        is_clear = abs(self.gaps(self.counted(self.plain))) > bar * self.standard_errors
        groups = self.is_judged.shape[1]
        pair = self.rivals[0] % groups * groups + self.rivals[1] % groups
        return np.isin(pair, pair[is_clear])

    def allowed(self, gap: float) -> np.ndarray:
        """Each pair's limit. No accuracy is spent on a gap too fine for the rows to resolve."""
        return np.maximum(gap, self.standard_errors)

    def excess(self, rates: np.ndarray, gap: float) -> float:
        """How far the worst pair lies above its limit; below 0 if all are within theirs."""
        return float((self.gaps(rates) - self.allowed(gap)).max(initial=-1))

    def name(self, place: int) -> str:
        """A cell's name, such as "rows of class 1 in group f (gender)"."""
        attributes = self.rows.attributes
        names = [
            f"{group} ({attribute.name})" if len(attributes) > 1 else group
            for attribute in attributes
            for group in attribute.single_groups
        ]
        rate, group = divmod(place, len(names))
        return f"{self.rates.rows[rate]} in group {names[group]}"
