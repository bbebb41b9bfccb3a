"""Rows without a prediction. They are in no rate, so they could hide any gap."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...data.tasks import Task
from ...data.tasks.data import Data
from ...errors import warn
from ...report.wording import metric_style, number, rate
from ..evidence import Evidence, Section
from ..figures import Estimate
from ..findings import Check, Figure, Finding
from ..statistics.cells import rate_estimate
from ..statistics.counting import Counting, GroupRates, RateKind, judged_rates
from ..statistics.tiers import Tiers
from . import false_positives, gaps, impact
from .task_score import scored_rows

# A group that clearly lacks this share of its answers, in any class, has not been audited.
_HARMFUL_SHARE = 0.05


def measure(evidence: Evidence) -> Iterator[Finding]:
    if evidence.decided is None:
        return
    data, task = evidence.decided
    if left_out := int((~task.complete).sum()):
        warn(
            f"{left_out:,} rows lack a label or prediction and are left out of the task's figures."
        )
    blank, *originals = (~task.known(each) & (data.weights > 0) for each in task.predictions)
    if blank.any():
        yield from (_of_section(section, data, blank, evidence) for section in evidence.sections)
    for blank_before in originals:
        if (blank & ~blank_before).any():
            yield _newly_blank(blank & ~blank_before, data)
        if (blank_before & ~blank).any():
            yield _blank_in_original(int((blank_before & ~blank).sum()), evidence, data, task)


def _shares(section: Section, data: Data, blank: np.ndarray) -> GroupRates:
    """Among each group's rows, and among those of each class, since a rate comes from those."""
    task, title = data.task, "blank among {}"
    assert task is not None
    rows = {"rows": np.ones(len(data), dtype=bool)}
    if task.gaps == "rates" and task.labels is not None:
        in_class = task.indicators(task.labels) & task.known(task.labels)[:, None]
        rows |= {f"rows of class {name}": in_class[:, j] for j, name in enumerate(task.classes)}
    eligible = np.column_stack(list(rows.values()))
    kinds = [RateKind(title.format(name), name) for name in rows]
    counting = Counting(kinds, eligible, [np.broadcast_to(blank[:, None], eligible.shape)])
    return GroupRates(counting, section.attribute, data)


def _of_section(section: Section, data: Data, blank: np.ndarray, evidence: Evidence) -> Finding:
    rates = _shares(section, data, blank)
    cells = rates.after
    alpha = evidence.alpha / max(1, int(np.count_nonzero(cells.rows)))
    low = np.nan_to_num(cells.exact(alpha)[0], nan=-1)
    group, column = worst = divmod(int(low.argmax()), low.shape[1])
    name, among = rates.groups[group], rates.counting.kinds[column].rows
    subject = f"The share of {among} without a prediction in group {name} ({section.name})"
    share = cells.estimate(*worst)
    # The blank rows could move a rate by as much as their share.
    checks = [Check(limit, subject, share, set_aside=True) for limit in ("max_gap", "max_fpr_gap")]
    by_weight = " by weight" if np.ptp(data.weights[data.weights > 0]) else ""
    shown = (rates.figure(j, c) for j in range(len(rates.groups)) for c in sorted({0, column}))
    return Finding(
        "unanswered",
        "gap",
        "harm" if low[worst] > _HARMFUL_SHARE and not section.parts else "warning",
        f"Predictions are missing for {name} ({section.name})",
        f"{cells.hits[worst]:,} of that group's {cells.rows[worst]:,} {among} "
        f"({rate(cells.rate[worst])}{by_weight}) have a blank in place of a prediction, and "
        f"{rate(float(np.average(blank, weights=data.weights)))} of all rows do.",
        attribute=section.name,
        tables={"Missing predictions": list(filter(None, shown))},
        checks=checks + _were_they_errors(section, data, blank, evidence),
        role="detail" if section.parts else "caveat",
    )


def _were_they_errors(
    section: Section, data: Data, blank: np.ndarray, evidence: Evidence
) -> list[Check]:
    """A gap that is split between wrong answers and blanks is still that gap."""
    task = data.task
    if task is None or task.gaps != "rates" or task.labels is None:
        return []
    answered = np.where(
        blank.reshape(-1, *[1] * (task.labels.ndim - 1)), task.labels, task.predictions[0]
    )
    counting = judged_rates(replace(task, predictions=(answered,)))
    is_error = ~np.array([kind.higher_is_better for kind in counting.kinds])
    counting = replace(counting, hits=[np.where(blank[:, None], is_error, counting.hits[0])])
    rates = GroupRates(counting, section.attribute, data)
    tiers = Tiers(rates, evidence.settings.min_group, evidence.alpha)
    checks = tiers.checks("max_gap", tiers.gap_subject, tiers.main, tiers.small)
    return [replace(each, subject=f"{each.subject}, with blanks as errors,") for each in checks]


def _newly_blank(blank: np.ndarray, data: Data) -> Finding:
    share: Estimate = rate_estimate(float(np.average(blank, weights=data.weights)), len(data))
    subject = "The share of rows that only the original answered"
    return Finding(
        "unanswered",
        "usefulness",
        "warning",
        "The model leaves rows blank that the original answered",
        f"There are {blank.sum():,} such rows, and they are in neither model's score.",
        figures=[Figure("Rows that only the original answered", share)],
        checks=[Check("max_loss", subject, share, set_aside=True)],
        role="detail",
    )


def _blank_in_original(rows: int, evidence: Evidence, data: Data, task: Task) -> Finding:
    """The paired figures leave these rows out, so the limits also hold the model's own."""
    alone = replace(data, task=replace(task, predictions=task.predictions[:1], scores=()))
    measured = replace(evidence, data=alone)
    results = (each for part in (gaps, false_positives, impact) for each in part.measure(measured))
    checks = [check for each in results if isinstance(each, Finding) for check in each.checks]
    summary = "The figures before and after leave those rows out."
    if task.labels is not None:
        (scored, own), (name, form) = scored_rows(alone), metric_style(task.metric)
        score = np.average(
            own.row_scores(own.predictions[0], scored.weights), weights=scored.weights
        )
        summary += f" With them, the new model's {name} is {number(float(score), form)}."
    return Finding(
        "original_unanswered",
        "gap",
        "warning",
        f"The original has no prediction for {rows:,} rows",
        summary,
        checks=[replace(each, subject=f"{each.subject}, on all rows,") for each in checks],
        role="caveat",
    )
