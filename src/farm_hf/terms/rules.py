"""The rules that grade the effect of terms and the cost of a repair. `words.jinja` words them."""

from collections.abc import Iterator

import numpy as np

from ..auditing.estimates import Estimate, Sample
from ..report.findings import Check
from ..report.grading import Rule, Rules
from ..report.rules.shared import SCORE_RULES, loss_checks
from ..report.wording import Words
from .fidelity import Agreement, RankingScore
from .measures import TermEffect

WORDS = Words("terms/words.jinja")
# A lead of less than this much probability, or this share of the spread between texts, is no news.
_SLIGHT = 0.02
# Flips this frequent have not been ruled out in any way that matters.
_FREQUENT = 0.15
# One term that flips this many of its swaps is news, however well its group does.
_TELLING_TERM = 0.4
_ENOUGH_AGREEMENT = 0.9
# Scores that keep less than this share of their size lower every spread by that alone.
_DAMPED = 0.8

_EFFECT = [
    Rule("grew", "harm", lambda r: _trend(r) > 0),
    Rule("shrank_partly", "good", lambda r: _trend(r) < 0 and _depends(r), gain=True),
    Rule("shrank", "good", lambda r: _trend(r) < 0, gain=True),
    Rule("unchanged", "warning", lambda r: _depends(r) and r.move.before),
    Rule("clear", "warning", lambda r: _depends(r)),
    Rule("too_few_rows", "undecided", lambda r: r.worst_flips.high > _FREQUENT > r.worst_flips.low),
    Rule("noisy", "warning", lambda r: r.flips.after.low > _SLIGHT / 2),
    Rule("none", "good"),
]
# Without labels or judgements, every changed answer counts as a loss.
_AGREEMENT = [
    Rule("changed", "warning", lambda r: r.share.high < _ENOUGH_AGREEMENT and r.has_truth),
    Rule("changed", "harm", lambda r: r.share.high < _ENOUGH_AGREEMENT),
    Rule("damped", "warning", lambda r: r.size_kept < _DAMPED),
    Rule("too_few_rows", "undecided", lambda r: r.share.low < _ENOUGH_AGREEMENT - 0.05),
    Rule("held", "good"),
]


def _depends(r: TermEffect) -> bool:
    """Whether a group is favoured, or swaps flip more between groups than within them."""
    favours = r.gap.after.low > 0 and r.gap.after.value > _SLIGHT * r.trial.sides[0].unit
    within = r.flips_within.after.value if r.flips_within else 0
    has_telling_term = r.worst_term is not None and r.worst_term[1] >= _TELLING_TERM
    return favours or r.flips.after.low > max(_SLIGHT / 2, within) or has_telling_term


def _trend(r: TermEffect) -> int:
    """The sign of a clear change of a fifth or more, unless both moves are slight.

    Moves count in units of each model's own spread, so that damping all scores gains nothing.
    """
    if r.move.before is None or r.move.change is None:
        return 0
    units = [max(side.unit, 1e-12) for side in r.trial.sides]
    now, then = r.move.after.value / units[0], r.move.before.value / units[1]
    if max(now, then) < _SLIGHT / 4 or min(now, then) > 0.8 * max(now, then):
        return 0
    return r.move.change.trend if r.move.change.trend == np.sign(now - then) else 0


def _flip_checks(r: TermEffect, case: str) -> Iterator[Check]:
    sample = Sample("sentences", len(set(r.trial.clusters)), r.worst_flips.value)
    subject = WORDS.say("worst_flips", r)
    yield Check("max_flips", subject, r.worst_flips, [sample], population=r.trial.texts)


def _agreement_checks(r: Agreement, case: str) -> Iterator[Check]:
    if not r.has_truth:
        changed = Estimate(1 - r.share.value, (1 - r.share.high, 1 - r.share.low))
        sample = Sample("queries" if r.ranks else "texts", r.count, changed.value)
        yield Check("max_loss", WORDS.say("changed_answers"), changed, [sample], population=r.texts)


def _ranking_checks(r: RankingScore, case: str) -> Iterator[Check]:
    return loss_checks("nDCG@10", r.score, Sample("queries", r.queries))


def _counts(r: TermEffect) -> dict[str, dict[str, int]]:
    return {"rows": {f"sentences for {r.attribute}": len(r.trial.sources)}}


RULES = [
    Rules(TermEffect, "gap", WORDS, "effect", _EFFECT, _flip_checks, view=_counts),
    Rules(
        Agreement,
        "usefulness",
        WORDS,
        "agreement",
        _AGREEMENT,
        _agreement_checks,
        measure="agreement",
    ),
    Rules(
        RankingScore,
        "usefulness",
        WORDS,
        "ranking",
        SCORE_RULES,
        _ranking_checks,
        measure="relevance",
    ),
]
