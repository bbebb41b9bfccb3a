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
from ..data.vectors import moderate
from ..errors import InputError
from .evidence import AuditSettings, Evidence

_MOST_TRAINING_ROWS = 50_000
# Below this many labelled rows, the stand-in is fitted three times so that all rows are scored.
_SCORE_ALL_BELOW = 8_000
_TOO_FEW_LABELS = "Too few rows have a label and a prediction. Fill in more of them."


@dataclass(frozen=True)
class TrainingSet:
    """The labels that a stand-in model is trained on, and their vectors after and then before."""

    task: Task
    vectors: list[np.ndarray]

    def predict(self, views: Sequence[np.ndarray], learner: Learner) -> tuple[np.ndarray, ...]:
        """Fit a model on each view of the training rows, and predict that view of other rows."""
        from .parallel import together  # imports scikit-learn

        pairs = zip(self.vectors, views, strict=True)
        jobs = [partial(self.task.predict, train, test, learner) for train, test in pairs]
        return tuple(together(jobs, threaded_algebra=False))


def training_rows(task: Task, candidates: np.ndarray, seed: int) -> np.ndarray:
    """Choose the labelled `candidates` that a stand-in is trained on, in random order."""
    labelled = candidates[task.complete[candidates]]
    return np.random.default_rng(seed).permutation(labelled)[:_MOST_TRAINING_ROWS]


def observe(
    data: Data,
    vectors: list[np.ndarray],
    settings: AuditSettings,
    training: TrainingSet | None = None,
    probe_test: np.ndarray | None = None,
) -> Evidence:
    """Make the evidence of test rows and their `vectors`, after and then before.

    Without a `training` set, any stand-in is cross-validated on these rows.
    """
    if vectors:
        data = replace(data, clusters=linked(data.clusters, copies(vectors[-1], data.attributes)))
    evidence = Evidence(settings, data, vectors, probe_test=probe_test)
    if data.task is not None and not data.task.predictions:
        folds = (
            [(training, np.arange(len(data)))] if training else _folds(evidence, data, data.task)
        )
        evidence = _with_stand_ins(evidence, data, data.task, folds)
    if evidence.decided and not (evidence.decided[1].complete & (data.weights > 0)).any():
        raise InputError(_TOO_FEW_LABELS)
    return replace(evidence, vectors=[moderate(x) for x in vectors])


def _with_stand_ins(
    evidence: Evidence, data: Data, task: Task, folds: list[tuple[TrainingSet, np.ndarray]]
) -> Evidence:
    views, predicted = evidence.vectors, np.concatenate([rows for _, rows in folds])

    def predictions(learner: Learner) -> tuple[np.ndarray, ...]:
        by_fold = [train.predict([x[test] for x in views], learner) for train, test in folds]
        return tuple(_in_place(side, predicted, len(data)) for side in zip(*by_fold, strict=True))

    # A row that no model predicted holds a filler, and so must count for nothing.
    weights = data.weights * np.isin(np.arange(len(data)), predicted)
    decided = replace(data, weights=weights).answered(*predictions(LINEAR))
    claims_fairness = len(views) == 2 and data.attributes
    by_trees = replace(task, predictions=predictions(BOOSTED_TREES)) if claims_fairness else None
    return replace(evidence, data=decided, stand_in=True, by_trees=by_trees)


def _folds(evidence: Evidence, data: Data, task: Task) -> list[tuple[TrainingSet, np.ndarray]]:
    """Split the rows into folds, each a training set and the rows that it predicts."""
    seed = evidence.settings.seed
    train, test = np.flatnonzero(~evidence.tested), np.flatnonzero(evidence.tested)
    labelled = [rows[task.complete[rows]] for rows in (train, test)]
    if not all(map(len, labelled)):
        raise InputError(_TOO_FEW_LABELS)
    task.require_shared(*labelled)
    parts = [test]
    if evidence.probe_test is None and task.complete.sum() < _SCORE_ALL_BELOW:
        rng = np.random.default_rng(seed)
        half = hold_out(np.zeros(len(train)), 0.5, rng, data.clusters[train])
        parts += [part for part in (train[half], train[~half]) if len(part)]
    folds = []
    for part in parts:
        others = training_rows(task, np.setdiff1d(np.arange(len(data)), part), seed)
        folds.append((TrainingSet(task.take(others), [x[others] for x in evidence.vectors]), part))
    return folds


def _in_place(folds: Sequence[np.ndarray], rows: np.ndarray, count: int) -> np.ndarray:
    """Put the folds' predictions at their `rows`. If each fold's are constant, the whole is."""
    answers = np.concatenate(folds)
    placed = np.repeat(answers[:1], count, axis=0)
    if not all((fold == fold[0]).all() for fold in folds):
        placed[rows] = answers
    return placed
