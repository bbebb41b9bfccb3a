"""Turns test rows and their vectors into evidence.

Where there are labels and no predictions, a linear model and boosted trees stand in for the
user's own model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..data.splits import copies, hold_out, linked
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.learners import BOOSTED_TREES, LINEAR, Learner
from ..data.vectors import may_be_packed, moderate
from ..errors import InputError
from .evidence import AuditSettings, Evidence, probe_test_rows

MOST_TRAINING_ROWS = 50_000
# Below this many labelled rows, the task's model is fitted three times so that all are scored.
_SCORE_ALL_BELOW = 8_000


@dataclass(frozen=True)
class Lessons:
    """Labelled rows for a stand-in model to learn from, shuffled, in each view of the vectors."""

    task: Task
    vectors: list[np.ndarray]

    @staticmethod
    def rows(task: Task, candidates: np.ndarray, seed: int) -> np.ndarray:
        labelled = candidates[task.complete[candidates]]
        return np.random.default_rng(seed).permutation(labelled)[:MOST_TRAINING_ROWS]

    def predict(self, views: Sequence[np.ndarray], learner: Learner) -> tuple[np.ndarray, ...]:
        from .parallel import together  # imports scikit-learn

        pairs = zip(self.vectors, views, strict=False)
        jobs = [partial(self.task.predict, known, new, learner) for known, new in pairs]
        return tuple(together(jobs, threaded_algebra=False))


def observe(
    data: Data,
    vectors: list[np.ndarray],
    settings: AuditSettings,
    lessons: Lessons | None = None,
    probe_test: np.ndarray | None = None,
) -> Evidence:
    """`vectors` are after and then before. Without `lessons`, stand-ins learn from these rows."""
    if vectors:
        data = replace(data, clusters=linked(data.clusters, copies(vectors[-1], data.attributes)))
    packed = bool(vectors) and may_be_packed(vectors[0])
    evidence = Evidence(settings, data, vectors, probe_test=probe_test, packed=packed)
    if data.task is not None and not data.task.predictions:
        evidence = _with_stand_ins(evidence, data, data.task, lessons)
    if evidence.decided and not (evidence.decided[1].complete & (data.weights > 0)).any():
        raise InputError("Too few rows have a label and a prediction. Fill in more of them.")
    return replace(evidence, vectors=[moderate(x) for x in vectors])


def _with_stand_ins(
    evidence: Evidence, data: Data, task: Task, lessons: Lessons | None
) -> Evidence:
    views = evidence.vectors if evidence.settings.probe_original else evidence.vectors[:1]
    if lessons is None:
        folds = _folds(data, task, views, evidence.settings.seed, evidence.probe_test)
    else:
        folds = [(lessons, np.arange(len(data)))]
    answered = np.concatenate([rows for _, rows in folds])

    def predictions(learner: Learner) -> tuple[np.ndarray, ...]:
        by_fold = [taught.predict([x[rows] for x in views], learner) for taught, rows in folds]
        return tuple(_in_place(side, answered, len(data)) for side in zip(*by_fold, strict=True))

    # A row that no model answered for holds a filler, and so must count for nothing.
    weights = data.weights * np.isin(np.arange(len(data)), answered)
    decided = replace(data, weights=weights).answered(*predictions(LINEAR))
    claims_fairness = len(views) == 2 and data.attributes
    by_trees = replace(task, predictions=predictions(BOOSTED_TREES)) if claims_fairness else None
    return replace(evidence, data=decided, stand_in=True, by_trees=by_trees)


def _folds(
    data: Data, task: Task, views: list[np.ndarray], seed: int, probe_test: np.ndarray | None
) -> list[tuple[Lessons, np.ndarray]]:
    """Sets of rows to answer for, each with the other rows to learn from."""
    tested = probe_test_rows(data, seed, probe_test)
    train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    labelled = [rows[task.complete[rows]] for rows in (train, test)]
    if not all(map(len, labelled)):
        raise InputError("Too few rows have a label and a prediction. Fill in more of them.")
    task.require_shared(*labelled)
    parts = [test]
    if probe_test is None and task.complete.sum() < _SCORE_ALL_BELOW:
        rng = np.random.default_rng(seed)
        half = hold_out(np.zeros(len(train)), 0.5, rng, data.clusters[train])
        parts += [part for part in (train[half], train[~half]) if len(part)]
    folds = []
    for part in parts:
        others = Lessons.rows(task, np.setdiff1d(np.arange(len(data)), part), seed)
        folds.append((Lessons(task.take(others), [x[others] for x in views]), part))
    return folds


def _in_place(folds: Sequence[np.ndarray], rows: np.ndarray, count: int) -> np.ndarray:
    """The folds' answers. Models that each give one answer are not to look like one that varies."""
    answers = np.concatenate(folds)
    placed = np.repeat(answers[:1], count, axis=0)
    if not all((fold == fold[0]).all() for fold in folds):
        placed[rows] = answers
    return placed
