"""Rows that several measures share. `report/words/shared.jinja` has their words."""

from collections.abc import Iterator

from ...auditing.estimates import Estimate, Paired, Sample
from ..findings import Check
from ..grading import Rule
from ..wording import Words

WORDS = Words("report/words/shared.jinja")

USUAL_BUDGET = 0.02
# A loss within the budget has held if the rows also rule out a loss of this much.
TOLERATED_LOSS = 0.05
# A gap in rates that may be this large has not been ruled out in any way that matters.
WIDE = 0.15


def _is_clear_loss(lost: Estimate) -> bool:
    return lost.value > USUAL_BUDGET and lost.low > 0


# For a result with a `score: Paired` of the user's job, in which more is better.
SCORE_RULES = [
    Rule("no_original", "unmeasured", lambda r: r.score.share_lost is None),
    Rule("fell", "harm", lambda r: _is_clear_loss(r.score.share_lost), cost=True),
    Rule(
        "too_few_rows", "undecided", lambda r: r.score.share_lost.high > TOLERATED_LOSS, cost=True
    ),
    Rule("fell_slightly", "good", lambda r: r.score.share_lost.low > 0, cost=True),
    Rule("held", "good", cost=True),
]


def loss_checks(label: str, score: Paired, sample: Sample) -> Iterator[Check]:
    """Put a score under `max_loss`. `label` names it in the middle of a sentence."""
    subject, lost = WORDS.say("share_lost", label), score.share_lost
    if lost is None or score.before is None:
        yield Check("max_loss", subject, None, reason=WORDS.say("no_original"))
    else:
        span = 1 / max(abs(score.before.value), 1e-9)
        yield Check("max_loss", subject, lost, [sample], span=span)


def gap_rules(wide: float = WIDE) -> list[Rule]:
    """Return the rows for a result with `gap: Estimate`, `trend` (-1, 0, 1) and `has_original`."""
    return [
        Rule("grew", "harm", lambda r: r.trend > 0),
        Rule("shrank_partly", "good", lambda r: r.trend < 0 and r.gap.low > 0, gain=True),
        Rule("shrank", "good", lambda r: r.trend < 0, gain=True),
        Rule("unchanged", "warning", lambda r: r.gap.low > 0 and r.has_original),
        Rule("clear", "warning", lambda r: r.gap.low > 0),
        Rule("too_few_rows", "undecided", lambda r: r.gap.high > wide),
        Rule("none", "good"),
    ]


# For a result with a `distance: Paired` that should be 0.
DISTANCE_RULES = [
    Rule("no_original", "unmeasured", lambda r: r.distance.change is None),
    Rule("grew", "harm", lambda r: r.distance.change.trend > 0),
    Rule("shrank", "good", lambda r: r.distance.change.trend < 0, gain=True),
    Rule("unchanged", "warning"),
]
