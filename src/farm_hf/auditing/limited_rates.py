"""The rates that each limit compares between groups."""

from dataclasses import dataclass

from ..data.tasks import Task
from .estimates import Estimate, Sample
from .statistics.contrasts import Comparing, Pair, ratio_shortfalls, shortfalls
from .statistics.counting import (
    Counting,
    GroupRates,
    by_class,
    false_positives,
    judged_rates,
    selections,
)


@dataclass(frozen=True)
class GroupPair:
    """Two groups' rates of one kind, and the gap or the ratio between them."""

    attribute: str
    title: str
    higher: str
    lower: str
    rates: tuple[float, float]
    figure: Estimate
    samples: list[Sample]


@dataclass(frozen=True)
class LimitedRates:
    """The rates under one limit, which is on their ratio or else on their gap."""

    counting: Counting
    is_ratio: bool = False

    @property
    def compare(self) -> Comparing:
        return ratio_shortfalls if self.is_ratio else shortfalls

    def describe(self, rates: GroupRates, pair: Pair) -> GroupPair:
        """Name a pair's groups, and turn its shortfall into the figure that the limit is on."""
        found = pair.estimate
        ratio = Estimate(1 - found.value, (1 - found.high, 1 - found.low))
        lower, higher = samples = rates.samples(pair)
        return GroupPair(
            rates.attribute.name,
            self.counting.kinds[pair.column].title,
            rates.groups[pair.higher],
            rates.groups[pair.lower],
            (higher.rate, lower.rate),
            ratio if self.is_ratio else found,
            samples,
        )


def limited_rates(task: Task) -> dict[str, LimitedRates]:
    """Return the rates of each limit that can be measured for `task`, by the limit's name."""
    found: dict[str, LimitedRates] = {}
    if task.gaps != "rates":
        return found
    if task.labels is not None:
        found["max_gap"] = LimitedRates(judged_rates(task))
        # A wrong guess at the positive class must not pass a model, so then both classes count.
        flagged = by_class(task) if task.positive_is_assumed else task
        found["max_fpr_gap"] = LimitedRates(false_positives(flagged))
    if task.positive and not task.positive_is_assumed:
        found["min_impact_ratio"] = LimitedRates(selections(task), is_ratio=True)
    return found
