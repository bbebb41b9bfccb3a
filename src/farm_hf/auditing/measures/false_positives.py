"""Is one group wrongly flagged more often than another?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..estimates import Paired, Sample
from ..evidence import Evidence
from ..statistics.counting import GroupRates, by_class, false_positives
from ..statistics.tiers import Gap, Tiers


@dataclass(frozen=True)
class FalsePositives:
    """The widest gap in false positive rate, if two groups have one.

    Attributes:
        telling: The surest pair if any gap is clear, and otherwise the widest.
        both_count: The positive class is only assumed, so `to_check` covers both classes.
        empty: The rates that have no rows and are not set aside.
    """

    attribute: str
    is_intersection: bool
    both_count: bool
    to_check: list[Gap]
    empty: list[Sample]
    widest: Paired | None = None
    telling: Gap | None = None
    shuffled: float = 0.0
    covers_most: bool = False


def measure(evidence: Evidence) -> Iterator[FalsePositives]:
    if evidence.decided is None:
        return
    (data, task), settings = evidence.decided, evidence.settings
    if task.gaps != "rates" or task.labels is None:
        return
    for section in evidence.sections:
        rates = GroupRates(false_positives(task), section.attribute, data)
        tiers = gated = Tiers(rates, settings.min_group, evidence.alpha)
        if task.positive_is_assumed:  # a wrong guess must not pass a model
            gated = replace(tiers, rates=replace(rates, counting=false_positives(by_class(task))))
        found = FalsePositives(
            section.name,
            is_intersection=bool(section.parts),
            both_count=task.positive_is_assumed,
            to_check=gated.to_check(gated.main, gated.small, gated.set_aside),
            empty=[] if settings.min_group else gated.empty,
        )
        if main := tiers.main:
            before = tiers.main_before.widest.estimate if tiers.main_before else None
            found = replace(
                found,
                widest=Paired(main.widest.estimate, before),
                telling=tiers.gap(main.telling),
                shuffled=tiers.shuffled(settings.seed),
                covers_most=tiers.covers_most,
            )
        yield found
