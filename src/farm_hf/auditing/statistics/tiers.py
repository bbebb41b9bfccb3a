"""Compares groups by the size of their cells: large ones, small ones, and those set aside."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...report.wording import points
from ..findings import Check, Sample
from .cells import Bounds
from .contrasts import Comparing, Contrast, Pair, contrast, differences, simultaneous
from .counting import GroupRates

# With fewer rows, a rate says so little that it would only blur the answer for the other groups.
FEW_ROWS = 30


@dataclass(frozen=True)
class Tiers:
    """Every pair of cells in a column is in exactly one of `main`, `small` and `set_aside`."""

    rates: GroupRates
    min_group: int
    alpha: float
    compare: Comparing = differences

    @cached_property
    def judged(self) -> np.ndarray:
        return self.rates.after.rows >= max(1, self.min_group)

    @cached_property
    def large(self) -> np.ndarray:
        """The cells that the headline is about: all that are judged, if no two are large."""
        large = self.judged & (self.rates.after.rows >= FEW_ROWS)
        return large if (large.sum(0) > 1).any() else self.judged

    @cached_property
    def _at_once(self) -> Bounds:
        return simultaneous(self.rates.after, self.alpha)

    def _contrast(self, among: np.ndarray, involving: np.ndarray) -> Contrast | None:
        return contrast(self.rates.after, self._at_once, among, involving, self.compare)

    @cached_property
    def main(self) -> Contrast | None:
        return self._contrast(self.large, self.large)

    @cached_property
    def small(self) -> Contrast | None:
        return self._contrast(self.judged, ~self.large)

    @cached_property
    def set_aside(self) -> Contrast | None:
        return self._contrast(self.rates.after.rows > 0, ~self.judged)

    @cached_property
    def main_before(self) -> Contrast | None:
        before = self.rates.before
        if before is None:
            return None
        return contrast(before, simultaneous(before, self.alpha), self.large, None, self.compare)

    def shuffled(self, seed: int) -> float:
        """The size that the main gap stays below in 95% of shuffles of the groups."""
        spreads = self.rates.after.shuffled_spreads(self.large, seed)
        return float(np.percentile(np.nanmax(spreads, axis=1), 95))

    def checks(
        self, limit: str, subject: Callable[[Pair], str], *tiers: Contrast | None
    ) -> Iterator[Check]:
        """For each tier, the pair that is most surely beyond a limit, and the one that may be."""
        for tier in filter(None, tiers):
            is_set_aside = tier is self.set_aside
            pairs = [] if is_set_aside else [tier.least_sure]
            if tier.is_clear and tier.surest not in pairs:
                pairs.append(tier.surest)
            for pair in pairs:
                yield Check(
                    limit,
                    subject(pair),
                    pair.estimate,
                    self.rates.samples(pair),
                    set_aside=is_set_aside,
                    can_set_aside=True,
                )

    @cached_property
    def empty(self) -> list[Sample]:
        """Cells without rows, of groups and columns that have some elsewhere."""
        sizes = self.rates.after.rows
        cells = np.argwhere((sizes == 0) & sizes.any(1, keepdims=True) & sizes.any(0))
        return [self.rates.sample(*cell) for cell in cells]

    def empty_checks(self, limit: str) -> list[Check]:
        """No rows are too few as well, and any `min_group` sets them aside."""
        if self.min_group or not self.empty:
            return []
        subject = f"A rate of {self.rates.attribute.name}"
        reason = f"there are no {self.empty[0].name}"
        return [Check(limit, subject, None, self.empty[:1], reason, can_set_aside=True)]

    def shuffled_sentence(self, shuffled: float) -> str:
        """Shuffles give the widest gap, which among small groups may exceed a clear one."""
        main = self.main
        if main is None or main.telling.estimate.value == main.widest.estimate.value:
            return f"Shuffled groups reach {points(shuffled)}."
        return (
            f"The widest gap, which is less certain, is {points(main.estimate.value)}, where "
            f"shuffled groups reach {points(shuffled)}."
        )

    def gap_subject(self, pair: Pair) -> str:
        rates = self.rates
        return (
            f"The gap in {rates.counting.kinds[pair.column].title} between "
            f"{rates.groups[pair.lower]} and {rates.groups[pair.higher]} ({rates.attribute.name})"
        )
