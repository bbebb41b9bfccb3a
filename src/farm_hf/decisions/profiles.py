"""Profiles: all of a row's groups together, which one model predicts for any attributes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..data.attributes import UNKNOWN, Attribute
from ..data.columns import cells, group_key, read_numbers, require_aligned, spelling
from ..data.groups import combination_code, named_columns
from ..errors import InputError, quoted, warn
from .rows import LabelledRows

# Profiles that are rarer, or beyond this many, are predicted as one.
_FEWEST_ROWS, _MOST_PROFILES = 5, 128


@dataclass(frozen=True)
class Profiles:
    """The `common` profiles, as rows of attributes' codes, and perhaps one more for all others.

    `shares`, (profiles, groups), is the share of each profile's rows that are in each group.
    `attributes` name the groups; a continuous one keeps the highest value of each.
    """

    common: np.ndarray
    shares: np.ndarray
    attributes: Sequence[Attribute]

    @classmethod
    def of(cls, rows: LabelledRows) -> "Profiles":
        table = code_table(rows.attributes)
        known = (table != UNKNOWN).any(1)
        counts = pd.DataFrame(table[known]).value_counts(sort=False).sort_index()
        frequent = counts[counts >= _FEWEST_ROWS].nlargest(_MOST_PROFILES).sort_index()
        common = frequent.index.to_frame().to_numpy(int)
        places, members = _places(table, common), rows.members
        parts = [places == j for j in range(len(common))]
        rare = known & (places == UNKNOWN)
        if rare.sum() >= _FEWEST_ROWS or not parts:
            parts.append(rare)
        shares = np.array([members[part].mean(0) for part in parts])
        return cls(common, shares, [_without_rows(attribute) for attribute in rows.attributes])

    def __len__(self) -> int:
        return len(self.shares)

    def codes(self, table: np.ndarray) -> np.ndarray:
        """Each row's profile; -1 if nothing is known of its groups, or few rows were like it."""
        places = _places(table, self.common)
        if len(self) > len(self.common):
            places[(places == UNKNOWN) & (table != UNKNOWN).any(1)] = len(self.common)
        return places

    def read(self, raw: Any) -> np.ndarray:
        """The `code_table` of new rows, whose groups are matched by name."""
        names = [attribute.name for attribute in self.attributes]
        is_named = isinstance(raw, (pd.DataFrame, Mapping)) or hasattr(raw, "column_names")
        if is_named:
            named = named_columns(raw, "sensitive_features")
            require_aligned(named)
            is_named = len(named) > 1 or len(names) > 1
            columns = [named.get(name) for name in names] if is_named else list(named.values())
        elif len(names) == 1 and self.attributes[0].overlap:
            columns = [raw]  # lists of one length would pass for several columns
        else:
            columns = list(named_columns(raw, "sensitive_features").values())
        if len(columns) != len(names) or any(column is None for column in columns):
            found = quoted(named) if is_named else len(columns)
            raise InputError(
                f"The columns of sensitive_features are {found}, but the fit had {quoted(names)}. "
                "Pass the same ones, or none."
            )
        return np.column_stack(list(map(_recoded, self.attributes, columns)))


def code_table(attributes: Sequence[Attribute]) -> np.ndarray:
    return np.column_stack([attribute.codes for attribute in attributes])


def _places(table: np.ndarray, common: np.ndarray) -> np.ndarray:
    if not len(common):
        return np.full(len(table), UNKNOWN)
    return pd.MultiIndex.from_arrays(common.T).get_indexer(pd.MultiIndex.from_arrays(table.T))


def _without_rows(attribute: Attribute) -> Attribute:
    """The attribute without its rows, so that a fitted model holds no one's group."""
    if attribute.values is None:
        return attribute.take(np.arange(0))
    tops = pd.Series(attribute.values[attribute.known]).groupby(attribute.codes[attribute.known])
    return replace(attribute, codes=tops.max().index.to_numpy(), values=tops.max().to_numpy())


def _recoded(attribute: Attribute, column: Any) -> np.ndarray:
    if attribute.values is not None:
        numbers = read_numbers(column, attribute.name)
        codes = attribute.codes[np.searchsorted(attribute.values[:-1], numbers)]
        return np.where(np.isnan(numbers), UNKNOWN, codes)
    values = cells(column, attribute.name)
    if attribute.overlap:
        index, found = (
            np.arange(len(values)),
            [combination_code(attribute, cell) for cell in values],
        )
    else:
        index, values = pd.factorize(values, use_na_sentinel=False)
        places = {group_key(group): j for j, group in enumerate(attribute.groups)}
        found = [places.get(group_key(text)) if text else UNKNOWN for text in map(spelling, values)]
    if new := {str(cell): None for cell, code in zip(values, found, strict=True) if code is None}:
        warn(f"{attribute.name!r} had no {quoted(new)} in the fit, so it is read as unknown.")
    return np.array([UNKNOWN if code is None else code for code in found], dtype=int)[index]
