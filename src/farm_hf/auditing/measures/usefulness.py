"""How well a task is done."""

import numpy as np

from ...tasks.task import Task
from ..results import Usefulness
from .bootstrap import Resampler, paired


def task_scores(task: Task, seed: int, units: np.ndarray | None = None) -> Usefulness:
    """Accuracy or R² after and before, on rows that are all complete."""
    first = task.predictions[0]
    constant = bool((first == first[0]).all())
    if task.labels is None:
        return Usefulness(constant_prediction=constant)
    scores = np.column_stack([task.row_scores(p) for p in task.predictions])
    scores = scores.astype(bool) if np.isin(scores, (0, 1)).all() else scores
    resampler = Resampler(np.arange(len(first)) if units is None else units, seed)
    found = paired(resampler.means(scores)[:, 0], most=1)
    return Usefulness(
        task_metric=task.metric,
        task_after=found.after,
        task_before=found.before,
        task_change=found.change,
        task_baseline=round(float(task.row_scores(task.constant()).mean()), 12) + 0.0,
        constant_prediction=constant,
    )
