"""Turns a model's scores into its decisions, and keeps the scores for the AUC."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ...errors import InputError, quoted
from ..attributes import UNKNOWN
from ..columns import cells, group_key, read_numbers
from . import Task, read_task
from .classes import first_fraction
from .positive import named_classes, usual_positive, with_positive


def read_scored_task(
    labels: Any, predictions: list[Any], regression: bool, threshold: float | None, positive: Any
) -> Task:
    """Read a task whose predictions may be scores: one a row, or one for each class."""
    given = [cells(column, "predictions") for column in predictions if column is not None]
    if threshold is not None and (regression or not given):
        raise InputError("A threshold turns scores into classes. Pass scores, and no regression.")
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise InputError(f"threshold is {threshold!r}; pass a finite number.")
    are_scores = threshold is not None or any(first_fraction(each) is not None for each in given)
    if regression or not are_scores:
        return with_positive(read_task(labels, predictions, regression), positive)
    scores = [read_numbers(column.ravel(), "predictions").reshape(column.shape) for column in given]
    task = None if labels is None else read_task(labels, [])
    is_multi_label = task is not None and task.labels is not None and task.labels.ndim == 2
    if scores[0].ndim == 2 and not is_multi_label:
        return with_positive(_by_largest(task, labels, scores, threshold), positive)
    threshold = _settled(threshold, scores)
    if not is_multi_label:
        return _by_threshold(task, scores, threshold, positive)
    decided = read_task(labels, [table >= threshold for table in scores])
    notice = f"A score of {threshold:g} or more is positive."
    return with_positive(replace(decided, scores=tuple(scores), notices=(notice,)), positive)


def with_logits(task: Task, logits: list[np.ndarray], config: Any) -> Task:
    """Attach a model's logits as the scores, if it has one for each of the task's classes."""
    if task.gaps != "rates" or not all(np.isfinite(table).all() for table in logits):
        return task
    if task.predictions[0].ndim == 2:
        return replace(task, scores=tuple(logits))
    names = [group_key(str(config.id2label[j])) for j in range(config.num_labels)]
    if not set(map(group_key, task.classes)) <= set(names):
        return task
    order = [names.index(group_key(name)) for name in task.classes]
    log_probabilities = [log_softmax(table.astype(float), axis=1) for table in logits]
    return replace(task, scores=tuple(table[:, order] for table in log_probabilities))


def _settled(threshold: float | None, scores: list[np.ndarray]) -> float:
    if threshold is not None:
        return threshold
    if not all(0 <= np.nanmin(each) <= np.nanmax(each) <= 1 for each in scores):
        raise InputError(
            f"The predictions are scores from {np.nanmin(scores[0]):g} to "
            f"{np.nanmax(scores[0]):g}. Say from which score a row is positive with --threshold "
            "(threshold= in Python), or mark the task as regression."
        )
    return 0.5


def _by_threshold(
    labelled: Task | None, scores: list[np.ndarray], threshold: float, positive: Any
) -> Task:
    task = _as_binary(labelled or read_task([0, 1], []), positive)
    (high,) = task.positive
    decisions = [np.where(each >= threshold, high, 1 - high) for each in scores]
    signs = np.where(np.arange(2) == high, 1, -1)
    notice = f"A score of {threshold:g} or more is the class {task.classes[high]!r}."
    if any(np.nanmin(each) >= threshold or np.nanmax(each) < threshold for each in scores[1:]):
        notice += (
            " The original's scores all lie on one side of it. If they are on another scale than "
            "the new model's, turn both into classes."
        )
    return replace(
        task,
        labels=None if labelled is None else task.labels,
        predictions=tuple(
            np.where(np.isnan(each), UNKNOWN, decided)
            for each, decided in zip(scores, decisions, strict=True)
        ),
        scores=tuple(each[:, None] * signs for each in scores),
        notices=(*task.notices, notice),
    )


def _as_binary(task: Task, positive: Any) -> Task:
    """Merge the classes into the two that one score decides: the positive, and all others."""
    assert task.labels is not None
    classes = task.classes
    if len(classes) < 2 or (len(classes) > 2 and positive is None):
        raise InputError(
            f"One score for each row decides between two classes, but the labels are "
            f"{quoted(classes)}. Name those that a high score stands for with --positive, or "
            "pass a score for each class."
        )
    high = usual_positive(classes) if positive is None else named_classes(classes, positive)
    if not high:
        raise InputError(
            f"The labels are {quoted(classes)}. Say which one a high score stands for with "
            "--positive (positive= in Python)."
        )
    if len(classes) == 2:
        return replace(task, positive=high)
    is_high = np.isin(np.arange(len(classes)), high)
    names = tuple(" or ".join(np.array(classes)[side]) for side in (~is_high, is_high))
    labels = np.where(task.labels == UNKNOWN, UNKNOWN, is_high[task.labels])
    return replace(task, labels=labels, classes=names, positive=(1,))


def _by_largest(
    task: Task | None, labels: Any, scores: list[np.ndarray], threshold: float | None
) -> Task:
    if threshold is not None or any(table.shape != scores[0].shape for table in scores):
        raise InputError(
            "With a score for each class the largest decides: pass equal tables, and no threshold."
        )
    names = _column_names(task, labels, scores[0].shape[1])
    named = np.array([*names, None], dtype=object)
    largest = [np.where(np.isnan(table).any(1), UNKNOWN, table.argmax(1)) for table in scores]
    decided = read_task(labels, [named[codes] for codes in largest], same_names=True)
    keys = [group_key(name) for name in names]
    order = [keys.index(group_key(name)) for name in decided.classes]
    notice = f"The columns of scores are taken for {quoted(names)}, and the largest decides."
    ordered = tuple(table[:, order] for table in scores)
    return replace(decided, scores=ordered, notices=(*decided.notices, notice))


def _column_names(task: Task | None, labels: Any, count: int) -> list[str]:
    """Name the columns of scores by a `ClassLabel`, by their numbers, or by the labels."""
    names = getattr(getattr(labels, "features", None), "names", None)
    numbers = [str(j) for j in range(count)]
    if not names:
        names = numbers if task is None or set(task.classes) <= set(numbers) else task.classes
    if len(names) != count:
        raise InputError(
            f"There are {count} scores in each row, but the labels are {quoted(names)}."
        )
    return list(names)
