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

from .solver import Solution, Solver, soft_choices

# The dual takes a soft maximum of the scores, which makes it smooth.
_TEMPERATURE = 0.01
# Accuracy given up for each unit of gap. Only a gap that is out of reach runs into this.
_HIGHEST_PRICE = 10.0
# In gaps: when the dual counts as minimised.
_TOLERANCE = 5e-4


@dataclass(frozen=True)
class PriceSolver(Solver):
    """A rule whose scores are `of_label` plus `joint` times its shifts.

    They are calibrated probabilities, (rows, labels) and (rows, labels × profiles). `of_label`
    already has the wave of the height `ripple`.
    """

    of_label: np.ndarray
    joint: np.ndarray
    ripple: float

    def plain(self) -> Solution:
        return self._priced(np.zeros(len(self.cells.rivals[0])))

    def _minimise(self, limits: np.ndarray, start: Solution) -> Solution:
        # In these units, small cells' rates move no faster than others.
        step = sum(1 / self._sizes.take(side) for side in self.cells.rivals) ** -0.5

        def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            prices = scaled * step
            (value, rates), excess = self._smooth(prices), prices / self.cells.stiffness
            slope = limits + excess - self.cells.gaps(rates)
            return value + prices @ (limits + excess / 2), slope * step

        options = {"maxfun": 60, "maxiter": 40, "ftol": 0, "gtol": _TOLERANCE * np.median(step)}
        bounds = Bounds(0, _HIGHEST_PRICE / step)
        found = minimize(
            dual, start.prices / step, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return self._priced(found.x * step)

    def _smooth(self, prices: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean soft maximum of the sample's scores, and the rates of its soft decisions."""
        of_label, joint, weights = self._columns
        choices, maxima = soft_choices(of_label + self._gains(prices).T @ joint, _TEMPERATURE)
        return (weights * maxima).sum(dtype=float), self._rates(joint @ (choices * weights).T)

    def _priced(self, prices: np.ndarray) -> Solution:
        shifts = self._gains(prices)
        shifts -= shifts.mean(1, keepdims=True)  # so that a row's scores add up to 1
        decisions = (self.of_label + self.joint @ shifts).argmax(1)
        rows = np.arange(len(decisions) + 1)
        chosen = csr_array((self._weights, decisions, rows), self.of_label.shape)
        implied = self._rates((chosen.T @ self.joint).T)
        estimates = self._estimates(decisions, implied, self._smooth(prices)[1])
        return Solution(shifts, prices, *estimates, self.ripple)

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = self.cells.rows.weights
        return (weights / weights.sum()).astype(np.float32)

    @property
    def _joint_shares(self) -> np.ndarray:
        return (self._weights @ self.joint).reshape(self.of_label.shape[1], -1)

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, weights = self._sample(self.of_label.max(1), self.of_label.shape[1])
        return self.of_label[rows].T.copy(), self.joint[rows].T.copy(), weights
