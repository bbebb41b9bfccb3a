"""Impact ratios: each group's selection rate over that of the most selected group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..estimates import Estimate, Paired
from ..evidence import Evidence
from ..statistics.contrasts import directed_gaps, ratio_shortfalls
from ..statistics.counting import listed_outcomes, selections
from ..statistics.tiers import Gap, Tiers


@dataclass(frozen=True)
class ImpactRatios:
    """The `ratios` by class and group. Each is None if nobody is selected.

    Attributes:
        judged: The groups that are not set aside.
        is_named: The user or the class's own name says which class is the selected one.
        to_check: Pairs of groups, each with 1 less its ratio as its estimate.
    """

    attribute: str
    is_intersection: bool
    ratios: dict[str, dict[str, Paired | None]]
    judged: list[str]
    has_positive: bool
    is_named: bool
    covers_most: bool
    to_check: list[Gap]

    @property
    def lowest(self) -> tuple[str, Paired] | None:
        """The judged group with the positive class's lowest ratio."""
        ratios = next(iter(self.ratios.values())) if self.has_positive else {}
        defined = [(group, ratio) for group in self.judged if (ratio := ratios.get(group))]
        return min(defined, key=lambda each: each[1].after.value, default=None)


def measure(evidence: Evidence) -> Iterator[ImpactRatios]:
    if (task := evidence.classified) is None:
        return
    outcomes, is_named = listed_outcomes(task), bool(task.positive) and not task.positive_is_assumed
    counting = selections(task).only(list(outcomes.values()))
    for section in evidence.sections:
        tiers = evidence.tiers(counting, section.attribute, ratio_shortfalls)
        yield ImpactRatios(
            section.name,
            is_intersection=bool(section.parts),
            ratios={outcome: _paired(tiers, column) for column, outcome in enumerate(outcomes)},
            judged=[tiers.rates.groups[j] for j in np.flatnonzero(tiers.judged.any(1))],
            has_positive=bool(task.positive),
            is_named=is_named,
            covers_most=tiers.covers_most,
            to_check=tiers.to_check() if is_named else [],
        )


def _paired(tiers: Tiers, column: int) -> dict[str, Paired | None]:
    after = _ratios(tiers, column, model=0)
    before = _ratios(tiers, column, model=1) if tiers.rates.before else {}
    return {
        tiers.rates.groups[j]: Paired(each, before.get(j)) if each else None
        for j, each in after.items()
    }


def _ratios(tiers: Tiers, column: int, model: int) -> dict[int, Estimate | None]:
    """Each group's ratio; None if nobody is selected.

    A group that was set aside is never the most selected, so its own ratio may be above 1.
    """
    cells = tiers.intervals[model]
    groups = np.flatnonzero(tiers.rows[:, column])
    judged = np.where(tiers.judged[groups, column], cells.value[groups, column], 0)
    if not judged.any():
        return dict.fromkeys(groups.tolist())
    top = groups[[judged.argmax()]]
    short, least, most = directed_gaps(cells, column, top, groups, ratio_shortfalls)
    # The group that seems the most selected may truly fall short of another.
    reverse = directed_gaps(cells, column, groups, top, ratio_shortfalls)[2]
    most = np.where(short < 0, most, np.maximum(most, reverse))
    most[groups == top] = reverse[(groups != top) & tiers.judged[groups, column]].max(initial=0)
    least = np.where(short < 0, least, least.clip(0))
    ratios = 1 - np.array([short, np.clip(most, short, 1), np.minimum(least, short)])
    return {
        group: Estimate(value, (low, high))
        for group, (value, low, high) in zip(groups.tolist(), ratios.T.tolist(), strict=True)
    }
