"""What both kinds of rule share: their estimate of the rates, and the rounds that correct it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import MODEL_ERROR, RuleCells
from .estimators import generator

# A solver reads about this many scores. Every round then corrects it on all rows.
MOST_SCORES = 40_000
# In gaps: when a rule counts as on target.
_NEAR_ENOUGH = 1.5e-3


@dataclass(frozen=True)
class Solution:
    """A rule's `shifts`, and the accuracy that it pays for a unit of each pair's gap.

    `expected` are the cells' rates that are expected on new rows, to within `variances`, and
    `counted` those on these. `errors` are how far each pair's expected gap lies from the solver's.
    """

    shifts: np.ndarray
    prices: np.ndarray
    decisions: np.ndarray
    counted: np.ndarray
    expected: np.ndarray
    variances: np.ndarray
    errors: np.ndarray
    ripple: float = 0.0


@dataclass(frozen=True)
class Solver(ABC):
    """Maximises accuracy, less the cost of each pair's gap beyond its limit.

    `shares`, (profiles, groups), is the share of each profile's rows that are in each group.
    """

    cells: RuleCells
    shares: np.ndarray
    seed: int

    @abstractmethod
    def plain(self) -> Solution:
        """The rule that changes nothing."""

    @abstractmethod
    def _minimise(self, limits: np.ndarray, start: Solution) -> Solution:
        """The best rule for these limits, by the solver's own smooth rates."""

    @property
    @abstractmethod
    def _joint_shares(self) -> np.ndarray:
        """The share of all rows that have each label and profile, (labels, profiles)."""

    def solve(self, gap: float, start: Solution, rounds: int) -> Solution:
        """The nearest of several rules, each of which allows for how far the last was off.

        A pair's correction grows while it keeps falling short, and is halved when it overshoots.
        """
        limits, last, tried = self.cells.limits(gap, start.counted), start, []
        errors, gain, drift = start.errors, np.ones(len(limits)), np.zeros(len(limits))
        for _ in range(rounds):
            tried.append(last := self._minimise(limits - errors, last))
            if self._miss(last, limits) < _NEAR_ENOUGH:
                break
            turn, drift = drift * (last.errors - errors), last.errors - errors
            gain = np.select([turn > 0, turn < 0], [np.minimum(1.5 * gain, 2), gain / 2], gain)
            errors = errors + gain * drift
        return min(tried, key=lambda each: self._miss(each, limits))

    def _miss(self, solution: Solution, limits: np.ndarray) -> float:
        """How far the worst pair is above its due, plus how far those paid for are below."""
        prices = solution.prices
        excess = self.cells.gaps(solution.expected) - limits - prices / self.cells.stiffness
        return max(excess.max(), 0) + prices @ (-excess).clip(0) / max(prices.sum(), 1e-9)

    def _gains(self, prices: np.ndarray) -> np.ndarray:
        """What each answer earns on a row, (labels × profiles, classes)."""
        rates = self.cells.rates
        by_cell = self.cells.net(prices) / self._sizes
        by_profile = (by_cell @ self.shares.T)[:, :, None] * rates.chosen[:, None, :]
        costs = rates.true.T @ by_profile.reshape(len(by_cell), -1)
        return -costs.reshape(-1, len(rates.true.T)).astype(np.float32)

    def _rates(self, by_decision: np.ndarray) -> np.ndarray:
        """The cells' rates, from the shares of all rows, (labels × profiles, classes)."""
        classes = by_decision.shape[1]
        confusion = self.shares.T @ by_decision.reshape(classes, -1, classes)
        return self.cells.rates.hits(confusion) / self._sizes

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The share of all rows that each rate of each group is counted among."""
        return (self.cells.rates.true @ self._joint_shares @ self.shares).clip(1e-9)

    def _estimates(
        self, decisions: np.ndarray, implied: np.ndarray, smooth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A `Solution`'s fields from `decisions` on. `smooth` are the solver's own rates.

        An expected rate is the one `implied` by a model, moved towards the counted one as far as
        its rows warrant. Counts alone would lower the better group to match a small one's noise.
        """
        cells = self.cells
        counted = cells.counted(decisions)
        offsets = np.average(counted - implied, 1, cells.effective + 1e-9, keepdims=True)
        variances = cells.variances(implied := implied + offsets)
        trust = MODEL_ERROR**2 / (MODEL_ERROR**2 + variances)
        expected = implied + trust * (counted - implied)
        return decisions, counted, expected, trust * variances, cells.gaps(expected - smooth)

    def _sample(self, sureness: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows, mostly unsure ones since a rule moves those first, and weights that add up to 1."""
        interest, most = 1.1 - sureness, MOST_SCORES / classes
        chance = (most * interest / interest.sum()).clip(most >= len(interest), 1)
        rows = np.flatnonzero(generator(self.seed).random(len(chance)) < chance)
        weights = self.cells.rows.weights
        return rows, (weights / weights.sum() / chance)[rows].astype(np.float32)


def soft_choices(scores: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """The softmax and the soft maximum of each column. That way round is faster for few classes."""
    top = scores.max(0)
    # Below this floor the exponentials are denormal numbers, which are slow.
    odds = np.exp(np.maximum((scores - top) / np.float32(temperature), -30))
    totals = odds.sum(0)
    return odds / totals, top + temperature * np.log(totals)
