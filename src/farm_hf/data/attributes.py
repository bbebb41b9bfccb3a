"""Raw columns to groups, memberships and kernels: the one place that validates them."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, quoted

MAX_GROUPS = 100
UNKNOWN = -1
_BINS = 4
_KNOTS = 5
_BANDWIDTH = 0.15
_LOOKS_UNKNOWN = {"na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "-", "-1", "-100"}

Continuous = bool | str | Sequence[str]


@dataclass(frozen=True, eq=False)
class Attribute:
    """A protected column. `codes`, (n,), index `groups`, with -1 for an unknown row.

    A continuous attribute also has `values` (NaN where unknown); its groups are its quartiles.
    """

    name: str
    groups: tuple[str, ...]
    codes: np.ndarray
    values: np.ndarray | None = None
    notices: tuple[str, ...] = ()

    @property
    def known(self) -> np.ndarray:
        return self.codes != UNKNOWN

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.known], minlength=len(self.groups))

    def take(self, rows: Any) -> "Attribute":
        values = None if self.values is None else self.values[rows]
        return Attribute(self.name, self.groups, self.codes[rows], values, self.notices)

    def keep_groups(self, keep: np.ndarray) -> "Attribute":
        """The same rows, with those of the other groups marked unknown."""
        recode = np.append(np.where(keep, np.cumsum(keep) - 1, UNKNOWN), UNKNOWN)
        groups = tuple(group for group, kept in zip(self.groups, keep, strict=True) if kept)
        return Attribute(self.name, groups, recode[self.codes], self.values, self.notices)

    def numbers(self) -> np.ndarray:
        """One float a row, NaN where unknown: the code or, if continuous, the percentile."""
        if self.values is None:
            return np.where(self.known, self.codes, np.nan)
        return percentiles(self.values, np.sort(self.values[self.known]))

    def memberships(self, numbers: np.ndarray | None = None) -> np.ndarray:
        """(rows, groups) for these or other rows' `numbers`; zeros where unknown.

        A quantity's soft groups are `kernel` at five evenly spaced percentiles.
        """
        numbers = self.numbers() if numbers is None else numbers
        if self.values is None:
            return (numbers[:, None] == np.arange(len(self.groups))).astype(np.float32)
        near = kernel(numbers, np.linspace(0, 1, _KNOTS))
        return np.nan_to_num(near / near.sum(1, keepdims=True)).astype(np.float32)

    def require_groups(self) -> None:
        present = [group for group, count in zip(self.groups, self.counts, strict=True) if count]
        if not present:
            raise InputError(f"No row has a value for {self.name!r}. Fill in at least some rows.")
        if len(present) == 1:
            raise InputError(
                f"{self.name!r} has one group only ({quoted(present)}), so there is nothing to "
                "compare: 1 class is too few. Pass rows from at least two groups."
            )


def percentiles(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Where each value stands among `ordered`, from 0 to 1, so that units and outliers vanish."""
    rank = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), np.nan, rank / max(1, 2 * len(ordered)))


def kernel(percentile: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How alike continuous values are, (n, m): a Gaussian kernel on percentiles."""
    return np.exp(-0.5 * ((percentile[:, None] - other) / _BANDWIDTH) ** 2)


def cells(column: Any, name: str) -> np.ndarray:
    """A column from any library as a one-dimensional array, a `ClassLabel` under its names."""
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
    """A cell as a group's name, or None if it is unknown. 1 and 1.0 agree; '01' and '1' do not."""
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
    """What spellings of one group share: case and the composition of accents do not count."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def read_categories(column: Any, name: str, advice: str = "", limit: int = MAX_GROUPS) -> Attribute:
    """Code a column of categories. Spellings that differ in case or padding are one group."""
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
        text = spelling(value)
        keys.append(text and group_key(text))
        if text:
            variants.setdefault(group_key(text), Counter())[
                value if isinstance(value, str) else text
            ] += count
    if len(variants) > limit:
        raise InputError(
            f"{name!r} has {len(variants):,} distinct values; the limit is {limit:,}. "
            f"Is it an id? Otherwise merge the rare values{advice}."
        )
    order = sorted(variants, key=_natural)
    position = {key: i for i, key in enumerate(order)}
    recode = np.array([position[key] if key else UNKNOWN for key in keys] + [UNKNOWN])
    groups = tuple(
        max(sorted(variants[key]), key=variants[key].__getitem__).strip() for key in order
    )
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


def read_numbers(column: Any, name: str) -> np.ndarray:
    """A column as float64, NaN where it is empty."""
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
            "Write decimals with a point, and leave unknown cells empty or name them with "
            "--unknown."
        )
    return numbers


def read_continuous(column: Any, name: str, count: int = _BINS) -> Attribute:
    values = read_numbers(column, name)
    known = ~np.isnan(values)
    codes = np.full(len(values), UNKNOWN)
    bins = np.minimum(percentiles(values[known], np.sort(values[known])) * count, count - 1)
    present, codes[known] = np.unique(bins.astype(int), return_inverse=True)
    parts = [values[codes == j] for j in range(len(present))]
    return Attribute(name, tuple(f"{p.min():g} to {p.max():g}" for p in parts), codes, values)


def read_attribute(column: Any, name: str, continuous: bool = False) -> Attribute:
    if continuous:
        return read_continuous(column, name)
    advice = ", or mark it as continuous if it is a quantity such as age"
    found = read_categories(column, name, advice)
    if len(found.groups) > 20 and all(_natural(group)[0] == 0 for group in found.groups):
        notice = f"{name!r} is read as {len(found.groups)} separate groups. Keep it so{advice}."
        return Attribute(name, found.groups, found.codes, notices=(*found.notices, notice))
    return found


def read_attributes(
    raw: Any, continuous: Continuous = False, name: str = "groups", whole: bool = True
) -> list[Attribute]:
    """Protected columns of one length. If these are the `whole` rows, each needs two groups."""
    if isinstance(raw, list) and raw and isinstance(raw[0], Attribute):
        attributes = raw
    else:
        columns = _columns(raw, name)
        require_aligned(columns)
        marked = [continuous] if isinstance(continuous, str) else continuous or []
        marked = list(columns) if marked is True else [str(column) for column in marked]
        if missing := set(marked) - set(columns):
            raise InputError(
                f"continuous names {quoted(missing)}, but the attributes are {quoted(columns)}."
            )
        attributes = [read_attribute(column, key, key in marked) for key, column in columns.items()]
    for attribute in attributes if whole else []:
        attribute.require_groups()
    return attributes


def intersection(attributes: Sequence[Attribute]) -> Attribute:
    """The combinations of groups that occur; unknown where any part is."""
    table = np.column_stack([attribute.codes for attribute in attributes])
    known = (table != UNKNOWN).all(1)
    codes = np.full(len(table), UNKNOWN)
    combinations, inverse = np.unique(table[known], axis=0, return_inverse=True)
    codes[known] = inverse.ravel()
    groups = tuple(
        _joined(attribute.groups[j] for attribute, j in zip(attributes, row, strict=True))
        for row in combinations
    )
    return Attribute(_joined(attribute.name for attribute in attributes), groups, codes)


def _joined(names: Iterable[str]) -> str:
    """A name that holds the sign itself is quoted, so that no two combinations read alike."""
    quote = partial(json.dumps, ensure_ascii=False)
    return " × ".join(quote(name) if set(name) & set('×"') else name for name in names)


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
    if isinstance(column, list) and column and isinstance(column[0], Attribute):
        return len(column[0].codes)
    if getattr(column, "shape", ()):
        return column.shape[0]
    return len(column) if hasattr(column, "__len__") and not isinstance(column, str) else None


def _columns(raw: Any, name: str) -> dict[str, Any]:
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
