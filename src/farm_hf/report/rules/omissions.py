"""Grades what was left out, and puts its worst cases under the limits."""

from collections.abc import Iterator
from typing import Any

from ...auditing.accounting import LeftOut
from ...auditing.measures.omissions import Omissions, WorstCase
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/omissions.jinja")
# An omission of this share of all rows, or clearly of one group's, is on the first screen.
_LARGE_SHARE = 0.05


def _hits_a_group(omitted: LeftOut) -> bool:
    return omitted.most is not None and omitted.most.share.low > _LARGE_SHARE


def _is_unanswered(result: Omissions) -> bool:
    return any(each.source == "model" and _hits_a_group(each) for each in result.unaccepted)


def _is_large(result: Omissions) -> bool:
    return any(
        each.rows is None or each.rows > _LARGE_SHARE * result.audited or _hits_a_group(each)
        for each in result.unaccepted
    )


def _excess(worst: WorstCase) -> float:
    assert worst.figure is not None
    is_floor = worst.limit.startswith("min_")
    return -worst.figure.low if is_floor else worst.figure.high - worst.allowance


def _checks(result: Omissions, case: str) -> Iterator[Check]:
    """For each limit, what nothing bounds, and the worst of its worst cases."""
    bounded = sorted((each for each in result.worst_cases if each.figure), key=_excess)
    worst_by_limit = {each.limit: each for each in bounded}
    unbounded = (each for each in result.worst_cases if not each.figure)
    for worst in (*unbounded, *worst_by_limit.values()):
        yield Check(
            worst.limit,
            WORDS.say("subject", worst),
            worst.figure,
            reason=WORDS.say("reason", worst, result.unaccepted),
            allowance=worst.allowance,
            missing=worst.missing,
        )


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
    Rule("large", "undecided", _is_large, role="caveat"),
    Rule("listed", "unmeasured", lambda r: r.omitted, role="detail"),
]
RULES = [Rules(Omissions, "gap", WORDS, "omissions", _ROWS, _checks, view=_view)]
