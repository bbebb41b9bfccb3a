"""Grades the task's score against the original's."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...auditing.measures.task_score import TaskScore
from ..findings import Check
from ..grading import Rules
from ..wording import Words
from .shared import SCORE_RULES, loss_checks

WORDS = Words("report/words/task_score.jinja")


def _checks(result: TaskScore, case: str) -> Iterator[Check]:
    for check in loss_checks(WORDS.say("label", result), result.score, result.sample):
        yield replace(check, span=check.span * result.row_range)


def _view(result: TaskScore) -> dict[str, Any]:
    return {
        "usefulness": {
            "task_metric": result.metric,
            "task_after": result.score.after,
            "task_before": result.score.before,
            "task_change": result.score.change,
            "task_baseline": result.constant,
        }
    }


RULES = [Rules(TaskScore, "usefulness", WORDS, "task_score", SCORE_RULES, _checks, view=_view)]
