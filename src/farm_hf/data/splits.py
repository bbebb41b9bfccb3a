"""Seeded splits that keep each group's share, and keep related rows on one side."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .attributes import Attribute
from .columns import cells
from .groups import read_categories

# If equal rows differ in their group this often, then equal values do not mean one source.
_DISAGREEING_SHARE = 0.25
# A row is no copy if this many others could be expected to equal it by chance.
_COINCIDENCE = 1e-6
_RARE_COMBINATION = 3
# Vectors with more distinct values than this are not taken for codes.
MOST_VALUES = 1_024


@dataclass(frozen=True)
class Split:
    """The row numbers of three parts, which share no cluster.

    Trial fits learn from `fit` and are compared on `validation`. The final fit learns from both,
    and every reported figure comes from `test`.
    """

    fit: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def learning(self) -> np.ndarray:
        return np.union1d(self.fit, self.validation)

    def only(self, usable: np.ndarray) -> "Split":
        """Keep only the rows of the mask `usable`."""
        return Split(*(rows[usable[rows]] for rows in (self.fit, self.validation, self.test)))


def split_rows(
    stratum: np.ndarray,
    clusters: np.ndarray,
    seed: int,
    test: float | np.ndarray,
    validation: float = 0.0,
    validation_stratum: np.ndarray | None = None,
) -> Split:
    """Split rows into fitting, validation and test rows.

    `test` is a share of the rows or a mask over them, and `validation` a share of the others.
    A row of the mask that shares its cluster with a row outside it is in no part.
    """
    rng = np.random.default_rng(seed)
    marked = test if isinstance(test, np.ndarray) else hold_out(stratum, test, rng, clusters)
    learning = np.flatnonzero(~marked)
    tested = np.flatnonzero(marked & ~np.isin(clusters, clusters[learning]))
    stratum = stratum if validation_stratum is None else validation_stratum
    validating = hold_out(stratum[learning], validation, rng, clusters[learning])
    return Split(learning[~validating], learning[validating], tested)


def strata(attributes: Sequence[Attribute], rows: int = 0) -> np.ndarray:
    table = np.column_stack([attribute.codes for attribute in attributes] or [np.zeros(rows)])
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def strata_to_split(attributes: Sequence[Attribute], rows: int = 0) -> np.ndarray:
    """Return the strata for a split, in which rare combinations go by the first attribute alone.

    With many attributes most combinations have one row, and none of those would be held out.
    """
    combination = strata(attributes, rows)
    if len(attributes) < 2:
        return combination
    is_rare = np.bincount(combination)[combination] < _RARE_COMBINATION
    return np.where(is_rare, len(combination) + strata(attributes[:1]), combination)


def value_codes(x: np.ndarray) -> np.ndarray:
    """Number the distinct rows from 0. Rows share a number if every bit is equal."""
    digests = np.array([hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in x], "O")
    return pd.factorize(digests)[0]


def few_values(x: np.ndarray) -> np.ndarray | None:
    """Return the `value_codes`, or None if there are more than `MOST_VALUES`."""
    if value_codes(x[: 2 * MOST_VALUES]).max() >= MOST_VALUES:  # which settles it for most vectors
        return None
    values = value_codes(x)
    return values if values.max() < MOST_VALUES else None


def are_shared(values: np.ndarray, clusters: np.ndarray) -> bool:
    """Whether a value is found in two clusters on average, as codes are and copies are not."""
    return len(np.unique(np.column_stack([values, clusters]), axis=0)) >= 2 * (values.max() + 1)


def repeated_vectors(x: np.ndarray) -> np.ndarray:
    """Give equal vectors one cluster number.

    A value held by over 5% of the rows is a category, such as a collapsed or one-hot
    representation, and not a repeated record. Its rows stay apart, or no probe could learn it.
    """
    clusters = value_codes(x)
    common = np.bincount(clusters)[clusters] > 0.05 * len(x)
    return np.where(common, len(x) + np.arange(len(x)), clusters)


def copies(x: np.ndarray, attributes: Sequence[Attribute]) -> np.ndarray:
    """Give the copies of one input one cluster number.

    Two people can have equal rows in a table of a few counts and categories, and they are no
    copies. So equal rows count only if chance cannot explain them, and if their groups agree.
    """
    apart = np.arange(len(x))
    _, first, index, counts = np.unique(repeated_vectors(x), True, True, True)
    repeated = np.flatnonzero(counts > 1)
    if not len(repeated):
        return apart
    groups = strata(attributes, len(x))
    disagreeing = np.unique(index[groups != groups[first][index]])
    if len(disagreeing) > _DISAGREEING_SHARE * len(repeated):
        return apart
    by_chance = repeated[_equal_by_chance(x[first], repeated)]
    return np.where(np.isin(index, by_chance), apart, first[index])


def _equal_by_chance(distinct: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether another row could well equal each of `rows`, were the columns independent."""
    expected = np.full(len(rows), float(len(distinct)))
    for column in distinct.T:
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= (counts[value[rows]] - 1) / max(1, len(distinct) - 1)
        if expected.max() < _COINCIDENCE:
            break
    return expected >= _COINCIDENCE


def linked(*keys: np.ndarray) -> np.ndarray:
    """Cluster the rows that share any of the integer keys, directly or through other rows."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n = len(keys[0])
    firsts = []
    for key in keys:
        _, first, index = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[index])
    edges = np.tile(np.arange(n), len(keys)), np.concatenate(firsts)
    return connected_components(coo_array((np.ones(n * len(keys)), edges), (n, n)), False)[1]


def hold_out(
    stratum: np.ndarray, share: float, rng: np.random.Generator, clusters: np.ndarray | None = None
) -> np.ndarray:
    """Mark about `share` of each stratum's rows, without dividing a cluster.

    A stratum of two clusters or more has some on each side. A single cluster is not held out.
    """
    if not share:
        return np.zeros(len(stratum), dtype=bool)
    clusters = np.arange(len(stratum)) if clusters is None else clusters
    _, first, index, sizes = np.unique(clusters, True, True, True)
    held = np.zeros(len(sizes), dtype=bool)
    for value in np.unique(stratum[first]):
        members = rng.permutation(np.flatnonzero(stratum[first] == value))
        middles = np.cumsum(sizes[members]) - sizes[members] / 2
        count = int(np.searchsorted(middles, share * sizes[members].sum()))
        held[members[: min(max(count, 1), len(members) - 1)]] = True
    return held[index]


def at_most(
    rows: np.ndarray, groups: np.ndarray, limit: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample at most `limit` of `rows`, shuffled. Large groups are thinned first."""
    rows = rng.permutation(rows)
    if len(rows) <= limit:
        return rows
    place = pd.Series(groups[rows]).groupby(groups[rows]).cumcount().to_numpy()
    return rows[np.sort(np.argsort(place, kind="stable")[:limit])]


def cluster_codes(split_by: Any) -> np.ndarray:
    """Give each author's rows one cluster number. A row without an author stands alone."""
    values = cells(split_by, "split_by")
    if values.ndim == 1 and values.dtype.kind in "iu":
        return np.unique(values, return_inverse=True)[1]
    codes = read_categories(values, "split_by", limit=2**62).codes
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)
