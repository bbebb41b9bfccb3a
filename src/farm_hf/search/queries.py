"""Reads queries and judgements as BEIR, TREC and MS MARCO publish them."""

import json
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.texts import joined_texts
from ..errors import InputError, counted, quoted, tell
from ..io.columns import vector_columns
from ..io.formats import SUFFIXES, readable
from ..io.numbers import read_vectors
from ..io.reading import Source
from ..io.text import open_text, suffix_of
from .judgements import Ids, read_ids
from .qrels import (
    COLUMN_NAMES,
    PAIR_COLUMNS,
    checked_pairs,
    has_id_columns,
    listed_pairs,
    one_column,
    table_pairs,
)

_ID_NAMES, _TEXT_NAMES = ("_id", *COLUMN_NAMES["query"]), ("text", "query", "question")
# TREC's files have these suffixes, or one that no table has, as in qrels.robust04.
_LINE_SUFFIXES = {".tsv", ".tab", ".txt", ".dat", ".data", ".test"}
# A query, the unused field (0, Q0 or a round of judging), and at least two more.
_TREC_LINE = re.compile(r"\s*[^\s{\[]\S*\s+(Q0|[\d.]+)\s+\S+\s+\S+")
_RUN_FIELDS = 6


@dataclass(frozen=True)
class Queries:
    ids: Ids
    texts: list[str] | None
    vectors: np.ndarray | None


def read_queries(path: str, as_text: bool, encoding: str | None = None) -> Queries:
    """Ids and texts or, if there is no encoder, ids and vectors."""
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


def read_judgements(name: str, encoding: str | None = None) -> pd.DataFrame:
    """The columns `query`, `document` and `grade`."""
    path = Path(name)
    with readable(name):
        if _is_trec(path, encoding):
            return _trec_pairs(path, encoding)
        if nested := _nested_json(path, encoding):
            tell(f"Read {counted(len(nested), 'judgement')} from {name}.")
            return listed_pairs(nested, name)
    wanted = ["query_id", "corpus_id", *chain(*COLUMN_NAMES.values())]
    table = Source(name, wanted, encoding=encoding).table()
    if not has_id_columns(table.columns):
        raise InputError(
            f"{name} has no header that names queries and documents. Start it with the columns "
            "query-id, corpus-id and score, or write TREC's lines, such as '7 0 D1 1'."
        )
    return table_pairs(table, name)


def _is_trec(path: Path, encoding: str | None) -> bool:
    if not path.is_file() or suffix_of(path) in SUFFIXES - _LINE_SUFFIXES:
        return False
    with open_text(path, encoding) as file:
        return bool(_TREC_LINE.match(next(filter(str.strip, file), "")))


def _trec_pairs(path: Path, encoding: str | None) -> pd.DataFrame:
    with open_text(path, encoding) as file:
        lines = {number: line.split() for number, line in enumerate(file, 1) if line.strip()}
    for number, fields in lines.items():
        if len(fields) != 4:
            is_run = len(fields) == _RUN_FIELDS
            raise InputError(
                f"{path}, line {number}: {len(fields)} fields{', as in a run' * is_run}. TREC's "
                "judgements have four: the query, a 0, the document and the grade."
            )
    triples = [(query, document, grade) for query, _, document, grade in lines.values()]
    tell(f"Read {counted(len(triples), 'judgement')} from {path}.")
    numbers = list(lines)
    return checked_pairs(
        pd.DataFrame(triples, columns=PAIR_COLUMNS), lambda row: f"{path}, line {numbers[row]}"
    )


def _nested_json(path: Path, encoding: str | None) -> list[tuple[str, Any, Any]]:
    """The judgements in `{query: {document: grade}}` or `{query: [documents]}`; none in a table."""
    if not (path.is_file() and suffix_of(path) == ".json"):
        return []
    with open_text(path, encoding) as file:
        try:
            # Objects become tuples of their items, which keeps a key that is given twice.
            whole = json.load(file, object_pairs_hook=tuple)
        except json.JSONDecodeError:  # an object on each line, which the reader of tables takes
            return []
    if not isinstance(whole, tuple) or not all(isinstance(v, (tuple, list)) for _, v in whole):
        return []
    triples = [
        (query, *(item if isinstance(found, tuple) else (item, 1)))
        for query, found in whole
        for item in found
    ]
    keys = {key for query, document, _ in triples for key in (query, str(document))}
    return [] if has_id_columns(keys) or "data" in dict(whole) else triples
