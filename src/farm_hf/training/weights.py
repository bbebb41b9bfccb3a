"""Each row's weight in the task loss.

It starts as Kamiran and Calders' weight, under which label and group are independent. That leaves
a gap wherever one group's rows are harder, so within each label the weight then moves towards the
groups whose recall in training has been lower.
"""

from collections.abc import Sequence

import numpy as np

from ..data.attributes import Attribute
from ..data.reweighting import MAX_WEIGHT, independence_weights

# Feedback moves a weight by a factor of e^1.5 at most, so that no group's rows stop counting.
_MAX_SHIFT = 1.5
# A group starts with this many rows at its label's recall, so the noise of a few moves little.
_PRIOR_ROWS = 100
# Recall is remembered for about this many rows. Those of the first epoch matter most, because
# the model has not seen them yet; on rows that it has learnt, the gap fades.
_MEMORY_ROWS = 25_000


class RowWeights:
    """One attribute's table of weights, (label columns, strata, groups).

    `memberships`, (n, groups), and `strata`, (n, label columns), are the training rows'; a row's
    memberships add up to its own weight. A `tally` is what is remembered of earlier steps, as two
    tables of that shape: the recent right answers, and the recent rows.
    """

    def __init__(
        self, attribute: Attribute, memberships: np.ndarray, strata: np.ndarray, feedback: float
    ) -> None:
        self.name = attribute.name
        self._attribute = attribute
        self._feedback = feedback
        # The last two strata are for a label that was not seen here, and for no label.
        self._unseen = strata.max() + 1
        self._shape = (strata.shape[1], self._unseen + 2, memberships.shape[1])
        self._counts = self._summed(memberships, strata, np.ones(strata.shape))
        self._independent = independence_weights(self._counts)

    def of_rows(
        self, tally: Sequence | None, numbers: np.ndarray, strata: np.ndarray
    ) -> np.ndarray:
        """The weights of some rows, (n, label columns); 1 where the attribute is unknown."""
        columns = np.arange(strata.shape[1])
        by_group = self.table(tally)[columns, strata.clip(max=self._unseen)]
        memberships = self._attribute.memberships(numbers)
        return 1 + np.einsum("ncg,ng->nc", by_group - 1, memberships)

    def table(self, tally: Sequence | None) -> np.ndarray:
        right, rows = self._usable(tally)
        label_recall = _over_groups(right) / _over_groups(rows).clip(1e-9)
        recall_lead = (right - label_recall * rows) / (rows + _PRIOR_ROWS)
        shift = (-self._feedback * recall_lead).clip(-_MAX_SHIFT, _MAX_SHIFT)
        moved = self._independent * np.exp(shift)
        # Each label keeps its total weight.
        before = _over_groups(self._independent * self._counts)
        after = _over_groups(moved * self._counts)
        return moved * np.divide(before, after, out=np.ones_like(after), where=after > 0)

    def tallied(
        self, tally: Sequence | None, memberships: np.ndarray, strata: np.ndarray, right: np.ndarray
    ) -> np.ndarray:
        """`tally` after a batch, where `right`, (n, columns), marks the right answers."""
        new_right = self._summed(memberships, strata, right)
        new_rows = self._summed(memberships, strata, np.ones(strata.shape))
        decay = np.exp(-len(strata) / _MEMORY_ROWS)
        return np.stack([new_right, new_rows]) + decay * self._usable(tally)

    def _summed(
        self, memberships: np.ndarray, strata: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """The table of the rows' `values`, (n, columns). Rows without a label are left out."""
        tables = np.zeros(self._shape)
        for table, column, value in zip(tables, strata.T, values.T, strict=True):
            np.add.at(table, column.clip(max=self._unseen), memberships * value[:, None])
        tables[:, -1] = 0
        return tables

    def _usable(self, tally: Sequence | None) -> np.ndarray:
        """A run may resume on data with other labels or groups, and then starts a new tally."""
        shape = (2, *self._shape)
        given = np.asarray(tally)
        return given if given.shape == shape else np.zeros(shape)


def _over_groups(table: np.ndarray) -> np.ndarray:
    return table.sum(-1, keepdims=True)


def combined(weights: Sequence[np.ndarray]) -> np.ndarray:
    """Several attributes' weights multiply."""
    return np.prod(weights, axis=0).clip(max=MAX_WEIGHT)
