"""Is one group wrongly flagged more often than another?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..estimates import Paired, Sample
from ..evidence import Evidence
from ..limited_rates import limited_rates
from ..statistics.counting import false_positives
from ..statistics.tiers import Gap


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
    task, settings = evidence.classified, evidence.settings
    if task is None or task.labels is None:
        return
    limited = limited_rates(task)["max_fpr_gap"].counting
    for section in evidence.sections:
        tiers = evidence.tiers(false_positives(task), section.attribute)
        gated = evidence.tiers(limited, section.attribute) if task.positive_is_assumed else tiers
        found = FalsePositives(
            section.name,
            is_intersection=bool(section.parts),
            both_count=task.positive_is_assumed,
            to_check=gated.to_check(),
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
