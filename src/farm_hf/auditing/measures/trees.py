"""Does the gap also shrink for a model that is not linear? Trees can find what was left behind."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...data.attributes import Attribute
from ...data.tasks.data import Data
from ...report.wording import capitalised, metric_style, number, with_interval
from ..evidence import Evidence
from ..findings import Check, Figure, Finding, Grade
from ..statistics.counting import GroupRates, judged_rates
from ..statistics.summary_gaps import summary_gaps
from ..statistics.tiers import Tiers
from .gap_wording import GAP_NAMES, main_gap, trend_of
from .task_score import scored_rows


def measure(evidence: Evidence) -> Iterator[Finding]:
    if evidence.data is None or evidence.by_trees is None:
        return
    by_trees = replace(evidence.data, task=evidence.by_trees)
    for attribute in evidence.data.attributes:
        yield from _finding(attribute, evidence.data, by_trees, evidence)


def _finding(
    attribute: Attribute, linear: Data, by_trees: Data, evidence: Evidence
) -> Iterator[Finding]:
    of_linear, of_trees = (
        summary_gaps(data, attribute, evidence.settings.seed) for data in (linear, by_trees)
    )
    if of_linear is None or of_trees is None:
        return
    (after, before), change = of_trees
    key, name = main_gap(after), attribute.name
    gap, trend = after.gaps[key], trend_of(after, change)
    (linear_after, _), linear_change = of_linear
    linear_shrank = trend_of(linear_after, linear_change) < 0
    stays_wider = linear_shrank and gap.low > linear_after.gaps.get(key, gap).high
    grade: Grade = "good"
    if trend < 0 and stays_wider:
        grade = "warning"
        headline = f"The gap for {name} shrank this far only for a linear model, and not for trees"
    elif trend < 0:
        headline = f"With boosted trees, the gap for {name} shrank" + " too" * linear_shrank
    elif gap.low <= 0:
        headline = f"With boosted trees, there is no clear gap for {name}"
    elif linear_shrank:
        grade = "warning"
        headline = f"The gap for {name} shrank only for a linear model, and not for boosted trees"
    else:
        grade, headline = "warning", f"With boosted trees, there is a gap for {name}"
    score = _score(by_trees)
    yield Finding(
        "trees",
        "gap",
        grade,
        headline,
        f"Their {GAP_NAMES[key]} is {with_interval(gap, '.3f')}, against "
        f"{number(before.gaps[key].value, '.3f')} on the original vectors.",
        attribute=name,
        figures=[
            Figure(
                f"{capitalised(GAP_NAMES[key])}, boosted trees",
                gap,
                before.gaps[key],
                change[key],
                ".3f",
            ),
            score,
        ],
        checks=_checks(attribute, by_trees, evidence),
        role="caveat" if grade == "warning" and (linear_shrank or trend > 0) else "detail",
    )


def _score(by_trees: Data) -> Figure:
    data, task = scored_rows(by_trees)
    name, form = metric_style(task.metric)
    scores = (task.row_scores(each, data.weights) for each in task.predictions)
    after, before = (float(np.average(each, weights=data.weights)) for each in scores)
    return Figure.of(f"Task {name}, boosted trees", after, before, form=form)


def _checks(attribute: Attribute, by_trees: Data, evidence: Evidence) -> list[Check]:
    """The user's own model is unknown, so only a gap that is clearly too wide fails."""
    task = by_trees.task
    if task is None or task.gaps != "rates":
        return []
    tiers = Tiers(GroupRates(judged_rates(task), attribute, by_trees), 0, evidence.alpha)
    checks = tiers.checks("max_gap", tiers.gap_subject, tiers.main, tiers.small)
    return [
        replace(check, subject=f"{check.subject}, with boosted trees,", set_aside=True)
        for check in checks
    ]
