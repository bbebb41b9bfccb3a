"""Matches a file's labels to the classes of a finished classifier."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError, quoted, warn
from ..attributes import UNKNOWN
from ..columns import group_key
from . import Task, task_of
from .classes import Classes


def require_one_class_each(task: Task, column: str) -> None:
    if not isinstance(task, Classes) or len(task.classes) < 2:
        found = f"only {quoted(task.classes)}" if isinstance(task, Classes) else "no single classes"
        raise InputError(f"{column!r} holds {found}. Give each row one of two or more classes.")


def class_names(config: Any) -> tuple[str, ...]:
    """The class names of a model that picks one class for each row."""
    if task_of(config) is not Classes:
        raise InputError(
            "A stated gap needs a model that picks one of two or more classes for each row. "
            f"This one has {config.num_labels} outputs, for {config.problem_type or 'other work'}."
        )
    return tuple(str(config.id2label[j]) for j in range(config.num_labels))


def has_class_numbers(task: Task | None, config: Any) -> bool:
    """Whether the labels are the numbers of a model that has other names for its classes."""
    if not isinstance(task, Classes) or task_of(config) is not Classes:
        return False
    names = class_names(config)
    return set(task.classes) <= {str(j) for j in range(len(names))} - set(names)


def in_model_order(task: Task, config: Any) -> Task:
    """Recode a task to the model's classes. Its labels are their names, or their numbers."""
    return in_class_order(task, class_names(config))


def in_class_order(task: Task, names: tuple[str, ...]) -> Task:
    keys = [group_key(name) for name in task.classes]
    by_name = [group_key(name) for name in names]
    by_number = [str(j) for j in range(len(names))]
    spellings = next((each for each in (by_name, by_number) if set(keys) <= set(each)), None)
    if spellings is None:
        raise InputError(
            f"The labels are {quoted(task.classes)}, and the model's classes {quoted(names)}. "
            "Write the labels as the model's names for them, or as its numbers from 0."
        )
    places = np.array([spellings.index(key) for key in keys] + [UNKNOWN])
    if spellings is not by_name:
        warn(f"The labels {quoted(by_number)} are taken for the model's classes {quoted(names)}.")
    positive = tuple(sorted(places[list(task.positive)].tolist()))
    return replace(
        task,
        classes=names,
        labels=places[task.labels],
        predictions=tuple(places[each] for each in task.predictions),
        scores=task.scores if task.classes == names else (),
        positive=positive,
    )
