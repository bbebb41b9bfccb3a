"""The interval of a gap between two groups, and the pairs of groups that differ most.

The two ends do different jobs. To show that every pair is within a limit, each pair's own upper
end has to be, and the worst pair then slips through in 2.5% of audits however many pairs there
are. To raise an alarm one pair is enough, so the lower ends hold for all pairs at once.
Cells' intervals are combined by Newcombe's method.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from ..estimates import Estimate
from .cells import Bounds, Cells, Intervals, Means

# Some cells' values, lower ends and upper ends.
Ends = tuple[np.ndarray, np.ndarray, np.ndarray]
# Gives how far the second cells fall short of the first, with that figure's two ends.
Comparing = Callable[[Ends, Ends], Ends]
# Among more groups, only those that can be in an extreme pair are compared.
_MOST_COMPARED = 64


class Pair(NamedTuple):
    """Two groups in one column, and how far the `lower` falls short of the `higher`."""

    column: int
    higher: int
    lower: int
    estimate: Estimate


@dataclass(frozen=True)
class Contrast:
    """The pairs with the largest gap, the highest lower end and the highest upper end."""

    widest: Pair
    surest: Pair
    least_sure: Pair

    @property
    def estimate(self) -> Estimate:
        """The largest gap, with an interval for whichever pair truly has it."""
        ends = self.surest.estimate.low, self.least_sure.estimate.high
        return Estimate(self.widest.estimate.value, ends)

    @property
    def is_clear(self) -> bool:
        return self.surest.estimate.low > 0

    @property
    def telling(self) -> Pair:
        """The pair to name in a sentence."""
        return self.surest if self.is_clear else self.widest


def shortfalls(first: Ends, second: Ends) -> Ends:
    """The first value less the second."""
    (a, a_low, a_high), (b, b_low, b_high) = first, second
    return a - b, a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)


def ratio_shortfalls(first: Ends, second: Ends) -> Ends:
    """1 less the ratio of the second rate to the first. The ends are combined as logarithms."""

    def logarithms(rate: np.ndarray, low: np.ndarray, high: np.ndarray) -> Ends:
        # A rate of 0 has no logarithm, so for the ends it stands a little above 0.
        return np.log(np.where(rate > 0, rate, high / 5)), np.log(low.clip(1e-12)), np.log(high)

    _, least, most = shortfalls(logarithms(*first), logarithms(*second))
    seen = np.divide(second[0], first[0], out=np.ones_like(least), where=first[0] > 0)
    return 1 - seen, 1 - np.exp(-least), 1 - np.exp(-most)


def directed_gaps(
    cells: Intervals,
    column: int,
    first: np.ndarray,
    second: np.ndarray,
    compare: Comparing = shortfalls,
) -> Ends:
    """How far the groups `second` fall short of `first`. The two arrays are broadcast."""

    def compared(bounds: Bounds) -> Ends:
        value, low, high = (table[:, column] for table in (cells.value, *bounds))
        return compare(*((value[side], low[side], high[side]) for side in (first, second)))

    value, _, high = compared(cells.own)
    return value, compared(cells.at_once)[1], high


def column_contrasts(
    cells: Intervals,
    among: np.ndarray,
    involving: np.ndarray | None = None,
    compare: Comparing = shortfalls,
) -> list[Contrast]:
    """Compare the cells `among` these within each column that has two.

    If `involving` is given, each pair has one of those cells.
    """
    involving = among if involving is None else involving & among
    return [
        _column_contrast(cells, int(column), among[:, column], involving[:, column], compare)
        for column in np.flatnonzero((among.sum(0) > 1) & involving.any(0))
    ]


def contrast(
    cells: Intervals,
    among: np.ndarray,
    involving: np.ndarray | None = None,
    compare: Comparing = shortfalls,
) -> Contrast | None:
    """The most extreme of the `column_contrasts`; None if no column has a pair."""
    found = column_contrasts(cells, among, involving, compare)
    if not found:
        return None
    return Contrast(
        max((each.widest for each in found), key=lambda pair: pair.estimate.value),
        max((each.surest for each in found), key=lambda pair: pair.estimate.low),
        max((each.least_sure for each in found), key=lambda pair: pair.estimate.high),
    )


def _column_contrast(
    cells: Intervals, column: int, among: np.ndarray, involving: np.ndarray, compare: Comparing
) -> Contrast:
    groups = np.flatnonzero(among)
    if len(groups) > _MOST_COMPARED:
        kinds = (np.flatnonzero(kind) for kind in (involving, among & ~involving))
        groups = np.concatenate([_extremes(cells, column, kind) for kind in kinds])
    directed = directed_gaps(cells, column, groups[:, None], groups, compare)
    # A pair has one interval, whichever of its groups is the higher.
    value, low, high = (np.maximum(table, table.T) for table in directed)
    counted = (involving[groups, None] | involving[groups]) & (groups[:, None] != groups)
    counted &= cells.value[groups, column, None] >= cells.value[groups, column]

    def highest(table: np.ndarray) -> Pair:
        place = divmod(int(np.where(counted, table, -np.inf).argmax()), len(groups))
        gap = float(value[place])
        ends = min(max(0.0, float(low[place])), gap), max(gap, min(float(high[place]), cells.most))
        return Pair(column, int(groups[place[0]]), int(groups[place[1]]), Estimate(gap, ends))

    return Contrast(highest(value), highest(low), highest(high))


def _extremes(cells: Intervals, column: int, groups: np.ndarray) -> np.ndarray:
    """The `groups` that can be in an extreme pair.

    A pair's gap and its ends grow with the higher cell's value and ends, and fall with the lower
    one's. So a cell is not needed if two others lie further out in both its value and an end.
    """
    needed = []
    for sign, ends in product((1, -1), (*cells.own, *cells.at_once)):
        rest = groups[np.argsort(-sign * cells.value[groups, column], kind="stable")]
        for _ in range(2):
            end = sign * ends[rest, column]
            is_furthest = end > np.maximum.accumulate(np.r_[-np.inf, end])[:-1]
            needed.append(rest[is_furthest])
            rest = rest[~is_furthest]
    return np.unique(np.concatenate(needed))


def matched_gap(values: np.ndarray, clusters: np.ndarray, alpha: float = 0.05) -> Estimate:
    """The widest gap between the columns' means, where every row has a value for each group."""
    first, second = np.triu_indices(values.shape[1], 1)
    apart, everyone = values[:, first] - values[:, second], np.ones((len(values), 1), dtype=bool)
    means = Means.count(everyone, np.ones_like(apart, bool), apart, np.ones(len(apart)), clusters)
    size = np.abs(means.mean)
    low = size - (means.student(alpha / len(first))[1] - means.mean)
    high = size + (means.student()[1] - means.mean)
    return Estimate(float(size.max()), (max(0.0, float(low.max())), float(high.max())))


def paired_fall(lost: Cells, gained: Cells, alpha: float) -> Ends:
    """How far each cell's rate fell, from its shares of rows that were lost and gained.

    The lower ends hold for all cells at once, and each upper end for its own.
    """
    each = alpha / max(1, (lost.rows > 0).sum())
    fall, _, high = shortfalls((lost.rate, *lost.wilson()), (gained.rate, *gained.wilson()))
    low = shortfalls((lost.rate, *lost.exact(each)), (gained.rate, *gained.exact(each)))[1]
    return fall, low.clip(-1), high.clip(max=1)
