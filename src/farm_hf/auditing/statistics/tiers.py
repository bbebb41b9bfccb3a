"""Compares groups by the size of their cells: large ones, small ones, and those set aside."""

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


@dataclass(frozen=True)
class Tiers:
    """The gaps in a table of rates. Each pair is in one of `main`, `small` and `set_aside`."""

    rates: GroupRates
    min_group: int
    alpha: float
    compare: Comparing = shortfalls

    @cached_property
    def judged(self) -> np.ndarray:
        return self.rates.after.rows >= max(1, self.min_group)

    @cached_property
    def ample(self) -> np.ndarray:
        return self.judged & (self.rates.after.rows >= FEW_ROWS)

    @cached_property
    def large(self) -> np.ndarray:
        """The cells that the main answer is about: the ample ones, unless they are a minority."""
        return self.ample if _are_most(self.ample, self.judged) else self.judged

    @property
    def covers_most(self) -> bool:
        """Whether `main` covers half of the groups or more, and so may stand for them all."""
        return _are_most(self.large, self.rates.after.rows > 0)

    @cached_property
    def intervals(self) -> list[Intervals]:
        """The cells' intervals for the model, and then for any original."""
        assert self.rates.data.task is not None
        alpha = alpha_by_rate(self.rates.data.task, self.alpha)
        return [cells.intervals(alpha) for cells in self.rates.sides]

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
        return self.contrast(self.rates.after.rows > 0, ~self.judged)

    @cached_property
    def main_before(self) -> Contrast | None:
        return self.contrast(self.large, model=1) if self.rates.before else None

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
            rates.samples(pair),
            float(np.subtract(*rates.before.rate[cells])) if rates.before else None,
            is_set_aside=not self.judged[cells].all(),
        )

    def to_check(self, *tiers: Contrast | None) -> list[Gap]:
        """For each tier, the pair that may be beyond a limit, and the one that most surely is."""
        pairs = []
        for tier in filter(None, tiers):
            pairs += [] if tier is self.set_aside else [tier.least_sure]
            pairs += [tier.surest] if tier.is_clear else []
        return [self.gap(pair) for pair in dict.fromkeys(pairs)]

    @cached_property
    def empty(self) -> list[Sample]:
        """Cells without rows, of groups and columns that have some elsewhere."""
        sizes = self.rates.after.rows
        cells = np.argwhere((sizes == 0) & sizes.any(1, keepdims=True) & sizes.any(0))
        return [self.rates.sample(*cell) for cell in cells]


def _are_most(cells: np.ndarray, present: np.ndarray) -> bool:
    """Whether `cells` compare at least half of the groups that are `present`, in most columns."""
    groups, columns = present.any(1).sum(), present.any(0).sum()
    compared = cells.sum(0)
    return bool(2 * ((compared > 1) & (2 * compared >= groups)).sum() > columns)
