"""Impact ratios: each group's selection rate over that of the most selected group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...data.tasks import Task
from ...report.wording import with_interval
from ..evidence import Evidence, Section
from ..figures import Estimate
from ..findings import Check, Details, Figure, Finding
from ..statistics.cells import Cells
from ..statistics.contrasts import Pair, ratio_shortfalls
from ..statistics.counting import GroupRates, listed_outcomes, selections
from ..statistics.tiers import Tiers
from .by_group import interval_columns


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.decided is None or evidence.decided[1].gaps != "rates":
        return
    data, task = evidence.decided
    outcomes, min_group = listed_outcomes(task), evidence.settings.min_group
    counting = selections(task).only(list(outcomes.values()))
    for section in evidence.sections:
        rates, figures = GroupRates(counting, section.attribute, data), []
        for column, outcome in enumerate(outcomes):
            after, *before = (_ratios(side.only(column), min_group) for side in rates.sides)
            rows = {rates.groups[j]: interval_columns("impact_ratio", after[j]) for j in after}
            yield Details({"group_rates": {section.name: {outcome: rows}}})
            label = f"impact ratio for {outcome}"
            figures += [
                Figure(
                    label,
                    ratio,
                    before[0].get(j) if before else None,
                    form=".2f",
                    group=rates.groups[j],
                )
                for j, ratio in after.items()
            ]
        tiers = Tiers(rates, min_group, evidence.alpha, ratio_shortfalls)
        yield _finding(section, task, tiers, figures)


def _ratios(cells: Cells, min_group: int) -> dict[int, Estimate]:
    """By group. One that was set aside is never the most selected, so its own may be above 1."""
    groups = np.flatnonzero(cells.rows[:, 0])
    rate, low, high = (table[groups, 0] for table in (cells.rate, *cells.wilson()))
    judged = cells.rows[groups, 0] >= min_group
    if not rate[judged].any():
        return {}
    shortfall, least, most = ratio_shortfalls(rate, low, high)
    for table in (least, most):
        np.fill_diagonal(table, 0)
    # Any judged group may truly be the most selected, so the ratio is the lowest against them all.
    value = 1 - shortfall[rate == rate[judged].max()][0]
    lows, highs = 1 - most[judged].max(0), 1 - least[judged].max(0)
    return {
        int(group): Estimate(float(v), (float(np.clip(a, 0, v)), float(max(b, v))))
        for group, v, a, b in zip(groups, value, lows, highs, strict=True)
    }


def _finding(section: Section, task: Task, tiers: Tiers, figures: list[Figure]) -> Finding:
    judged = {tiers.rates.groups[j] for j in np.flatnonzero(tiers.judged.any(1))}
    lowest = min(
        (f for f in figures if f.group in judged), key=lambda f: f.after.value, default=None
    )
    summary, headline = "", []
    if lowest is not None and task.positive:
        summary = f"The lowest is {with_interval(lowest.after, '.2f')}, for {lowest.group}."
        beside = f"of {lowest.group}; 1 is equal"
        headline = [
            replace(
                lowest, label="Lowest impact ratio", beside=beside, name="impact_ratio", group=None
            )
        ]
    return Finding(
        "impact",
        "gap",
        "unmeasured",
        f"Impact ratios by {section.name}",
        summary,
        "Each is a group's selection rate over that of the most selected group.",
        attribute=section.name,
        figures=headline,
        tables={"Impact ratios": figures} if figures else {},
        checks=_checks(section, task, tiers),
        role="detail",
    )


def _checks(section: Section, task: Task, tiers: Tiers) -> list[Check]:
    def unmeasured(reason: str) -> list[Check]:
        subject = f"The impact ratio for {section.name}"
        return [] if section.parts else [Check("min_impact_ratio", subject, None, reason=reason)]

    if not task.positive or task.positive_is_assumed:
        return unmeasured("nothing says which class is the selected one; name it with --positive")

    def subject(pair: Pair) -> str:
        groups = tiers.rates.groups
        return f"The impact ratio of {groups[pair.lower]} to {groups[pair.higher]} ({section.name})"

    shortfalls = tiers.checks("min_impact_ratio", subject, tiers.main, tiers.small, tiers.set_aside)
    checks = [replace(check, figure=_from_shortfall(check.figure)) for check in shortfalls]
    return checks if tiers.main else checks + unmeasured("fewer than two groups have enough rows")


def _from_shortfall(shortfall: Estimate | None) -> Estimate | None:
    return shortfall and Estimate(1 - shortfall.value, (1 - shortfall.high, 1 - shortfall.low))
