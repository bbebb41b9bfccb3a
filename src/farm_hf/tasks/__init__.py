"""Kinds of task. Each is one subclass of `Task`, in a module that lists it in `TASKS`."""

from typing import Any

from ..data.attributes import cells
from ..tables import collected
from .task import Task


def _kinds() -> list[type[Task]]:
    return sorted(collected(__name__, "TASKS").values(), key=lambda kind: kind.generality)


def read_task(labels: Any, predictions: list[Any], regression: bool = False) -> Task:
    """Labels and up to two sets of predictions, any of them None, in one coding."""
    names = ("labels", "predictions", "original_predictions")
    given = zip(names, [labels, *predictions], strict=False)
    arrays = {name: cells(column, name) for name, column in given if column is not None}
    kind = next(kind for kind in _kinds() if kind.reads(arrays, regression))
    # Integer predictions of a `ClassLabel` column go under its names.
    return kind.read(arrays, getattr(getattr(labels, "features", None), "names", None))


def task_of(config: Any, labels: Any = None) -> type[Task]:
    """The kind of task of a model with this config. `labels` are some of its training labels."""
    return next(kind for kind in _kinds() if kind.runs(config, labels))
