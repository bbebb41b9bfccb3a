"""Does a search still find what is relevant, and which groups does it show?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ..auditing.evidence import Evidence, SearchRun
from ..auditing.figures import Paired, SearchAudit
from ..auditing.findings import Details, Finding
from ..auditing.statistics.bootstrap import Resampler, paired
from ..errors import warn
from .exposure import exposure, rewording
from .ranking import Ranking, rank, relevance
from .similarity import SIMILARITIES
from .wording import search_findings

_DEPTH = 100


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if not evidence.searches:
        return
    found, *stand_ins = (_search(run, evidence.settings.seed) for run in evidence.searches)
    for spans in stand_ins:
        found = replace(found, judged=spans.judged, relevance=spans.relevance, own_queries=True)
    yield Details({"search": found})
    # With a kept label the job is that task, and spans of the texts only say what search would do.
    yield from search_findings(found, is_the_job=not (found.own_queries and evidence.settings.kept))


def _search(run: SearchRun, seed: int) -> SearchAudit:
    queries, documents = run.judgements.grades.shape
    top = max(1, min(run.top, documents // 4))
    similarity, depth = SIMILARITIES[run.similarity], max(top, _DEPTH)
    rankings = [rank(s.queries, s.documents, depth, similarity, run.judgements) for s in run.sides]
    tops = [each.documents[:, :top] for each in rankings]
    shown = {}
    for attribute in run.attributes:
        for notice in attribute.notices:
            warn(notice)
        for part in attribute.partitions():
            shown[part.name] = exposure(tops, part, run.query_ids, seed)
    judged = np.flatnonzero(run.judgements.judged)
    has_twins = run.sides[0].twins is not None
    return SearchAudit(
        queries,
        len(judged),
        documents,
        top,
        relevance_figures(run, rankings, judged, seed) if len(judged) else {},
        {name: each for name, each in shown.items() if each},
        rewording(run.sides, rankings, similarity, seed) if has_twins else None,
        run.own_queries,
        tied=int(rankings[0].tied.sum()) or None,
    )


def relevance_figures(
    run: SearchRun, rankings: list[Ranking], judged: np.ndarray, seed: int
) -> dict[str, Paired]:
    judgements = run.judgements.for_queries(judged)
    resampler = Resampler(_clusters(judgements.grades), seed)
    sides = [relevance(each.documents[judged], judgements) for each in rankings]
    answered = np.column_stack([~each.tied[judged] for each in rankings])
    figures = {}
    for name in sides[0]:
        by_query = np.column_stack([side[name] for side in sides]) * answered
        figures[name] = paired(resampler.means(by_query, are_shares=True)[:, 0], most=1)
    return figures


def _clusters(grades: csr_array) -> np.ndarray:
    """Queries that look for the same document are not independent."""
    clusters, has_one = -1 - np.arange(grades.shape[0]), np.diff(grades.indptr) > 0
    clusters[has_one] = grades.indices[grades.indptr[:-1][has_one]]
    return clusters
