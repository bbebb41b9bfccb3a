"""How well a task is done."""

import numpy as np

from ...tasks.task import Task
from ..results import Usefulness
from .bootstrap import estimate, resampled_sums


def task_scores(task: Task, seed: int) -> Usefulness:
    """Accuracy or R² after and before, on rows that are all complete."""
    first = task.predictions[0]
    constant = bool((first == first[0]).all())
    if task.labels is None:
        return Usefulness(constant_prediction=constant)
    scores, n = [task.row_scores(p) for p in task.predictions], len(first)
    means = resampled_sums(np.column_stack(scores), np.zeros(n, int), 1, seed)[:, 0] / n
    paired = len(scores) == 2
    return Usefulness(
        task_metric=task.metric,
        task_after=estimate(means[:, 0]),
        task_before=estimate(means[:, 1]) if paired else None,
        task_change=estimate(means[:, 0] - means[:, 1]) if paired else None,
        task_baseline=round(float(task.row_scores(task.constant()).mean()), 12) + 0.0,
        constant_prediction=constant,
    )
