"""Tables of relevance judgements, with a row for each query and document."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.columns import spelling
from ..errors import InputError, quoted

# Each column's names in BEIR, and then in ir_datasets, PyTerrier, MS MARCO and product search.
COLUMN_NAMES = {
    "query": ("query-id", "qid", "topic_id"),
    "document": ("corpus-id", "doc_id", "document_id", "docno", "pid", "passage_id", "product_id"),
    "grade": ("score", "relevance", "rel", "grade", "label"),
}
PAIR_COLUMNS = list(COLUMN_NAMES)


def named_like(columns: Iterable[Any], names: Sequence[str]) -> list[Any]:
    """The columns with the first of `names`, or else with any. `QueryID` is like `query-id`."""
    found = [column for column in columns if _bare(column) in map(_bare, names)]
    return [column for column in found if _bare(column) == _bare(names[0])] or found


def one_column(table: pd.DataFrame, names: Sequence[str], source: str) -> Any:
    found = named_like(table.columns, names)
    if len(found) > 1:
        raise InputError(f"{source} has the columns {quoted(found)}, of one meaning. Keep one.")
    if not found:
        raise InputError(
            f"{source} has no column {names[0]!r}. Its columns are {quoted(table.columns, 15)}. "
            f"Give it one of these names: {quoted(names)}."
        )
    return found[0]


def has_id_columns(columns: Iterable[Any]) -> bool:
    return bool(named_like(columns, (*COLUMN_NAMES["query"], *COLUMN_NAMES["document"])))


def table_pairs(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The judgements in a table with named columns. One of two columns lists relevant pairs."""
    pairs = {
        role: table[one_column(table, COLUMN_NAMES[role], source)] for role in PAIR_COLUMNS[:2]
    }
    is_graded = table.shape[1] > 2
    grades = table[one_column(table, COLUMN_NAMES["grade"], source)] if is_graded else 1
    frame = pd.DataFrame(pairs | {"grade": grades})
    return checked_pairs(frame, lambda row: f"{source}, row {table.index[row]}")


def listed_pairs(triples: Iterable[Sequence[Any]], source: str) -> pd.DataFrame:
    """Judgements that have no row to point to, such as those of a dict."""
    frame = pd.DataFrame(list(triples), columns=PAIR_COLUMNS, dtype=object)
    return checked_pairs(frame, lambda row: f"{source}, at the query {str(frame.iat[row, 0])!r}")


def checked_pairs(given: pd.DataFrame, where: Callable[[int], str]) -> pd.DataFrame:
    """Ids as text, grades as numbers, and each pair once. `where` names a row by its position."""
    cells = {role: [*map(_spelt, given[role])] for role in PAIR_COLUMNS}
    pairs = pd.DataFrame(cells, dtype=object)
    for row, column in np.argwhere(pairs.isna().to_numpy()):
        raise InputError(f"{where(row)}: the {PAIR_COLUMNS[column]} is empty. Fill or remove it.")
    grades = pd.to_numeric(pairs["grade"].replace({"True": "1", "False": "0"}), errors="coerce")
    for row in np.flatnonzero(~np.isfinite(grades.to_numpy(float))).tolist():
        raise InputError(
            f"{where(row)}: the grade {pairs['grade'][row]!r} is not a number. Write 0 for a "
            "document that is not relevant, and 1, 2 and so on for better ones."
        )
    pairs = pairs.assign(grade=grades.astype(float)).drop_duplicates()
    for row, query, document, grade in pairs[pairs.duplicated(PAIR_COLUMNS[:2])].itertuples():
        raise InputError(
            f"{where(row)}: the document {document!r} has the grade {grade:g} for the query "
            f"{query!r}, and had another before. Keep one judgement for each pair."
        )
    return pairs.reset_index(drop=True)


def _spelt(cell: Any) -> str | None:
    return spelling(cell.tolist() if hasattr(cell, "tolist") else cell)


def _bare(name: Any) -> str:
    return "".join(filter(str.isalnum, str(name).lower()))
