"""The base class of the kinds of task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp

from ..attributes import Attribute
from .learners import LINEAR, Learner

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task(ABC):
    """Labels and predictions in one coding. `predictions` are those after erasure, then before."""

    labels: np.ndarray | None
    predictions: tuple[np.ndarray, ...]
    classes: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    # If the predictions came as scores: those, each (n, classes).
    scores: tuple[np.ndarray, ...] = ()
    # The classes that count as being selected. Without any, each class is looked at by itself.
    positive: tuple[int, ...] = ()
    positive_is_assumed: bool = False

    metric: ClassVar[str] = "accuracy"
    hub_tag: ClassVar[str] = "text-classification"
    problem_type: ClassVar[str]
    # Which gaps between groups apply: "rates" of classes, or "means" of a quantity.
    gaps: ClassVar[str] = "rates"

    @classmethod
    def of(cls, given: Arrays, coded: list[np.ndarray], **more: Any) -> Self:
        labels = coded.pop(0) if "labels" in given else None
        return cls(labels, tuple(coded), **more)

    @property
    def complete(self) -> np.ndarray:
        """The rows that have every prediction, and a label if there are labels."""
        arrays = [a for a in (self.labels, *self.predictions) if a is not None]
        return np.all([self.known(array) for array in arrays], axis=0)

    @property
    def is_binary(self) -> bool:
        answers = self.predictions[0] if self.labels is None else self.labels
        return len(self.classes) == 2 and answers.ndim == 1

    def take(self, rows: Any) -> Self:
        return replace(
            self,
            labels=None if self.labels is None else self.labels[rows],
            predictions=tuple(each[rows] for each in self.predictions),
            scores=tuple(each[rows] for each in self.scores),
        )

    def checked_for_other_names(self) -> Self:
        """Refuse predictions that seem to call the labels' classes something else."""
        return self

    def require_shared(self, train: np.ndarray, test: np.ndarray) -> None:  # noqa: B027
        """Refuse test labels that a model could not have learned from the training rows."""

    def predict(self, x: np.ndarray, new: np.ndarray, learner: Learner = LINEAR) -> np.ndarray:
        """Fit a model to these labels on the shuffled rows `x`, and predict the rows `new`."""
        assert self.labels is not None
        mean = x.mean(0, dtype=np.float64)
        spread = (x - mean).std() or 1
        x, new = (((rows - mean) / spread).astype(np.float32) for rows in (x, new))
        return self.learn(learner, x, self.labels, new)

    def indicators(self, values: np.ndarray) -> np.ndarray:
        """Encode answers as (n, classes) booleans."""
        return values if values.ndim == 2 else values[:, None] == np.arange(len(self.classes))

    def outcomes(self) -> dict[str, list[int]]:
        """The outcomes that rates are reported for: the positive classes, or else each class."""
        if self.positive:
            return {" or ".join(self.classes[j] for j in self.positive): list(self.positive)}
        return {name: [j] for j, name in enumerate(self.classes)}

    def outcome_indicators(self, values: np.ndarray) -> np.ndarray:
        """Encode answers as (n, outcomes) booleans."""
        table = self.indicators(values)
        return table[:, list(self.positive)].max(1, keepdims=True) if self.positive else table

    def outcome_scores(self, scores: np.ndarray, classes: list[int]) -> np.ndarray:
        """One score for each row that ranks it for being in one of `classes`."""
        inside = np.isin(np.arange(len(self.classes)), classes)
        if self.predictions[0].ndim == 2 or inside.all():
            return scores[:, inside].max(1)
        if 0 <= scores.min() <= scores.max() <= 1:
            return scores[:, inside].sum(1)
        return logsumexp(scores[:, inside], axis=1) - logsumexp(scores[:, ~inside], axis=1)

    def wrong_answers(self, labels: np.ndarray) -> np.ndarray:
        """Return a worst answer for each of `labels`."""
        return (labels + 1) % len(self.classes)

    def named(self, values: np.ndarray) -> np.ndarray:
        """Decode answers into the user's own names."""
        return values

    def targets(self) -> np.ndarray:
        """The labels as (n, columns) numbers, for a linear model to aim at."""
        assert self.labels is not None
        return self.indicators(self.labels).astype(np.float32)

    def row_scores(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's part in `metric`, which is their mean under `weights`."""
        return (predictions == self.labels).reshape(len(predictions), -1).mean(1)

    def row_skill(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's part in a score that is 1 for right answers and 0 for any that ignore the row.

        It is informedness: each class's true less its false positive rate, weighted by its size.
        Unlike accuracy, it does not reward a model for passing over a rare class.
        """
        assert self.labels is not None
        true, chosen = self.indicators(self.labels), self.indicators(predictions)
        shares = np.einsum("n,nc->c", weights, true) / weights.sum()
        odds = shares / np.maximum(1 - shares, 1e-12)
        false_alarms = np.einsum("nc,c->n", chosen & ~true, odds)
        return ((chosen & true).sum(1) - false_alarms) / (shares.sum() or 1)

    @classmethod
    @abstractmethod
    def reads(cls, given: Arrays, regression: bool) -> bool:
        """Whether the `given` labels and predictions are of this kind."""

    @classmethod
    @abstractmethod
    def read(cls, given: Arrays, names: list[str] | None) -> Self:
        """Validate and code the `given` columns. `names` are those of a `ClassLabel`."""

    @abstractmethod
    def known(self, values: np.ndarray) -> np.ndarray:
        """Which rows of these labels or predictions have a value."""

    @abstractmethod
    def constant(self, weights: np.ndarray) -> np.ndarray:
        """The best answer that ignores the row."""

    @abstractmethod
    def within(self) -> Attribute:
        """The labels as strata, within which groups are compared or made alike."""

    @abstractmethod
    def learn(self, learner: Learner, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Fit `learner` to the rows `x` and their labels `y`, and predict the rows `new`."""

    @classmethod
    @abstractmethod
    def runs(cls, config: Any, labels: Any) -> bool:
        """Whether a model with this config, trained on such `labels`, is of this kind."""

    @classmethod
    @abstractmethod
    def decisions(cls, logits: np.ndarray, labels: Any, config: Any) -> tuple[Any, np.ndarray]:
        """Turn a model's labels and logits into labels and predictions for `audit`."""

    @classmethod
    @abstractmethod
    def strata(cls, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Fit a function that codes a batch's labels, (n, columns), as strata; -1 is unknown."""
