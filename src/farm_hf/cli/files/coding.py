"""Turns a table with categories and empty cells into vectors, as the saved model will."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data.columns import spelling
from ...errors import InputError, quoted, warn
from ...io.columns import column_key, find_column
from ...io.numbers import is_number, with_decimal_points

# For each column, how `coded_table` reads it, and the share of rows that its categories `cover`.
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
        coding[name] = {"categories": common, "cover": float(counts[common].sum() / len(texts))}
    if named := [name for name, how in coding.items() if "categories" in how]:
        warn(f"The columns {quoted(named)} are read as categories.")
    if named := [name for name, how in coding.items() if how.get("has_gaps")]:
        warn(f"The columns {quoted(named)} have empty cells, which count as a value of their own.")
    return coding


def coded_vectors(table: pd.DataFrame, coding: Coding, source: str) -> np.ndarray:
    from ...models.modeling_farm_constrained import coded_table  # loads torch

    cells = {}
    for name, how in coding.items():
        texts = _texts(table[find_column(table, name, source)])
        cells[name] = texts if "categories" in how else _numbers(texts, name, source)
    return coded_table(cells, coding).numpy()


def unknown_cells(table: pd.DataFrame, coding: Coding, source: str) -> Counter[str]:
    """For each column, the number of cells that `coding` has no place for."""
    unknown: Counter[str] = Counter()
    for name, how in coding.items():
        texts = _texts(table[find_column(table, name, source)])
        if "categories" in how:
            unknown[name] = int((~texts.map(column_key).isin(how["categories"])).sum())
        elif not how["has_gaps"]:
            unknown[name] = int((texts == "").sum())
    return +unknown


def check_unknown(unknown: Counter[str], rows: int, coding: Coding, source: str) -> None:
    """Note the `unknown` cells, and refuse a column that is known half as often as in the fit."""
    for name, count in unknown.items():
        how = coding[name]
        if count >= _FEWEST_ROWS and 1 - count / rows < how.get("cover", 1) / 2:
            known = quoted(how["categories"]) if "categories" in how else "only numbers"
            raise InputError(
                f"{source}: in {count:,} of {rows:,} rows, the column {name!r} is empty or holds a "
                f"value that the model does not know. It knows {known}. Write the column as it "
                "was in the fit, or fit again on rows like these."
            )
    if unknown:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in unknown.items())
        warn(
            f"Of the {rows:,} rows of {Path(source).name}, some have a category or an empty cell "
            f"that the model does not know: {counts}. Such a category counts as a rare one, and "
            "an empty number as the median."
        )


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
