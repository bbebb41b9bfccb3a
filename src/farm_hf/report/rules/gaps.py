"""Grades the gaps between groups, and puts them under `max_gap`."""

import math
from collections.abc import Iterable
from typing import Any

from ...auditing.estimates import Sample
from ...auditing.measures.gaps import (
    EmptyCells,
    NotCompared,
    RateGap,
    Scope,
    SectionGaps,
    SmallCells,
    SummedGap,
)
from ...auditing.statistics.tiers import Gap
from ..findings import Check
from ..grading import Rule, Rules
from ..view import of_attribute
from ..wording import Words
from .shared import WIDE, gap_rules

WORDS = Words("report/words/gaps.jinja")
# A gap in error rates that is clearly this large is a harm, however few rows the group has.
HARMFUL = 0.4


def gap_checks(limit: str, gaps: Iterable[Gap], aside: str = "") -> list[Check]:
    """Put gaps under `limit`. `aside` is a remark that follows each one's name."""
    return [
        Check(
            limit,
            WORDS.say("subject", gap, aside),
            gap.estimate,
            gap.samples,
            set_aside=gap.is_set_aside,
            can_set_aside=True,
        )
        for gap in gaps
    ]


def empty_checks(limit: str, attribute: str, empty: list[Sample]) -> list[Check]:
    """A rate from no rows cannot meet `limit`."""
    if not empty:
        return []
    subject, reason = WORDS.say("a_rate", attribute), WORDS.say("no_rows", empty[0])
    return [Check(limit, subject, None, empty[:1], reason, can_set_aside=True)]


def _is_harm(gap: Gap | None, scope: Scope) -> bool:
    if gap is None or not scope.has_labels:
        return False
    return gap.estimate.low > HARMFUL and scope.is_news(gap.estimate)


def _is_news(r: RateGap) -> bool:
    return r.scope.is_news(r.gap) or (r.gap.low > 0 and r.trend > 0)


def _is_old_news(r: RateGap) -> bool:
    return not _is_news(r)


def _had_no_gap(r: RateGap) -> bool:
    """Whether chance explains the original's gap and the new one, on rows enough to tell."""
    if r.widest_before is None or not r.covers_most:
        return False
    return r.widest_before.estimate.value <= r.shuffled and r.gap.low <= 0 and r.gap.high <= WIDE


_RATE_GAP = [
    Rule("grew", "harm", lambda r: r.trend > 0 and _is_news(r)),
    Rule("far_apart", "harm", lambda r: r.trend >= 0 and _is_harm(r.telling, r.scope)),
    Rule("no_gap_to_close", "good", _had_no_gap),
    Rule(
        "shrank_for_few",
        "undecided",
        lambda r: r.trend < 0 and r.summary.shrank_for_a_minority,
        gain=True,
    ),
    Rule("few_groups", "undecided", lambda r: not (r.covers_most or r.trend < 0 or r.gap.low > 0)),
    *(rule for rule in gap_rules() if rule.case != "grew"),
]

_SMALL_CELLS = [
    Rule("far_apart", "harm", lambda r: _is_harm(r.clear, r.scope)),
    Rule("clear", "warning", lambda r: r.clear, role="caveat"),
    Rule("set_aside", "undecided", lambda r: r.are_set_aside, role="caveat"),
    Rule("too_few_rows", "undecided", role="caveat"),
]


def _checks(r: RateGap | SmallCells, case: str) -> list[Check]:
    return gap_checks("max_gap", r.to_check) if r.scope.has_labels else []


def _empty_checks(r: EmptyCells, case: str) -> list[Check]:
    is_gated = r.scope.has_labels and not r.are_set_aside
    return empty_checks("max_gap", r.attribute, r.samples) if is_gated else []


def _unmet(r: NotCompared, case: str) -> list[Check]:
    subject, reason = WORDS.say("the_gap", r), WORDS.say("why_not", r)
    limits = ("max_gap", "max_fpr_gap", "min_impact_ratio")
    return [Check(limit, subject, None, reason=reason) for limit in limits]


def _view(r: SectionGaps) -> dict[str, Any]:
    figures: dict[str, Any] = {"too_small": r.too_small} if r.too_small else {}
    if r.summary:
        sides = zip(("after", "before"), r.summary.sides, strict=False)
        figures |= {name: {"fairness": side} for name, side in sides} | {"change": r.summary.change}
    return of_attribute(r.attribute, **figures)


RULES = [
    Rules(SectionGaps, "gap", WORDS, "", [], view=_view),
    Rules(NotCompared, "gap", WORDS, "not_compared", [Rule("not_compared", "undecided")], _unmet),
    Rules(
        SummedGap,
        "gap",
        WORDS,
        "summed_gap",
        gap_rules(wide=math.inf),
        is_detail=lambda r: r.is_intersection,
    ),
    Rules(
        RateGap,
        "gap",
        WORDS,
        "rate_gap",
        _RATE_GAP,
        _checks,
        _is_old_news,
        only_for_limits=_is_old_news,
    ),
    Rules(
        SmallCells,
        "gap",
        WORDS,
        "small_cells",
        _SMALL_CELLS,
        _checks,
        lambda r: not r.scope.is_news(r.clear.estimate) if r.clear else r.scope.is_intersection,
    ),
    Rules(
        EmptyCells,
        "gap",
        WORDS,
        "empty_cells",
        [Rule("undefined", "undecided", role="caveat")],
        _empty_checks,
        lambda r: r.scope.is_intersection,
    ),
]
