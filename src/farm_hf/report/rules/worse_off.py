"""Grades the groups whose rates got worse."""

from collections.abc import Iterator
from typing import Any

from ...auditing.measures.worse_off import WorseOff
from ..findings import Check
from ..grading import Rule, Rules
from ..wording import Words

WORDS = Words("report/words/worse_off.jinja")


def _checks(result: WorseOff, case: str) -> Iterator[Check]:
    for fall in result.falls:
        if fall.lag and result.has_labels:
            yield Check("max_gap", WORDS.say("lag", fall, result), fall.lag, [fall.sample])


def _view(result: WorseOff) -> dict[str, Any]:
    worse = {fall.group for fall in result.falls}
    marks = {group: {"worse_off": group in worse} for group in result.groups}
    return {"group_rates": {result.attribute: dict.fromkeys(result.outcomes, marks)}}


_ROWS = [
    Rule("left_behind", "harm", lambda r: any(fall.lag for fall in r.falls), role="caveat"),
    Rule("worse", "warning", lambda r: r.falls, role="caveat"),
]
RULES = [
    Rules(WorseOff, "gap", WORDS, "worse_off", _ROWS, _checks, lambda r: r.is_intersection, _view)
]
