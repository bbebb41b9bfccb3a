"""The test rows of encoded data, on which `erase`, `compare` and `audit` all try an eraser."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..auditing.evidence import AuditSettings, Evidence, SearchRun, SearchSide
from ..auditing.observing import Lessons, observe
from ..data.splits import Split
from ..data.vectors import Vectors, read_whole
from ..errors import noting
from ..search.judgements import Judgements
from .encoded import Encoded, QueryVectors
from .validation import Transform


@dataclass(frozen=True)
class HeldOut:
    """`after_choice` leaves out the queries that "auto" may have chosen a strength by.

    `probe_test` marks the probes' test rows among all rows, if the user chose them.
    """

    encoded: Encoded
    split: Split
    settings: AuditSettings
    after_choice: bool = False
    probe_test: np.ndarray | None = None

    def evidence(self, transform: Transform | None) -> Evidence:
        """On the rows after `transform` and before it. Without one, on the rows as they are."""
        test = self.split.test
        data = self.encoded.data.take(test)
        vectors = [] if data.inputs is None else _views(data.inputs, transform)
        probe_test = None if self.probe_test is None else self.probe_test[test]
        evidence = observe(data, vectors, self.settings, self._lessons(transform), probe_test)
        # Queries and twins are not like the fitting rows, and need no notice that says so.
        with noting(lambda note: None):
            twins = (
                [] if self.encoded.twins is None else _views(self.encoded.twins[test], transform)
            )
            searches = self._searches(vectors, twins, transform)
        return replace(evidence, twins=twins, searches=searches)

    def _lessons(self, transform: Transform | None) -> Lessons | None:
        """A stand-in for the user's model learns from the rows that the eraser learned from."""
        task = self.encoded.data.task
        if task is None or task.predictions:
            return None
        rows = Lessons.rows(task, self.split.learning, self.settings.seed)
        if not len(rows):
            return None
        return Lessons(task.take(rows), _views(self.encoded.vectors[rows], transform))

    def _searches(
        self, documents: list[np.ndarray], twins: list[np.ndarray], transform: Transform | None
    ) -> list[SearchRun]:
        def run(queries: QueryVectors) -> SearchRun:
            sides = [
                SearchSide(asked, Vectors(documents[i]), Vectors(twins[i]) if twins else None)
                for i, asked in enumerate(_views(queries.vectors, transform))
            ]
            judgements, similarity = self._judgements(queries), self.encoded.similarity
            return SearchRun(sides, judgements, queries.ids.tolist(), similarity=similarity)

        runs = []
        if self._queries is not None:
            attributes = [each.take(self.split.test) for each in self.encoded.data.attributes]
            runs.append(replace(run(self._queries), attributes=attributes))
        is_judged = bool(runs) and runs[0].judgements.grades.nnz > 0
        if not is_judged and (transform or twins) and self._spans is not None:
            runs.append(replace(run(self._spans), own_queries=True))
        return runs

    def _judgements(self, queries: QueryVectors) -> Judgements:
        """trec_eval's figures are those of the whole collection. A part has only its own."""
        is_whole = len(self.split.test) == len(self.encoded.data)
        return queries.judgements if is_whole else queries.judgements.within(self.split.test)

    @cached_property
    def _queries(self) -> QueryVectors | None:
        queries = self.encoded.queries
        if queries is None or not self.after_choice:
            return queries
        unused = ~queries.belong_to(self.split.learning, self.settings.seed)
        return queries.take(unused) if unused.any() else None

    @cached_property
    def _spans(self) -> QueryVectors | None:
        return self.encoded.spans(self.split.test, self.settings.seed)


def _views(x: np.ndarray, transform: Transform | None) -> list[np.ndarray]:
    if transform is None:
        return [x]
    return [read_whole(transform(x), "the erased vectors"), x]
