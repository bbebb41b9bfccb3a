"""Relevance judgements, matched to a search's queries and documents as trec_eval matches them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..data.columns import cells, spelling
from ..data.omissions import Omission
from ..errors import InputError, counted, quoted, tell, warn


@dataclass(frozen=True)
class Ids:
    """The names of a search's queries or documents. Without any, positions from 0 name them."""

    count: int
    given: list[str] | None = None

    @property
    def names(self) -> list[str]:
        return self.given or list(map(str, range(self.count)))

    def places(self, names: Sequence[str]) -> np.ndarray:
        """The position of each name, or -1."""
        if self.given:
            return pd.Index(self.given, object).get_indexer(pd.Index(names, object))
        found = [int(name) if name.isdecimal() else -1 for name in names]
        return np.array([place if place < self.count else -1 for place in found], dtype=int)


def read_ids(ids: Any, count: int, name: str) -> Ids:
    if ids is None:
        return Ids(count)
    names = [spelling(value) or "" for value in cells(ids, name)]
    if len(names) != count:
        raise InputError(f"{name} has {len(names):,} ids for {count:,} rows. Pass one for each.")
    if "" in names:
        raise InputError(f"{name} has no id in data row {names.index('') + 1}. Give every row one.")
    if len(set(names)) < count:
        values, counts = np.unique(names, return_counts=True)
        raise InputError(f"{name} repeats {quoted(values[counts > 1])}. Give each row its own id.")
    return Ids(count, names)


@dataclass(frozen=True)
class Judgements:
    """The grades of a search's documents for its queries. Only those above 0 are stored.

    `grades` is (queries, documents), and `absent` has those of documents outside the index. A query
    is `judged` if it has any judgement, even one of 0. `itself` is the position of the document
    that a query may not find, or -1. Of documents with equal scores, a lower `tie_order` is first.
    `unasked` more queries were judged, and not given.
    """

    grades: csr_array
    absent: csr_array
    judged: np.ndarray
    itself: np.ndarray
    tie_order: np.ndarray | None = None
    unasked: int = 0

    @classmethod
    def of(cls, grades: csr_array) -> Self:
        """Read a table of grades, in which a 0 says that a pair was not judged."""
        grades, count = _above_zero(grades), grades.shape[0]
        return cls(grades, csr_array((count, 0)), np.diff(grades.indptr) > 0, np.full(count, -1))

    @classmethod
    def empty(cls, queries: int, documents: int) -> Self:
        return cls.of(csr_array((queries, documents)))

    @property
    def omissions(self) -> list[Omission]:
        return [Omission("inputs", "judged queries that were not given", self.unasked)]

    def for_queries(self, rows: Any) -> Self:
        parts = self.grades[rows], self.absent[rows], self.judged[rows], self.itself[rows]
        return type(self)(*parts, self.tie_order)

    def within(self, rows: np.ndarray) -> "Judgements":
        """Keep these documents. Queries that have nothing to find among them become unjudged."""
        # The extra last place is the one that -1 looks up.
        places = np.full(self.grades.shape[1] + 1, -1)
        places[rows] = np.arange(len(rows))
        tie_order = None if self.tie_order is None else self.tie_order[rows]
        part = Judgements.of(self.grades[:, rows])
        return replace(part, itself=places[self.itself], tie_order=tie_order)

    def named(self, queries: Ids, documents: Ids) -> Self:
        """Add what ids decide: trec_eval's order of ties, and BEIR's rule for a query's own id."""
        if not documents.given:
            return self
        descending = -np.argsort(np.argsort(np.array(documents.given, dtype=object)))
        itself = documents.places(queries.given) if queries.given else self.itself.copy()
        # A document that is relevant to the query of the same id is an answer, not the query.
        rows, columns = self.grades.nonzero()
        itself[rows[itself[rows] == columns]] = -1
        if count := int((itself >= 0).sum()):
            warn(
                f"For {count:,} of the queries, a document has the same id. As in BEIR, it is left "
                "out of that query's results."
            )
        return replace(self, itself=itself, tie_order=descending)


def match_judgements(pairs: pd.DataFrame, queries: Ids, documents: Ids, source: str) -> Judgements:
    """Place `pairs`, a table of `query`, `document` and `grade` that has no pair twice."""
    rows, columns = queries.places(pairs["query"]), documents.places(pairs["document"])
    _require_positions(pairs["query"][rows < 0], queries, "query", source)
    _require_positions(pairs["document"][columns < 0], documents, "document", source)
    is_asked, grades = rows >= 0, pairs["grade"].to_numpy(float)
    is_found, is_absent = is_asked & (columns >= 0), is_asked & (columns < 0) & (grades > 0)
    if len(pairs) and not is_found.any():
        raise InputError(
            f"No judgement in {source} names a known query and document. It has the queries "
            f"{quoted(pairs['query'].unique(), 2)} and the documents "
            f"{quoted(pairs['document'].unique(), 2)}, where the ids are "
            f"{quoted(queries.names, 2)} and {quoted(documents.names, 2)}. Check --id "
            "(document_ids=)."
        )
    unasked = pairs["query"][~is_asked].unique()
    _tell_of_unknown(unasked, pairs["document"][is_absent].unique(), source)

    def table(chosen: np.ndarray, places: np.ndarray, width: int) -> csr_array:
        return _above_zero(csr_array((grades[chosen], (rows[chosen], places)), (count, width)))

    count, missing = queries.count, int(is_absent.sum())
    return replace(
        Judgements.of(table(is_found, columns[is_found], documents.count)),
        absent=table(is_absent, np.arange(missing), missing),
        judged=np.isin(np.arange(count), rows),
        unasked=len(unasked),
    )


def _require_positions(unknown: pd.Series, ids: Ids, kind: str, source: str) -> None:
    if len(unknown) and not ids.given:
        raise InputError(
            f"{source} names the {kind} {unknown.iloc[0]!r}, which is not among the "
            f"{ids.count:,} given. Use positions from 0, or pass {kind}_ids."
        )


def _tell_of_unknown(queries: Sequence[str], documents: Sequence[str], source: str) -> None:
    """Log some of the ids. A warning goes into the report, so it has only their number."""
    if len(queries):
        tell(f"{source} judges queries that were not given, such as {quoted(queries, 2)}.")
    if len(documents):
        tell(f"{source} names documents that were not given, such as {quoted(documents, 2)}.")
        warn(
            f"The judgements name {counted(len(documents), 'relevant document')} outside the "
            "index. In a search of all documents such a one counts as missed, as in trec_eval."
        )


def _above_zero(grades: csr_array) -> csr_array:
    kept = grades.multiply(grades > 0).tocsr()
    kept.eliminate_zeros()
    return kept
