"""The rules that grade an erasing adapter's results. `words.jinja` has their sentences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..auditing.estimates import Sample
from ..report.findings import Check
from ..report.grading import Rule, Rules
from ..report.rules.shared import DISTANCE_RULES, SCORE_RULES, loss_checks
from ..report.wording import Words
from .measures import Coverage, Perplexity, SwapAccuracy, TwinDivergence, WordOdds

WORDS = Words("language/words.jinja")
# Fewer texts or prompts say too little of how much they differ for any interval to hold.
_FEWEST_ROWS = 5

_TOO_FEW = Rule("too_few_rows", "undecided", lambda r: r.rows < _FEWEST_ROWS)
_EFFECT = [_TOO_FEW, *DISTANCE_RULES]
_ACCURACY = [
    replace(_TOO_FEW, role="detail"),
    Rule("fell", "warning", lambda r: r.share.change.trend < 0),
    Rule("held", "good"),
]
_ONLY_COST = Rule(
    "only_cost", "unmeasured", lambda r: not (r.rows["twins"] or r.odds), role="caveat"
)


def _checks(r: Perplexity, case: str) -> Iterator[Check]:
    return loss_checks("inverse perplexity", r.score, Sample("texts", r.rows))


def _cost_view(r: Perplexity) -> dict[str, Any]:
    return {"perplexity": r.perplexity, "twin_divergence": None, "agreement": None}


RULES = [
    Rules(
        Perplexity, "usefulness", WORDS, "cost", [_TOO_FEW, *SCORE_RULES], _checks, view=_cost_view
    ),
    Rules(
        TwinDivergence,
        "gap",
        WORDS,
        "twins",
        _EFFECT,
        view=lambda r: {"twin_divergence": r.distance},
    ),
    Rules(
        SwapAccuracy, "usefulness", WORDS, "swaps", _ACCURACY, view=lambda r: {"agreement": r.share}
    ),
    Rules(WordOdds, "gap", WORDS, "odds", _EFFECT),
    Rules(Coverage, "gap", WORDS, "only_cost", [_ONLY_COST], view=vars),
]
