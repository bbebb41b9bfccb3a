"""Seeded splits that keep each group's share, and keep related rows on one side."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .attributes import Attribute, read_categories


def strata(attributes: Sequence[Attribute], rows: int = 0) -> np.ndarray:
    table = np.column_stack([attribute.codes for attribute in attributes] or [np.zeros(rows)])
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def repeated_vectors(x: np.ndarray) -> np.ndarray:
    """A number for each row that equal vectors share.

    A value held by over 5% of the rows is a category, such as a collapsed or one-hot
    representation, and not a repeated record. Its rows stay apart, or no probe could learn it.
    """
    digests = np.array([hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in x], "O")
    units = pd.factorize(digests)[0]
    common = np.bincount(units)[units] > 0.05 * len(x)
    return np.where(common, len(x) + np.arange(len(x)), units)


def linked(*keys: np.ndarray) -> np.ndarray:
    """Units of rows that share any of the integer keys, directly or through other rows."""
    n = len(keys[0])
    firsts = []
    for key in keys:
        _, first, index = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[index])
    edges = np.tile(np.arange(n), len(keys)), np.concatenate(firsts)
    return connected_components(coo_array((np.ones(n * len(keys)), edges), (n, n)), False)[1]


def hold_out(
    stratum: np.ndarray, share: float, rng: np.random.Generator, units: np.ndarray | None = None
) -> np.ndarray:
    """A mask over about `share` of each stratum's rows that never divides a unit.

    A stratum of two units or more has some on each side; one of a single unit is not held out.
    """
    units = np.arange(len(stratum)) if units is None else units
    _, first, index, sizes = np.unique(units, True, True, True)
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
    """Up to about `limit` of `rows`, shuffled. Large groups are thinned first."""
    rows = rng.permutation(rows)
    if len(rows) <= limit:
        return rows
    place = pd.Series(groups[rows]).groupby(groups[rows]).cumcount().to_numpy()
    return rows[np.sort(np.argsort(place, kind="stable")[:limit])]


def unit_codes(split_by: Any) -> np.ndarray:
    """A number for each row that rows of one author share; a row without one stands alone."""
    codes = read_categories(split_by, "split_by", limit=2**62).codes
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)
