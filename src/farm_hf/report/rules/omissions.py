"""Grades what was left out, and puts its worst cases under the limits."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...auditing.accounting import LeftOut
from ...auditing.measures.omissions import Omissions
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words
from .finer_groups import pair_checks

WORDS = Words("report/words/omissions.jinja")
# An omission of this share of all rows, or clearly of one group's, is on the first screen.
_LARGE_SHARE = 0.05


def _hits_a_group(omitted: LeftOut) -> bool:
    return omitted.most is not None and omitted.most.share.low > _LARGE_SHARE


def _is_unanswered(result: Omissions) -> bool:
    return any(each.source == "model" and _hits_a_group(each) for each in result.unaccepted)


def _is_uneven(result: Omissions) -> bool:
    """Whether one group clearly lacks more than the rows as a whole do."""
    return any(
        each.most.share.low > each.rows / result.audited + _LARGE_SHARE
        for each in result.unaccepted
        if each.most and each.rows
    )


def _is_large(result: Omissions) -> bool:
    return any(
        each.rows is None or each.rows > _LARGE_SHARE * result.audited or _hits_a_group(each)
        for each in result.unaccepted
    )


def _badness(check: Check) -> float:
    if check.figure is None:
        return math.inf
    return (
        -check.figure.low if check.limit.startswith("min_") else check.figure.high - check.allowance
    )


def _checks(result: Omissions, case: str) -> Iterator[Check]:
    for worst in result.worst_cases:
        checks = [*worst.checks, *pair_checks(worst.limit, list(worst.gaps))]
        if worst.is_unbounded:
            checks.append(Check(worst.limit, WORDS.say("everything"), None))
        if check := max(checks, key=_badness, default=None):
            reason = WORDS.say("reason", worst.missing, result.unaccepted)
            yield replace(check, reason=reason, missing=worst.missing, set_aside=False)


def _view(result: Omissions) -> dict[str, Any]:
    omitted = [
        {
            "kind": each.kind,
            "rows": each.rows,
            "what": WORDS.say("what", each),
            "accepted": each not in result.unaccepted,
        }
        for each in result.omitted
    ]
    may_be_fitted = any(each.kind == "record" for each in result.omitted)
    return {"left_out": omitted} | ({"held_out": False} if may_be_fitted else {})


_ROWS = [
    Rule("unanswered", "harm", _is_unanswered, role="caveat"),
    Rule("unknown_differ", "warning", lambda r: r.unknown_gap, role="caveat"),
    Rule("uneven", "warning", _is_uneven, role="caveat"),
    Rule("large", "undecided", _is_large, role="caveat"),
    Rule("listed", "unmeasured", lambda r: r.omitted, role="detail"),
]
RULES = [Rules(Omissions, "gap", WORDS, "omissions", _ROWS, _checks, view=_view)]
