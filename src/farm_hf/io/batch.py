"""The Arrow batch that goes from a reader to a writer."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ..data.omissions import Omission

CHUNK_ROWS = 2048
# Cells of several types in one column, as JSON and Excel allow, travel as JSON text.
MIXED = pa.opaque(pa.string(), "json", "farm-hf")


@dataclass(frozen=True, slots=True)
class ShardRow:
    """A row's number in one of several files. It reads well after the word "row"."""

    number: int
    shard: str

    def __int__(self) -> int:
        return self.number

    def __str__(self) -> str:
        return f"{self.number} of {self.shard}"


@dataclass(frozen=True)
class Batch:
    """Some rows of a file, and what a writer needs to know of that file.

    Attributes:
        rows: Their numbers in the file.
        typed: Whether the file declares its types.
        bare: Whether it holds numbers without a header.
        vector: The columns that hold the vectors.
        shard: The file's name, if it is one of a folder that is read as one table.
        streamed_as: The suffix of a `.json` of lines or an `.arrow` stream, whose layout is kept.
        unread: The files or sheets with data that were passed over.
    """

    table: pa.Table
    rows: Sequence[int]
    typed: bool = False
    bare: bool = False
    vector: Sequence[str] = ()
    shard: str = ""
    streamed_as: str = ""
    unread: Sequence[Omission] = ()

    @cached_property
    def columns(self) -> list[str]:
        return [name or f"unnamed_{j}" for j, name in enumerate(self.table.column_names, 1)]

    def place(self, i: int) -> int | ShardRow:
        """Where the batch's row `i` is in the user's files."""
        return ShardRow(self.rows[i], self.shard) if self.shard else self.rows[i]

    def file_in(self, source: str) -> str:
        return str(Path(source, self.shard)) if self.shard else source

    def class_names(self) -> dict[str, list[str]]:
        """The names of the classes of each column that is a `ClassLabel`."""
        if b"huggingface" not in (self.table.schema.metadata or {}):
            return {}
        from datasets import Features

        features = Features.from_arrow_schema(self.table.schema)
        return {name: each.names for name, each in features.items() if getattr(each, "names", None)}

    def fields(self, wanted: Sequence[str]) -> dict[str, pa.Array]:
        """The `wanted` columns that are fields of an object, such as `metadata.gender`."""
        found = {}
        for name in wanted:
            root, *path = name.split(".")
            if name not in self.columns and root in self.columns:
                cells = values(self.table.column(self.columns.index(root)))
                for key in path:
                    cells = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
                found[name] = arrow(cells)
        return found

    def frame(self, wanted: Sequence[str] = ()) -> pd.DataFrame:
        fields = self.fields(wanted)
        series = map(_series, [*self.table.columns, *fields.values()])
        frame = pd.DataFrame(dict(enumerate(series)), copy=False)
        places = [self.place(i) for i in range(len(self.rows))]
        return frame.set_axis([*self.columns, *fields], axis=1).set_axis(places)


def _series(column: pa.ChunkedArray) -> pd.Series:
    """Convert a column. Arrow types keep integers with gaps; lists are faster as numpy rows."""
    if column.type == MIXED:
        return pd.Series(values(column), dtype=object)
    inner = getattr(column.type, "value_type", None)
    if inner is not None and not (pa.types.is_nested(inner) or pa.types.is_temporal(inner)):
        return column.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def blocks(rows: Iterator[tuple]) -> Iterator[tuple]:
    """The rows' numbers and their cells, a batch at a time."""
    while block := list(islice(rows, CHUNK_ROWS)):
        yield tuple(zip(*block, strict=True))


def arrow(cells: Sequence[Any]) -> pa.Array:
    """A column from which `values` gives the same cells back."""
    if len(kinds := set(map(type, cells)) - {type(None)}) < 2:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            array = pa.array(cells)
            if not kinds & {list, dict} or array.to_pylist() == list(cells):
                return array
    return pa.array([None if c is None else json.dumps(c, default=as_text) for c in cells], MIXED)


def values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    cells = column.to_pylist()
    return [cell and json.loads(cell) for cell in cells] if column.type == MIXED else cells


def as_json(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False, default=as_text)


def as_text(cell: Any) -> str:
    if isinstance(cell, bytes):
        text = cell.decode(errors="surrogateescape")
        return text if text.isprintable() else base64.b64encode(cell).decode()
    return as_json(cell) if isinstance(cell, (list, tuple, dict)) else str(cell)


def lists_of(x: Any) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
