"""Grades what was measured of a model with a stated gap."""

from dataclasses import replace

from ..auditing.estimates import Estimate
from ..report.grading import Rule, Rules
from ..report.rules.shared import WIDE
from ..report.wording import Words
from .constraint import Constraint
from .measures import Controls, ScoreCalibration, TargetGap

# A group's probabilities are off if their mean is this far from what happens, and not by chance.
_OFF = 0.03
WORDS = Words("decisions/words.jinja", {"off": _OFF})
_GAP = [
    Rule("above", "warning", lambda r: r.gap.low > r.target),
    Rule("too_few_rows", "undecided", lambda r: r.gap.high > r.target + WIDE or not r.covers_most),
    Rule("above_by_chance", "undecided", lambda r: r.gap.value > r.target),
    Rule("within", "good"),
]
_OUTCOME = [
    Rule("met", "good", lambda r: r.status == "met", role="detail"),
    Rule("out_of_reach", "warning", lambda r: r.status == "out of reach", role="caveat"),
    Rule("unsure", "undecided", role="caveat"),
]
_CONTROLS = [
    Rule("beaten", "warning", lambda r: r.better, role="caveat"),
    Rule("unbeaten", "good", role="caveat"),
]
_CALIBRATION = [
    Rule("off", "warning", lambda r: any(_is_off(g.excess) for g in r.groups), role="detail"),
    Rule("near", "good", role="detail"),
]


def _is_off(excess: Estimate) -> bool:
    return abs(excess.value) > _OFF and (excess.low > 0 or excess.high < 0)


def _as_gain(rule: Rule) -> Rule:
    """The same row, for a gap that has clearly shrunk."""
    return replace(rule, applies=lambda r: r.has_shrunk and rule.applies(r), gain=True)


TARGET_RULES = [
    Rules(TargetGap, "gap", WORDS, "target_gap", [*map(_as_gain, _GAP), *_GAP]),
    Rules(Constraint, "gap", WORDS, "fit", _OUTCOME),
]
CONTROL_RULES = [Rules(Controls, "gap", WORDS, "controls", _CONTROLS)]
CALIBRATION_RULES = [Rules(ScoreCalibration, "usefulness", WORDS, "calibration", _CALIBRATION)]
