"""Solves for the most accurate rule within a gap. It follows Xian and Zhao's LinearPost (2024).

The rule answers with the class of the highest score. A score is the class's probability, less a
price for each group's rate that this answer would raise, times the chance that the row counts in
that rate. The prices are the multipliers of the constraints, and minimise a convex dual.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.sparse import csr_array

from .cells import RuleCells

# The dual takes a soft maximum of the scores, which makes it smooth.
_TEMPERATURE = 0.01
# How far a cell's true rate is believed to lie from the one that the probabilities imply.
_MODEL_ERROR = 0.03
# Accuracy given up for each unit of gap. Only a gap that is out of reach runs into this.
_HIGHEST_PRICE = 10.0
# The same for two groups whose gap may be chance. No price closes such a gap on new rows.
_HIGHEST_PRICE_OF_CHANCE = 0.1
# The dual is minimised on about this many scores. Every round then corrects it on all rows.
_MOST_SCORES = 200_000
# In gaps: when the dual counts as minimised, and when a rule counts as on target.
_TOLERANCE, _NEAR_ENOUGH = 5e-4, 1.5e-3


@dataclass(frozen=True)
class Solution:
    """A rule, whose scores are the label probabilities plus the joint ones times `shifts`.

    `expected` are the cells' rates that are expected on new rows, and `counted` those on these.
    `errors` are how far each pair's expected gap lies from the one in the dual.
    """

    shifts: np.ndarray
    ripple: float
    decisions: np.ndarray
    expected: np.ndarray
    counted: np.ndarray
    multipliers: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class _Columns:
    """Rows as columns, which is the faster way round for few classes. `weights` add up to 1."""

    of_label: np.ndarray
    joint: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Calibrated probabilities of the rows that `cells` counts.

    `of_label` is (rows, labels), `joint` (rows, labels × profiles), `shares` (profiles, groups).
    `of_label` already has the wave of the height `ripple`.
    """

    cells: RuleCells
    of_label: np.ndarray
    joint: np.ndarray
    shares: np.ndarray
    ripple: float
    seed: int

    def plain(self) -> Solution:
        return self.priced(np.zeros(len(self.cells.rivals[0])))

    def solve(self, gap: float, start: Solution, rounds: int) -> Solution:
        """The nearest of several rules, each of which allows for how far the last was off.

        A pair's correction grows while it keeps falling short, and is halved when it overshoots.
        """
        allowed, last, tried = self.cells.allowed(gap), start, []
        errors, gain, drift = start.errors, np.ones(len(allowed)), np.zeros(len(allowed))
        for _ in range(rounds):
            tried.append(last := self.priced(self._minimise(allowed - errors, last.multipliers)))
            if self._miss(last, gap) < _NEAR_ENOUGH:
                break
            turn, drift = drift * (last.errors - errors), last.errors - errors
            gain = np.select([turn > 0, turn < 0], [np.minimum(1.5 * gain, 2), gain / 2], gain)
            errors = errors + gain * drift
        return min(tried, key=lambda each: self._miss(each, gap))

    def _miss(self, solution: Solution, gap: float) -> float:
        """How far the worst pair is above its limit, plus how far those paid for are below."""
        excess = self.cells.gaps(solution.expected) - self.cells.allowed(gap)
        prices = solution.multipliers
        return max(excess.max(), 0) + prices @ (-excess).clip(0) / max(prices.sum(), 1e-9)

    def _minimise(self, allowed: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The multipliers under which each pair's gap in the dual is within what is `allowed`."""
        step = self._step

        def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            multipliers = scaled * step
            value, rates = self._soft(self._shifts(multipliers))
            return value + multipliers @ allowed, (allowed - self.cells.gaps(rates)) * step

        options = {"maxfun": 60, "maxiter": 40, "ftol": 0, "gtol": _TOLERANCE * np.median(step)}
        highest = np.where(self.cells.are_shown_apart, _HIGHEST_PRICE, _HIGHEST_PRICE_OF_CHANCE)
        bounds = Bounds(0, highest / step)
        found = minimize(
            dual, start / step, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return found.x * step

    def _shifts(self, multipliers: np.ndarray) -> np.ndarray:
        """The shifts, (labels × profiles, classes). Each row sums to 0, so scores sum to 1."""
        rates = self.cells.rates
        prices = self.cells.net(multipliers) / self._sizes
        by_profile = (prices @ self.shares.T)[:, :, None] * rates.chosen[:, None, :]
        costs = (rates.true.T @ by_profile.reshape(len(prices), -1)).reshape(-1, len(rates.true.T))
        return (costs.mean(1, keepdims=True) - costs).astype(np.float32)

    def _soft(self, shifts: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean soft maximum of the sample's scores, and the rates of its soft decisions."""
        sample = self._sample
        scores = sample.of_label + shifts.T @ sample.joint
        top = scores.max(0)
        # Below this floor the exponentials are denormal numbers, which are slow.
        odds = np.exp(np.maximum((scores - top) / np.float32(_TEMPERATURE), -30))
        totals = odds.sum(0)
        value = (sample.weights * (top + _TEMPERATURE * np.log(totals))).sum(dtype=float)
        return value, self._model_rates(sample.joint @ (odds * (sample.weights / totals)).T)

    def _model_rates(self, by_decision: np.ndarray) -> np.ndarray:
        """The implied rates, from the joint probabilities' sums, (labels × profiles, classes)."""
        classes = self.of_label.shape[1]
        confusion = self.shares.T @ by_decision.reshape(classes, -1, classes)
        return self.cells.rates.hits(confusion) / self._sizes

    def priced(self, multipliers: np.ndarray) -> Solution:
        """The rule of these multipliers, and its rates.

        An expected rate is the model's, moved towards the counted one as far as its cell's rows
        warrant. Counted rates alone would lower the better group to match the noise of a small one.
        """
        cells, shifts = self.cells, self._shifts(multipliers)
        decisions = (self.of_label + self.joint @ shifts).argmax(1)
        rows = np.arange(len(decisions) + 1)
        chosen = csr_array((self._weights, decisions, rows), self.of_label.shape)
        implied = self._model_rates((chosen.T @ self.joint).T)
        counted = cells.counted(decisions)
        trust = _MODEL_ERROR**2 / (_MODEL_ERROR**2 + cells.variances(implied))
        expected = implied + trust * (counted - implied)
        errors = cells.gaps(expected - self._soft(shifts)[1])
        return Solution(shifts, self.ripple, decisions, expected, counted, multipliers, errors)

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self.cells.rows.weights
        return (weights / weights.sum()).astype(np.float32)

    @cached_property
    def _sizes(self) -> np.ndarray:
        """The share of all rows that each rate of each group is expected to be counted among."""
        by_pair = (self._weights @ self.joint).reshape(self.of_label.shape[1], -1)
        return (self.cells.rates.true @ by_pair @ self.shares).clip(1e-9)

    @cached_property
    def _step(self) -> np.ndarray:
        """Each multiplier's unit, in which small cells' rates move no faster than others."""
        return sum(1 / self._sizes.take(side) for side in self.cells.rivals) ** -0.5

    @cached_property
    def _sample(self) -> _Columns:
        """A sample of the rows, mostly unsure ones, since the prices move those first."""
        interest = 1.1 - self.of_label.max(1)
        chance = _MOST_SCORES / self.of_label.shape[1] * interest / interest.sum()
        chance = np.ones(len(chance)) if self.of_label.size <= _MOST_SCORES else chance.clip(max=1)
        rows = np.random.default_rng(self.seed).random(len(chance)) < chance
        of_label, joint = (np.ascontiguousarray(t[rows].T) for t in (self.of_label, self.joint))
        return _Columns(of_label, joint, (self._weights / chance)[rows].astype(np.float32))
