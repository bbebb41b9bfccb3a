"""Did a decision rule meet the gap that it was solved for, on rows that it never saw?"""

from collections.abc import Iterator

from ..auditing.evidence import Evidence
from ..auditing.findings import Figure, Finding, Grade, Role
from ..auditing.measures.gap_wording import WIDE, telling_sentence
from ..auditing.statistics.counting import CRITERION_RATES, GroupRates
from ..auditing.statistics.tiers import Tiers
from ..data.attributes import Attribute
from ..data.tasks.data import Data
from ..report.wording import points
from .constraint import Constraint

_RATE_NAMES = {
    "equalized_odds": "error rates",
    "tpr": "true positive rates",
    "fpr": "false positive rates",
    "parity": "selection rates",
}
_OUTCOMES: dict[str, tuple[Grade, str]] = {
    "met": ("good", "The rule met its target on the rows that it was solved on"),
    "out of reach": ("warning", "The target was out of the rule's reach"),
    "too few rows": ("undecided", "The rule had too few rows to be sure of its target"),
}


def measure(evidence: Evidence) -> Iterator[Finding]:
    constraint = evidence.constraint
    if constraint is None or evidence.decided is None:
        return
    data, task = evidence.decided
    for attribute in data.attributes:
        can_count = task.labels is not None or constraint.criterion == "parity"
        if can_count and attribute.name in constraint.attributes:
            yield from _on_test_rows(held_rates(data, attribute, evidence), constraint)
    grade, headline = _OUTCOMES[constraint.status]
    role: Role = "detail" if grade == "good" else "caveat"
    yield Finding(
        "target", "gap", grade, headline, constraint.message, curve=constraint.curve, role=role
    )


def held_rates(data: Data, attribute: Attribute, evidence: Evidence) -> Tiers:
    """The rates that the rule's criterion holds equal."""
    assert data.task is not None and evidence.constraint is not None
    rates = GroupRates(CRITERION_RATES[evidence.constraint.criterion](data.task), attribute, data)
    return Tiers(rates, evidence.settings.min_group, evidence.alpha)


def _on_test_rows(tiers: Tiers, constraint: Constraint) -> Iterator[Finding]:
    main, before, name = tiers.main, tiers.main_before, tiers.rates.attribute.name
    if main is None:
        return
    gap, target = main.estimate, constraint.target_gap
    subject = f"The gap in {_RATE_NAMES[constraint.criterion]} for {name}"
    aim = f"the target of {points(target)} points"
    grade: Grade = "undecided"
    if gap.low > target:
        grade, headline = "warning", f"{subject} is clearly above {aim}"
    elif gap.high > target + WIDE:
        headline = f"The test rows are too few to check {aim} for {name}"
    elif gap.value > target:
        headline = f"{subject} is above {aim}, by no more than chance could explain"
    else:
        grade, headline = "good", f"{subject} is within {aim} on the test rows"
    figure = Figure(
        f"Widest gap in {_RATE_NAMES[constraint.criterion]}",
        gap,
        before.estimate if before else None,
        beside=f"the target is {target:.1%}",
        name="constrained_gap",
    )
    yield Finding(
        "target",
        "gap",
        grade,
        headline,
        telling_sentence(tiers),
        attribute=name,
        figures=[figure],
        gain=before is not None and before.estimate.low > gap.high,
    )
