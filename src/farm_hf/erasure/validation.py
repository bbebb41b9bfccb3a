"""What `strength="auto"` judges its trials by: the audit's own findings, on validation rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from ..auditing.evaluate import measure_all
from ..auditing.evidence import AuditSettings, Evidence, SearchRun, SearchSide
from ..auditing.figures import Estimate
from ..auditing.findings import Figure, Finding
from ..auditing.measures import gaps, recall, skill, task_score
from ..auditing.observing import Lessons
from ..data.splits import Split, copies, linked
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.vectors import Vectors
from ..errors import InputError
from ..search import measures as search
from ..search.judgements import Judgements
from .job import Job

Transform = Callable[[Any], np.ndarray]
Scoring = Callable[[Transform], float]

_MOST_SCORED, _FEWEST_SCORED = 8_000, 40
# Trial fits leave out the documents that they are scored on, but no more than this share.
_MOST_LEFT_OUT = 0.35


@dataclass(frozen=True)
class Validation(ABC):
    """A job done on held-out rows. `left_out` are those of the fitting rows that it uses."""

    left_out: np.ndarray

    @abstractmethod
    def answer(self, transform: Transform) -> Any:
        """The outcome of the job with this transform, in the form that the other methods take."""

    @abstractmethod
    def usefulness(self, after: Any, before: Any) -> list[Finding]:
        """The first finding's first figure is the score, with its paired change."""

    def gaps(self, after: Any, before: Any) -> list[Finding]:
        """How each attribute's gap moved, if the job has any."""
        return []


@dataclass(frozen=True)
class _ByFunction(Validation):
    scoring: Scoring

    def answer(self, transform: Transform) -> float:
        value = self.scoring(transform)
        is_number = isinstance(value, Real) or (value is not None and np.ndim(value) == 0)
        if not (is_number and np.isfinite(float(value))):
            raise InputError(f"scoring returned {value!r}; it must return one finite number.")
        return float(value)

    def usefulness(self, after: float, before: float) -> list[Finding]:
        score = Figure.of(
            "Score", after, before, change=Estimate.exact(after - before), name="score"
        )
        return [Finding("scoring", "usefulness", "unmeasured", "Your own score", figures=[score])]


@dataclass(frozen=True)
class _ByLabel(Validation):
    """A linear model learns `lessons` from the `taught` rows of `x`, and answers for the `asked`.

    `data` is about the latter.
    """

    x: np.ndarray
    taught: np.ndarray
    lessons: Task
    asked: np.ndarray
    data: Data
    settings: AuditSettings
    is_scored: bool

    def answer(self, transform: Transform) -> np.ndarray:
        erased = transform(self.x)
        return self.lessons.predict(erased[self.taught], erased[self.asked])

    def usefulness(self, after: np.ndarray, before: np.ndarray) -> list[Finding]:
        evidence = Evidence(self.settings, self.data.answered(after, before))
        measures = [task_score.measure, recall.measure, skill.measure] if self.is_scored else []
        return measure_all(evidence, measures).findings

    def gaps(self, after: np.ndarray, before: np.ndarray) -> list[Finding]:
        """One attribute at a time, since an eraser is not fitted for their intersections."""
        answered = self.data.answered(after, before)
        singly = (replace(answered, attributes=[each]) for each in answered.attributes)
        measured = (measure_all(Evidence(self.settings, data), [gaps.measure]) for data in singly)
        return [finding for each in measured for finding in each.findings]


@dataclass(frozen=True)
class _ByQueries(Validation):
    queries: np.ndarray
    documents: np.ndarray
    run: SearchRun
    settings: AuditSettings

    def answer(self, transform: Transform) -> Transform:
        """An erased index is large, so it is made only while it is searched."""
        return transform

    def usefulness(self, after: Transform, before: Transform) -> list[Finding]:
        sides = [
            SearchSide(transform(self.queries), Vectors(transform(self.documents)))
            for transform in (after, before)
        ]
        evidence = Evidence(self.settings, searches=[replace(self.run, sides=sides)])
        return [each for each in measure_all(evidence, [search.measure]).findings if each.figures]


def by_function(scoring: Scoring) -> Validation:
    """The user's own score, on rows of their own."""
    return _ByFunction(np.empty(0, dtype=int), scoring)


def has_labels_enough(job: Job) -> bool:
    return job.task is not None and (job.task.complete & (job.weights > 0)).sum() >= _FEWEST_SCORED


def by_label(
    job: Job, split: Split | None, clusters: np.ndarray | None, is_scored: bool = True
) -> Validation:
    """A linear model's gaps and, if it `is_scored`, its score for the kept label.

    Without a `split`, the job's rows are split. `clusters` are any that are known beyond copies.
    """
    if job.task is None:
        raise InputError(
            "strength='auto' has nothing to score by. Pass keep=labels to fit or scoring= to "
            "FaRMEraser; on the command line, --keep COLUMN or --queries FILE."
        )
    usable = job.task.complete & (job.weights > 0)
    candidates = np.flatnonzero(usable) if split is None else split.only(usable).learning
    rows = np.sort(job.rng().permutation(candidates)[:_MOST_SCORED])
    if is_scored and len(rows) < _FEWEST_SCORED:
        raise InputError(
            f"strength='auto' needs {_FEWEST_SCORED} rows with a label to keep, and there are "
            f"{len(rows)}. Label more rows, or pass a number as strength."
        )
    x, task = job.vectors.take(rows, job.vectors.dtype), job.task.take(rows)
    attributes, seed = [each.take(rows) for each in job.columns], job.generator.initial_seed()
    keys = [copies(x, attributes), *([] if clusters is None else [clusters[rows]])]
    data = Data(attributes, linked(*keys), job.weights[rows], task)
    if split is None:
        asked = np.isin(np.arange(len(rows)), data.split(seed, 0, kept=task).validation)
    else:
        asked = np.isin(rows, split.validation)
    taught = Lessons.rows(task, np.flatnonzero(~asked), seed)
    left_out = rows[asked] if split is None else split.validation
    return _ByLabel(
        left_out,
        x,
        taught,
        task.take(taught),
        asked,
        data.take(asked),
        AuditSettings(seed),
        is_scored,
    )


def by_queries(
    queries: np.ndarray,
    judgements: Judgements,
    documents: np.ndarray,
    seed: int,
    similarity: str = "cosine",
) -> Validation:
    """nDCG@10 among `documents`, for as many queries as the trials can spare the documents of."""
    grades = judgements.grades
    is_left_out, used = np.zeros(len(documents), dtype=bool), list[int]()
    for query in np.random.default_rng(seed).permutation(len(queries)):
        if used and is_left_out.mean() >= _MOST_LEFT_OUT:
            break
        is_left_out[grades.indices[grades.indptr[query] : grades.indptr[query + 1]]] = True
        used.append(query)
    run = SearchRun([], judgements.for_queries(used), list(map(str, used)), similarity=similarity)
    left_out = np.flatnonzero(is_left_out)[: int(_MOST_LEFT_OUT * len(documents)) + 1]
    return _ByQueries(left_out, queries[used], documents, run, AuditSettings(seed))
