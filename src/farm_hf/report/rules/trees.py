"""Grades the gap of boosted trees against that of the linear model."""

from dataclasses import replace

from ...auditing.measures.trees import TreeGap
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words
from .gaps import gap_checks
from .shared import WIDE

WORDS = Words("report/words/trees.jinja")


def _stays_wider(r: TreeGap) -> bool:
    return r.linear.trend < 0 and r.trees.gap.low > r.linear.gap.high


def _may_be_wide(r: TreeGap) -> bool:
    return any(gap.estimate.high > WIDE for gap in r.to_check)


def _checks(r: TreeGap, case: str) -> list[Check]:
    """The user's own model is unknown, so only a gap that is clearly too wide fails."""
    checks = gap_checks("max_gap", r.to_check, WORDS.say("aside"))
    return [replace(check, set_aside=True) for check in checks]


_ROWS = [
    Rule("shrank_less", "warning", lambda r: r.trees.trend < 0 and _stays_wider(r), role="caveat"),
    Rule("shrank", "good", lambda r: r.trees.trend < 0, role="detail"),
    Rule("too_few_rows", "undecided", lambda r: r.trees.gap.low <= 0 and _may_be_wide(r), "detail"),
    Rule("none", "good", lambda r: r.trees.gap.low <= 0, role="detail"),
    Rule("only_linear", "warning", lambda r: r.linear.trend < 0, role="caveat"),
    Rule("grew", "warning", lambda r: r.trees.trend > 0, role="caveat"),
    Rule("clear", "warning", role="detail"),
]
RULES = [Rules(TreeGap, "gap", WORDS, "trees", _ROWS, _checks)]
