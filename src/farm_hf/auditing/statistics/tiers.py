"""Compares groups by the size of their cells: large ones, small ones, and those set aside."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...report.wording import points
from ..findings import Check, Sample
from .cells import Intervals
from .contrasts import Comparing, Contrast, Pair, contrast, shortfalls
from .counting import GroupRates, alpha_by_rate

# With fewer rows, a rate says so little that it would only blur the answer for the other groups.
FEW_ROWS = 30


@dataclass(frozen=True)
class Tiers:
    """Every pair of cells in a column is in exactly one of `main`, `small` and `set_aside`."""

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


def _are_most(cells: np.ndarray, present: np.ndarray) -> bool:
    """Whether `cells` compare at least half of the groups that are `present`, in most columns."""
    groups, columns = present.any(1).sum(), present.any(0).sum()
    compared = cells.sum(0)
    return bool(2 * ((compared > 1) & (2 * compared >= groups)).sum() > columns)
