"""Did usefulness hold? The task's accuracy or R², beside the original's."""

from collections.abc import Iterator

import numpy as np

from ...data.tasks import Task
from ...data.tasks.data import Data
from ...errors import warn
from ...report.wording import capitalised, metric_style, number, sentences, with_interval
from ..evidence import Evidence
from ..figures import Estimate, Paired
from ..findings import Check, Details, Figure, Finding, Grade, Sample
from ..statistics.bootstrap import Resampler, paired
from ..statistics.sample_size import more_rows

USUAL_BUDGET = 0.02
# A loss within the budget has held if the rows also rule out one this much above the budget.
_MARGIN = 0.03


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.decided is None or evidence.decided[1].labels is None:
        return
    data, task = scored_rows(evidence.decided[0])
    if evidence.stand_in:
        warn("The task's figures come from a linear model that learned from other rows.")
    scores = np.column_stack([task.row_scores(each, data.weights) for each in task.predictions])
    resampler = Resampler(data.clusters, evidence.settings.seed, data.weights)
    found = paired(resampler.means(scores, are_shares=task.gaps == "rates")[:, 0], most=1)
    constant = constant_score(task, data.weights)
    figures = {"task_after": found.after, "task_before": found.before, "task_change": found.change}
    yield Details({"usefulness": figures | {"task_metric": task.metric, "task_baseline": constant}})
    yield task_finding(task.metric, found, constant, len(data))


def scored_rows(data: Data) -> tuple[Data, Task]:
    """Those that have a weight, every prediction, and a label if there are labels."""
    assert data.task is not None
    rows = data.task.complete & (data.weights > 0)
    return data.take(rows), data.task.take(rows)


def constant_score(task: Task, weights: np.ndarray) -> float:
    """What the best answer that ignores the row scores."""
    scores = task.row_scores(task.constant(weights), weights)
    return round(float(np.average(scores, weights=weights)), 12) + 0.0


def task_finding(
    metric: str, score: Paired, constant: float, rows: int, budget: float = USUAL_BUDGET
) -> Finding:
    name, form = metric_style(metric)
    beside = f"a constant answer scores {number(constant, form)}"
    figure = Figure.paired(f"Task {name}", score, form=form, beside=beside, name=metric)
    return score_finding("task_score", "Usefulness", figure, Sample("rows", rows), budget)


def score_finding(
    measure: str, subject: str, score: Figure, sample: Sample, budget: float = USUAL_BUDGET
) -> Finding:
    """For any score of the user's job in which more is better."""
    label, form = score.label[0].lower() + score.label[1:], score.form
    beside = f"{capitalised(score.beside)}." if score.beside else ""
    if not (score.before and score.change):
        reason = "there is no original to compare with"
        return Finding(
            measure,
            "usefulness",
            "unmeasured",
            f"{subject} has no original to compare with",
            sentences(f"The {label} is {with_interval(score.after, form)}.", beside),
            figures=[score],
            checks=[Check("max_loss", f"The share of {label} lost", None, reason=reason)],
        )
    lost = share_lost(score.before, score.change)
    grade, headline = _judged(subject, lost, budget)
    summary = (
        f"The {label} is {number(score.after.value, form)}, against "
        f"{number(score.before.value, form)} before."
    )
    needed = more_rows([sample], lost.high - lost.value, abs(budget + _MARGIN - lost.value))
    low, high = (number(end, form, signed=True) for end in score.change.interval)
    return Finding(
        measure,
        "usefulness",
        grade,
        headline,
        sentences(summary, needed if grade == "undecided" else beside),
        f"The change lies between {low} and {high}.",
        figures=[score],
        checks=[Check("max_loss", f"The share of {label} lost", lost, [sample])],
        cost=True,
    )


def share_lost(before: Estimate, change: Estimate) -> Estimate:
    """What was lost, as a share of the original's score."""
    base = max(abs(before.value), 1e-9)
    return Estimate(-change.value / base, (-change.high / base, -change.low / base))


def _judged(subject: str, lost: Estimate, budget: float) -> tuple[Grade, str]:
    if lost.value > budget and lost.low > 0:
        return "harm", f"{subject} fell by {lost.value:.0%}"
    if lost.high > budget + _MARGIN:
        return "undecided", f"There are too few rows to tell whether {subject.lower()} held"
    if lost.low > 0:
        return "good", f"{subject} held, but for a loss of {lost.value:.1%}"
    return "good", f"{subject} held"
