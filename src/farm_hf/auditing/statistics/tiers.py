"""Compares groups by the size of their cells: large ones, small ones, and those set aside."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..estimates import Estimate, Sample
from .cells import Intervals
from .contrasts import Comparing, Contrast, Pair, contrast, shortfalls
from .counting import GroupRates, RateKind, alpha_by_rate

# With fewer rows, a rate says so little that it would only blur the answer for the other groups.
FEW_ROWS = 30


@dataclass(frozen=True)
class Gap:
    """How far the group `lower` falls short of `higher` in one kind of rate.

    Attributes:
        rates: Those of `higher` and `lower`.
        before: The same two groups' gap in the original, which is negative if it was reversed.
        is_set_aside: One of the two has fewer rows than `min_group`.
    """

    attribute: str
    kind: RateKind
    higher: str
    lower: str
    rates: list[float]
    estimate: Estimate
    samples: list[Sample]
    before: float | None
    is_set_aside: bool


class CellTiers:
    """The gaps in a table of (groups, columns). Each pair is in `main`, `small` or `set_aside`.

    Attributes:
        intervals: The cells' intervals for the model, and then for any original.
        judged: The cells that `min_group` does not set aside. The `ample` ones have many rows.
        large: The cells that the main answer is about: the ample ones, unless they are a minority.
        covers_most: Whether `main` covers half of the groups or more, and so may stand for all.
    """

    def __init__(
        self,
        rows: np.ndarray,
        intervals: list[Intervals],
        min_group: int,
        compare: Comparing = shortfalls,
    ) -> None:
        self.rows, self.intervals = rows, intervals
        self.min_group, self.compare = min_group, compare
        self.judged = rows >= max(1, min_group)
        self.ample = self.judged & (rows >= FEW_ROWS)
        self.large = self.ample if self.are_most(self.ample, self.judged) else self.judged
        self.covers_most = self.are_most(self.large, rows > 0)

    def are_most(self, cells: np.ndarray, present: np.ndarray) -> bool:
        """Whether `cells` compare at least half of the groups `present`, in most columns."""
        groups, columns = present.any(1).sum(), present.any(0).sum()
        compared = cells.sum(0)
        return bool(2 * ((compared > 1) & (2 * compared >= groups)).sum() > columns)

    def contrast(
        self, among: np.ndarray, involving: np.ndarray | None = None, model: int = 0
    ) -> Contrast | None:
        return contrast(self.intervals[model], among, involving, self.compare)

    @cached_property
    def main(self) -> Contrast | None:
        return self.contrast(self.large)

    @cached_property
    def small(self) -> Contrast | None:
        return self.contrast(self.judged, ~self.large)

    @cached_property
    def set_aside(self) -> Contrast | None:
        return self.contrast(self.rows > 0, ~self.judged)

    @cached_property
    def main_before(self) -> Contrast | None:
        return self.contrast(self.large, model=1) if len(self.intervals) > 1 else None

    def pairs_to_check(self, *tiers: Contrast | None) -> Iterator[Pair]:
        """For each tier, the pair that may be beyond a limit, and the one that most surely is."""
        for tier in filter(None, tiers):
            if tier is not self.set_aside:
                yield tier.least_sure
            if tier.is_clear:
                yield tier.surest

    def is_set_aside(self, pair: Pair) -> bool:
        return not self.judged[[pair.higher, pair.lower], pair.column].all()


class Tiers(CellTiers):
    """The gaps in a task's `rates`, of which a share `alpha` of audits may raise a false alarm."""

    def __init__(
        self, rates: GroupRates, min_group: int, alpha: float, compare: Comparing = shortfalls
    ) -> None:
        assert rates.data.task is not None
        by_rate = alpha_by_rate(rates.data.task, alpha)
        intervals = [cells.intervals(by_rate) for cells in rates.sides]
        super().__init__(rates.after.rows, intervals, min_group, compare)
        self.rates = rates

    def shuffled(self, seed: int) -> float:
        """The size that the main gap stays below in 95% of shuffles of the groups."""
        spreads = self.rates.after.shuffled_spreads(self.large, seed)
        return float(np.percentile(np.nanmax(spreads, axis=1), 95))

    def gap(self, pair: Pair) -> Gap:
        rates, cells = self.rates, ([pair.higher, pair.lower], pair.column)
        return Gap(
            rates.attribute.name,
            rates.counting.kinds[pair.column],
            rates.groups[pair.higher],
            rates.groups[pair.lower],
            rates.after.rate[cells].tolist(),
            pair.estimate,
            [rates.sample(group, pair.column) for group in (pair.lower, pair.higher)],
            float(np.subtract(*rates.before.rate[cells])) if rates.before else None,
            self.is_set_aside(pair),
        )

    def to_check(self, *tiers: Contrast | None) -> list[Gap]:
        """The gaps that a limit has to cover in these `tiers`, or else in all."""
        pairs = self.pairs_to_check(*tiers or (self.main, self.small, self.set_aside))
        return [self.gap(pair) for pair in dict.fromkeys(pairs)]

    @cached_property
    def empty(self) -> list[Sample]:
        """Cells without rows, of groups and columns that have some elsewhere."""
        cells = np.argwhere((self.rows == 0) & self.rows.any(1, keepdims=True) & self.rows.any(0))
        return [self.rates.sample(*cell) for cell in cells]
