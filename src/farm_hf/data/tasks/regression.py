"""A quantity for each row, with NaN for unknown. Its strata are its quartiles."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ..attributes import Attribute
from ..columns import read_numbers
from ..groups import read_continuous
from .learners import Learner
from .task import Arrays, Task


class Regression(Task):
    problem_type, metric, gaps = "regression", "r2", "means"
    labels: np.ndarray

    @classmethod
    def reads(cls, given: Arrays, regression: bool) -> bool:
        return regression

    @classmethod
    def read(cls, given: Arrays, names: list[str] | None) -> Self:
        if any(array.ndim != 1 for array in given.values()):
            raise InputError("A regression audit takes one number for each row; pass one target.")
        return cls.of(given, [read_numbers(array, name) for name, array in given.items()])

    def known(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values)

    def row_scores(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        variance = np.average((self.labels - self.constant(weights)) ** 2, weights=weights)
        return 1 - (predictions - self.labels) ** 2 / (variance or 1)

    def row_skill(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.row_scores(predictions, weights)

    def constant(self, weights: np.ndarray) -> np.ndarray:
        return np.full_like(self.labels, np.average(self.labels, weights=weights))

    def wrong_answers(self, labels: np.ndarray) -> np.ndarray:
        """Return the end of the labels' range that is further from each label."""
        low, high = np.nanmin(labels), np.nanmax(labels)
        return np.where(labels - low > high - labels, low, high)

    def targets(self) -> np.ndarray:
        return np.nan_to_num(self.labels - np.nanmean(self.labels))[:, None].astype(np.float32)

    def within(self) -> Attribute:
        """Cut the labels into up to ten bins, so that they vary little within each."""
        return read_continuous(self.labels, "keep", int(np.clip(len(self.labels) // 100, 4, 10)))

    def learn(self, learner: Learner, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        return learner.regress(x, y, new)

    @classmethod
    def runs(cls, config: Any, labels: Any) -> bool:
        return config.problem_type == cls.problem_type or config.num_labels == 1

    @classmethod
    def decisions(cls, logits: np.ndarray, labels: Any, config: Any) -> tuple[Any, np.ndarray]:
        return labels, logits[:, 0] if logits.shape[1] == 1 else logits

    @classmethod
    def strata(cls, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        edges = np.quantile(labels, [0.25, 0.5, 0.75], axis=0)
        return lambda batch: (batch[:, None] > edges).sum(1)
