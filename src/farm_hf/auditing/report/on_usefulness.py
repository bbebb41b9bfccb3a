"""The verdict's first question: did usefulness hold?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ..results import Estimate, Paired
from .wording import Answer, Grade, loss, metric_style

if TYPE_CHECKING:
    from .report import AuditReport

USUAL_BUDGET = 0.02
# A loss within the budget has held if the rows also rule out one this much above the budget.
_SLACK = 0.03


def answers(report: "AuditReport") -> Iterator[Answer]:
    kept, search = report.usefulness, report.search
    budget = report.choice.max_loss if report.choice else USUAL_BUDGET
    found = []
    if kept.task_after:
        (name, form), task = (
            metric_style(kept.task_metric),
            Paired(kept.task_after, kept.task_before, kept.task_change),
        )
        beside = f" A constant answer scores {kept.task_baseline:{form}}."
        found.append(_score("Usefulness", f"task {name}", task, form, beside, budget))
    if search and search.relevance:
        what = (
            "nDCG@10 for short spans of the texts as queries" if search.own_queries else "nDCG@10"
        )
        answer = _score("Search quality", what, search.relevance["ndcg@10"], ".3f", "", budget)
        if search.own_queries and found and report.setup.get("keep"):
            # The job is the task, so search is only mentioned.
            found[0] = replace(
                found[0], detail=f"{found[0].detail} If you also search: {answer.detail}"
            )
        else:
            found.append(answer)
    if kept.constant_prediction:
        detail = "its gaps of 0 say nothing in its favour."
        yield Answer("usefulness", "harm", "The model always gives the same answer", detail)
    near = (
        ""
        if kept.neighbours_kept is None
        else f" {kept.neighbours_kept:.0%} of nearest neighbours are kept."
    )
    if found:
        yield from [replace(found[0], detail=found[0].detail + near), *found[1:]]
    else:
        rank = (
            ""
            if kept.effective_rank_after is None
            else f" The effective rank is {kept.effective_rank_after:.1f}."
        )
        detail = f"that takes a task's labels, or judged queries.{near or rank}"
        yield Answer("usefulness", "unmeasured", "Usefulness was not measured", detail)


def _score(subject: str, what: str, score: Paired, form: str, beside: str, budget: float) -> Answer:
    now = f"{what} is {score.after.value:{form}}"
    if not (score.before and score.change):
        low, high = score.after.interval
        detail = f"{now} ({low:{form}} to {high:{form}}).{beside}"
        return Answer(
            "usefulness", "unmeasured", f"{subject} has no original to compare with", detail
        )
    lost = loss(score.before, score.change)
    grade = _grade(lost, budget)
    headline = {
        "harm": f"{subject} fell by {lost.value:.0%}",
        "open": f"There are too few rows to tell whether {subject.lower()} held",
        "good": f"{subject} held"
        + f", but for a loss of {lost.value:.1%}" * (lost.interval[0] > 0),
    }[grade]
    low, high = score.change.interval
    detail = (
        f"{now}, against {score.before.value:{form}} before (a change of {low:+{form}} to "
        f"{high:+{form}}).{beside}"
    )
    return Answer("usefulness", grade, headline, detail)


def _grade(lost: Estimate, budget: float) -> Grade:
    if lost.value > budget and lost.interval[0] > 0:
        return "harm"
    return "good" if lost.interval[1] <= budget + _SLACK else "open"
