"""Solves for the most accurate linear layer within a gap.

The layer's logits are the plain ones, plus a mix of a few linear features that tell the groups
apart. Gradient descent finds the mix, on a smooth accuracy and smooth rates.

A small cell's count is mostly noise. So each row also gets a twin in every profile, which is the
row moved by the difference between the two profiles' means within labels. The twins of all rows
of a label stand in for a cell, as far as its own rows are too few.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from ..data.attributes import UNKNOWN
from ..data.splits import at_most
from .cells import MODEL_ERROR
from .estimators import generator
from .solver import MOST_SCORES, Solution, Solver, soft_choices

# In calibrated logits: the width over which a decision is smoothed.
_TEMPERATURE = 0.5
# The variance of one row's answer, at a usual rate.
_ROW_VARIANCE = 0.15
_FEWEST_TWINS_OF_A_LABEL = 20


@dataclass(frozen=True)
class _Columns:
    """A sample of rows and then the twins, as columns.

    `right` has each row's weight at its label. `blended` and `twins`, (labels × profiles, columns),
    have each column's weight in its cell: for rows and twins together, and for the twins alone.
    """

    logits: np.ndarray
    features: np.ndarray
    right: np.ndarray
    blended: csr_array
    twins: csr_array


@dataclass(frozen=True)
class LayerSolver(Solver):
    """A rule whose scores are the plain logits plus `features` times its shifts.

    `profiles` has each row's own.
    """

    features: np.ndarray
    profiles: np.ndarray

    def plain(self) -> Solution:
        shifts = np.zeros((self.features.shape[1], self.cells.plain.shape[1]))
        return self._solution(shifts, np.ones(len(self.cells.rivals[0])))

    def _minimise(self, limits: np.ndarray, start: Solution) -> Solution:
        columns, by_column = self._columns, self._columns.blended.T

        def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
            choices = self._choices(flat.reshape(start.shifts.shape))
            excess = self._excess(choices, limits)
            prices = self.cells.stiffness * excess
            gains = columns.right + (by_column @ self._gains(prices)).T
            slopes = choices * ((choices * gains).sum(0) - gains) / _TEMPERATURE
            accuracy = (choices * columns.right).sum(dtype=float)
            return prices @ excess / 2 - accuracy, (columns.features @ slopes.T).ravel().astype(
                float
            )

        options = {"maxfun": 60, "ftol": 4e-7, "gtol": 4e-4}
        found = minimize(cost, start.shifts.ravel(), jac=True, method="L-BFGS-B", options=options)
        return self._solution(found.x.reshape(start.shifts.shape), limits)

    def _choices(self, shifts: np.ndarray) -> np.ndarray:
        scores = self._columns.logits + shifts.T.astype(np.float32) @ self._columns.features
        return soft_choices(scores, _TEMPERATURE)[0]

    def _excess(self, choices: np.ndarray, limits: np.ndarray) -> np.ndarray:
        return (self.cells.gaps(self._rates(self._columns.blended @ choices.T)) - limits).clip(0)

    def _solution(self, shifts: np.ndarray, limits: np.ndarray) -> Solution:
        columns, choices = self._columns, self._choices(shifts)
        decisions = (self.cells.plain + self.features @ shifts).argmax(1)
        implied, smooth = (
            self._rates(each @ choices.T) for each in (columns.twins, columns.blended)
        )
        prices = self.cells.stiffness * self._excess(choices, limits)
        return Solution(shifts, prices, *self._estimates(decisions, implied, smooth))

    @cached_property
    def _joint_shares(self) -> np.ndarray:
        rows, known = self.cells.rows, self.profiles != UNKNOWN
        table = np.zeros((len(rows.classes), len(self.shares)))
        np.add.at(table, (rows.labels[known], self.profiles[known]), rows.weights[known])
        return table / rows.weights.sum()

    @cached_property
    def _columns(self) -> _Columns:
        labels, (classes, count) = self.cells.rows.labels, self._joint_shares.shape
        values = np.hstack([self.cells.plain, self.features])
        sureness = soft_choices(self.cells.plain.T, 1)[0].max(0)
        rows, weights = self._sample(sureness, classes)
        twins, originals, twin_profiles = self._twins(values)
        table = np.vstack([values[rows], twins]).T.astype(np.float32, order="C")
        right = np.zeros((classes, table.shape[1]), np.float32)
        right[labels[rows], np.arange(len(rows))] = weights

        def in_cells(
            of: np.ndarray, profiles: np.ndarray, weights: np.ndarray, first: int
        ) -> csr_array:
            """The weights, scaled so that each cell has its share of all rows."""
            known = np.flatnonzero(profiles != UNKNOWN)
            cell, weights = (labels[of] * count + profiles)[known], weights[known]
            scaled = weights / np.bincount(cell, weights)[cell] * self._joint_shares.take(cell)
            shape = classes * count, table.shape[1]
            return csr_array((scaled.astype(np.float32), (cell, first + known)), shape)

        of_rows = in_cells(rows, self.profiles[rows], weights, 0)
        of_twins = in_cells(originals, twin_profiles, self.cells.rows.weights[originals], len(rows))
        sizes = np.diff(of_rows.indptr)[:, None].astype(np.float32)
        trust = sizes / (sizes + _ROW_VARIANCE / MODEL_ERROR**2)
        blended = csr_array(of_rows * trust + of_twins * (1 - trust))
        return _Columns(table[:classes], table[classes:], right, blended, of_twins)

    def _twins(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The twins' `values`, the row that each was made from, and the profile that it is in."""
        rows, (classes, count) = self.cells.rows, self._joint_shares.shape
        known = np.flatnonzero(self.profiles != UNKNOWN)
        labels, profiles = rows.labels[known], self.profiles[known]
        design = np.hstack([np.eye(count)[profiles], np.eye(classes)[labels]])
        weighted = design.T * rows.weights[known]
        effects = np.linalg.lstsq(weighted @ design, weighted @ values[known], rcond=1e-10)[0]

        most = max(MOST_SCORES // (2 * classes * count), _FEWEST_TWINS_OF_A_LABEL * classes)
        chosen = at_most(known, rows.labels, most, generator(self.seed))
        originals, new = np.tile(chosen, count), np.repeat(np.arange(count), len(chosen))
        return values[originals] - effects[self.profiles[originals]] + effects[new], originals, new
