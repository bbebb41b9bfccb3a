"""Turns a model's scores into its decisions, and keeps the scores for the AUC."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..data.attributes import cells, group_key, read_numbers, spelling
from ..errors import InputError, quoted
from . import Task, read_task
from .classes import first_fraction


def read_scored_task(
    labels: Any, predictions: list[Any], regression: bool, threshold: float | None, positive: Any
) -> Task:
    """As `read_task`, but the predictions may be scores: one a row, or one for each class."""
    given = [cells(column, "predictions") for column in predictions if column is not None]
    if threshold is not None and (regression or not given):
        raise InputError("A threshold turns scores into classes. Pass scores, and no regression.")
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise InputError(f"threshold is {threshold!r}; pass a finite number.")
    scored = [threshold is not None or first_fraction(column) is not None for column in given]
    if regression or not any(scored):
        return read_task(labels, predictions, regression)
    scores = [read_numbers(column.ravel(), "predictions").reshape(column.shape) for column in given]
    task = None if labels is None else read_task(labels, [])
    single = task is None or task.labels is None or task.labels.ndim == 1
    if scores[0].ndim == 2 and single:
        return _by_largest(task, labels, scores, threshold)
    if threshold is None and not all(0 <= np.nanmin(s) <= np.nanmax(s) <= 1 for s in scores):
        raise InputError(
            f"The predictions are scores from {np.nanmin(scores[0]):g} to "
            f"{np.nanmax(scores[0]):g}. "
            "Say from which score a row is positive with --threshold (threshold= in Python), or "
            "mark the task as regression."
        )
    threshold = 0.5 if threshold is None else threshold
    if not single:
        decided = read_task(labels, [table >= threshold for table in scores])
        return replace(
            decided,
            scores=tuple(scores),
            notices=(f"A score of {threshold:g} or more is positive.",),
        )
    task = task or read_task([0, 1], [])
    index = _positive(task.classes, positive)
    decisions = tuple(
        np.where(np.isnan(s), -1, np.where(s >= threshold, index, 1 - index)) for s in scores
    )
    notice = f"A score of {threshold:g} or more is the class {task.classes[index]!r}."
    return replace(
        task,
        labels=None if labels is None else task.labels,
        predictions=decisions,
        scores=tuple(s[:, None] * np.where(np.arange(2) == index, 1, -1) for s in scores),
        notices=(*task.notices, notice),
    )


def _positive(classes: tuple[str, ...], positive: Any) -> int:
    if len(classes) != 2:
        raise InputError(
            f"One score for each row decides between two classes, but the labels are "
            f"{quoted(classes)}. Pass a score for each class, or the predicted classes."
        )
    keys = [group_key(name) for name in classes]
    if positive is not None:
        wanted = group_key(
            spelling(int(positive) if isinstance(positive, bool) else positive) or ""
        )
        if wanted not in keys:
            raise InputError(f"positive is {positive!r}, but the labels are {quoted(classes)}.")
        return keys.index(wanted)
    usual = [key in ("1", "1.0", "true", "yes", "y", "positive", "pos") for key in keys]
    if sum(usual) != 1:
        raise InputError(
            f"The labels are {quoted(classes)}. Say which one a high score stands for with "
            "--positive (positive= in Python)."
        )
    return usual.index(True)


def _by_largest(
    task: Task | None, labels: Any, scores: list[np.ndarray], threshold: float | None
) -> Task:
    count = scores[0].shape[1]
    if threshold is not None or any(table.shape != scores[0].shape for table in scores):
        raise InputError(
            "With a score for each class the largest decides: pass equal tables, and no threshold."
        )
    names = getattr(getattr(labels, "features", None), "names", None)
    numbered = task is None or set(task.classes) <= set(map(str, range(count)))
    names = names or (list(map(str, range(count))) if numbered or not task else list(task.classes))
    if len(names) != count:
        raise InputError(
            f"There are {count} scores in each row, but the labels are {quoted(names)}."
        )
    table = np.array([*names, None], dtype=object)
    decided = read_task(
        labels, [table[np.where(np.isnan(s).any(1), -1, s.argmax(1))] for s in scores]
    )
    order = [list(map(group_key, names)).index(group_key(name)) for name in decided.classes]
    notice = f"The columns of scores are taken for {quoted(names)}, and the largest decides."
    return replace(
        decided, scores=tuple(s[:, order] for s in scores), notices=(*decided.notices, notice)
    )
