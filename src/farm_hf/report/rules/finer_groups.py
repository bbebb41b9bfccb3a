"""Grades a clear gap between an attribute's finer groups."""

from collections.abc import Iterator

from ...auditing.measures.finer_groups import FinerGap
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/finer_groups.jinja")
# A finer gap is news if it is this much wider than the gap between the attribute's own groups.
_WIDER = 0.05


def _is_news(result: FinerGap) -> bool:
    return not result.own_gap or result.gap.figure.low > result.own_gap.figure.value + _WIDER


def _checks(result: FinerGap, case: str) -> Iterator[Check]:
    for limit, pairs in result.limited.items():
        for pair in pairs:
            yield Check(
                limit,
                WORDS.say("subject", pair, limit),
                pair.figure,
                pair.samples,
                set_aside=min(sample.rows for sample in pair.samples) < result.min_group,
                can_set_aside=True,
            )


_ROWS = [Rule("hidden", "warning", _is_news), Rule("seen", "warning", role="detail")]
RULES = [Rules(FinerGap, "gap", WORDS, "finer_gap", _ROWS, _checks)]
