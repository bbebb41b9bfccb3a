"""Turns a table with categories and empty cells into vectors, as the saved model will."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import spelling
from ...errors import InputError, quoted, warn
from ...io.columns import column_key, find_column
from ...io.numbers import is_number, with_decimal_points
from ...models.modeling_farm_constrained import coded_table

# For each column, how `coded_table` reads it.
Coding = dict[str, dict[str, Any]]
# A rarer category is left out, so that the saved model names nothing that few people have.
_FEWEST_ROWS, _MOST_CATEGORIES = 10, 200


def learn_coding(table: pd.DataFrame, columns: Sequence[str], source: str) -> Coding:
    """A column holds numbers if most of its filled cells do, and otherwise categories."""
    coding: Coding = {}
    for name in columns:
        texts = _texts(table[name])
        if texts[texts != ""].map(lambda text: is_number(text.replace(",", "."))).mean() > 0.5:
            numbers = _numbers(texts, name, source)
            coding[name] = {"centre": float(numbers.median()), "has_gaps": bool(numbers.hasnans)}
            continue
        counts = texts.map(column_key).value_counts()
        common = sorted(counts[counts >= _FEWEST_ROWS].index[:_MOST_CATEGORIES])
        if not any(common):
            raise InputError(
                f"No value of the column {name!r} is in {_FEWEST_ROWS} rows of {source}. If it is "
                "an id or a free text, leave it out of --vector."
            )
        coding[name] = {"categories": common}
    if named := [name for name, how in coding.items() if "categories" in how]:
        warn(f"The columns {quoted(named)} are read as categories.")
    if named := [name for name, how in coding.items() if how.get("has_gaps")]:
        warn(f"The columns {quoted(named)} have empty cells, which count as a value of their own.")
    return coding


def coded_vectors(table: pd.DataFrame, coding: Coding, source: str) -> np.ndarray:
    cells = {}
    for name, how in coding.items():
        texts = _texts(table[find_column(table, name, source)])
        cells[name] = texts if "categories" in how else _numbers(texts, name, source)
    return coded_table(cells, coding).numpy()


def _texts(column: pd.Series) -> pd.Series:
    return pd.Series([spelling(cell) or "" for cell in column], column.index, object)


def _numbers(texts: pd.Series, name: str, source: str) -> pd.Series:
    numbers = pd.to_numeric(with_decimal_points(texts), errors="coerce")
    for row, text in texts[(texts != "") & ~np.isfinite(numbers)].items():
        raise InputError(
            f"{source}, row {row}: the column {name!r} holds {text[:40]!r}, not a number. Write a "
            "finite number with a decimal point, or empty the cell."
        )
    return numbers
