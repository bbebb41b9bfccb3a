"""`audit_search`'s argument `relevant`, in the forms in which people hold judgements in Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from ..data.columns import spelling
from ..errors import InputError, quoted, warn
from .judgements import Ids, Judgements, match_judgements
from .qrels import has_id_columns, listed_pairs, table_pairs

_NAME = "relevant"
_PLAIN_FORMS = (
    "Pass a dict {query: {document: grade}}, or a DataFrame with the columns query_id, doc_id and "
    "relevance."
)
# Among numbers that could be grades or positions, none above this is taken for a grade.
_TOP_GRADE = 4


def read_relevant(relevant: Any, queries: Ids, documents: Ids) -> Judgements:
    shape = queries.count, documents.count
    given = _plain(csr_array(shape) if relevant is None else relevant)
    if isinstance(given, pd.DataFrame) and not has_id_columns(given.columns):
        given = _pivoted(given, queries, documents)
    if _is_matrix(given, shape):
        found = Judgements.of(_matrix(given, shape))
    else:
        found = match_judgements(_pairs(given, queries, documents), queries, documents, _NAME)
    return found.named(queries, documents)


def _plain(relevant: Any) -> Any:
    """Records with named fields as a DataFrame, and any other iterable as a list."""
    if hasattr(relevant, "to_pandas"):
        return relevant.to_pandas()
    if isinstance(relevant, (str, os.PathLike)) or not isinstance(relevant, Iterable):
        raise InputError(f"relevant is {relevant!r:.60}. {_PLAIN_FORMS}")
    if isinstance(relevant, Mapping) or hasattr(relevant, "shape"):
        return relevant
    items = list(map(_unwrapped, relevant))
    first = items[0] if items else None
    fields = first if isinstance(first, Mapping) else getattr(first, "_fields", ())
    return pd.DataFrame(items) if has_id_columns(fields) else items


def _pivoted(table: pd.DataFrame, queries: Ids, documents: Ids) -> Any:
    """A row for each query and a column for each document. Empty cells are not judged."""
    is_labelled = None not in (table.index.name, table.columns.name)
    if not (is_labelled or table.shape == (queries.count, documents.count)):
        raise InputError(
            f"relevant has {len(table):,} rows and the columns {quoted(table.columns)}. "
            + _PLAIN_FORMS
        )
    names = _names(table.index, queries), _names(table.columns, documents)
    grades, cells = dict[str, dict[str, Any]](), table.fillna(0).to_numpy()
    for row, column in np.argwhere(cells != 0):
        grades.setdefault(names[0][row], {})[names[1][column]] = cells[row, column]
    return grades


def _names(index: pd.Index, ids: Ids) -> list[str]:
    """The ids that an axis stands for: its labels, unless they are only pandas' row numbers."""
    labels = [spelling(label) or "" for label in index]
    is_default = index.name is None and index.equals(pd.RangeIndex(ids.count))
    are_rows = index.name is None and index.dtype.kind in "iu" and (ids.places(labels) < 0).any()
    # A column of a filtered table keeps that table's row numbers, some of which name no query.
    return ids.names if is_default or (are_rows and len(index) == ids.count) else labels


def _is_matrix(given: Any, shape: tuple[int, int]) -> bool:
    if isinstance(given, list):
        is_full = len(given) == shape[0] and _have_length(given, shape[1])
        return is_full and all(isinstance(cell, (Real, np.bool_)) for cell in chain(*given))
    is_array = not isinstance(given, pd.DataFrame) and getattr(given, "shape", None) == shape
    return is_array or issparse(given)


def _matrix(given: Any, shape: tuple[int, int]) -> csr_array:
    grades = csr_array(given if issparse(given) else np.asarray(given, dtype=float), dtype=float)
    if grades.shape != shape:
        raise InputError(f"relevant has shape {grades.shape}; queries and documents need {shape}.")
    if not np.isfinite(grades.data).all():
        raise InputError(
            "relevant holds a NaN or an infinity. Give each pair a number, or leave it out."
        )
    return grades


def _pairs(given: Any, queries: Ids, documents: Ids) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return table_pairs(given, _NAME)
    if isinstance(given, Mapping):
        return _by_query(given.items())
    if isinstance(given, pd.Series):
        if given.index.nlevels == 2:
            return table_pairs(given.reset_index(name="grade"), _NAME)
        return _by_query(zip(_names(given.index, queries), given, strict=True))
    entries = [_unwrapped(entry) for entry in given]
    if _are_triples(entries, queries, documents):
        return listed_pairs(entries, _NAME)
    may_be_pairs = _have_length(entries, 2) and _start_with(entries, queries)
    if may_be_pairs and not _start_with(entries, documents):
        return _by_query(entries)
    _require_one_each(len(entries), queries)
    if may_be_pairs:
        warn(
            "Each entry of relevant is read as two relevant documents of one query, not as a "
            f"query and a document. To leave no doubt: {_PLAIN_FORMS}"
        )
    return _by_query(zip(queries.names, entries, strict=True))


def _are_triples(entries: list[Any], queries: Ids, documents: Ids) -> bool:
    """Whether each entry is (query, document, grade), and not one query's three documents."""
    if not _have_length(entries, 3):
        return False
    last = [entry[2] for entry in entries]
    are_few = len(set(map(str, last))) <= min(_TOP_GRADE + 1, len(last) / 2)
    if not (_are_small(last) or (are_few and _start_with(entries, queries))):
        return False
    if len(entries) != queries.count or not _start_with(entries, documents):
        return True
    if _start_with(entries, queries):
        raise InputError(
            f"relevant has an entry of three values for each query, such as {entries[0]!r}. That "
            f"could be (query, document, grade), or three relevant documents. {_PLAIN_FORMS}"
        )
    return False


def _have_length(entries: list[Any], length: int) -> bool:
    return {isinstance(entry, (list, tuple)) and len(entry) for entry in entries} == {length}


def _start_with(entries: list[Any], ids: Ids) -> bool:
    return bool((ids.places([spelling(entry[0]) or "" for entry in entries]) >= 0).all())


def _require_one_each(count: int, ids: Ids) -> None:
    if count != ids.count:
        raise InputError(
            f"relevant has {count:,} entries for {ids.count:,} queries. Give each query one, or "
            f"say which is which. {_PLAIN_FORMS}"
        )


def _by_query(entries: Iterable[tuple[Any, Any]]) -> pd.DataFrame:
    triples = [(query, *pair) for query, found in entries for pair in _graded(query, found)]
    return listed_pairs(triples, _NAME)


def _graded(query: Any, found: Any) -> Iterator[tuple[Any, Any]]:
    """One query's documents and grades, from a dict of grades, several documents, one or none."""
    found = _unwrapped(found)
    if isinstance(found, Mapping):
        yield from found.items()
    elif isinstance(found, Iterable) and not isinstance(found, str):
        found = [_unwrapped(document) for document in found]
        _refuse_grades(query, found)
        yield from ((document, 1) for document in found)
    elif not pd.isna(found):
        yield found, 1


def _refuse_grades(query: Any, found: list[Any]) -> None:
    if len(found) > 2 and _are_small(found) and len(set(found)) < len(found):
        raise InputError(
            f"relevant has {found!r:.40} for the query {str(query)!r}, which looks like grades, "
            f"but does not say whose they are. {_PLAIN_FORMS}"
        )


def _are_small(values: list[Any]) -> bool:
    return all(isinstance(value, Real) and float(value) <= _TOP_GRADE for value in values)


def _unwrapped(value: Any) -> Any:
    """An array, a tensor or one of their numbers as plain Python."""
    return value.tolist() if hasattr(value, "tolist") else value
