"""The rates that each limit compares between groups."""

from dataclasses import dataclass

from ..data.tasks import Task
from .statistics.contrasts import Comparing, ratio_shortfalls, shortfalls
from .statistics.counting import Counting, by_class, false_positives, judged_rates, selections


@dataclass(frozen=True)
class LimitedRates:
    """The rates under one limit, which is on their ratio or else on their gap."""

    counting: Counting
    is_ratio: bool = False

    @property
    def compare(self) -> Comparing:
        return ratio_shortfalls if self.is_ratio else shortfalls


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
