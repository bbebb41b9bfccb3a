"""Measures whether the model does the task. One that ignores its input treats all groups alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data.tasks import Task
from ...data.tasks.data import Data
from ..estimates import Estimate
from ..evidence import Evidence
from ..statistics.bootstrap import Resampler, estimate
from ..statistics.tiers import FEW_ROWS
from .task_score import constant_score, scored_rows

# Below this skill, a model counts as having none unless it beats a constant answer.
_HARDLY_ANY = 0.1


@dataclass(frozen=True)
class Skill:
    """How much better than guessing one model is.

    Attributes:
        skill: Informedness or R², from 0 for guessing to 1.
        score: The task's `metric`, in which the best `constant` answer also has a score.
        minority_rows: The rows outside the largest class, which alone can show any skill.
    """

    skill: Estimate
    metric: str
    score: Estimate
    constant: float
    minority_rows: int
    varies: bool

    @property
    def is_shown(self) -> bool:
        is_worthwhile = self.skill.value >= _HARDLY_ANY or self.score.low > self.constant
        return self.varies and self.skill.low > 0 and is_worthwhile


@dataclass(frozen=True)
class ModelSkill:
    """The model's skill, given labels. `is_unlearned` marks a stand-in that never had any.

    `original_lacks_it` says that there is an original, and that it shows no skill.
    """

    is_constant: bool
    after: Skill | None = None
    is_unlearned: bool = False
    original_lacks_it: bool = False


@dataclass(frozen=True)
class ConstantOriginal:
    """The original always gives the same answer."""


@dataclass(frozen=True)
class UnfoundClasses:
    """The classes of which a model with skill finds no row, with their numbers of rows."""

    rows: dict[str, int]


def measure(evidence: Evidence) -> Iterator[ModelSkill | ConstantOriginal | UnfoundClasses]:
    if evidence.decided is None:
        return
    (data, task), settings = scored_rows(evidence.decided[0]), evidence.settings
    if task.labels is None:
        yield ModelSkill(_is_constant(task.predictions[0]))
        return
    after, *before = sides = [_skill(data, task, each, settings.seed) for each in task.predictions]
    if before and not before[0].varies and not evidence.stand_in:
        yield ConstantOriginal()
    is_unlearned = evidence.stand_in and not any(side.is_shown for side in sides)
    original_lacks_it = any(not side.is_shown for side in before)
    yield ModelSkill(not after.varies, after, is_unlearned, original_lacks_it)
    if after.is_shown and (unfound := _unfound_classes(task, max(FEW_ROWS, settings.min_group))):
        yield UnfoundClasses(unfound)


def _is_constant(predictions: np.ndarray) -> bool:
    return bool((predictions == predictions[0]).all())


def _skill(data: Data, task: Task, predictions: np.ndarray, seed: int) -> Skill:
    columns = task.row_skill(predictions, data.weights), task.row_scores(predictions, data.weights)
    means = Resampler(data.clusters, seed, data.weights).means(np.column_stack(columns))[:, 0]
    return Skill(
        estimate(means[:, 0]),
        task.metric,
        estimate(means[:, 1]),
        constant_score(task, data.weights),
        len(data) - int(task.within().counts.max()),
        varies=not _is_constant(predictions),
    )


def _unfound_classes(task: Task, fewest_rows: int) -> dict[str, int]:
    if task.gaps != "rates" or task.labels is None:
        return {}
    true = task.indicators(task.labels)
    sizes, found = true.sum(0), (true & task.indicators(task.predictions[0])).sum(0)
    unfound = np.flatnonzero((found == 0) & (sizes >= fewest_rows))
    return {task.classes[j]: int(sizes[j]) for j in unfound}
