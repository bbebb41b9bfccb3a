"""Rates and means in a table of groups and columns, and an interval for each cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from ...data.attributes import Attribute
from ..estimates import Estimate

Bounds = tuple[np.ndarray, np.ndarray]
# Which rows are in which groups: (n, groups) booleans.
Members: TypeAlias = np.ndarray | csr_array
_BLOCK_VALUES = 2**22
_SHUFFLES = 200


@dataclass(frozen=True)
class Intervals:
    """Each cell's value with two intervals, from which `contrasts` makes those of the gaps.

    Attributes:
        own: The cell's own 95% interval.
        at_once: A wider one that holds for all pairs of a column's cells together.
        most: The widest that a gap can be.
    """

    value: np.ndarray
    own: Bounds
    at_once: Bounds
    most: float = 1.0


@dataclass(frozen=True)
class Cells:
    """Rates, as tables of (groups, columns). `rate` is weighted, and NaN in an empty cell.

    `effective` is how many independent rows of equal weight a cell is worth.
    """

    rate: np.ndarray
    rows: np.ndarray
    hits: np.ndarray
    effective: np.ndarray

    @classmethod
    def count(
        cls,
        members: Members,
        eligible: np.ndarray,
        hit: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray,
    ) -> Self:
        """Count the share of each group's `eligible` rows that are a `hit`; both are (n, c)."""
        found = _moments(members, eligible, hit, weights, clusters)
        rate = found.mean.clip(0, 1)
        return cls(rate, found.rows.astype(int), found.sum.astype(int), _effective(rate, found))

    def only(self, column: int) -> "Cells":
        tables = self.rate, self.rows, self.hits, self.effective
        return Cells(*(table[:, [column]] for table in tables))

    def wilson(self) -> Bounds:
        """Wilson's 95% interval."""
        return wilson(self.rate, self.effective)

    def exact(self, alpha: float | np.ndarray) -> Bounds:
        """Clopper and Pearson's interval, which holds even far out in the tails of a few rows."""
        hits = self.rate * self.effective
        misses = self.effective - hits
        low = special.betaincinv(hits.clip(1e-9), misses + 1, alpha / 2)
        high = 1 - special.betaincinv(misses.clip(1e-9), hits + 1, alpha / 2)
        return np.minimum(low, self.rate), np.maximum(high, self.rate)

    def intervals(self, alpha: float) -> Intervals:
        """Intervals with which a column raises a false alarm in `alpha` of audits."""
        return Intervals(self.rate, self.wilson(), self.exact(_for_each_pair(alpha, self.rows)))

    def estimate(self, group: int, column: int) -> Estimate | None:
        if not self.rows[group, column]:
            return None
        return rate_estimate(self.rate[group, column], self.effective[group, column])

    def shuffled_spreads(self, among: np.ndarray, seed: int) -> np.ndarray:
        """Each column's largest less smallest rate if groups were dealt out at random: (draws, c).

        A cell then draws its effective number of rows at its column's pooled rate. A column with
        fewer than two cells `among` those to compare is NaN.
        """
        rng = np.random.default_rng(seed)
        spreads = np.full((_SHUFFLES, self.rate.shape[1]), np.nan)
        for column in np.flatnonzero(among.sum(0) > 1):
            cells = among[:, column], column
            pooled = np.average(self.rate[cells], weights=self.effective[cells]).clip(0, 1)
            sizes = self.effective[cells].round().clip(1).astype(int)
            drawn = rng.binomial(sizes, pooled, (_SHUFFLES, len(sizes))) / sizes
            spreads[:, column] = np.ptp(drawn, axis=1)
        return spreads


@dataclass(frozen=True)
class Means:
    """Means of a quantity, as tables of (groups, columns). `mean` is NaN in an empty cell.

    `error` is the standard error, and `clusters` how many of equal weight a cell is worth.
    """

    mean: np.ndarray
    rows: np.ndarray
    error: np.ndarray
    clusters: np.ndarray

    @classmethod
    def count(
        cls,
        members: Members,
        eligible: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray,
    ) -> Self:
        """Average the `values` of each group's `eligible` rows; both are (n, c)."""
        found = _moments(members, eligible, values, weights, clusters)
        # One more cluster with its column's variance, so that a cell of one row has its doubt too.
        pooled = np.ma.masked_array(values, ~eligible, dtype=float).var(0).filled(0)
        count = found.clusters.clip(1)
        error = np.sqrt(found.variance + pooled / count**2)
        return cls(found.mean, found.rows.astype(int), error, count)

    def student(self, alpha: float | np.ndarray = 0.05) -> Bounds:
        """Student's interval."""
        margin = special.stdtrit(self.clusters, 1 - alpha / 2) * self.error
        return self.mean - margin, self.mean + margin

    def intervals(self, alpha: float) -> Intervals:
        """Intervals with which a column raises a false alarm in `alpha` of audits."""
        at_once = self.student(_for_each_pair(alpha, self.rows))
        return Intervals(self.mean, self.student(), at_once, most=np.inf)

    def shuffled_spreads(self, among: np.ndarray, seed: int) -> np.ndarray:
        """Each column's largest less smallest mean if the groups differed by chance alone."""
        noise = np.random.default_rng(seed).normal(size=(_SHUFFLES, *self.error.shape))
        return spreads(np.where(among, noise * self.error, np.nan))


def spreads(tables: np.ndarray) -> np.ndarray:
    """Largest less smallest over the groups of (..., groups, columns); NaN without two groups."""
    spread = np.fmax.reduce(tables, axis=-2) - np.fmin.reduce(tables, axis=-2)
    return np.where((~np.isnan(tables)).sum(-2) > 1, spread, np.nan)


def members_of(attribute: Attribute) -> csr_array:
    """`attribute.members()` as a sparse table, since an intersection may have thousands."""
    rows = np.flatnonzero(attribute.known)
    shape = len(attribute.codes), len(attribute.groups)
    coded = csr_array((np.ones(len(rows), dtype=bool), (rows, attribute.codes[rows])), shape)
    return coded @ csr_array(attribute.overlap.table) if attribute.overlap else coded


def wilson(rate: np.ndarray, rows: np.ndarray) -> Bounds:
    """Wilson's 95% interval of a rate in so many independent rows."""
    z = 1.959964
    centre = (rate * rows + z**2 / 2) / (rows + z**2)
    spread = z * np.sqrt((rate * (1 - rate)).clip(0) * rows + z**2 / 4) / (rows + z**2)
    return np.clip(centre - spread, 0, rate), np.clip(centre + spread, rate, 1)


def rate_estimate(rate: float, rows: float) -> Estimate:
    low, high = wilson(np.asarray(rate), np.asarray(rows))
    return Estimate(float(rate), (float(low), float(high)))


def _for_each_pair(alpha: float, rows: np.ndarray) -> np.ndarray:
    """Bonferroni's share of `alpha` for each pair of a column's cells."""
    filled = (rows > 0).sum(0)
    return alpha / np.maximum(1, filled * (filled - 1) // 2)


class _Moments(NamedTuple):
    """What each cell's interval is made from. `rows` and `sum` ignore the weights.

    `variance` is that of the mean, from the spread between clusters. `clusters` and `kish_rows`
    are Kish's effective numbers of clusters and of rows.
    """

    rows: np.ndarray
    sum: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    clusters: np.ndarray
    kish_rows: np.ndarray


def _moments(
    members: Members,
    eligible: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
) -> _Moments:
    """Sum the rows by unit, which is one cluster's rows in one group, and the units by group."""
    rows, groups = members.nonzero()
    rows, groups = rows[weights[rows] > 0], groups[weights[rows] > 0].astype(np.int64)
    n, count = members.shape
    heaviest = np.zeros(count)
    np.maximum.at(heaviest, groups, weights[rows])
    scaled = weights[rows] / heaviest[groups]
    cluster = np.unique(clusters, return_inverse=True)[1]
    units, unit = np.unique(groups * n + cluster[rows], return_inverse=True)
    owner = units // n

    def adding(factors: np.ndarray, to: np.ndarray, of: np.ndarray, *shape: int) -> csr_array:
        return csr_array((factors, (to, of)), shape)

    into_units = adding(scaled, unit, rows, len(units), n)
    into_groups = adding(np.ones(len(units)), owner, np.arange(len(units)), count, len(units))
    plainly = adding(np.ones(len(rows)), groups, rows, count, n)
    by_squares = adding(scaled**2, groups, rows, count, n)

    def of_block(inside: np.ndarray, counted: np.ndarray) -> _Moments:
        sizes, sums = into_units @ inside, into_units @ counted
        total = (into_groups @ sizes).clip(1e-100)
        mean, present = into_groups @ sums / total, plainly @ inside
        return _Moments(
            rows=present,
            sum=plainly @ counted,
            mean=np.where(present > 0, mean, np.nan),
            variance=into_groups @ (sums - mean[owner] * sizes) ** 2 / total**2,
            clusters=total**2 / (into_groups @ sizes**2).clip(1e-200),
            kish_rows=total**2 / (by_squares @ inside).clip(1e-200),
        )

    blocks = (of_block(*block) for block in _blocks(eligible, values))
    return _Moments(*map(np.hstack, zip(*blocks, strict=True)))


def _blocks(eligible: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few columns at a time as floats, with 0 for the rows that are not eligible."""
    step = max(1, _BLOCK_VALUES // max(1, len(eligible)))
    for start in range(0, max(1, eligible.shape[1]), step):
        inside, own = eligible[:, start : start + step], values[:, start : start + step]
        yield inside.astype(float), np.where(inside, own, 0).astype(float)


def _effective(rate: np.ndarray, found: _Moments) -> np.ndarray:
    """The number of rows that the variance between clusters implies, after Korn and Graubard.

    It lies between the numbers of clusters and of rows. Few clusters leave that variance itself
    uncertain, which Student's t allows for.
    """
    freedom = (found.clusters - 1).clip(0.5)
    unbiased = found.variance * found.clusters / freedom
    implied = np.fmin(rate * (1 - rate) / unbiased.clip(1e-200), found.kish_rows)
    return np.maximum(implied * (1.96 / special.stdtrit(freedom, 0.975)) ** 2, found.clusters)
