"""Ranks an index of any size for a set of queries, and scores the rankings."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import hstack

from ..data.vectors import Vectors
from .judgements import Judgements
from .similarity import Similarity

# Scores held at one time. With their sorting they take about 250 MB.
_BLOCK_SCORES = 2**24
_MOST_QUERIES = 1_024
# Below any real score, and above the empty places of a ranking.
_LEFT_OUT = np.finfo(np.float32).min


@dataclass(frozen=True)
class Ranking:
    """Each query's best documents in order, (q, depth), and the spread of all its scores.

    A query is `tied` if its best documents all score the same, so that their order means nothing.
    """

    documents: np.ndarray
    spread: np.ndarray
    tied: np.ndarray


def rank(
    queries: np.ndarray,
    documents: Vectors,
    depth: int,
    similarity: Similarity,
    judgements: Judgements,
) -> Ranking:
    """Rank the documents in one pass. Without a `tie_order`, the earlier of two equals wins."""
    queries, depth = similarity.prepared(queries), min(depth, len(documents))
    tie_order = judgements.tie_order
    best = np.full((len(queries), depth), -np.inf, np.float32)
    found, moments = np.zeros(best.shape, dtype=int), np.zeros((2, len(queries)))
    step = min(
        _BLOCK_SCORES // min(len(queries), _MOST_QUERIES), _BLOCK_SCORES // documents.shape[1]
    )
    for start in range(0, len(documents), step):
        block = similarity.prepared(documents.take(slice(start, start + step)))
        for first in range(0, len(queries), _MOST_QUERIES):
            rows = slice(first, first + _MOST_QUERIES)
            scores = similarity.table(queries[rows], block)
            moments[:, rows] += (
                scores.sum(1, dtype=float),
                np.einsum("qd,qd->q", scores, scores, dtype=float),
            )
            for row, mine in enumerate(scores, first):
                if 0 <= (itself := judgements.itself[row] - start) < len(mine):
                    mine[itself] = _LEFT_OUT
                # After the first block, few scores beat the ones that are kept.
                bar = (
                    np.partition(mine, -depth)[-depth]
                    if len(mine) > depth and not start
                    else best[row, -1]
                )
                new = np.flatnonzero(mine >= bar)
                merged, places = np.r_[best[row], mine[new]], np.r_[found[row], new + start]
                ties = places if tie_order is None else tie_order[places]
                order = np.lexsort((ties, -merged))[:depth]
                best[row], found[row] = merged[order], places[order]
    mean, square = moments / len(documents)
    lowest = np.where(best > _LEFT_OUT, best, best[:, :1]).min(1)
    winners = similarity.prepared(documents.take(found[:, 0]))
    tied = (best[:, 0] - lowest <= similarity.rounding(queries, winners)) & (depth > 1)
    return Ranking(found, np.sqrt((square - mean**2).clip(0)), tied)


def discounts(depth: int) -> np.ndarray:
    return 1 / np.log2(np.arange(depth) + 2)


def scores_by_query(ranked: np.ndarray, judgements: Judgements) -> dict[str, np.ndarray]:
    """Each query's figures as trec_eval defines them. With no relevant document, all are 0."""
    grades = hstack([judgements.grades, judgements.absent], format="csr")
    rows = np.repeat(np.arange(len(ranked)), ranked.shape[1])
    gains = np.asarray(grades[rows, ranked.ravel()]).reshape(ranked.shape)
    ideal = [np.sort(row)[::-1][:10] for row in np.split(grades.data, grades.indptr[1:-1])]
    ideal_dcg = np.array([row @ discounts(len(row)) or 1 for row in ideal])
    hits, counts = gains > 0, np.diff(grades.indptr).clip(1)
    return {
        "ndcg@10": gains[:, :10] @ discounts(gains[:, :10].shape[1]) / ideal_dcg,
        "mrr@10": hits[:, :10].any(1) / (hits.argmax(1) + 1),
        "recall@10": hits[:, :10].sum(1) / counts,
        "recall@100": hits[:, :100].sum(1) / counts,
    }
