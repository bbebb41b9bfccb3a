"""Finds who is worse off than before, since a gap also shrinks if the better group gets worse."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..estimates import Estimate, Sample
from ..evidence import Evidence
from ..statistics.contrasts import directed_gaps
from ..statistics.counting import judged_rates, listed_outcomes
from ..statistics.tiers import Tiers

# A smaller fall is not worth naming, however many rows show it.
_NOTABLE = 0.02
# A group that fell clearly, and this much further behind the best group, was left behind.
_LEFT_BEHIND = 0.1


@dataclass(frozen=True)
class Fall:
    """A rate that clearly got worse. If the group was left behind, its `lag` is behind the best."""

    group: str
    title: str
    after: Estimate
    before: Estimate
    sample: Sample
    lag: Estimate | None


@dataclass(frozen=True)
class WorseOff:
    """The `falls` among an attribute's `groups`, surest first. `outcomes` are those listed."""

    attribute: str
    groups: list[str]
    outcomes: list[str]
    falls: list[Fall]
    is_intersection: bool
    has_labels: bool


def measure(evidence: Evidence) -> Iterator[WorseOff]:
    task = evidence.classified
    if task is None or len(task.predictions) < 2:
        return
    if task.labels is None and (not task.positive or task.positive_is_assumed):
        return  # nothing says which way is worse
    for section in evidence.sections:
        tiers = evidence.tiers(judged_rates(task), section.attribute)
        yield WorseOff(
            section.name,
            [tiers.rates.groups[j] for j in np.flatnonzero(tiers.rows.any(1))],
            list(listed_outcomes(task)),
            list(_falls(tiers, evidence.alpha)),
            is_intersection=bool(section.parts),
            has_labels=task.labels is not None,
        )


def _falls(tiers: Tiers, alpha: float) -> Iterator[Fall]:
    rates = tiers.rates
    fall, low, _ = rates.worsening(alpha)
    cells = np.argwhere((low > 0) & (fall >= _NOTABLE)).tolist()
    for group, column in sorted(cells, key=lambda cell: -low[cell[0], cell[1]]):
        after, before = (side.estimate(group, column) for side in rates.sides)
        assert after and before
        title, sample = rates.counting.kinds[column].title, rates.sample(group, column)
        yield Fall(rates.groups[group], title, after, before, sample, _lag(tiers, group, column))


def _lag(tiers: Tiers, group: int, column: int) -> Estimate | None:
    """How far a cell lags behind the best group, if that is clear and much further than before."""
    others, own = np.flatnonzero(tiers.rows[:, column]), np.array([group])
    pair = (others, own) if tiers.rates.counting.kinds[column].higher_is_better else (own, others)
    (lag, low, high), (lag_before, _, _) = (
        directed_gaps(side, column, *pair) for side in tiers.intervals
    )
    best = int(low.argmax())
    if low[best] <= 0 or lag[best] - max(0, lag_before[best]) < _LEFT_BEHIND:
        return None
    return Estimate(float(lag[best]), (float(low[best]), min(1.0, float(high[best]))))
