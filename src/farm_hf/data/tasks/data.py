"""Validated rows: what a model reads, whom it concerns, and what it should answer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..attributes import Attribute
from ..splits import Split, split_rows, strata, strata_to_split
from .task import Task

_VALIDATION_SHARE = 0.3
# A smaller cell of a label and a group is too small to be split by itself.
_FEWEST_IN_CELL = 10


@dataclass(frozen=True)
class Data:
    """Validated rows with their groups, weights, labels and any predictions.

    `inputs` hold a text or a vector for each row. Rows with one number in `clusters` are
    not independent, such as those of one author.
    """

    attributes: list[Attribute]
    clusters: np.ndarray
    weights: np.ndarray
    task: Task | None = None
    inputs: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.clusters)

    @property
    def notices(self) -> list[str]:
        """What the user should know of how the columns were read."""
        sources = filter(None, (*self.attributes, self.task))
        return [notice for source in sources for notice in source.notices]

    def take(self, rows: Any) -> "Data":
        return Data(
            [attribute.take(rows) for attribute in self.attributes],
            self.clusters[rows],
            self.weights[rows],
            self.task and self.task.take(rows),
            None if self.inputs is None else self.inputs[rows],
        )

    def answered(self, *predictions: np.ndarray) -> "Data":
        """Attach coded predictions: the new model's, and then any original's."""
        assert self.task is not None
        return replace(self, task=replace(self.task, predictions=predictions))

    def split(self, seed: int, test: float | np.ndarray, kept: Task | None = None) -> Split:
        """Split the rows, stratified by group. With a `kept` label, some are validation rows."""
        groups = strata_to_split(self.attributes, len(self))
        if kept is None:
            return split_rows(groups, self.clusters, seed, test)
        cells = strata([*self.attributes, kept.within()])
        cells = np.where(np.bincount(cells)[cells] < _FEWEST_IN_CELL, -1, cells)
        return split_rows(groups, self.clusters, seed, test, _VALIDATION_SHARE, cells)
