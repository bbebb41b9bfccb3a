"""What every kind of task offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..data.attributes import Attribute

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

    metric: ClassVar[str] = "accuracy"
    hub_tag: ClassVar[str] = "text-classification"
    problem_type: ClassVar[str]
    # Which gaps between groups apply: "rates" of classes, or "means" of a quantity.
    gaps: ClassVar[str] = "rates"
    # Kinds are asked in rising order of this whether some data or a model is theirs.
    generality: ClassVar[int] = 0

    @classmethod
    def of(cls, given: Arrays, coded: list[np.ndarray], **more: Any) -> Self:
        labels = coded.pop(0) if "labels" in given else None
        return cls(labels, tuple(coded), **more)

    @property
    def complete(self) -> np.ndarray:
        """The rows that have every prediction, and a label if there are labels."""
        arrays = [a for a in (self.labels, *self.predictions) if a is not None]
        return np.all([self.known(array) for array in arrays], axis=0)

    def take(self, rows: Any) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        predictions, scores = (
            tuple(p[rows] for p in part) for part in (self.predictions, self.scores)
        )
        return replace(self, labels=labels, predictions=predictions, scores=scores)

    def require_shared(self, train: np.ndarray, test: np.ndarray) -> None:  # noqa: B027
        """Refuse test labels that a model could not have learned from the training rows."""

    def predict(self, x: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """For the `test` rows, the answers of a linear model fitted on the shuffled `train`."""
        assert self.labels is not None
        centred = x[np.r_[train, test]] - x[train].mean(0, dtype=np.float64)
        centred = (centred / (centred[: len(train)].std() or 1)).astype(np.float32)
        return self.learn(centred[: len(train)], self.labels[train], centred[len(train) :])

    def indicators(self, values: np.ndarray) -> np.ndarray:
        """(n, classes) booleans."""
        return values if values.ndim == 2 else values[:, None] == np.arange(len(self.classes))

    def named(self, values: np.ndarray) -> np.ndarray:
        """Coded answers as a user would write them."""
        return values

    def targets(self) -> np.ndarray:
        """The labels as (n, columns) numbers, for a linear model to aim at."""
        assert self.labels is not None
        return self.indicators(self.labels).astype(np.float32)

    def within(self) -> Attribute:
        """The strata within which an eraser makes the groups alike."""
        codes = self.label_codes()
        return Attribute("keep", tuple(map(str, range(codes.max() + 1))), codes)

    def row_scores(self, predictions: np.ndarray) -> np.ndarray:
        """Each row's part in `metric`, which is their mean."""
        return (predictions == self.labels).reshape(len(predictions), -1).mean(1)

    @classmethod
    @abstractmethod
    def reads(cls, given: Arrays, regression: bool) -> bool: ...

    @classmethod
    @abstractmethod
    def read(cls, given: Arrays, names: list[str] | None) -> Self: ...

    @abstractmethod
    def known(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def constant(self) -> np.ndarray:
        """The best answer that ignores the row."""

    @abstractmethod
    def label_codes(self) -> np.ndarray:
        """Each row's stratum, (n,); -1 without a label."""

    @abstractmethod
    def learn(self, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray: ...

    @classmethod
    @abstractmethod
    def runs(cls, config: Any, labels: Any) -> bool: ...

    @classmethod
    @abstractmethod
    def decisions(cls, logits: np.ndarray, labels: Any, config: Any) -> tuple[Any, np.ndarray]:
        """A model's labels and predictions as `audit` takes them."""

    @classmethod
    @abstractmethod
    def strata(cls, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """From all training labels, a map of a batch's, (n, columns), to codes; -1 is unknown."""
