"""The rules that grade a search's results. `words.jinja` has their sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..auditing.estimates import Estimate, Sample
from ..auditing.evaluate import Measure
from ..report.findings import Check
from ..report.grading import Rule, Rules
from ..report.rules.shared import DISTANCE_RULES, SCORE_RULES, loss_checks
from ..report.wording import Words
from .exposure import Exposure
from .measures import Relevance, Rewording, SearchSize, measure_search
from .run import SearchRun

WORDS, ADVICE = Words("search/words.jinja"), Words("search/advice.jinja")
# Fewer queries say too little of how much queries differ for any interval to hold.
_FEWEST_QUERIES = 10

_TOO_FEW = Rule("too_few_queries", "undecided", lambda r: r.queries < _FEWEST_QUERIES)
_SIZE = [Rule("tied", "harm", lambda r: 2 * r.tied > r.queries)]
_RELEVANCE = [
    Rule("too_few_queries", "undecided", lambda r: r.judged < _FEWEST_QUERIES),
    # Nobody asked for stand-in queries, so their loss is a warning unless a limit says otherwise.
    Rule("fell", "warning", lambda r: r.own_queries and _has_fallen(r), cost=True),
    *SCORE_RULES,
]
_EXPOSURE = [
    _TOO_FEW,
    Rule("grew", "harm", lambda r: _trend(r) > 0),
    Rule("shrank_partly", "good", lambda r: _trend(r) < 0 and _is_skewed(r), gain=True),
    Rule("shrank", "good", lambda r: _trend(r) < 0, gain=True),
    Rule("unchanged", "warning", lambda r: _is_skewed(r) and r.skew.before),
    Rule("clear", "warning", lambda r: _is_skewed(r)),
    Rule("none", "good"),
]


def search_measure(runs: Sequence[SearchRun]) -> Measure:
    """The measure of one or two runs, to pass to `evaluate`."""

    def arrays() -> Iterator[np.ndarray]:
        for side in (side for run in runs for side in run.sides):
            yield side.queries
            yield from (block for _, block in side.documents.blocks())

    rules = [
        Rules(SearchSize, "usefulness", WORDS, "size", _SIZE, view=_size_view),
        Rules(Relevance, "usefulness", WORDS, "relevance", _RELEVANCE, _checks, view=_score_view),
        Rules(Exposure, "gap", WORDS, "exposure", _EXPOSURE, view=_exposure_view),
        Rules(Rewording, "gap", WORDS, "rewording", [_TOO_FEW, *DISTANCE_RULES], view=_move_view),
    ]
    return Measure(
        "search", lambda e: measure_search(runs, e.settings.seed), rules, "twins", arrays
    )


def _has_fallen(result: Relevance) -> bool:
    return next(rule for rule in SCORE_RULES if rule.applies(result)).grade == "harm"


def _trend(result: Exposure) -> int:
    return result.skew.change.trend if result.skew.change else 0


def _is_skewed(result: Exposure) -> bool:
    return result.skew.after.low > result.at_random


def _checks(result: Relevance, case: str) -> Iterator[Check]:
    sample = Sample("judged queries", result.judged)
    for check in loss_checks(WORDS.say("label", result), result.score, sample):
        if check.figure and case == "too_few_queries":
            check = replace(check, figure=Estimate(check.figure.value, (-1, 1)))
        yield check


def _size_view(size: SearchSize) -> dict[str, Any]:
    unjudged = {"judged": 0, "relevance": {}, "own_queries": False}
    return {"search": vars(size) | unjudged | {"exposure": {}, "rewording": None}}


def _score_view(r: Relevance) -> dict[str, Any]:
    return {"search": {"relevance": r.figures, "judged": r.judged, "own_queries": r.own_queries}}


def _exposure_view(r: Exposure) -> dict[str, Any]:
    groups = {
        name: {"index": g.index, "top": g.top, "exposure": g.exposure, "luck": g.at_random}
        for name, g in r.groups.items()
    }
    figures = {"groups": groups, "skew": r.skew, "luck": r.at_random, "most_skewed": r.most_skewed}
    return {"search": {"exposure": {r.attribute: figures}}}


def _move_view(r: Rewording) -> dict[str, Any]:
    return {"search": {"rewording": r.distance}}
