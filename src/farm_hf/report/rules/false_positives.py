"""Puts the gap in false positive rate under `max_fpr_gap`."""

from ...auditing.measures.false_positives import FalsePositives
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words
from .gaps import empty_checks, gap_checks

WORDS = Words("report/words/false_positives.jinja")
_LIMIT = "max_fpr_gap"


def _checks(r: FalsePositives, case: str) -> list[Check]:
    checks = gap_checks(_LIMIT, r.to_check, WORDS.say("both_count") if r.both_count else "")
    checks += empty_checks(_LIMIT, r.attribute, r.empty)
    if r.widest is None and not r.is_intersection:
        checks.append(Check(_LIMIT, WORDS.say("the_gap", r), None, reason=WORDS.say("too_few")))
    return checks


_ROWS = [
    Rule("clear", "warning", lambda r: r.telling and r.telling.estimate.low > 0, role="detail"),
    Rule("not_clear", "unmeasured", role="detail"),
]
# The gaps and the table of rates have the same figures.
RULES = [
    Rules(
        FalsePositives,
        "gap",
        WORDS,
        "false_positives",
        _ROWS,
        _checks,
        only_for_limits=lambda r: True,
    )
]
