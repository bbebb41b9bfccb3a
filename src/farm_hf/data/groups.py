"""Reads and validates protected columns."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, quoted
from .attributes import MAX_GROUPS, UNKNOWN, Attribute, Overlap, percentiles
from .columns import (
    as_shares,
    cells,
    cut_shares,
    group_key,
    read_numbers,
    require_aligned,
    spelling,
)
from .group_lists import SEPARATORS, find_separator, holds_lists, listed_groups

NO_GROUP = "(none)"
_BINS, _FINE_BINS = 4, 20
_LOOKS_UNKNOWN = {"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "-1", "-100"}

Continuous = bool | str | Sequence[str]


def read_categories(column: Any, name: str, advice: str = "", limit: int = MAX_GROUPS) -> Attribute:
    """Code a column of categories. Spellings with one `group_key` are one group."""
    values = cells(column, name)
    if values.ndim != 1:
        raise InputError(f"{name!r} has shape {values.shape}; pass one value for each row.")
    try:
        index, distinct = pd.factorize(values)
    except TypeError:
        raise InputError(f"{name!r} holds lists or objects; pass one value for each row.") from None
    variants: dict[str, Counter[str]] = {}
    keys = []
    for value, count in zip(distinct, np.bincount(index[index >= 0]), strict=True):
        text = spelling(value) or ""
        keys.append(key := group_key(text))
        if key:
            variants.setdefault(key, Counter())[value if isinstance(value, str) else text] += count
    if len(variants) > limit:
        raise InputError(
            f"{name!r} has {len(variants):,} distinct values; the limit is {limit:,}. "
            f"Is it an id? Otherwise merge the rare values{advice}."
        )
    order = sorted(variants, key=_natural)
    position = {key: i for i, key in enumerate(order)}
    recode = np.array([position[key] if key else UNKNOWN for key in keys] + [UNKNOWN])
    groups = tuple(_usual_spelling(variants[key]) for key in order)
    notices = [
        f"In {name!r}, {quoted(variants[key])} are read as one value, {group!r}."
        for key, group in zip(order, groups, strict=True)
        if len(variants[key]) > 1
    ] + [
        f"In {name!r}, {groups[position[key]]!r} ({variants[key].total():,} rows) is read as a "
        "value of its own. If it means unknown, leave those cells empty or name it with --unknown."
        for key in order
        if key in _LOOKS_UNKNOWN and (key != "-1" or len(order) > 2)
    ]
    return Attribute(name, groups, recode[index], notices=tuple(notices))


def _usual_spelling(counts: Counter[str]) -> str:
    """The commonest spelling, and the shortest of those that tie."""
    return min(counts, key=lambda text: (-counts[text], len(text.strip()), text)).strip()


def read_continuous(column: Any, name: str, count: int = _BINS) -> Attribute:
    values = read_numbers(column, name)
    known = ~np.isnan(values)
    codes = np.full(len(values), UNKNOWN)
    bins = np.minimum(percentiles(values[known], np.sort(values[known])) * count, count - 1)
    present, codes[known] = np.unique(bins.astype(int), return_inverse=True)
    parts = [values[codes == j] for j in range(len(present))]
    return Attribute(name, tuple(f"{p.min():g} to {p.max():g}" for p in parts), codes, values)


def finer_groups(attribute: Attribute) -> Attribute | None:
    """The smaller groups that an attribute's own groups average over, if there are any.

    For a quantity they are its twentieths, the first and last of which are its tails. For groups
    that overlap they are the commonest combinations.
    """
    if attribute.values is not None:
        finer = read_continuous(attribute.values, f"{attribute.name} (twentieths)", _FINE_BINS)
        return replace(finer, values=None) if len(finer.groups) > len(attribute.groups) else None
    if attribute.overlap is None or attribute.overlap.table.sum(1).max() < 2:
        return None
    rank = np.argsort(np.argsort(-attribute.counts, kind="stable"))
    common = attribute.keep_groups((attribute.counts > 0) & (rank < MAX_GROUPS))
    return replace(common, name=f"{attribute.name} (combinations)", notices=())


def read_attribute(column: Any, name: str, continuous: bool = False) -> Attribute:
    if continuous:
        return read_continuous(column, name)
    values = cells(column, name)
    if holds_lists(values):
        return read_overlapping(values, name, None)
    if separator := find_separator(values):
        return read_overlapping(values, name, separator)
    advice = ", or mark it as continuous if it is a quantity such as age"
    _refuse_shares(values, name)
    found = read_categories(values, name, advice)
    notices = list(found.notices)
    if len(found.groups) > 20 and all(_natural(group)[0] == 0 for group in found.groups):
        notices.append(
            f"{name!r} is read as {len(found.groups)} separate groups. Keep it so{advice}."
        )
    if delimited := [group for group in found.groups if set(group) & set(";|")]:
        notices.append(
            f"In {name!r}, {quoted(delimited[:1])} is read as one group. If it names several, "
            "pass --group-separator, or in Python give each row a list."
        )
    return replace(found, notices=tuple(notices))


def read_overlapping(values: np.ndarray, name: str, separator: str | None) -> Attribute:
    """Code a column whose cells list any number of groups. Rows without any form a group."""
    lists = [listed_groups(cell, separator) for cell in values]
    lists = [None if each is None else _names(each) for each in lists]
    flat = [group for each in lists for group in each or ()]
    singles = read_categories(flat, name)
    in_turn = iter(singles.codes.tolist())
    sets = [tuple(sorted({next(in_turn) for _ in each or ()})) for each in lists]
    combinations = sorted({each for each in sets if each}, key=lambda each: (len(each), each))
    place = {each: j for j, each in enumerate(combinations)}
    codes = np.array([place.get(each, UNKNOWN) for each in sets])
    table = np.zeros((len(combinations), len(singles.groups)), dtype=bool)
    for row, each in zip(table, combinations, strict=True):
        row[list(each)] = True
    notices = singles.notices
    if separator in SEPARATORS:
        notices += (
            f"In {name!r}, {separator!r} separates a row's groups, and an empty cell means none.",
        )
    names = tuple(" + ".join(singles.groups[j] for j in each) for each in combinations)
    return Attribute(name, names, codes, None, notices, Overlap(singles.groups, table, separator))


def combination_code(attribute: Attribute, cell: Any) -> int | None:
    """Code a new row's cell: -1 if it is unknown, and None if its combination is new."""
    assert attribute.overlap is not None
    listed = listed_groups(cell, attribute.overlap.separator)
    if listed is None:
        return UNKNOWN
    keys = set(map(group_key, _names(listed)))
    inside = np.array([group_key(group) in keys for group in attribute.overlap.groups])
    matches = np.flatnonzero((attribute.overlap.table == inside).all(1))
    return int(matches[0]) if len(matches) and inside.sum() == len(keys) else None


def _names(listed: list[Any]) -> list[str]:
    return [name for name in map(spelling, listed) if name and group_key(name)] or [NO_GROUP]


def _refuse_shares(values: np.ndarray, name: str) -> None:
    distinct = pd.unique(values[~pd.isna(values)].astype(str))
    if len(distinct) > 2 and (shares := as_shares(distinct)) is not None:
        example = shares[shares % 1 > 0][0]
        raise InputError(
            f"{name!r} holds numbers from 0 to 1, such as {example:g}. Are they shares of raters? "
            "Then cut them with --share-threshold 0.5 (share_threshold= in audit). If they are "
            "a quantity, mark the column as continuous; if they are groups, give them names."
        )


def read_attributes(
    raw: Any,
    continuous: Continuous = False,
    name: str = "groups",
    whole: bool = True,
    share_threshold: float | None = None,
) -> list[Attribute]:
    """Read protected columns. If they are the `whole` data, each needs two groups."""
    if isinstance(raw, list) and raw and isinstance(raw[0], Attribute):
        attributes = raw
    else:
        columns = named_columns(raw, name)
        require_aligned(columns)
        marked = [continuous] if isinstance(continuous, str) else continuous or []
        marked = list(columns) if marked is True else [str(column) for column in marked]
        if missing := set(marked) - set(columns):
            raise InputError(
                f"continuous names {quoted(missing)}, but the attributes are {quoted(columns)}."
            )
        attributes = [
            read_continuous(column, key)
            if key in marked
            else read_attribute(cut_shares(column, share_threshold), key)
            for key, column in columns.items()
        ]
    for attribute in attributes if whole else []:
        attribute.require_groups()
    return attributes


def named_columns(raw: Any, name: str) -> dict[str, Any]:
    if isinstance(raw, (pd.DataFrame, Mapping)):
        columns = {str(key): column for key, column in raw.items()}
    elif hasattr(raw, "column_names"):
        columns = {key: raw[key] for key in raw.column_names}
    elif (values := cells(raw, name)).ndim == 2:
        columns = {f"{name}_{j}": column for j, column in enumerate(values.T)}
    else:
        given = raw.name if isinstance(raw, pd.Series) else getattr(raw, "column_name", None)
        columns = {name if given is None else str(given): values}
    if not columns:
        raise InputError(f"{name} has no columns. Pass at least one protected attribute.")
    return columns


def _natural(text: str) -> tuple[int, float, str]:
    """A sort key that puts numbers first, by size."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return (0, number, text) if math.isfinite(number) else (1, 0.0, text)
