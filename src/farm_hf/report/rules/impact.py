"""Puts the impact ratios under `min_impact_ratio`."""

from collections.abc import Iterable
from typing import Any

from ...auditing.estimates import Estimate
from ...auditing.measures.impact import ImpactRatios
from ...auditing.statistics.tiers import Gap
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words
from .by_group import interval_columns

WORDS = Words("report/words/impact.jinja")
_LIMIT = "min_impact_ratio"


def ratio_checks(shortfalls: Iterable[Gap]) -> list[Check]:
    """Put pairs under the limit. Each one's estimate is 1 less its ratio."""
    return [_check(gap) for gap in shortfalls]


def _check(gap: Gap) -> Check:
    subject, short = WORDS.say("subject", gap), gap.estimate
    if not any(gap.rates):
        return Check(_LIMIT, subject, None, reason=WORDS.say("nobody"))
    ratio = Estimate(1 - short.value, (1 - short.high, 1 - short.low))
    return Check(
        _LIMIT, subject, ratio, gap.samples, set_aside=gap.is_set_aside, can_set_aside=True
    )


def _checks(r: ImpactRatios, case: str) -> list[Check]:
    checks = ratio_checks(r.to_check)
    if not r.is_intersection and (len(r.judged) < 2 or not r.is_named):
        checks.append(
            Check(_LIMIT, WORDS.say("the_ratio", r), None, reason=WORDS.say("why_not", r))
        )
    return checks


def _view(r: ImpactRatios) -> dict[str, Any]:
    tables = {
        outcome: {
            group: interval_columns("impact_ratio", ratio.after if ratio else None)
            for group, ratio in ratios.items()
        }
        for outcome, ratios in r.ratios.items()
    }
    return {"group_rates": {r.attribute: tables}}


_ROWS = [
    Rule("lowest", "unmeasured", lambda r: r.lowest, role="detail"),
    Rule("undefined", "unmeasured", lambda r: r.has_positive and r.judged, role="detail"),
    Rule("listed", "unmeasured", lambda r: not r.is_intersection or r.to_check, role="detail"),
]
RULES = [
    Rules(
        ImpactRatios,
        "gap",
        WORDS,
        "impact",
        _ROWS,
        _checks,
        view=_view,
        only_for_limits=lambda r: r.is_intersection,
    )
]
