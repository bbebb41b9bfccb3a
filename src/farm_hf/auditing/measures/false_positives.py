"""Is one group wrongly flagged more often than another?"""

from collections.abc import Iterator
from dataclasses import replace

from ..evidence import Evidence
from ..findings import Check, Figure, Finding
from ..statistics.counting import GroupRates, by_class, false_positives
from ..statistics.tiers import Tiers

_BOTH_COUNT = ", which counts until you name a class with --positive,"


def measure(evidence: Evidence) -> Iterator[Finding]:
    if evidence.decided is None:
        return
    data, task = evidence.decided
    if task.gaps != "rates" or task.labels is None:
        return
    for section in evidence.sections:
        settings = evidence.settings
        rates = GroupRates(false_positives(task), section.attribute, data)
        tiers = gated = Tiers(rates, settings.min_group, evidence.alpha)
        if task.positive_is_assumed:  # a wrong guess must not pass a model, so both classes count
            gated = replace(tiers, rates=replace(rates, counting=false_positives(by_class(task))))
        checks = gated.checks(
            "max_fpr_gap", gated.gap_subject, gated.main, gated.small, gated.set_aside
        )
        if task.positive_is_assumed:
            checks = (replace(each, subject=each.subject + _BOTH_COUNT) for each in checks)
        yield replace(
            _finding(tiers, settings.seed),
            checks=_or_unmeasured(
                [*checks, *gated.empty_checks("max_fpr_gap")], tiers, bool(section.parts)
            ),
        )


def _or_unmeasured(checks: list[Check], tiers: Tiers, is_intersection: bool) -> list[Check]:
    if tiers.main or is_intersection:
        return checks
    subject = f"The gap in false positive rate for {tiers.rates.attribute.name}"
    reason = "fewer than two groups have enough rows outside the positive class"
    return [*checks, Check("max_fpr_gap", subject, None, reason=reason)]


def _finding(tiers: Tiers, seed: int) -> Finding:
    name, main = tiers.rates.attribute.name, tiers.main
    headline = f"False positives by {name}"
    if main is None:
        return Finding(
            "false_positives", "gap", "unmeasured", headline, attribute=name, role="detail"
        )
    shuffled, before = tiers.shuffled(seed), tiers.main_before
    figure = Figure(
        "Gap in false positive rate",
        main.widest.estimate,
        before.widest.estimate if before else None,
        beside=f"shuffled groups reach {shuffled:.1%}",
        name="fpr_gap" if tiers.covers_most else None,
    )
    return Finding(
        "false_positives",
        "gap",
        "warning" if main.is_clear else "unmeasured",
        headline,
        attribute=name,
        figures=[figure],
        role="detail",
    )
