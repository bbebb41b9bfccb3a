"""Measures how closely a new model agrees with its original on the user's own texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

from ..auditing.estimates import Estimate, Paired
from ..auditing.statistics.bootstrap import Resampler, estimate, paired
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.model_classes import in_class_order
from .draws import TrialPlan, draw_queries
from .frames import without_slots
from .models import Answering

_MOST_TEXTS = 2_000
_QUERIES, _DOCUMENTS = 30, 20
_MOST_JUDGED, _MOST_RELEVANT = 100, 5


@dataclass(frozen=True)
class Judged:
    """Queries, and their grades for `documents`."""

    queries: list[str]
    documents: list[str]
    grades: csr_array


@dataclass(frozen=True)
class Agreement:
    """The share of answers that stayed, and the size of the scores, over `count` texts or queries.

    They were drawn from so many `texts`. `has_truth` says that labels or judgements measure the
    usefulness as well.
    """

    share: Estimate
    size: Paired
    count: int
    texts: int
    ranks: bool
    has_truth: bool

    @property
    def size_kept(self) -> float:
        assert self.size.before is not None
        return self.size.after.value / max(self.size.before.value, 1e-12)


@dataclass(frozen=True)
class RankingScore:
    """The mean nDCG@10 of so many judged `queries`."""

    score: Paired
    queries: int


def own_texts(plan: TrialPlan) -> tuple[np.ndarray, list[str]]:
    """The rows on which classifiers are compared with labels or each other, and their texts."""
    rows = np.sort(np.random.default_rng(plan.seed).permutation(len(plan.texts))[:_MOST_TEXTS])
    return rows, [without_slots(plan.texts[row]) for row in rows]


def classifier_fidelity(
    models: Sequence[Answering], plan: TrialPlan, labels: Task | None
) -> tuple[list[Agreement], Data | None]:
    """The agreement of two classifiers and, with `labels`, the rows with their predictions."""
    if labels is None and len(models) < 2:
        return [], None
    (rows, texts), scale = own_texts(plan), models[0].scale
    logits = [each.answers(texts, []) for each in models]
    data = None
    if labels is not None:
        task = in_class_order(labels, scale.classes).take(rows)
        task = replace(task, predictions=tuple(map(scale.chosen, logits)))
        data = Data([], np.unique(texts, return_inverse=True)[1], np.ones(len(rows)), task)
    if len(models) < 2:
        return [], data
    after, before = map(scale.decisions, logits)
    # Of several classes, only the logits' differences mean anything.
    sizes = [np.ptp(x, 1) if scale.threshold is None else np.abs(x).mean(1) for x in logits]
    share, size = _means((after == before).all(1), sizes, plan.seed)
    return [
        Agreement(share, size, len(rows), len(plan.texts), ranks=False, has_truth=data is not None)
    ], data


def ranker_fidelity(
    models: Sequence[Answering], plan: TrialPlan, judged: Judged | None
) -> Iterator[Agreement | RankingScore]:
    """The share of pairs of texts that two rankers order alike, and any judged queries' nDCG."""
    if len(models) < 2:
        return
    rng, count = np.random.default_rng(plan.seed), min(_DOCUMENTS, len(plan.texts))
    queries = np.repeat(draw_queries(plan, _QUERIES, rng), count).tolist()
    rows = np.ravel([rng.choice(len(plan.texts), count, replace=False) for _ in range(_QUERIES)])
    texts = [without_slots(plan.texts[row]) for row in rows]
    scores = [model.answers(texts, queries).reshape(_QUERIES, count) for model in models]
    first, second = np.triu_indices(count, 1)
    agree = np.equal(*(np.sign(each[:, first] - each[:, second]) for each in scores)).mean(1)
    share, size = _means(agree, [each.std(1) for each in scores], plan.seed)
    ndcg = _ndcg(models, judged, rng) if judged else None
    yield Agreement(share, size, _QUERIES, len(plan.texts), ranks=True, has_truth=ndcg is not None)
    if ndcg is not None:
        means = Resampler(np.arange(len(ndcg)), plan.seed).means(ndcg)[:, 0]
        yield RankingScore(paired(means, most=1), len(ndcg))


def _means(agree: np.ndarray, sizes: list[np.ndarray], seed: int) -> tuple[Estimate, Paired]:
    resampler = Resampler(np.arange(len(agree)), seed)
    share = resampler.means(agree[:, None], are_shares=True)[:, 0, 0].clip(0, 1)
    return estimate(share), paired(resampler.means(np.column_stack(sizes))[:, 0])


def _ndcg(
    models: Sequence[Answering], judged: Judged, rng: np.random.Generator
) -> np.ndarray | None:
    """Each query's nDCG@10 among its relevant documents and a few others: (queries, models)."""
    queries = rng.permutation(np.flatnonzero(judged.grades.sum(1) > 0))[:_MOST_JUDGED]
    count = min(_DOCUMENTS, len(judged.documents))
    if not len(queries) or count < 2:
        return None
    tables = []
    for query in queries:
        grades = judged.grades[[query]].toarray()[0]
        relevant = np.argsort(-grades, kind="stable")[: min(_MOST_RELEVANT, (grades > 0).sum())]
        others = rng.permutation(np.setdiff1d(np.arange(len(grades)), relevant))
        rows = np.r_[relevant, others][:count]
        texts = [without_slots(judged.documents[row]) for row in rows]
        scores = (model.answers(texts, [judged.queries[query]] * count).T for model in models)
        tables.append([ndcg_score(grades[None, rows], each, k=10) for each in scores])
    return np.array(tables)
