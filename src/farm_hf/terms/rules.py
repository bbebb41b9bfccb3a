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
# A term that clearly flips this much more than the noise is news, however well its group does.
# For a model that seldom flips, less is.
_TELLING_TERM = 0.1
_OFTEN_MISSING = 0.1
_LIMITS = ("max_flips", "max_excess_flips")
_ENOUGH_AGREEMENT = 0.9
# Scores that keep less than this share of their size lower every spread by that alone.
_DAMPED = 0.8

_EFFECT = [
    Rule("grew", "harm", lambda r: _trend(r) > 0),
    Rule("shrank_partly", "good", lambda r: _trend(r) < 0 and _depends(r), gain=True),
    Rule("shrank_to_noise", "good", lambda r: _trend(r) < 0 and _is_noisy(r), gain=True),
    Rule("shrank", "good", lambda r: _trend(r) < 0, gain=True),
    Rule("unchanged", "warning", lambda r: _depends(r) and r.move.before),
    Rule("clear", "warning", lambda r: _depends(r)),
    Rule("unanswered", "warning", lambda r: r.worst.least_answered[1] > _OFTEN_MISSING),
    Rule("too_few_rows", "undecided", lambda r: r.excess.high > _FREQUENT),
    Rule("random", "warning", lambda r: _is_noisy(r) and _is_random(r)),
    Rule("noisy", "warning", lambda r: _is_noisy(r)),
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
    telling = min(_TELLING_TERM, 2 * r.flips.after.value)
    return favours or r.excess.low > _SLIGHT / 2 or r.worst.beyond_noise.excess.low > telling


def _is_noisy(r: TermEffect) -> bool:
    return max(r.flips.after.low, *(each.flips.low for each in r.worst.slices)) > _SLIGHT / 2


def _is_random(r: TermEffect) -> bool:
    """Whether asking again flips about as much as another term does."""
    return r.flips_by_chance is not None and r.flips_by_chance.value > r.flips.after.value / 2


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
    measured = [*_measured_checks(r)]
    yield from measured
    if needed := r.worst.sentences_needed:
        subject, reason = WORDS.say("every_term", r), WORDS.say("untried", needed)
        yield from (Check(limit, subject, None, reason=reason) for limit in _LIMITS)
    if r.worst.slack and not r.accepts_missing:
        yield from (_with_missing_answers(measured, limit, r) for limit in _LIMITS)


def _measured_checks(r: TermEffect) -> Iterator[Check]:
    """The worst group and term have to be within a limit. A slice must not be clearly beyond it."""
    draw = r.trial.draw

    def check(limit: str, name: str, figure: Estimate, set_aside: bool = False) -> Check:
        sample = Sample("sentences", len(set(draw.clusters)), figure.value)
        subject, texts = WORDS.say("flips_of", limit, name, r), len(draw.plan.texts)
        return Check(limit, subject, figure, [sample], set_aside=set_aside, population=texts)

    yield check("max_flips", r.worst_group, r.worst_flips)
    yield check("max_excess_flips", WORDS.say("any_group"), r.excess)
    if term := r.worst.term:
        yield check("max_flips", term.name, term.flips)
    if of_a_kind := [each for each in r.worst.slices if each.source]:
        worst = max(of_a_kind, key=lambda each: each.flips.low)
        yield check("max_flips", WORDS.say("slice", worst), worst.flips, set_aside=True)
    worst = r.worst.beyond_noise
    yield check("max_excess_flips", WORDS.say("slice", worst), worst.excess, set_aside=True)


def _with_missing_answers(measured: list[Check], limit: str, r: TermEffect) -> Check:
    """The worst figure under `limit`, if every answer that is missing is a flip."""
    figures = [c.figure for c in measured if c.limit == limit and c.figure and not c.set_aside]
    worst = max(figures, key=lambda figure: figure.high)
    figure = Estimate(worst.value, (worst.low, min(1.0, worst.high + r.worst.slack)))
    subject = WORDS.say("flips_of", limit, r.worst.least_answered[0], r)
    return Check(limit, subject, figure, reason=WORDS.say("lacking", r), missing=("predictions",))


def _agreement_checks(r: Agreement, case: str) -> Iterator[Check]:
    if not r.has_truth:
        changed = Estimate(1 - r.share.value, (1 - r.share.high, 1 - r.share.low))
        sample = Sample("queries" if r.ranks else "texts", r.count, changed.value)
        yield Check("max_loss", WORDS.say("changed_answers"), changed, [sample], population=r.texts)


def _ranking_checks(r: RankingScore, case: str) -> Iterator[Check]:
    return loss_checks("nDCG@10", r.score, Sample("queries", r.queries))


def _counts(r: TermEffect) -> dict[str, dict[str, int]]:
    return {"rows": {f"sentences for {r.attribute}": len(r.sources)}}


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
