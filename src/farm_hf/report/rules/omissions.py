"""Grades what was left out, and puts its worst cases under the limits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...auditing.accounting import LeftOut
from ...auditing.measures.omissions import Omissions, WorstCase
from ...auditing.worst_case import widened
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words
from . import recall, task_score
from .finer_groups import pair_checks

WORDS = Words("report/words/omissions.jinja")
# An omission of this share of all rows, or clearly of one group's, is on the first screen.
_LARGE_SHARE = 0.05
# A balanced accuracy is a mean over two groups or more, so one group's rows move half of it.
_SHARE_MOVED = {"max_leakage": 0.5}
_LOSS_RULES = {rules.result: rules for rules in (*task_score.RULES, *recall.RULES)}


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


def _worst_checks(worst: WorstCase, measured: Sequence[Check], audited: int) -> Iterator[Check]:
    """The figures under one limit, with intervals that hold whatever the missing values are."""
    if worst.rows is None:
        yield Check(worst.limit, WORDS.say("everything"), None)
        return
    if worst.gaps is not None:
        yield from pair_checks(worst.limit, worst.gaps)
        return
    if worst.losses:
        measured = [c for loss in worst.losses for c in _LOSS_RULES[type(loss)].checks(loss, "")]
    for check in measured:
        if check.limit == worst.limit and check.figure and not check.set_aside:
            sizes = [sample.rows for sample in check.samples] or [audited]
            fewest = check.population or min([*sizes, *worst.group_sizes])
            span = check.span * _SHARE_MOVED.get(check.limit, 1)
            yield replace(check, figure=widened(check.figure, fewest, worst.rows, span))


def _checks(measured: Sequence[Check], result: Omissions, case: str) -> Iterator[Check]:
    for worst in result.worst_cases:
        checks = _worst_checks(worst, measured, result.audited)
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
    Rule("lost_groups", "warning", lambda r: r.lost_groups, role="caveat"),
    Rule("large", "undecided", _is_large, role="caveat"),
    Rule("listed", "unmeasured", lambda r: r.omitted, role="detail"),
]


def rules_for(measured: Sequence[Check]) -> list[Rules]:
    """Return the rules, given the checks of all other measures."""
    checks = partial(_checks, measured)
    return [Rules(Omissions, "gap", WORDS, "omissions", _ROWS, checks, view=_view)]
