"""The validations that `strength="auto"` scores its trials by."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Protocol, Self

import numpy as np

from ..auditing.estimates import Estimate, Paired
from ..auditing.evaluate import core_measure, measure_all
from ..auditing.evidence import AuditSettings, Evidence
from ..auditing.held_out import Transform
from ..auditing.measures import task_score
from ..auditing.observing import TrainingSet, training_rows
from ..auditing.statistics.summary_gaps import summary_gaps
from ..data.splits import Split, copies, linked
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.learners import LINEAR
from ..errors import InputError
from ..report.findings import Finding
from .job import Job

Scoring = Callable[[Transform], float]

FEWEST_LABELLED, _MOST_LABELLED = 40, 8_000
# A gap counts as wider than another once it is so by this many standard errors. To pass over a
# fair strength costs less than to choose an unfair one, so this is less than a proof.
_GAP_ERRORS = 1.0


class Validation(Protocol):
    """A use of the vectors that an eraser has to keep, such as a search."""

    @property
    def metric(self) -> str:
        """The name of the score."""

    @property
    def left_out(self) -> np.ndarray:
        """The fitting rows that it scores on, and that no trial may be fitted on."""

    def score(self, transform: Transform) -> Paired:
        """The score with `transform` and without it. Higher is better."""


@dataclass(frozen=True)
class OwnScore:
    """The user's `scoring` function as a validation, on rows of their own."""

    scoring: Scoring
    metric: str = "score"
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=int))

    def score(self, transform: Transform) -> Paired:
        before, after = self._original, self._value(transform)
        return Paired(*map(Estimate.exact, (after, before, after - before)))

    @cached_property
    def _original(self) -> float:
        return self._value(np.asarray)

    def _value(self, transform: Transform) -> float:
        value = self.scoring(transform)
        is_number = isinstance(value, Real) or (value is not None and np.ndim(value) == 0)
        if not (is_number and np.isfinite(float(value))):
            raise InputError(f"scoring returned {value!r}; it must return one finite number.")
        return float(value)


@dataclass(frozen=True)
class LabelValidation:
    """Fits a linear model of the kept label on training rows, and audits it on validation rows.

    Unless it `is_scored`, it only compares the trials' gaps.
    """

    left_out: np.ndarray
    train_x: np.ndarray
    train_task: Task
    validation: Data
    seed: int
    is_scored: bool

    @classmethod
    def of(
        cls, job: Job, split: Split | None, clusters: np.ndarray | None, is_scored: bool
    ) -> Self:
        """Take `split`, or make one. `clusters` are any that are known beyond copies."""
        assert job.task is not None
        candidates = job.labelled if split is None else np.intersect1d(job.labelled, split.learning)
        rows = np.sort(job.rng().permutation(candidates)[:_MOST_LABELLED])
        x, task = job.vectors.take(rows, job.vectors.dtype), job.task.take(rows)
        attributes, seed = [each.take(rows) for each in job.columns], job.generator.initial_seed()
        keys = [copies(x, attributes), *([] if clusters is None else [clusters[rows]])]
        data = Data(attributes, linked(*keys), job.weights[rows], task, x)
        left_out = rows[data.split(seed, 0, task).validation] if split is None else split.validation
        is_left_out = np.isin(rows, left_out)
        train = training_rows(task, np.flatnonzero(~is_left_out), seed)
        return cls(left_out, x[train], task.take(train), data.take(is_left_out), seed, is_scored)

    def predict(self, transform: Transform) -> np.ndarray:
        training = TrainingSet(self.train_task, [transform(self.train_x)])
        return training.predict([transform(self.validation.inputs)], LINEAR)[0]

    @cached_property
    def _original(self) -> np.ndarray:
        return self.predict(np.asarray)

    def score(self, predictions: np.ndarray) -> Paired:
        data = self.validation.answered(predictions, self._original)
        return next(task_score.measure(Evidence(AuditSettings(self.seed), data))).score

    def loses_a_class(self, predictions: np.ndarray, max_loss: float) -> bool:
        """Whether a class clearly loses more recall than the budget allows."""
        findings = self._findings("recall", self.validation.answered(predictions, self._original))
        checks = [check for finding in findings for check in finding.checks]
        return any(c.figure and c.figure.low > max_loss + c.allowance for c in checks)

    def is_less_fair(self, predictions: np.ndarray, other: np.ndarray) -> bool:
        """Whether any gap is wider for `predictions` than for the `other` predictions.

        If those are no better than guessing, they set no standard. Attributes are taken singly,
        since an eraser is not fitted for their intersections.
        """
        skill = self._findings("skill", self.validation.answered(other))
        if any(finding.grade == "harm" for finding in skill):
            return False
        both = self.validation.answered(predictions, other)
        gaps = (summary_gaps(both, attribute, self.seed) for attribute in both.attributes)
        changes = (gap.change[gap.main] for gap in gaps if gap)
        return any(change.value > _GAP_ERRORS * standard_error(change) for change in changes)

    def _findings(self, measure: str, data: Data) -> list[Finding]:
        evidence = Evidence(AuditSettings(self.seed), data)
        return measure_all(evidence, [core_measure(measure)]).findings


def standard_error(estimate: Estimate) -> float:
    """The standard error that the lower half of a 95% interval stands for."""
    return (estimate.value - estimate.low) / 1.96
