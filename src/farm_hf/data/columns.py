"""Reads a column from any library as an array of cells, names or numbers."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError

# A name between quotation marks, or before a full stop.
_DECORATED = re.compile(r"""["'“”„‘’«»](.+)["'“”‘’«»]|(.+)[.。]""")


def cells(column: Any, name: str) -> np.ndarray:
    """Convert a column from any library to an array. A `ClassLabel` gives its names."""
    names = getattr(getattr(column, "features", None), "names", None)
    if hasattr(column, "detach"):
        column = column.detach().cpu()
        column = (column.double() if column.is_floating_point() else column).numpy()
    if isinstance(column, pd.Series):
        column = column.to_numpy(dtype=None if isinstance(column.dtype, np.dtype) else object)
    elif hasattr(column, "__array__"):
        column = np.asarray(column)
    elif isinstance(column, Iterable) and not isinstance(column, str):
        items = [item.tolist() if hasattr(item, "tolist") else item for item in column]
        column = np.array(items, dtype=object)
    else:
        raise InputError(f"{name} is {column!r}. Pass the values themselves, one for each row.")
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if names is not None:
        return np.array([None if pd.isna(i) or i < 0 else names[int(i)] for i in column], object)
    return column


def spelling(value: Any) -> str | None:
    """Return a cell's text, or None if it is empty. 1 and 1.0 agree; '01' and '1' do not."""
    if isinstance(value, (list, dict, tuple, set, np.ndarray)):
        raise InputError(f"Found {str(value)[:60]} where one value is expected for each row.")
    if pd.isna(value):
        return None
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        value = int(value)
    return str(value).strip() or None


def group_key(text: str) -> str:
    """The form that all spellings of one group share.

    Letter case and width, the composition of accents, invisible characters, spacing,
    enclosing quotation marks and a final full stop do not count. A name without a letter or digit
    keeps its marks.
    """
    key = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    if not key.isprintable():
        key = "".join(char for char in key if unicodedata.category(char) != "Cf")
    key = " ".join(key.split())
    while (decorated := _DECORATED.fullmatch(key)) and any(map(str.isalnum, key)):
        key = (decorated[1] or decorated[2]).strip()
    return key


def read_numbers(column: Any, name: str) -> np.ndarray:
    """Read a column as float64, with NaN for an empty cell."""
    raw = cells(column, name)
    if raw.dtype.kind in "fiub":
        numbers, given = raw.astype(float), ~pd.isna(raw)
    else:
        texts = pd.Series([spelling(value) for value in raw], dtype=object)
        numbers, given = pd.to_numeric(texts, errors="coerce").to_numpy(float), texts.notna()
    bad = np.flatnonzero(np.asarray(given) & ~np.isfinite(numbers))
    if len(bad):
        raise InputError(
            f"{name!r} must hold numbers, but data row {bad[0] + 1} has {str(raw[bad[0]])!r}. "
            "Write decimals with a point and thousands without a separator, and leave unknown "
            "cells empty or name them with --unknown."
        )
    return numbers


def require_aligned(columns: Mapping[str, Any]) -> None:
    """Refuse columns whose rows cannot be matched by position."""
    given = {name: column for name, column in columns.items() if column is not None}
    lengths = {name: _length(column) for name, column in given.items()}
    if len(set(lengths.values()) - {None}) > 1:
        found = ", ".join(f"{name} has {n:,} rows" for name, n in lengths.items() if n is not None)
        raise InputError(f"Unequal lengths: {found}. Pass one value for each row.")
    indexed = [(n, c.index) for n, c in given.items() if isinstance(c, (pd.Series, pd.DataFrame))]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"{indexed[0][0]} and {name} have different pandas indexes, so their rows may not "
                "match. Align them, or pass .to_numpy() to match them by position."
            )


def _length(column: Any) -> int | None:
    if isinstance(column, Mapping):
        return _length(next(iter(column.values()), None))
    if isinstance(column, list) and column and hasattr(column[0], "codes"):
        return len(column[0].codes)
    if getattr(column, "shape", ()):
        return column.shape[0]
    return len(column) if hasattr(column, "__len__") and not isinstance(column, str) else None


def read_weights(given: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    """Read a weight of 0 or more for each row. Without any, all are 1."""
    if given is None:
        return np.ones(rows)
    if (shape := cells(given, name).shape) != (rows,):
        raise InputError(f"{name} has shape {shape}; pass one number for each of {rows:,} rows.")
    weights = read_numbers(given, name)
    if len(bad := np.flatnonzero(~(weights >= 0))):
        found = "empty" if np.isnan(weights[bad[0]]) else weights[bad[0]]
        raise InputError(f"{name} is {found} in data row {bad[0] + 1}; pass 0 or more.")
    if not weights.any():
        raise InputError(f"Every {name} is zero. Give some rows a weight above zero.")
    return weights


def as_shares(values: np.ndarray) -> np.ndarray | None:
    """Return the numbers if all lie from 0 to 1 and some between, as raters' shares do."""
    try:
        numbers = read_numbers(values.ravel(), "shares").reshape(values.shape)
    except InputError:
        return None
    known = numbers[~np.isnan(numbers)]
    within = ((known >= 0) & (known <= 1)).all()
    return numbers if within and (known % 1 > 0).any() else None


def cut_shares(column: Any, threshold: float | None) -> Any:
    """Turn raters' shares into 1 from `threshold` up, and 0 below. Other columns stay."""
    if threshold is None or column is None:
        return column
    if not (isinstance(threshold, Real) and 0 < float(threshold) <= 1):
        raise InputError(f"share_threshold is {threshold!r}; pass a share above 0, such as 0.5.")
    shares = as_shares(cells(column, "shares"))
    if shares is None:
        return column
    return np.where(np.isnan(shares), np.nan, shares >= threshold)
