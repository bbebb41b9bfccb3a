"""Rows of vectors as a search index, on which a transform is validated and then audited."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ..auditing.estimates import Paired
from ..auditing.evaluate import Measure
from ..auditing.held_out import Transform
from ..data.attributes import Attribute
from ..data.omissions import Omission
from ..data.spans import short_spans
from ..data.splits import Split
from ..data.vectors import Vectors, read_whole
from ..errors import noting, warn
from .judgements import Judgements
from .measures import relevance
from .rules import ADVICE, search_measure
from .run import SearchRun, SearchSide

_MOST_SPANS = 1_000
_FEWEST_QUERIES = 20
# Trial fits leave out the documents that they are scored on, but no more than this share.
_MOST_LEFT_OUT = 0.35


@dataclass(frozen=True)
class QueryVectors:
    """Encoded queries, and their judgements of the documents."""

    vectors: np.ndarray
    judgements: Judgements
    ids: np.ndarray

    def take(self, rows: np.ndarray) -> "QueryVectors":
        return QueryVectors(self.vectors[rows], self.judgements.for_queries(rows), self.ids[rows])

    def belong_to(self, documents: np.ndarray, seed: int) -> np.ndarray:
        """A mask of the queries with most of their grades among `documents`. Ties are random."""
        grades = self.judgements.grades
        inside, total = grades[:, documents].sum(1), grades.sum(1)
        wins_tie = np.random.default_rng(seed).random(len(inside)) > 0.5
        return (inside > 0) & np.where(np.isclose(2 * inside, total), wins_tie, 2 * inside > total)


@dataclass(frozen=True)
class SearchValidation:
    """A search that scores trial fits. They must not be fitted on the documents `left_out`."""

    left_out: np.ndarray
    run: SearchRun
    seed: int
    metric: str = "ndcg@10"

    def score(self, transform: Transform) -> Paired:
        """nDCG@10 with `transform` and without it."""
        (plain,) = self.run.sides
        documents = Vectors(transform(plain.documents.take(slice(None))))
        sides = [SearchSide(transform(plain.queries), documents), plain]
        return relevance(replace(self.run, sides=sides), self.seed).score


@dataclass(frozen=True)
class Index:
    """Documents' vectors with their groups, any twins, and any queries.

    With `texts` and `encode_queries`, spans of the texts stand in where judged queries are lacking.
    """

    documents: np.ndarray
    queries: QueryVectors | None = None
    attributes: Sequence[Attribute] = ()
    similarity: str = "cosine"
    seed: int = 0
    twins: np.ndarray | None = None
    texts: np.ndarray | None = None
    encode_queries: Callable[[list[str]], np.ndarray] | None = None

    @property
    def setup(self) -> dict[str, str]:
        """What a report shows of the search."""
        return {"similarity": self.similarity} if self.queries else {}

    @property
    def advice(self) -> dict[str, str]:
        """The next steps for a search that has not been erased."""
        return ADVICE.sentences() if self.queries else {}

    @property
    def omissions(self) -> list[Omission]:
        return self.queries.judgements.omissions if self.queries else []

    def validations(self, rows: np.ndarray) -> list[SearchValidation]:
        """A search among the fitting `rows` with queries that the report will not use, if any."""
        given = self.queries
        queries = given and given.take(np.flatnonzero(given.belong_to(rows, self.seed)))
        if queries is None or len(queries.ids) < _FEWEST_QUERIES:
            queries = self._spans(rows)
            if queries and given:
                warn("Too few judged queries for the fitting rows, so spans choose the strength.")
        if queries is None:
            return []
        judgements = queries.judgements.within(rows)
        used, left_out = _validation_queries(judgements.grades, self.seed)
        side = SearchSide(queries.vectors[used], Vectors(self.documents[rows]))
        run = SearchRun([side], judgements.for_queries(used), self.similarity)
        return [SearchValidation(left_out, run, self.seed)]

    def measures(
        self,
        split: Split,
        transform: Transform | None,
        after_choice: bool = False,
        lists_queries: bool = False,
    ) -> list[Measure]:
        """The measure of a search among the test rows, if there is anything to search with.

        `after_choice` leaves out the queries of `validations`. `lists_queries` names the most
        skewed queries, which a report in a model's folder may not.
        """
        queries, runs = self.queries, []
        if queries and after_choice:
            queries = queries.take(np.flatnonzero(~queries.belong_to(split.learning, self.seed)))
        if queries and len(queries.ids):
            attributes = [each.take(split.test) for each in self.attributes]
            ids = queries.ids.tolist() if lists_queries else []
            run = self._run(queries, split.test, transform)
            runs.append(replace(run, attributes=attributes, query_ids=ids))
        is_judged = bool(runs) and runs[0].judgements.grades.nnz > 0
        is_compared = transform is not None or self.twins is not None
        if is_compared and not is_judged and (spans := self._spans(split.test)):
            runs.append(replace(self._run(spans, split.test, transform), own_queries=True))
        return [search_measure(runs)] if runs else []

    def _run(
        self, queries: QueryVectors, rows: np.ndarray, transform: Transform | None
    ) -> SearchRun:
        def side(view: Transform) -> SearchSide:
            twins = None if self.twins is None else Vectors(view(self.twins[rows]))
            vectors = read_whole(view(queries.vectors), "the queries")
            return SearchSide(vectors, Vectors(view(self.documents[rows])), twins)

        # Queries and twins are not like the fitting rows, and need no notice that says so.
        with noting(lambda note: None):
            sides = [side(view) for view in (transform, np.asarray) if view is not None]
        # trec_eval's figures are those of the whole collection. A part has only its own.
        is_whole = len(rows) == len(self.documents)
        judgements = queries.judgements if is_whole else queries.judgements.within(rows)
        return SearchRun(sides, judgements, self.similarity)

    def _spans(self, rows: np.ndarray) -> QueryVectors | None:
        """Stand-in queries: a span of some of these rows' texts, which looks for that text."""
        if self.texts is None or self.encode_queries is None:
            return None
        rng = np.random.default_rng(self.seed)
        chosen = rng.permutation(rows)[:_MOST_SPANS]
        text = np.unique(self.texts, return_inverse=True)[1]
        rows_by_text = csr_array((np.ones(len(text)), (text, np.arange(len(text)))))
        vectors = self.encode_queries(short_spans(self.texts[chosen].tolist(), rng))
        return QueryVectors(vectors, Judgements.of(rows_by_text[text[chosen]]), chosen.astype(str))


def _validation_queries(grades: csr_array, seed: int) -> tuple[list[int], np.ndarray]:
    """Draw queries, and their relevant documents, until trial fits can do without no more."""
    queries, documents = grades.shape
    is_left_out, used = np.zeros(documents, dtype=bool), list[int]()
    for query in np.random.default_rng(seed).permutation(queries):
        if used and is_left_out.mean() >= _MOST_LEFT_OUT:
            break
        is_left_out[grades.indices[grades.indptr[query] : grades.indptr[query + 1]]] = True
        used.append(query)
    return used, np.flatnonzero(is_left_out)[: int(_MOST_LEFT_OUT * documents) + 1]
