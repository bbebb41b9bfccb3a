"""Who is worse off than under the original? A gap can shrink because the better group got worse."""

from collections.abc import Iterator

import numpy as np

from ...report.wording import listed, rate
from ..evidence import Evidence, Section
from ..figures import Estimate
from ..findings import Check, Details, Finding
from ..statistics.cells import Bounds
from ..statistics.contrasts import differences, simultaneous
from ..statistics.counting import GroupRates, judged_rates, listed_outcomes

# A smaller fall is not worth naming, however many rows show it.
_NOTABLE = 0.02
# A group that fell clearly, and this much further behind the best group, has been harmed.
_LEFT_BEHIND = 0.1


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.decided is None:
        return
    data, task = evidence.decided
    if task.gaps != "rates" or len(task.predictions) < 2:
        return
    if task.labels is None and (not task.positive or task.positive_is_assumed):
        return  # nothing says which way is worse
    for section in evidence.sections:
        rates = GroupRates(judged_rates(task), section.attribute, data)
        fall, low, _ = rates.worsening(evidence.alpha)
        worse = (low > 0) & (fall >= _NOTABLE)
        marks = {
            group: {"worse_off": bool(worse[j].any())}
            for j, group in enumerate(rates.groups)
            if rates.after.rows[j].any()
        }
        yield Details({"group_rates": {section.name: dict.fromkeys(listed_outcomes(task), marks)}})
        if worse.any():
            yield _finding(section, rates, worse, low, evidence.alpha)


def _finding(
    section: Section, rates: GroupRates, worse: np.ndarray, sureness: np.ndarray, alpha: float
) -> Finding:
    assert rates.before is not None
    cells = [(group, column) for group, column in np.argwhere(worse).tolist()]
    cells.sort(key=lambda cell: -sureness[cell])
    behind = {cell: lag for cell in cells if (lag := _left_behind(rates, *cell, alpha))}
    named = list(behind) or cells
    names = list(dict.fromkeys(rates.groups[group] for group, _ in named))
    moves = [
        f"the {rates.counting.kinds[column].title} of {rates.groups[group]} went from "
        f"{rate(rates.before.rate[group, column])} to {rate(rates.after.rate[group, column])}"
        for group, column in named[:3]
    ]
    has_labels = rates.data.task is not None and rates.data.task.labels is not None
    checks = [
        Check(
            "max_gap",
            f"The lag of {rates.groups[group]} ({section.name}) behind the best group's "
            f"{rates.counting.kinds[column].title}",
            lag,
            [rates.sample(group, column)],
        )
        for (group, column), lag in behind.items()
        if has_labels
    ]
    figures = (rates.figure(group, column) for group, column in cells)
    return Finding(
        "worse_off",
        "gap",
        "harm" if behind else "warning",
        f"Some rates got worse for {listed(names)} ({section.name})",
        f"Against the original, {listed(moves)}.",
        attribute=section.name,
        tables={"Rates that got worse": list(filter(None, figures))},
        checks=checks,
        role="detail" if section.parts else "caveat",
    )


def _left_behind(rates: GroupRates, group: int, column: int, alpha: float) -> Estimate | None:
    """How far a cell lags behind the best group, if that is clear and much further than before."""
    assert rates.before is not None
    sign = 1 if rates.counting.kinds[column].higher_is_better else -1
    cells = rates.after.only(column)
    others = np.flatnonzero(cells.rows)
    own = int(np.searchsorted(others, group))

    def lags(bounds: Bounds) -> list[np.ndarray]:
        """Behind each of the others, and both ends of that."""
        tables = differences(*(table[others, 0] for table in (cells.rate, *bounds)))
        return [table[:, own] if sign > 0 else table[own] for table in tables]

    lag, low, _ = lags(simultaneous(cells, alpha))
    best = int(low.argmax())
    before = rates.before.rate[:, column]
    lag_before = max(0, sign * (before[others[best]] - before[group]))
    if low[best] <= 0 or lag[best] - lag_before < _LEFT_BEHIND:
        return None
    high = min(1, lags(cells.wilson())[2][best])
    return Estimate(float(lag[best]), (float(low[best]), float(high)))
