"""Finds the columns in which a row may name several groups: as a list, or as delimited text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .columns import group_key

_LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)
_QUOTED = r"""'([^']*)'|"([^"]*)\""""
# As pandas, numpy or JSON writes a list of names into one cell of a file.
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s*,?\s*)*\]")
SEPARATORS = (";", "|", ",")


def is_list(cell: Any) -> bool:
    return isinstance(cell, _LIST_TYPES)


def holds_lists(values: np.ndarray) -> bool:
    return values.ndim == 2 or (values.dtype == object and any(map(is_list, values)))


def find_separator(values: np.ndarray) -> str | None:
    """The sign between the groups of a column of text, if it has one.

    A name such as "White, not Hispanic" is one group. So a sign counts as a separator only if
    most of the parts that it would give also fill a cell by themselves.
    """
    if values.dtype.kind not in "OUT":
        return None
    texts = pd.Series([cell for cell in values if isinstance(cell, str)], dtype=object)
    counts = texts.value_counts()
    written = [text.strip() for text in counts.index if text.strip()]
    if written and all(map(_WRITTEN_LIST.fullmatch, written)):
        return "["
    whole_cells = set(map(group_key, written))
    for separator in SEPARATORS:
        parts = standing_alone = 0
        for text, rows in counts.items():
            if len(names := _split(text, separator)) > 1:
                parts += rows * len(names)
                standing_alone += rows * sum(group_key(name) in whole_cells for name in names)
        if 2 * standing_alone > parts:
            return separator
    return None


def listed_groups(cell: Any, separator: str | None) -> list[Any] | None:
    """The groups that one cell names, or None if they are unknown.

    Delimited text has no way to write an empty list but an empty cell, so there it means no group.
    """
    if is_list(cell):
        return list(cell)
    if pd.isna(cell) or not str(cell).strip():
        return None if separator in (None, "[") else []
    if separator == "[":
        return [single or double for single, double in re.findall(_QUOTED, cell)]
    return _split(cell, separator) if separator and isinstance(cell, str) else [cell]


def _split(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator) if part.strip()]
