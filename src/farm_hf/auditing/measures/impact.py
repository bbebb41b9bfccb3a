"""Impact ratios: each group's selection rate over that of the most selected group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...data.tasks import Task
from ...report.wording import with_interval
from ..evidence import Evidence, Section
from ..figures import Estimate
from ..findings import Check, Details, Figure, Finding
from ..statistics.contrasts import Pair, directed_gaps, ratio_shortfalls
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
        tiers = Tiers(rates, min_group, evidence.alpha, ratio_shortfalls)
        for column, outcome in enumerate(outcomes):
            after, *before = (_ratios(tiers, column, model) for model in range(len(rates.sides)))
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
                if ratio
            ]
        yield _finding(section, task, tiers, figures)


def _ratios(tiers: Tiers, column: int, model: int = 0) -> dict[int, Estimate | None]:
    """Each group's ratio; None if nobody is selected.

    A group that was set aside is never the most selected, so its own ratio may be above 1.
    """
    cells = tiers.intervals[model]
    groups = np.flatnonzero(tiers.rates.after.rows[:, column])
    judged = np.where(tiers.judged[groups, column], cells.value[groups, column], 0)
    if not judged.any():
        return dict.fromkeys(groups.tolist())
    top = groups[[judged.argmax()]]
    short, least, most = directed_gaps(cells, column, top, groups, ratio_shortfalls)
    # The group that seems the most selected may truly fall short of another.
    reverse = directed_gaps(cells, column, groups, top, ratio_shortfalls)[2]
    most = np.where(short < 0, most, np.maximum(most, reverse))
    most[groups == top] = reverse[(groups != top) & tiers.judged[groups, column]].max(initial=0)
    least = np.where(short < 0, least, least.clip(0))
    ratios = 1 - np.array([short, np.clip(most, short, 1), np.minimum(least, short)])
    return {
        group: Estimate(value, (low, high))
        for group, (value, low, high) in zip(groups.tolist(), ratios.T.tolist(), strict=True)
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
        name = "impact_ratio" if tiers.covers_most else None
        headline = [
            replace(lowest, label="Lowest impact ratio", beside=beside, name=name, group=None)
        ]
    elif task.positive and not tiers.rates.after.hits[tiers.judged].any():
        summary = "Nobody is selected, so they are undefined."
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
    checks = [_as_ratio(check) for check in shortfalls]
    return checks if tiers.main else checks + unmeasured("fewer than two groups have enough rows")


def _as_ratio(check: Check) -> Check:
    short = check.figure
    if short is None or not any(sample.rate for sample in check.samples):
        reason = "nobody in those groups is selected, so it is undefined"
        return replace(check, figure=None, samples=[], reason=reason)
    return replace(check, figure=Estimate(1 - short.value, (1 - short.high, 1 - short.low)))
