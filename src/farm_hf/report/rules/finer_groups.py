"""Grades a clear gap between an attribute's finer groups."""

from collections.abc import Iterator

from ...auditing.measures.finer_groups import FinerGap
from ...auditing.statistics.tiers import Gap
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words
from .gaps import gap_checks
from .impact import ratio_checks

WORDS = Words("report/words/finer_groups.jinja")
# A finer gap is news if it is this much wider than the gap between the attribute's own groups.
_WIDER = 0.05


def pair_checks(limit: str, gaps: list[Gap]) -> list[Check]:
    """Put pairs of groups under any of the limits on rates."""
    return ratio_checks(gaps) if limit == "min_impact_ratio" else gap_checks(limit, gaps)


def _is_news(result: FinerGap) -> bool:
    if result.gap and result.own_gap:
        return result.gap.estimate.low > result.own_gap.estimate.value + _WIDER
    return result.gap is not None


def _checks(result: FinerGap, case: str) -> Iterator[Check]:
    for limit, gaps in result.limited.items():
        yield from pair_checks(limit, gaps)


_ROWS = [
    Rule("hidden", "warning", _is_news),
    Rule("seen", "warning", lambda r: any(r.limited.values()), role="detail"),
]
RULES = [Rules(FinerGap, "gap", WORDS, "finer_gap", _ROWS, _checks)]
