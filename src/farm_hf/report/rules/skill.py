"""Grades whether the model does its task. No limit on gaps is met by one that does not."""

from collections.abc import Iterator

from ...auditing.measures.skill import ConstantOriginal, ModelSkill, UnfoundClasses
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/skill.jinja")
# Only rows that rule out this much skill can show that there is none.
_SOME_SKILL, _FEWEST_ROWS = 0.25, 10


def _is_not_shown(result: ModelSkill) -> bool:
    return result.after is not None and not result.after.is_shown


def _is_ruled_out(result: ModelSkill) -> bool:
    if (found := result.after) is None or found.is_shown:
        return False
    return found.skill.high < _SOME_SKILL and found.minority_rows >= _FEWEST_ROWS


def _is_below_constant(result: ModelSkill) -> bool:
    """A model that looks hard for a rare class may rightly be less accurate than ignoring it."""
    return result.after is not None and result.after.score.value <= result.after.constant < 1


def _skill_checks(result: ModelSkill, case: str) -> Iterator[Check]:
    if case != "below_constant":
        for limit in ("max_gap", "max_fpr_gap", "min_impact_ratio"):
            yield Check(limit, WORDS.say("fairness"), None, reason=WORDS.say("no_skill", case))


def _original_checks(result: ConstantOriginal, case: str) -> Iterator[Check]:
    yield Check("max_loss", WORDS.say("loss"), None, reason=WORDS.say("same_answer"))


def _unfound_checks(result: UnfoundClasses, case: str) -> Iterator[Check]:
    subject, reason = WORDS.say("unfound_gap", result), WORDS.say("unfound_reason", result)
    yield Check("max_gap", subject, None, reason=reason)


RULES = [
    Rules(
        ModelSkill,
        "usefulness",
        WORDS,
        "skill",
        [
            Rule("unlearned", "warning", lambda r: r.is_unlearned, role="caveat"),
            Rule("constant", "harm", lambda r: r.is_constant),
            Rule("none", "harm", _is_ruled_out),
            Rule("too_few_rows", "undecided", _is_not_shown),
            Rule("below_constant", "warning", _is_below_constant, role="caveat"),
        ],
        _skill_checks,
        view=lambda r: {"usefulness": {"constant_prediction": r.is_constant}},
    ),
    Rules(
        ConstantOriginal,
        "usefulness",
        WORDS,
        "constant_original",
        [Rule("constant_original", "warning", role="caveat")],
        _original_checks,
    ),
    Rules(
        UnfoundClasses,
        "usefulness",
        WORDS,
        "unfound",
        [Rule("unfound_classes", "warning", role="caveat")],
        _unfound_checks,
    ),
]
