"""Reads a file of queries, as BEIR, TREC and MS MARCO publish them."""

from dataclasses import dataclass

import numpy as np

from ..data.texts import joined_texts
from ..errors import InputError, quoted
from ..io.columns import vector_columns
from ..io.numbers import read_vectors
from ..io.reading import Source
from .judgements import Ids, read_ids
from .qrels import COLUMN_NAMES, one_column

_ID_NAMES, _TEXT_NAMES = ("_id", *COLUMN_NAMES["query"]), ("text", "query", "question")


@dataclass(frozen=True)
class Queries:
    ids: Ids
    texts: list[str] | None
    vectors: np.ndarray | None


def read_queries(path: str, as_text: bool, encoding: str | None = None) -> Queries:
    """Read the queries' ids, and their texts or else their vectors."""
    wanted = [*_ID_NAMES, "id", "query_id", *(_TEXT_NAMES if as_text else ())]
    table = Source(path, wanted, encoding=encoding).table()
    ids = read_ids(table[one_column(table, _ID_NAMES, path)], len(table), path)
    if not as_text:
        return Queries(ids, None, read_vectors(table, vector_columns(table, None, path), path))
    texts = [text or "" for text in joined_texts([table[one_column(table, _TEXT_NAMES, path)]])]
    if empty := [name for name, text in zip(ids.names, texts, strict=True) if not text]:
        raise InputError(
            f"In {path}, the queries {quoted(empty)} have no text. Fill or remove them."
        )
    return Queries(ids, texts, None)
