"""Runs a new model and its original on the user's own texts, as they are."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

from ..auditing.evidence import Fidelity
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.model_classes import in_model_order
from ..running.text_models import ClassifyingModel, TextModel
from .frames import without_slots
from .trials import TrialPlan, class_decisions, draw_queries

_MOST_TEXTS = 2_000
_QUERIES, _DOCUMENTS = 30, 20
_MOST_JUDGED, _MOST_RELEVANT = 100, 5


@dataclass(frozen=True)
class Judged:
    """Queries, and their grades for `documents`."""

    queries: list[str]
    documents: list[str]
    grades: csr_array


def classifier_fidelity(
    models: list[TextModel], plan: TrialPlan, labels: Task | None
) -> tuple[Fidelity | None, Data | None]:
    """With `labels` for the texts, also the rows with each model's predictions."""
    model = models[0]
    assert isinstance(model, ClassifyingModel)
    if labels is None and len(models) < 2:
        return None, None
    rows = np.sort(np.random.default_rng(plan.seed).permutation(len(plan.texts))[:_MOST_TEXTS])
    texts = [without_slots(plan.texts[row]) for row in rows]
    logits = [each.answers(texts, []) for each in models]
    data = None
    if labels is not None:
        task = in_model_order(labels, model.config).take(rows)
        task = replace(task, predictions=tuple(each.argmax(1) for each in logits))
        data = Data([], np.unique(texts, return_inverse=True)[1], np.ones(len(rows)), task)
    if len(models) < 2:
        return None, data
    agree = np.equal(*(class_decisions(each, model) for each in logits)).all(1)
    # Of several classes, only the logits' differences mean anything.
    is_single = class_decisions(logits[0], model).dtype != bool
    sizes = [np.ptp(each, 1) if is_single else np.abs(each).mean(1) for each in logits]
    return Fidelity("texts", agree.astype(float), "logits", np.column_stack(sizes)), data


def ranker_fidelity(
    models: list[TextModel], plan: TrialPlan, judged: Judged | None
) -> Fidelity | None:
    if len(models) < 2:
        return None
    rng, count = np.random.default_rng(plan.seed), min(_DOCUMENTS, len(plan.texts))
    queries = np.repeat(draw_queries(plan, _QUERIES, rng), count).tolist()
    rows = np.ravel([rng.choice(len(plan.texts), count, replace=False) for _ in range(_QUERIES)])
    texts = [without_slots(plan.texts[row]) for row in rows]
    scores = [model.answers(texts, queries).reshape(_QUERIES, count) for model in models]
    first, second = np.triu_indices(count, 1)
    agree = np.equal(*(np.sign(each[:, first] - each[:, second]) for each in scores)).mean(1)
    sizes = np.column_stack([each.std(1) for each in scores])
    ndcg = _ndcg(models, judged, rng) if judged else None
    return Fidelity("pairs", agree, "scores' spread", sizes, ndcg)


def _ndcg(models: list[TextModel], judged: Judged, rng: np.random.Generator) -> np.ndarray | None:
    """(queries, models). A query ranks its relevant documents among a random few others."""
    asked = rng.permutation(np.flatnonzero(judged.grades.sum(1) > 0))[:_MOST_JUDGED]
    count = min(_DOCUMENTS, len(judged.documents))
    if not len(asked) or count < 2:
        return None
    tables = []
    for query in asked:
        grades = judged.grades[[query]].toarray()[0]
        relevant = np.argsort(-grades, kind="stable")[: min(_MOST_RELEVANT, (grades > 0).sum())]
        others = rng.permutation(np.setdiff1d(np.arange(len(grades)), relevant))
        rows = np.r_[relevant, others][:count]
        texts = [without_slots(judged.documents[row]) for row in rows]
        scores = (model.answers(texts, [judged.queries[query]] * count).T for model in models)
        tables.append([ndcg_score(grades[None, rows], each, k=10) for each in scores])
    return np.array(tables)
