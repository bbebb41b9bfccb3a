"""One file's columns and vectors, as a command's options name them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...data.omissions import Omission
from ...data.texts import joined_texts, text_columns
from ...errors import InputError, quoted, warn
from ...io.columns import column_key, describe, find_column, vector_columns
from ...io.numbers import read_vectors
from ...io.reading import Source
from ..requests import DataOptions
from .coding import Coding, check_unknown, coded_vectors, learn_coding, unknown_cells
from .matching import by_name

_ROW = "\0row"
# The column of a frame that holds each row's whole text. No file's column has this name.
TEXT = "\0text"


@dataclass(frozen=True)
class FileRows:
    """The named columns of one file, and its vectors.

    Attributes:
        places: Each row's `row`, counted from 0, and the `line` that an editor shows for it. In a
            folder, `row` counts on through the shards, and `line` starts again in each.
        lacking: For each column of `frame`, the rows whose shard does not have that column.
        header: All of the file's columns.
        unread: What the file holds and `frame` does not.
        vector_names: The names of the vectors' columns, if there are several.
        coding: How they became vectors, if they have categories or empty cells.
    """

    frame: pd.DataFrame
    places: pd.DataFrame
    lacking: pd.DataFrame
    header: list[str]
    unread: list[Omission]
    vectors: np.ndarray | None = None
    vector_names: list[str] | None = None
    coding: Coding | None = None


def read_file(
    name: str,
    columns: Sequence[str],
    options: DataOptions,
    needs_vectors: bool,
    vector_names: list[str] | None = None,
    coding: Coding | None = None,
    learns_coding: bool = False,
) -> FileRows:
    """Read `columns`, and the texts or vectors. Vector columns follow any `vector_names`.

    They may hold categories and empty cells if a `coding` is given, or is to be learned.
    """
    wanted = [*columns, *filter(None, [options.vector])]
    read = Source(name, wanted, options.split, encoding=options.encoding).read()
    table, unread = read.frame, read.unread
    table = pd.concat([table, pd.Series(range(len(table)), table.index, name=_ROW)], axis=1)
    if options.join:
        other = Source(options.join, wanted, encoding=options.encoding).read()
        table, unmatched = _joined(table, other.frame, name, options.join)
        unread = [*unread, *other.unread, *unmatched]

    places = pd.DataFrame({"row": table.pop(_ROW).to_numpy(), "line": [*map(int, table.index)]})
    found = {column: find_column(table, column, name) for column in columns}
    cells = {column: table[own].astype(object) for column, own in found.items()}
    frame = pd.DataFrame(cells, table.index).reset_index(drop=True)
    lacking = {c: read.lacking[own][places.row] for c, own in found.items() if own in read.lacking}
    rows = FileRows(frame, places, pd.DataFrame(lacking, frame.index), list(table), unread)
    if options.text:
        texts = joined_texts(frame[column] for column in text_columns(options.text))
        return replace(rows, frame=frame.assign(**{TEXT: pd.Series(texts, dtype=object)}))
    if not (needs_vectors or options.vector):
        return rows

    if coding:
        check_unknown(unknown_cells(table, coding, name), len(table), coding, name)
        vectors = coded_vectors(table, coding, name)
        return replace(rows, vectors=vectors, vector_names=list(coding), coding=coding)
    run = _vector_columns(table, list(found.values()), options.vector, name)
    if vector_names and len(run) > 1:
        run = [run[i] for i in by_name(run, vector_names, name)]
    try:
        vectors = read_vectors(table, run, name)
    except InputError:
        if not learns_coding or len(run) == 1:
            raise
        coding = learn_coding(table, run, name)
        vectors = coded_vectors(table, coding, name)
    return replace(rows, vectors=vectors, vector_names=run if len(run) > 1 else None, coding=coding)


def _vector_columns(
    table: pd.DataFrame, others: list[str], spec: str | None, name: str
) -> list[str]:
    """The columns that `spec` names, without the `others` that have a role already."""
    named = set(map(column_key, re.split("[:,]", spec or "")))
    if both := [column for column in others if column_key(column) in named]:
        raise InputError(
            f"--vector names {quoted(both)}, which another option names too, and such columns are "
            "left out of the vectors. To use it as an input, copy it under another name."
        )
    run = vector_columns(table.drop(columns=list(set(others))), spec, name)
    if len(run) > 1 or not spec:
        warn(f"The vectors are read from {describe(run)!r}.")
    return run


def _joined(
    table: pd.DataFrame, other: pd.DataFrame, name: str, other_name: str
) -> tuple[pd.DataFrame, list[Omission]]:
    """Add the columns of `other`, by word if both tables have words, and else by position."""
    words = [
        next((c for c in t if column_key(c) in ("word", "words")), None) for t in (table, other)
    ]
    if None in words:
        if len(table) != len(other):
            raise InputError(
                f"{name} has {len(table):,} rows and {other_name} has {len(other):,}. Give both "
                "the same rows in the same order, or a 'word' column each."
            )
        added = other.drop(columns=table.columns, errors="ignore").set_axis(table.index)
        return table.join(added), []
    table, other = (t.astype({word: object}) for t, word in zip((table, other), words, strict=True))
    if len(twice := other[words[1]][other[words[1]].duplicated()]):
        raise InputError(
            f"{other_name} lists {quoted(twice)} more than once. Keep one row for each word."
        )
    joined = table.join(
        other.set_index(words[1]).drop(columns=table.columns, errors="ignore"),
        on=words[0],
        how="inner",
    )
    first, second = Path(name).name, Path(other_name).name
    without_vector = int((~other[words[1]].isin(table[words[0]])).sum())
    return joined, [
        Omission("groups", f"words of {first} that {second} lacks", len(table) - len(joined)),
        Omission("inputs", f"words of {second} that {first} lacks", without_vector),
    ]
