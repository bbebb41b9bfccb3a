"""A protected column as groups, memberships and kernels."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np

from ..errors import InputError, quoted

MAX_GROUPS = 100
UNKNOWN = -1
_KNOTS = 5
_BANDWIDTH = 0.15


@dataclass(frozen=True, eq=False)
class Overlap:
    """The single `groups` of an attribute in which a row may be in several groups.

    `table`, (combinations, groups), says which of them each combination holds. `separator` is the
    sign between them in the user's text.
    """

    groups: tuple[str, ...]
    table: np.ndarray
    separator: str | None = None


@dataclass(frozen=True, eq=False)
class Attribute:
    """A protected column. `codes`, (n,), index `groups`, with -1 for an unknown row.

    A continuous attribute also has `values` (NaN where unknown); its groups are its quartiles.
    If a row may be in several groups, `groups` are the combinations that occur, and `overlap` has
    the single ones.
    """

    name: str
    groups: tuple[str, ...]
    codes: np.ndarray
    values: np.ndarray | None = None
    notices: tuple[str, ...] = ()
    overlap: Overlap | None = None

    @property
    def known(self) -> np.ndarray:
        return self.codes != UNKNOWN

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.known], minlength=len(self.groups))

    def take(self, rows: Any) -> "Attribute":
        values = None if self.values is None else self.values[rows]
        return replace(self, codes=self.codes[rows], values=values)

    @property
    def is_soft(self) -> bool:
        """Whether `memberships` can share a row among groups, so that its code is not enough."""
        return self.values is not None or self.overlap is not None

    @property
    def single_groups(self) -> tuple[str, ...]:
        return self.overlap.groups if self.overlap else self.groups

    def members(self) -> np.ndarray:
        """Return (rows, single groups) booleans that say which rows are in which group."""
        if self.overlap is None:
            return self.codes[:, None] == np.arange(len(self.groups))
        return self.overlap.table[self.codes] & self.known[:, None]

    def partitions(self) -> list["Attribute"]:
        """Return attributes without overlap: this one, or one of yes and no for each group."""
        if self.overlap is None:
            return [self]
        found = []
        for group, inside in zip(self.single_groups, self.members().T, strict=True):
            if 0 < inside.sum() < self.known.sum():
                codes = np.where(self.known, inside, UNKNOWN)
                found.append(Attribute(f"{self.name}: {group}", (f"not {group}", group), codes))
        return found

    def keep_groups(self, keep: np.ndarray) -> "Attribute":
        """Keep the groups of the mask `keep`, and mark the other groups' rows as unknown."""
        recode = np.append(np.where(keep, np.cumsum(keep) - 1, UNKNOWN), UNKNOWN)
        groups = tuple(group for group, kept in zip(self.groups, keep, strict=True) if kept)
        return Attribute(self.name, groups, recode[self.codes], self.values, self.notices)

    def numbers(self) -> np.ndarray:
        """Return each row's code, or percentile if continuous, as a float; NaN if unknown."""
        if self.values is None:
            return np.where(self.known, self.codes, np.nan)
        return percentiles(self.values, np.sort(self.values[self.known]))

    def memberships(self, numbers: np.ndarray | None = None) -> np.ndarray:
        """Return (rows, groups) weights for these or other rows' `numbers`; 0 if unknown.

        A quantity's soft groups are `kernel` at five evenly spaced percentiles. A row of several
        groups is shared equally among them.
        """
        numbers = self.numbers() if numbers is None else numbers
        if self.overlap is not None:
            inside = self.overlap.table[np.nan_to_num(numbers).astype(int)]
            shared = inside / inside.sum(1, keepdims=True)
            return (shared * ~np.isnan(numbers)[:, None]).astype(np.float32)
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
    """Rank each value among `ordered`, from 0 to 1, so that units and outliers vanish."""
    rank = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), np.nan, rank / max(1, 2 * len(ordered)))


def kernel(percentile: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A Gaussian kernel, (n, m), on the percentiles of continuous values."""
    return np.exp(-0.5 * ((percentile[:, None] - other) / _BANDWIDTH) ** 2)


def intersection(attributes: Sequence[Attribute]) -> Attribute:
    """Cross attributes into the combinations that occur. A row is unknown if any part is."""
    table = np.column_stack([attribute.codes for attribute in attributes])
    known = (table != UNKNOWN).all(1)
    codes = np.full(len(table), UNKNOWN)
    combinations, inverse = np.unique(table[known], axis=0, return_inverse=True)
    codes[known] = inverse.ravel()
    groups = tuple(
        _joined(attribute.groups[j] for attribute, j in zip(attributes, row, strict=True))
        for row in combinations
    )
    name = _joined(attribute.name for attribute in attributes)
    if not any(attribute.overlap for attribute in attributes):
        return Attribute(name, groups, codes)
    return Attribute(name, groups, codes, overlap=_crossed_overlap(attributes, combinations))


def _crossed_overlap(attributes: Sequence[Attribute], combinations: np.ndarray) -> Overlap:
    """Cross the single groups: a row is in every pairing of its groups from each attribute."""

    def singles(attribute: Attribute, code: int) -> Iterable[int]:
        return np.flatnonzero(attribute.overlap.table[code]) if attribute.overlap else [code]

    pairings = [list(product(*map(singles, attributes, row))) for row in combinations]
    places = {pairing: j for j, pairing in enumerate(sorted(set(chain(*pairings))))}
    table = np.zeros((len(combinations), len(places)), dtype=bool)
    for row, own in zip(table, pairings, strict=True):
        row[[places[pairing] for pairing in own]] = True
    names = (
        _joined(a.single_groups[j] for a, j in zip(attributes, pairing, strict=True))
        for pairing in places
    )
    return Overlap(tuple(names), table)


def _joined(names: Iterable[str]) -> str:
    """Join names with ×. One that holds the sign is quoted, so that no two read alike."""
    quote = partial(json.dumps, ensure_ascii=False)
    return " × ".join(quote(name) if set(name) & set('×"') else name for name in names)
