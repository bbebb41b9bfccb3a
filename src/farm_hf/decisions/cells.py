"""Counts the cells, each one group's rows of one rate, and lists the pairs to compare."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..auditing.statistics.cells import Cells
from .criteria import HeldRates
from .rows import LabelledRows

# A rate from fewer rows says nothing, and is not held equal to any other.
FEWEST_ROWS = 5
# "Met" is wrong if the gap on new rows is this far over the target. That may be so in RISK of fits.
TOLERANCE, RISK = 0.02, 0.05
# A rule aims low enough to be over the target at all in at most this share of fits.
_RISK_OF_ANY_EXCESS = 0.2
# A gap that is this near to another counts as the same.
NEAR = 0.005
# How far a cell's true rate is believed to lie from the one that a model of the rates implies.
MODEL_ERROR = 0.025
# No limit is below this many of the widest standard error, since new rows would not show it.
_FINEST = 0.5
# Twice the accuracy that is worth one standard error of a gap. The cost grows with the square.
_STRICTNESS = 0.015
# The share of each class's answers of which the plain model is surest.
_SUREST = 0.1
_DRAWS, _MOST_DRAWN = 1_000, 2**22


@dataclass(frozen=True)
class RuleCells:
    """All compared groups' cells, in tables of (rates, groups). `plain` are the model's logits."""

    rates: HeldRates
    rows: LabelledRows
    plain: np.ndarray

    @cached_property
    def plain_decisions(self) -> np.ndarray:
        return self.plain.argmax(1)

    @cached_property
    def surest(self) -> np.ndarray:
        """The rows that the plain model is surest of, among those with each of its answers."""
        second, first = np.sort(self.plain)[:, -2:].T
        ranks = pd.Series(first - second).groupby(self.plain_decisions).rank("max", pct=True)
        return np.flatnonzero(ranks > 1 - _SUREST)

    @cached_property
    def _audited(self) -> Cells:
        rates, rows = self.rates, self.rows
        eligible, hit = rates.true.T.astype(bool), rates.chosen.T.astype(bool)
        counted = eligible[rows.labels], hit[self.plain_decisions]
        return Cells.count(rows.members, *counted, rows.weights, rows.clusters)

    @property
    def effective(self) -> np.ndarray:
        """How many independent rows of equal weight would tell as much as each cell's do."""
        return self._audited.effective.T

    @cached_property
    def is_judged(self) -> np.ndarray:
        return self._audited.rows.T >= FEWEST_ROWS

    @cached_property
    def _owners(self) -> np.ndarray:
        """For each group, the place of its attribute or intersection."""
        sizes = [len(attribute.single_groups) for attribute in self.rows.compared]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def rivals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each ordered pair of cells of one rate and attribute, as places in a flattened table."""
        owners = self._owners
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

    def counted(self, decisions: np.ndarray) -> np.ndarray:
        classes = len(self.rows.classes)
        rows, groups = self._memberships
        places = (self.rows.labels[rows] * self.is_judged.shape[1] + groups) * classes
        size = classes**2 * self.is_judged.shape[1]
        confusion = np.bincount(places + decisions[rows], self.rows.weights[rows], size)
        confusion = confusion.reshape(classes, -1, classes)
        return self.rates.hits(confusion) / (self.rates.true @ confusion.sum(2)).clip(1e-300)

    def given(self, decisions: np.ndarray) -> np.ndarray:
        """How many of each group's rows get each class, (groups, classes)."""
        rows, groups = self._memberships
        table = np.zeros((len(self._owners), len(self.rows.classes)), int)
        np.add.at(table, (groups, decisions[rows]), 1)
        return table

    @cached_property
    def _memberships(self) -> tuple[np.ndarray, ...]:
        return np.nonzero(self.rows.members)

    def variances(self, rates: np.ndarray) -> np.ndarray:
        """The variances of counted rates. Four rows are added, so that no rate seems exact."""
        rates = (rates.clip(0, 1) * self.effective + 2) / (self.effective + 4)
        return rates * (1 - rates) / self.effective.clip(1)

    def standard_errors(self, rates: np.ndarray) -> np.ndarray:
        """The standard error of each pair's counted gap."""
        variances = self.variances(rates)
        return np.sqrt(variances.take(self.rivals[0]) + variances.take(self.rivals[1]))

    @cached_property
    def stiffness(self) -> np.ndarray:
        """How fast each pair's price rises with its excess: slowly, where that may be chance.

        Two groups' least sure rate sets it for all their rates, and a cell's rivals share it.
        """
        (one, other), groups = self.rivals, len(self._owners)
        variances = self.variances(self.counted(self.plain_decisions))
        variances = 1 / (1 / variances + 1 / MODEL_ERROR**2)
        widest, pair = np.zeros(groups**2), one % groups * groups + other % groups
        np.maximum.at(widest, pair, variances.take(one) + variances.take(other))
        return _STRICTNESS / widest[pair] / np.bincount(one)[one]

    def _widest_error(self, risk: float) -> float:
        """The number of standard errors by which any pair's gap is too low with this `risk`."""
        return float(-ndtri(risk / max(len(self.rivals[0]) // 2, 1)))

    @property
    def rare_error(self) -> float:
        return self._widest_error(RISK / 2)

    def limits(self, target: float, rates: np.ndarray) -> np.ndarray:
        """What each pair aims at: the target, less what chance may add to the widest of them."""
        errors, usual = self.standard_errors(rates), self._widest_error(_RISK_OF_ANY_EXCESS)
        allowance = np.maximum(usual * errors, self.rare_error * errors - TOLERANCE)
        return (target - allowance).clip(min(target, _FINEST * errors.max()))

    def largest_error(self, target: float) -> float:
        """The standard error up to which the `limits` can allow for chance in full."""
        usual = max(target, NEAR) / (self._widest_error(_RISK_OF_ANY_EXCESS) + _FINEST)
        return min(usual, (target + TOLERANCE) / (self.rare_error + _FINEST))

    def possible_gaps(self, rates: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Draws of the widest gap on new rows, if the rates are known to within `variances`."""
        drawn = (rates[..., None] + np.sqrt(variances)[..., None] * self._noise).clip(0, 1)
        drawn[~self.is_judged] = np.nan
        parts = np.split(drawn, np.flatnonzero(np.diff(self._owners)) + 1, axis=1)
        spreads = [np.fmax.reduce(part, 1) - np.fmin.reduce(part, 1) for part in parts]
        return np.nan_to_num(spreads).max((0, 1))

    @cached_property
    def _noise(self) -> np.ndarray:
        draws = min(_DRAWS, 20 + _MOST_DRAWN // self.is_judged.size)
        return np.random.default_rng(0).standard_normal((*self.is_judged.shape, draws))

    def name(self, place: int) -> str:
        """A cell's name, such as "rows of class 1 in group f (gender)"."""
        rate, group = divmod(place, len(self._owners))
        return f"{self.rates.rows[rate]} in group {self.rows.group_names[group]}"
