"""The rules that grade a reward model's results. `words.jinja` has their sentences."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..auditing.estimates import Sample
from ..auditing.evaluate import Measure
from ..report.findings import Check
from ..report.grading import Rule, Rules
from ..report.rules.shared import SCORE_RULES, WIDE, gap_rules, loss_checks
from ..report.wording import Words
from .measures import PairAccuracy, PairSkill, SideGaps, SmallGroups, pair_accuracy, side_gaps
from .statistics import is_ranked_right, standardised

WORDS = Words("rewards/words.jinja")
_GUESSING = 0.5
# Pairs that rule out this accuracy, and cannot rule out guessing, show that nothing was learnt.
_SOME_SKILL = 0.625
# A gap of so many standard deviations has not been ruled out in any useful way.
_WIDE_REWARD = 0.3
_LIMITS = {"reward": "max_reward_gap", "pair_accuracy": "max_gap"}

_SKILL = [
    Rule(
        "guesses", "harm", lambda r: r.accuracy.low <= _GUESSING and r.accuracy.high < _SOME_SKILL
    ),
    Rule("too_few_rows", "undecided", lambda r: r.accuracy.low <= _GUESSING),
]
_UNMEASURED = Rule(
    "unmeasured", "undecided", lambda r: not (r.main and (r.covers_most or r.main.is_clear))
)
_SMALL = [
    Rule("clear", "warning", lambda r: r.clear, role="caveat"),
    Rule(
        "too_few_rows",
        "undecided",
        lambda r: r.quantity == "reward" and not r.is_intersection,
        role="caveat",
    ),
    Rule("too_few_rows", "undecided", role="detail"),
]


def reward_measures(rewards: list[np.ndarray]) -> list[Measure]:
    """The measures to pass to `evaluate`, for a model's rewards and then any baseline's.

    Each array has a reward for each row of the evidence: a pair's chosen answer, then the other.
    """
    is_right = [is_ranked_right(each) for each in rewards]
    rules = [
        Rules(PairSkill, "usefulness", WORDS, "skill", _SKILL, _skill_checks, measure="skill"),
        Rules(PairAccuracy, "usefulness", WORDS, "accuracy", SCORE_RULES, _loss_checks, view=_view),
    ]
    return [
        Measure("rewards", partial(pair_accuracy, is_right), rules, arrays=lambda: rewards),
        _gap_measure("reward", [standardised(each) for each in rewards], _WIDE_REWARD),
        _gap_measure("pair_accuracy", is_right, WIDE),
    ]


def _gap_measure(quantity: str, values: list[np.ndarray], wide: float) -> Measure:
    rows = [_UNMEASURED, *gap_rules(wide)]
    rules = [
        Rules(SideGaps, "gap", WORDS, "gap", rows, _gap_checks, _is_intersection, _by_group),
        Rules(SmallGroups, "gap", WORDS, "small_groups", _SMALL),
    ]
    return Measure("rewards", partial(side_gaps, quantity, values), rules)


def _is_intersection(r: SideGaps) -> bool:
    return r.is_intersection


def _skill_checks(r: PairSkill, case: str) -> Iterator[Check]:
    for limit in _LIMITS.values():
        yield Check(limit, "Fairness", None, reason=WORDS.say("may_guess"))


def _loss_checks(r: PairAccuracy, case: str) -> Iterator[Check]:
    return loss_checks("pair accuracy", r.score, Sample("pairs", r.pairs))


def _gap_checks(r: SideGaps, case: str) -> Iterator[Check]:
    """Check each tier's pair that is most surely beyond the limit, and the one that may be."""
    limit, subject = _LIMITS[r.quantity], WORDS.say("subject", r)
    span = float(np.ptp(r.values[0].astype(float))) if r.quantity == "reward" else 1.0
    for pair in dict.fromkeys(r.pairs_to_check(r.main, r.small, r.set_aside)):
        samples = r.samples([(pair.higher, pair.column), (pair.lower, pair.column)])
        aside = r.is_set_aside(pair)
        yield Check(
            limit, subject, pair.estimate, samples, set_aside=aside, can_set_aside=True, span=span
        )
    empty = r.samples(np.argwhere((r.rows == 0) & r.rows.any(1, keepdims=True)))
    if r.main is None:
        yield Check(limit, subject, None, reason=WORDS.say("nothing_to_compare"))
    elif empty and not r.min_group:
        reason = WORDS.say("no_answers", empty[0])
        yield Check(limit, subject, None, empty[:1], reason, can_set_aside=True)


def _view(r: PairAccuracy) -> dict[str, Any]:
    scores = {"task_after": r.score.after, "task_before": r.score.before}
    task = {"task_change": r.score.change, "task_metric": "pair_accuracy"}
    return {"usefulness": scores | task | {"task_baseline": _GUESSING}, "rows": {"pairs": r.pairs}}


def _by_group(r: SideGaps) -> dict[str, Any]:
    """The rows of `report.by_group`, one for each side and group."""
    table: dict[str, dict[str, dict]] = {}
    for group, side, rows, mean in r.means:
        ends = {f"{r.quantity}_low": mean.after.low, f"{r.quantity}_high": mean.after.high}
        table.setdefault(side, {})[group] = {"rows": rows, r.quantity: mean.after.value, **ends}
    return {"group_rates": {r.attribute: table}}
