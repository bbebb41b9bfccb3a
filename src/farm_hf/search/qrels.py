"""Reads relevance judgements from TREC's lines, JSON by query, or a table of pairs."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import spelling
from ..errors import InputError, counted, quoted, tell
from ..io.formats import SUFFIXES
from ..io.opening import open_text, readable, suffix_of
from ..io.reading import Source

# Each column's names in BEIR, and then in ir_datasets, PyTerrier, MS MARCO and product search.
COLUMN_NAMES = {
    "query": ("query-id", "qid", "topic_id"),
    "document": ("corpus-id", "doc_id", "document_id", "docno", "pid", "passage_id", "product_id"),
    "grade": ("score", "relevance", "rel", "grade", "label"),
}
_PAIR_COLUMNS = list(COLUMN_NAMES)
# TREC's files have these suffixes, or one that no table has, as in qrels.robust04.
_LINE_SUFFIXES = {".tsv", ".tab", ".txt", ".dat", ".data", ".test"}
# A query, the unused field (0, Q0 or a round of judging), and at least two more.
_TREC_LINE = re.compile(r"\s*[^\s{\[]\S*\s+(Q0|[\d.]+)\s+\S+\s+\S+")
_RUN_FIELDS = 6


def read_judgements(name: str, encoding: str | None = None) -> pd.DataFrame:
    """Read a file of judgements as the columns `query`, `document` and `grade`."""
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
    return _checked_pairs(
        pd.DataFrame(triples, columns=_PAIR_COLUMNS), lambda row: f"{path}, line {numbers[row]}"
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


def one_column(table: pd.DataFrame, names: Sequence[str], source: str) -> Any:
    found = _named_like(table.columns, names)
    if len(found) > 1:
        raise InputError(f"{source} has the columns {quoted(found)}, of one meaning. Keep one.")
    if not found:
        raise InputError(
            f"{source} has no column {names[0]!r}. Its columns are {quoted(table.columns, 15)}. "
            f"Give it one of these names: {quoted(names)}."
        )
    return found[0]


def has_id_columns(columns: Iterable[Any]) -> bool:
    return bool(_named_like(columns, (*COLUMN_NAMES["query"], *COLUMN_NAMES["document"])))


def table_pairs(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The judgements in a table with named columns. One of two columns lists relevant pairs."""
    pairs = {
        role: table[one_column(table, COLUMN_NAMES[role], source)] for role in _PAIR_COLUMNS[:2]
    }
    is_graded = table.shape[1] > 2
    grades = table[one_column(table, COLUMN_NAMES["grade"], source)] if is_graded else 1
    frame = pd.DataFrame(pairs | {"grade": grades})
    return _checked_pairs(frame, lambda row: f"{source}, row {table.index[row]}")


def listed_pairs(triples: Iterable[Sequence[Any]], source: str) -> pd.DataFrame:
    """The judgements in triples, whose faults are named by query since they have no row."""
    frame = pd.DataFrame(list(triples), columns=_PAIR_COLUMNS, dtype=object)
    return _checked_pairs(frame, lambda row: f"{source}, at the query {str(frame.iat[row, 0])!r}")


def _checked_pairs(given: pd.DataFrame, where: Callable[[int], str]) -> pd.DataFrame:
    """Make ids text and grades numbers, with each pair once. `where` names a row in an error."""
    cells = {role: [*map(_spelt, given[role])] for role in _PAIR_COLUMNS}
    pairs = pd.DataFrame(cells, dtype=object)
    for row, column in np.argwhere(pairs.isna().to_numpy()):
        raise InputError(f"{where(row)}: the {_PAIR_COLUMNS[column]} is empty. Fill or remove it.")
    grades = pd.to_numeric(pairs["grade"].replace({"True": "1", "False": "0"}), errors="coerce")
    for row in np.flatnonzero(~np.isfinite(grades.to_numpy(float))).tolist():
        raise InputError(
            f"{where(row)}: the grade {pairs['grade'][row]!r} is not a number. Write 0 for a "
            "document that is not relevant, and 1, 2 and so on for better ones."
        )
    pairs = pairs.assign(grade=grades.astype(float)).drop_duplicates()
    for row, query, document, grade in pairs[pairs.duplicated(_PAIR_COLUMNS[:2])].itertuples():
        raise InputError(
            f"{where(row)}: the document {document!r} has the grade {grade:g} for the query "
            f"{query!r}, and had another before. Keep one judgement for each pair."
        )
    return pairs.reset_index(drop=True)


def _named_like(columns: Iterable[Any], names: Sequence[str]) -> list[Any]:
    """The columns with the first of `names`, or else with any. `QueryID` is like `query-id`."""
    found = [column for column in columns if _bare(column) in map(_bare, names)]
    return [column for column in found if _bare(column) == _bare(names[0])] or found


def _spelt(cell: Any) -> str | None:
    return spelling(cell.tolist() if hasattr(cell, "tolist") else cell)


def _bare(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name).lower()))
