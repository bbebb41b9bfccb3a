"""Measures the task's accuracy or R², beside the original's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data.tasks import Task
from ...data.tasks.data import Data
from ...errors import warn
from ..estimates import Paired, Sample
from ..evidence import Evidence
from ..statistics.bootstrap import Resampler, paired


@dataclass(frozen=True)
class TaskScore:
    """The task's `metric` on a `sample` of rows, beside what a `constant` answer scores.

    `row_range` is how far two rows' scores can lie apart. For R² it is the range that was seen.
    """

    metric: str
    score: Paired
    constant: float
    sample: Sample
    row_range: float = 1.0


def measure(evidence: Evidence) -> Iterator[TaskScore]:
    if evidence.decided is None or evidence.decided[1].labels is None:
        return
    data, task = scored_rows(evidence.decided[0])
    if evidence.stand_in:
        warn("The task's figures come from a linear model that learned from other rows.")
    scores = np.column_stack([task.row_scores(each, data.weights) for each in task.predictions])
    resampler = Resampler(data.clusters, evidence.settings.seed, data.weights)
    score = paired(resampler.means(scores, are_shares=task.gaps == "rates")[:, 0], most=1)
    constant, row_range = constant_score(task, data.weights), max(1.0, float(np.ptp(scores)))
    yield TaskScore(task.metric, score, constant, Sample("rows", len(data)), row_range)


def scored_rows(data: Data) -> tuple[Data, Task]:
    """Take the rows that have a weight, every prediction, and a label if there are labels."""
    assert data.task is not None
    rows = data.task.complete & (data.weights > 0)
    return data.take(rows), data.task.take(rows)


def constant_score(task: Task, weights: np.ndarray) -> float:
    """Score the best answer that ignores the row."""
    scores = task.row_scores(task.constant(weights), weights)
    return round(float(np.average(scores, weights=weights)), 12) + 0.0
