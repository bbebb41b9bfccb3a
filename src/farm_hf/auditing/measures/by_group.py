"""Each group's selection rate and true and false positive rates, with counts and intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..evidence import AuditSettings, Evidence
from ..statistics.counting import (
    GroupRates,
    Rate,
    false_positives,
    listed_outcomes,
    selections,
    true_positives,
)

_COUNTINGS = {"selection_rate": selections, "tpr": true_positives, "fpr": false_positives}


@dataclass(frozen=True)
class RateColumn:
    """One rate by group, its widest gap, and what that stays below in 95% of shuffles."""

    rates: dict[str, Rate | None]
    gap: float | None = None
    shuffled: float | None = None


@dataclass(frozen=True)
class RateTables:
    """The `columns` of each listed class, by the rate's key. There are `classes` in all."""

    attribute: str
    is_intersection: bool
    has_original: bool
    groups: list[str]
    classes: int
    columns: dict[str, dict[str, RateColumn]]


def measure(evidence: Evidence) -> Iterator[RateTables]:
    if evidence.decided is None or evidence.decided[1].gaps != "rates":
        return
    data, task = evidence.decided
    keys = ["selection_rate"] if task.labels is None else list(_COUNTINGS)
    outcomes = listed_outcomes(task)
    countings = {key: _COUNTINGS[key](task).only(list(outcomes.values())) for key in keys}
    for section in evidence.sections:
        rates = {key: GroupRates(each, section.attribute, data) for key, each in countings.items()}
        present = np.flatnonzero(rates["selection_rate"].after.rows[:, 0]).tolist()
        yield RateTables(
            section.name,
            is_intersection=bool(section.parts),
            has_original=len(task.predictions) > 1,
            groups=[section.attribute.single_groups[j] for j in present],
            classes=len(task.outcomes()),
            columns={
                outcome: {key: _column(rates[key], j, present, evidence.settings) for key in keys}
                for j, outcome in enumerate(outcomes)
            },
        )


def _column(
    rates: GroupRates, column: int, present: list[int], settings: AuditSettings
) -> RateColumn:
    by_group = {rates.groups[group]: rates.cell(group, column) for group in present}
    cells = rates.after.only(column)
    judged = cells.rows >= max(1, settings.min_group)
    if judged.sum() < 2:
        return RateColumn(by_group)
    shuffled = np.percentile(cells.shuffled_spreads(judged, settings.seed), 95)
    return RateColumn(by_group, float(np.ptp(cells.rate[judged])), float(shuffled))
