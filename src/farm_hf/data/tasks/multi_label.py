"""Any number of classes for each row, as (n, c) booleans."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ..attributes import Attribute
from .learners import Learner
from .task import Arrays, Task


class MultiLabel(Task):
    problem_type = "multi_label_classification"
    labels: np.ndarray

    @classmethod
    def reads(cls, given: Arrays, regression: bool) -> bool:
        return any(array.ndim != 1 for array in given.values())

    @classmethod
    def read(cls, given: Arrays, names: list[str] | None) -> Self:
        shapes = {array.shape for array in given.values()}
        if len(shapes) > 1 or not all(np.isin(a, (0, 1)).all() for a in given.values()):
            found = ", ".join(f"{name} {array.shape}" for name, array in given.items())
            raise InputError(
                f"Found the shapes {found}. Pass one class for each row (the argmax of scores), "
                "or for a multi-label task equal tables of 0 and 1."
            )
        classes = tuple(map(str, range(shapes.pop()[1])))
        return cls.of(given, [array.astype(bool) for array in given.values()], classes=classes)

    def known(self, values: np.ndarray) -> np.ndarray:
        return np.ones(len(values), dtype=bool)

    def constant(self, weights: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.average(self.labels, 0, weights) > 0.5, self.labels.shape)

    def within(self) -> Attribute:
        sets, codes = np.unique(self.labels, axis=0, return_inverse=True)
        return Attribute(
            "keep", tuple(str(np.flatnonzero(s).tolist()) for s in sets), codes.ravel()
        )

    def learn(self, learner: Learner, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        return np.column_stack([learner.classify(x, column, new) for column in y.T])

    @classmethod
    def runs(cls, config: Any, labels: Any) -> bool:
        return config.problem_type == cls.problem_type or np.shape(labels)[1:] not in ((), (1,))

    @classmethod
    def decisions(cls, logits: np.ndarray, labels: Any, config: Any) -> tuple[Any, np.ndarray]:
        return None if labels is None else labels > 0.5, logits > 0

    @classmethod
    def strata(cls, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return lambda batch: (batch > 0.5).astype(int)
