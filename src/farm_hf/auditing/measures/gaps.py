"""Are the groups treated alike? The widest gap in any class, by attribute and intersection."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...errors import quoted, warn
from ..estimates import Estimate, Sample
from ..evidence import Evidence, Section
from ..statistics.cells import members_of
from ..statistics.counting import Rate, judged_rates
from ..statistics.summary_gaps import SummaryGaps, summary_gaps
from ..statistics.tiers import Gap, Tiers

_UNRELIABLE_ROWS = 5
_PICTURED_GROUPS, _PICTURED_RATES = 12, 3


@dataclass(frozen=True)
class SectionGaps:
    """A section's gaps over all classes, if it has two groups, and its groups of very few rows."""

    attribute: str
    summary: SummaryGaps | None
    too_small: list[str]


@dataclass(frozen=True)
class NotCompared:
    """An attribute without two groups, or without a class that two of its groups have."""

    attribute: str
    has_two_groups: bool


@dataclass(frozen=True)
class SummedGap:
    """A gap that is known by its summary alone, as that of a quantity is."""

    attribute: str
    is_intersection: bool
    summary: SummaryGaps

    @property
    def gap(self) -> Estimate:
        return self.summary.gap

    @property
    def trend(self) -> int:
        return self.summary.trend

    @property
    def has_original(self) -> bool:
        return len(self.summary.sides) > 1


@dataclass(frozen=True)
class Scope:
    """What the gaps of a section are of. `of_parts` is the most that its parts' gaps may be."""

    has_labels: bool
    of_parts: float | None

    @property
    def is_intersection(self) -> bool:
        return self.of_parts is not None

    def is_news(self, gap: Estimate) -> bool:
        """An intersection's gap is news only if it is wider than those of its parts."""
        return self.of_parts is None or gap.low > self.of_parts


@dataclass(frozen=True)
class RateGap:
    """The gaps between a section's large cells.

    Attributes:
        gap: The widest gap, with an interval for whichever pair truly has it.
        telling: The surest pair if any gap is clear, and otherwise the `widest`.
        trend: Whether the classes together and the worst of them both grew (1) or shrank (-1).
        shuffled: What the widest gap stays below in 95% of shuffles of the groups.
        pictured: The rates for the page's chart.
    """

    attribute: str
    scope: Scope
    summary: SummaryGaps
    gap: Estimate
    widest: Gap
    telling: Gap
    least_sure: Gap
    widest_before: Gap | None
    trend: int
    shuffled: float
    covers_most: bool
    to_check: list[Gap]
    pictured: list[Rate]

    @property
    def has_original(self) -> bool:
        return self.widest_before is not None


@dataclass(frozen=True)
class SmallCells:
    """The cells that `RateGap` leaves out, and the clearest gap that involves one of them."""

    attribute: str
    scope: Scope
    groups: list[str]
    samples: list[Sample]
    clear: Gap | None
    are_set_aside: bool
    to_check: list[Gap]


@dataclass(frozen=True)
class EmptyCells:
    """The rates that have no rows. Any `min_group` sets them aside."""

    attribute: str
    scope: Scope
    samples: list[Sample]
    are_set_aside: bool


def measure(evidence: Evidence) -> Iterator[object]:
    if evidence.decided is None:
        return
    (data, task), settings = evidence.decided, evidence.settings
    answers = task.predictions[0][task.complete & (data.weights > 0)]
    counting = judged_rates(task) if task.gaps == "rates" else None
    upper_ends: dict[str, float] = {}
    for section in evidence.sections:
        summary = summary_gaps(data, section.attribute, settings.seed, evidence.alpha)
        # Where there are vectors, the probes say which groups are too small.
        yield SectionGaps(section.name, summary, [] if evidence.vectors else _too_small(section))
        if summary is None:
            yield from [] if section.parts else [NotCompared(section.name, has_two_groups=False)]
        elif (answers == answers[0]).all():
            continue  # a constant answer has no gap to its credit
        elif counting is None:
            yield SummedGap(section.name, bool(section.parts), summary)
        else:
            tiers = evidence.tiers(counting, section.attribute)
            of_parts = max((upper_ends.get(part.name, 0) for part in section.parts), default=None)
            scope = Scope(task.labels is not None, of_parts)
            upper_ends[section.name] = _upper_end(tiers)
            yield from _of_rates(tiers, summary, scope, settings.seed)


def _too_small(section: Section) -> list[str]:
    sizes = zip(section.attribute.single_groups, members_of(section.attribute).sum(0), strict=True)
    small = [group for group, rows in sizes if 0 < rows < _UNRELIABLE_ROWS]
    if small:
        warn(
            f"In {section.name!r}, groups that are too small make the gaps unreliable: "
            f"{quoted(small)}."
        )
    return small


def _of_rates(tiers: Tiers, summary: SummaryGaps, scope: Scope, seed: int) -> Iterator[object]:
    name, main, before = tiers.rates.attribute.name, tiers.main, tiers.main_before
    if main:
        yield RateGap(
            name,
            scope,
            summary,
            main.estimate,
            widest=tiers.gap(main.widest),
            telling=tiers.gap(main.telling),
            least_sure=tiers.gap(main.least_sure),
            widest_before=tiers.gap(before.widest) if before else None,
            trend=summary.trend if before and _direction(tiers) == summary.trend else 0,
            shuffled=tiers.shuffled(seed),
            covers_most=tiers.covers_most,
            to_check=tiers.to_check(main),
            pictured=_pictured(tiers),
        )
    elif not scope.is_intersection:
        yield NotCompared(name, has_two_groups=True)
    if len(cells := np.argwhere((tiers.rows > 0) & ~tiers.large)):
        yield SmallCells(
            name,
            scope,
            groups=list(dict.fromkeys(tiers.rates.groups[group] for group, _ in cells)),
            samples=[tiers.rates.sample(*cell) for cell in cells[:3]],
            clear=_clearest_small(tiers),
            are_set_aside=tiers.small is None and tiers.set_aside is not None,
            to_check=tiers.to_check(tiers.small, tiers.set_aside),
        )
    if tiers.empty:
        yield EmptyCells(name, scope, tiers.empty, are_set_aside=tiers.min_group > 0)


def _clearest_small(tiers: Tiers) -> Gap | None:
    clear = [each.surest for each in (tiers.small, tiers.set_aside) if each and each.is_clear]
    return tiers.gap(max(clear, key=lambda pair: pair.estimate.low)) if clear else None


def _upper_end(tiers: Tiers) -> float:
    """The most that a gap may be which the section's own results tell of."""
    return max(
        (each.estimate.high for each in (tiers.main, _clearest_small(tiers)) if each), default=0
    )


def _direction(tiers: Tiers) -> int:
    """Whether the widest gap grew (1) or shrank (-1), among the ample cells if two are."""
    among = tiers.ample if (tiers.ample.sum(0) > 1).any() else tiers.large
    after, before = (tiers.contrast(among, model=model) for model in (0, 1))
    assert after and before
    return int(np.sign(after.estimate.value - before.estimate.value))


def _pictured(tiers: Tiers) -> list[Rate]:
    """The rates with the widest gaps, for the groups that stray furthest from the others."""
    shown = tiers.large.copy()
    for tier in (tiers.small, tiers.set_aside):
        if tier and tier.is_clear:
            shown[[tier.surest.higher, tier.surest.lower], tier.surest.column] = True
    rates = np.ma.masked_array(tiers.rates.after.rate, ~shown)
    columns = np.argsort(-rates.ptp(0).filled(-1), kind="stable")[:_PICTURED_RATES]
    strays = np.abs(rates - rates.mean(0))[:, columns].max(1).filled(-1)
    groups = np.argsort(-strays, kind="stable")[:_PICTURED_GROUPS]
    cells = (tiers.rates.cell(j, column) for column in sorted(columns) for j in sorted(groups))
    return list(filter(None, cells))
