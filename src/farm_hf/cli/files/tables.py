"""One file's columns and vectors, as a command's options name them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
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
from .matching import by_name

_ROW = "\0row"
# The column of a frame that holds each row's whole text. No file's column has this name.
TEXT = "\0text"


@dataclass(frozen=True)
class FileRows:
    """`places` has each row's `row`, counted from 0, and the `line` that an editor shows for it.
    In a folder, `row` counts on through the shards, and `line` starts again in each.

    `vector_names` are those of a run of vector columns, and `header` is all of the file's columns.
    """

    frame: pd.DataFrame
    places: pd.DataFrame
    header: list[str]
    vectors: np.ndarray | None = None
    vector_names: list[str] | None = None
    unread: Sequence[Omission] = ()


def read_file(
    name: str,
    columns: Sequence[str],
    options: DataOptions,
    needs_vectors: bool,
    vector_names: list[str] | None = None,
) -> FileRows:
    """A run of vector columns is put into the order of another file's `vector_names`."""
    wanted = [*columns, *filter(None, [options.vector])]
    table = Source(name, wanted, options.split, encoding=options.encoding).table()
    table = pd.concat([table, pd.Series(range(len(table)), table.index, name=_ROW)], axis=1)
    if options.join:
        other = Source(options.join, wanted, encoding=options.encoding).table()
        table = _joined(table, other, name, options.join)
    places = pd.DataFrame({"row": table.pop(_ROW).to_numpy(), "line": [*map(int, table.index)]})
    found = {column: find_column(table, column, name) for column in columns}
    frame = pd.DataFrame(
        {column: table[own].astype(object) for column, own in found.items()}, table.index
    ).reset_index(drop=True)
    if options.text:
        texts = joined_texts(frame[column] for column in text_columns(options.text))
        frame[TEXT] = pd.Series(texts, dtype=object)
        has_text = frame[TEXT].notna()
        if not has_text.all():
            warn(f"{(~has_text).sum():,} rows of {Path(name).name} have no text and are left out.")
        return FileRows(frame[has_text], places[has_text], list(table))
    if not (needs_vectors or options.vector):
        return FileRows(frame, places, list(table))
    _require_one_role(options.vector, list(found.values()))
    run = vector_columns(table.drop(columns=list(set(found.values()))), options.vector, name)
    if len(run) > 1 or not options.vector:
        warn(f"The vectors are read from {describe(run)!r}.")
    if vector_names and len(run) > 1:
        run = [run[i] for i in by_name(run, vector_names, name)]
    vectors = read_vectors(table, run, name)
    return FileRows(frame, places, list(table), vectors, run if len(run) > 1 else None)


def _require_one_role(vector: str | None, others: list[str]) -> None:
    named = set(map(column_key, re.split("[:,]", vector or "")))
    if both := [name for name in others if column_key(name) in named]:
        raise InputError(
            f"--vector names {quoted(both)}, which another option names too, and such columns are "
            "left out of the vectors. To use it as an input, copy it under another name."
        )


def _joined(table: pd.DataFrame, other: pd.DataFrame, name: str, other_name: str) -> pd.DataFrame:
    """`table` with the columns of `other`, matched by word if both have words, else by position."""
    words = [
        next((c for c in t if column_key(c) in ("word", "words")), None) for t in (table, other)
    ]
    if None in words:
        if len(table) != len(other):
            raise InputError(
                f"{name} has {len(table):,} rows and {other_name} has {len(other):,}. Give both "
                "the same rows in the same order, or a 'word' column each."
            )
        return table.join(other.drop(columns=table.columns, errors="ignore").set_axis(table.index))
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
    if len(joined) < len(other):
        warn(
            f"{len(other) - len(joined):,} words of {Path(other_name).name} have no vector "
            "and are left out."
        )
    return joined
