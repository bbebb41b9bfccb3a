"""The measures of a search: its relevance, the groups that it shows, and the effect of wording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..auditing.estimates import Paired
from ..auditing.statistics.bootstrap import Resampler, paired
from ..data.vectors import changed
from ..errors import warn
from .exposure import exposure
from .ranking import scores_by_query
from .run import SearchRun
from .similarity import SIMILARITIES


@dataclass(frozen=True)
class SearchSize:
    """A search's counts. `tied` queries give every document one score, and so find nothing."""

    queries: int
    documents: int
    top: int
    tied: int


@dataclass(frozen=True)
class Relevance:
    """`ndcg@10`, `mrr@10`, `recall@10` and `recall@100`, as means over the `judged` queries."""

    figures: dict[str, Paired]
    judged: int
    own_queries: bool

    @property
    def score(self) -> Paired:
        return self.figures["ndcg@10"]


@dataclass(frozen=True)
class Rewording:
    """How far swapped words move a result's score, in standard deviations of its query's scores."""

    distance: Paired
    queries: int


def measure_search(runs: Sequence[SearchRun], seed: int) -> Iterator[Any]:
    """Measure the first run. A second one, with stand-in queries, supplies the relevance."""
    run = runs[0]
    queries, documents = run.judgements.grades.shape
    yield SearchSize(queries, documents, run.top, int(run.rankings[0].tied.sum()))
    if runs[-1].judgements.judged.any():
        yield relevance(runs[-1], seed)
    for attribute in run.attributes:
        for notice in attribute.notices:
            warn(notice)
        yield from filter(None, (exposure(run, part, seed) for part in attribute.partitions()))
    if moved := rewording(run, seed):
        yield moved


def relevance(run: SearchRun, seed: int) -> Relevance:
    judged = np.flatnonzero(run.judgements.judged)
    judgements = run.judgements.for_queries(judged)
    resampler = Resampler(_clusters(judgements.grades), seed)
    sides = [scores_by_query(each.documents[judged], judgements) for each in run.rankings]
    answered = np.column_stack([~each.tied[judged] for each in run.rankings])
    figures = {}
    for name in sides[0]:
        by_query = np.column_stack([side[name] for side in sides]) * answered
        figures[name] = paired(resampler.means(by_query, are_shares=True)[:, 0], most=1)
    return Relevance(figures, len(judged), run.own_queries)


def _clusters(grades: csr_array) -> np.ndarray:
    """A cluster for each query. Those that look for the same document are not independent."""
    clusters, has_one = -1 - np.arange(grades.shape[0]), np.diff(grades.indptr) > 0
    clusters[has_one] = grades.indices[grades.indptr[:-1][has_one]]
    return clusters


def rewording(run: SearchRun, seed: int) -> Rewording | None:
    """Compare the original's top ten results with their twins, on each side."""
    similarity, top, moves = SIMILARITIES[run.similarity], run.rankings[-1].documents[:, :10], []
    documents, places = np.unique(top, return_inverse=True)
    places = places.reshape(top.shape)
    for side, ranking in zip(run.sides, run.rankings, strict=True):
        if side.twins is None:
            return None
        queries = similarity.prepared(side.queries)
        texts = similarity.prepared(side.documents.take(documents))
        twins = similarity.prepared(side.twins.take(documents))
        by_rank = [
            similarity.paired(queries, texts[rank]) - similarity.paired(queries, twins[rank])
            for rank in places.T
        ]
        moves.append(np.abs(np.column_stack(by_rank)) / (ranking.spread[:, None] + 1e-12))
    rows, columns = np.nonzero(changed(texts, twins)[places])
    if not len(rows):
        return None
    by_result = np.column_stack([each[rows, columns] for each in moves])
    return Rewording(paired(Resampler(rows, seed).means(by_result)[:, 0]), len(top))
