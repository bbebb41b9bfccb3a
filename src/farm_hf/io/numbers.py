"""Turns cells into numbers, and those of vector columns into a matrix."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from .batch import Batch, arrow, lists_of, values
from .columns import describe, find_column

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# What printing puts around the numbers: np.float32(…), array(…, dtype=…), tensor(…, device=…).
_WRAPPING = r"[A-Za-z_][\w.]*\(|,\s*\w+=[^)]*|\)"


def is_number(value: Any) -> bool:
    with suppress(TypeError, ValueError):
        return float(value) is not None
    return False


def read_vectors(frame: pd.DataFrame, columns: list[str], source: str) -> np.ndarray:
    chosen = frame.loc[:, frame.columns.isin(columns)]
    cells = [_objects(c) if c.dtype == object else pa.array(c) for _, c in chosen.items()]
    table = pa.table(cells, names=list(chosen.columns))
    return vectors_of(Batch(table, frame.index), columns, source)


def _objects(column: pd.Series) -> pa.Array:
    """Convert a column of objects, whose arrays may have another type in each shard."""
    if len({getattr(cell, "dtype", None) for cell in column} - {None}) > 1:
        return arrow([cell.tolist() if hasattr(cell, "dtype") else cell for cell in column])
    return arrow(list(column))


def vectors_of(batch: Batch, columns: Sequence[str], source: str) -> np.ndarray:
    """The vectors as a finite matrix: float32, unless the file declares or needs float64."""

    def refuse(row: int, j: int, fault: str, fix: str = "Repair or remove that row") -> NoReturn:
        """Name the fault of the value `j` in the vector of this row."""
        where = f"the vector in {describe(columns)!r}"
        if len(columns) > 1:
            where = f"the column {columns[j]!r} of {where}"
            fix += ", or leave that column out of --vector"
        raise InputError(f"{source}, row {batch.place(row)}: {where} {fault}. {fix}.")

    named, count = dict(zip(batch.columns, batch.table.columns, strict=True)), len(batch.rows)
    if len(named) < len(batch.columns) or not named.keys() >= {*columns}:
        columns = [find_column(batch, name, batch.file_in(source)) for name in columns]
    parts = [named[name] for name in columns]
    if not count:  # an empty shard, which is written like one that had rows
        return np.empty((0, parts[0].type.list_size), np.float32)
    if len(parts) > 1:
        if len(kinds := {part.type for part in parts}) > 1:
            numeric = all(map(_is_numeric, kinds))
            parts = [part.cast("f8", safe=False) if numeric else _texts(part) for part in parts]
        flat = pa.chunked_array([chunk for part in parts for chunk in part.chunks])
    else:
        lists = _lists(parts[0])
        widths = pc.list_value_length(lists).fill_null(0).to_numpy()
        for row in np.flatnonzero((widths != widths[0]) | (widths == 0)):
            above = f", and those above it {widths[0]}" if row else ""
            refuse(int(row), 0, f"has {widths[row]} values{above}")
        flat = pc.list_flatten(lists)

    def refuse_value(i: int, *fault: str) -> NoReturn:
        """Refuse the value `i` of `flat`, which runs down each column or along each list."""
        row, j = (i % count, i // count) if len(parts) > 1 else divmod(i, int(widths[0]))
        refuse(row, j, *fault)

    declared = flat.type == pa.float64() and batch.typed
    if _is_numeric(flat.type):
        x = (flat.cast("f4") if flat.type == pa.bool_() else flat).to_numpy()
    else:
        x = _parsed(_texts(flat), refuse_value)
    x = x.reshape(-1, count).T if len(parts) > 1 else x.reshape(count, -1)
    if not np.isfinite(x).all():
        row, j = np.argwhere(~np.isfinite(x))[0].tolist()
        refuse(row, j, "is empty, or holds a NaN or an infinity")
    wide = declared or not (x.dtype.char in "ef" or (_is_float32(x[0]) and _is_float32(x)))
    return np.ascontiguousarray(x, np.float64 if wide else np.float32)


def parsed_vectors(cells: Sequence[list], rows: Sequence[int], source: str) -> pa.Array:
    batch = Batch(pa.table({"vector": list(cells)}), rows)
    return lists_of(vectors_of(batch, ["vector"], source))


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_()


def _is_float32(x: np.ndarray) -> bool:
    """Whether each value is a float32, or the shortest way to print one."""
    other = x[x != pc.cast(x.ravel(), pa.float32(), safe=False).to_numpy().reshape(x.shape)]
    return np.array_equal(shortest(pc.cast(other, pa.float32(), safe=False)), other)


def shortest(floats: Any) -> Any:
    """float32 values as the float64 values with the fewest digits that give them back."""
    return floats.cast(pa.string()).cast(pa.float64())


def _texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type not in (pa.string(), pa.large_string()):
        cells = ["" if v is None else str(+v if isinstance(v, bool) else v) for v in values(column)]
        column = pa.chunked_array([cells], pa.string())
    return column.cast(pa.large_string())


def _lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(column.type, pa.FixedShapeTensorType):
        return pa.chunked_array([chunk.storage for chunk in column.chunks])
    if hasattr(column.type, "value_field"):
        return column
    texts = pc.utf8_trim(pc.replace_substring_regex(_texts(column), _WRAPPING, ""), "[]({} \t\r\n")
    # Where spaces or semicolons part the numbers, a comma between digits marks decimals.
    parted = pc.match_substring_regex(texts, r"\d(;\s*|\s+)[-+]?\d")
    spaced = pc.if_else(parted, texts, pc.replace_substring(texts, ",", " "))
    spaced = pc.replace_substring_regex(spaced, r";|,\s", " ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))


def _parsed(cells: pa.ChunkedArray, refuse: Callable[..., NoReturn]) -> np.ndarray:
    """The numbers, with decimal commas read as points where they can be nothing else."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy()
    texts = pc.utf8_trim_whitespace(cells).fill_null("").to_pylist()
    plain = [_with_point(text) or "nan" for text in texts]
    for i in (i for i, text in enumerate(plain) if not is_number(text)):
        if plain[i] in ("...", "…"):
            refuse(i, "was cut short with '...' when it was saved", "Write every value")
        refuse(i, f"holds {texts[i][:40]!r}, not a number")
    commas = [i for i, text in enumerate(texts) if "," in text]
    if commas and not _commas_mark_decimals(texts):
        fault = f"holds {texts[commas[0]]!r}, whose comma could mark decimals or thousands"
        refuse(commas[0], fault, "Write the numbers with a decimal point only")
    return np.array(plain, float)


def with_decimal_points(column: pd.Series) -> pd.Series:
    """Numbers with decimal commas or a typeset minus, as Python writes them.

    Any other column stays as it is, and so does one whose commas may stand between thousands.
    """
    texts = [cell.strip() for cell in column if isinstance(cell, str) and cell.strip()]
    is_ambiguous = any("," in text for text in texts) and not _commas_mark_decimals(texts)
    if is_ambiguous or not all(is_number(_with_point(text)) for text in texts):
        return column
    cells = [_with_point(cell) if isinstance(cell, str) else cell for cell in column]
    return pd.Series(cells, column.index, object)


def _with_point(text: str) -> str:
    return text.replace(",", ".").replace("−", "-")


def _commas_mark_decimals(texts: Sequence[str]) -> bool:
    """Whether no number has a point, and some comma cannot stand between thousands."""
    has_point = any("." in text for text in texts)
    return not has_point and any("," in text and not _THOUSANDS.fullmatch(text) for text in texts)
