"""Grades what each class lost of its recall."""

from collections.abc import Iterator

from ...auditing.estimates import Sample
from ...auditing.measures.recall import MacroF1, Recalls
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/recall.jinja")
# A fairer model moves errors from class to class, so one class may lose this much beyond a budget.
_ALLOWANCE = 0.1


def _checks(result: Recalls, case: str) -> Iterator[Check]:
    """The class that most surely lost too much, and the one that may have lost most."""
    worst = result.classes[0]
    judged = [each for each in result.classes if each.rows >= result.min_group]
    least_sure = max(judged, key=lambda each: each.fall.high, default=worst)
    for each in dict.fromkeys([worst, least_sure]):
        yield Check(
            "max_loss",
            WORDS.say("subject", each),
            each.fall,
            [Sample(f"rows of class {each.name}", each.rows, abs(each.fall.value))],
            allowance=0.0 if each.is_ruined else _ALLOWANCE,
            set_aside=each.rows < result.min_group,
            can_set_aside=True,
        )


RULES = [
    Rules(
        Recalls,
        "usefulness",
        WORDS,
        "recalls",
        [
            Rule("ruined", "harm", lambda r: r.classes[0].is_ruined, "detail"),
            Rule("fell", "harm", lambda r: r.classes[0].fell_clearly, "detail", cost=True),
            Rule("halved", "warning", lambda r: r.classes[0].is_halved, "caveat", cost=True),
            Rule("held", "good", role="detail", cost=True),
        ],
        _checks,
    ),
    Rules(
        MacroF1,
        "usefulness",
        WORDS,
        "macro_f1",
        [Rule("macro_f1", "unmeasured", role="detail")],
        view=lambda r: {"usefulness": {"macro_f1_after": r.after, "macro_f1_before": r.before}},
    ),
]
