"""Does the model do the task at all? One that ignores its input treats all groups alike."""

from collections.abc import Iterator

import numpy as np

from ...data.tasks import Task
from ...data.tasks.data import Data
from ...report.wording import capitalised, listed, metric_style, number, with_interval
from ..evidence import Evidence
from ..findings import Check, Details, Figure, Finding, Grade, Role
from ..statistics.bootstrap import Resampler, estimate
from ..statistics.tiers import FEW_ROWS
from .task_score import constant_score, scored_rows

# Skill runs from 0 for guessing to 1. Below the first figure it counts for none unless the model
# beats a constant answer, and only rows that rule out the second can show that there is none.
_HARDLY_ANY, _SOME = 0.1, 0.25
_FEWEST_ROWS = 10
_LIMITS_ON_GAPS = ("max_gap", "max_fpr_gap", "min_impact_ratio")


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.decided is None:
        return
    (data, task), seed = scored_rows(evidence.decided[0]), evidence.settings.seed
    constant = is_constant(task.predictions[0])
    yield Details({"usefulness": {"constant_prediction": constant}})
    if task.labels is None:
        yield from [constant_finding()] if constant else []
        return
    after, *before = (_Skill(data, task, predictions, seed) for predictions in task.predictions)
    if before and not evidence.stand_in and is_constant(task.predictions[1]):
        yield _constant_original()
    if after.is_shown:
        yield from _below_constant(after, task.metric)
        yield from _classes_never_found(task, evidence.settings.min_group)
    elif evidence.stand_in and not any(each.is_shown for each in before):
        headline = "A linear model could not learn the task from these vectors"
        yield _void("warning", headline, after.sentence, after.figures, "caveat")
    elif constant:
        yield constant_finding()
    elif after.is_ruled_out:
        yield _void("harm", "The model does not do the task", after.sentence, after.figures)
    else:
        headline = "There are too few rows to tell whether the model does the task"
        yield _void("undecided", headline, after.sentence, after.figures)


def is_constant(predictions: np.ndarray) -> bool:
    return bool((predictions == predictions[0]).all())


def constant_finding() -> Finding:
    summary = "Its gaps of 0 say nothing in its favour."
    return _void("harm", "The model always gives the same answer", summary, [])


class _Skill:
    """How much better than guessing one set of predictions is."""

    def __init__(self, data: Data, task: Task, predictions: np.ndarray, seed: int) -> None:
        columns = (
            task.row_skill(predictions, data.weights),
            task.row_scores(predictions, data.weights),
        )
        means = Resampler(data.clusters, seed, data.weights).means(np.column_stack(columns))[:, 0]
        self.skill, self.score = estimate(means[:, 0]), estimate(means[:, 1])
        self.constant = constant_score(task, data.weights)
        self._varies = not is_constant(predictions)
        # The rows outside the largest class are the ones that can show any skill.
        strata = task.label_codes()
        self._telling_rows = len(strata) - np.bincount(strata).max()
        self._name = "informedness" if task.gaps == "rates" else "R²"

    @property
    def is_shown(self) -> bool:
        beats_constant = self.score.low > self.constant
        is_worthwhile = self.skill.value >= _HARDLY_ANY or beats_constant
        return self._varies and self.skill.low > 0 and is_worthwhile

    @property
    def is_ruled_out(self) -> bool:
        return self.skill.high < _SOME and self._telling_rows >= _FEWEST_ROWS

    @property
    def sentence(self) -> str:
        return (
            f"Where guessing scores 0 and right answers 1, it scores "
            f"{with_interval(self.skill, '.2f')}, so equal rates say nothing in its favour."
        )

    @property
    def figures(self) -> list[Figure]:
        return [Figure(f"Skill ({self._name})", self.skill, form=".2f", beside="0 is guessing")]


def _void(
    grade: Grade, headline: str, summary: str, figures: list[Figure], role: Role = "answer"
) -> Finding:
    """A finding beside which no limit on gaps means anything."""
    reason = headline[0].lower() + headline[1:]
    checks = [Check(limit, "Fairness", None, reason=reason) for limit in _LIMITS_ON_GAPS]
    return Finding(
        "skill", "usefulness", grade, headline, summary, figures=figures, checks=checks, role=role
    )


def _constant_original() -> Finding:
    reason = "the original always gives the same answer"
    return Finding(
        "skill",
        "usefulness",
        "warning",
        capitalised(reason),
        "Beating it says nothing. If its scores are on another scale than the new model's, turn "
        "both into classes, since one threshold cuts them both.",
        checks=[Check("max_loss", "What was lost", None, reason=reason)],
        role="caveat",
    )


def _classes_never_found(task: Task, min_group: int) -> Iterator[Finding]:
    """Recalls that are all 0 are equal, too."""
    if task.gaps != "rates" or task.labels is None:
        return
    true = task.indicators(task.labels)
    sizes, found = true.sum(0), (true & task.indicators(task.predictions[0])).sum(0)
    lost = np.flatnonzero((found == 0) & (sizes >= max(FEW_ROWS, min_group)))
    if not len(lost):
        return
    names, most = listed([task.classes[j] for j in lost]), int(sizes[lost].max())
    reason = f"the model finds none of its rows; --min-group {most + 1} would set those aside"
    yield Finding(
        "skill",
        "usefulness",
        "warning",
        f"The model never finds class {names}",
        f"It finds none of those {sizes[lost].sum():,} rows, so their equal rates say nothing.",
        checks=[Check("max_gap", f"The gap in class {names}", None, reason=reason)],
        role="caveat",
    )


def _below_constant(found: _Skill, metric: str) -> Iterator[Finding]:
    """A model that looks hard for a rare class may rightly be less accurate than ignoring it."""
    if not found.score.value <= found.constant < 1:
        return
    name, form = metric_style(metric)
    yield Finding(
        "skill",
        "usefulness",
        "warning",
        f"The model's {name} is no better than a constant answer's",
        f"It is {number(found.score.value, form)}, against {number(found.constant, form)}. The "
        "model does tell the classes apart, so this may be the price of finding a rare one.",
        figures=found.figures,
        role="caveat",
    )
