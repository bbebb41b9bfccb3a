"""Kinds of task. Each is one subclass of `Task`, listed by name in `TASKS`."""

from typing import Any

import numpy as np

from ..columns import cells
from .classes import Classes
from .multi_label import MultiLabel
from .regression import Regression
from .task import Task
from .tokens import Tokens

# Asked in this order whether some data or a model is theirs. The last takes whatever is left.
TASKS: dict[str, type[Task]] = {
    "tokens": Tokens,
    "regression": Regression,
    "multi_label": MultiLabel,
    "classes": Classes,
}


def read_task(
    labels: Any, predictions: list[Any], regression: bool = False, same_names: bool = False
) -> Task:
    """Read labels and up to two sets of predictions, any of them None, into one coding.

    `same_names` vouches that both were named from one list, such as a model's own.
    """
    names = ("labels", "predictions", "original_predictions")
    given = zip(names, [labels, *predictions], strict=False)
    arrays = {name: cells(column, name) for name, column in given if column is not None}
    kind = next(kind for kind in TASKS.values() if kind.reads(arrays, regression))
    # Integer predictions of a `ClassLabel` column go under its names.
    task = kind.read(arrays, getattr(getattr(labels, "features", None), "names", None))
    return task if same_names else task.checked_for_other_names()


def read_kept(keep: Any, regression: bool) -> Task:
    """Read the label to keep. It is a quantity if it has fractions, or if `regression`."""
    values = cells(keep, "keep")
    fractions = any(isinstance(v, (float, np.floating)) and v % 1 > 0 for v in values.ravel())
    return read_task(values, [], regression or fractions)


def task_of(config: Any, labels: Any = None) -> type[Task]:
    """The kind of task of a model with this config. `labels` are some of its training labels."""
    return next(kind for kind in TASKS.values() if kind.runs(config, labels))
