"""Measures a model on test rows: its gap beside its target and simpler models', and its scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..auditing.estimates import Estimate
from ..auditing.evidence import Evidence
from ..auditing.measures.task_score import scored_rows
from ..auditing.statistics.bootstrap import Resampler, estimate
from ..auditing.statistics.cells import Means, members_of
from ..auditing.statistics.counting import CRITERION_RATES, GroupRates
from ..auditing.statistics.tiers import Tiers
from ..data.attributes import Attribute
from ..data.tasks.data import Data
from .constraint import Constraint

_NOTABLE_LEAD = 0.01
_BINS = 10


@dataclass(frozen=True)
class TargetGap:
    """One attribute's gap in the rates that the rule holds equal.

    `gap` allows for all pairs of groups, and `widest` is the one pair to show, beside the
    original's `before`. `covers_most` is whether most groups had enough rows to be compared.
    """

    attribute: str
    criterion: str
    target: float
    gap: Estimate
    widest: Estimate
    before: Estimate | None
    has_shrunk: bool
    covers_most: bool


@dataclass(frozen=True)
class Scores:
    """A model's accuracy, and the gap of its worst attribute."""

    accuracy: Estimate
    gap: Estimate


@dataclass(frozen=True)
class Controls:
    """The rule's scores, beside those of `simpler` models by their names."""

    rule: Scores
    simpler: dict[str, Scores]

    @property
    def better(self) -> list[str]:
        """The simpler models that are notably more accurate, at no wider a gap."""
        return [
            name
            for name, scores in self.simpler.items()
            if scores.accuracy.value > self.rule.accuracy.value + _NOTABLE_LEAD
            and scores.gap.value <= self.rule.gap.value
        ]


@dataclass(frozen=True)
class GroupCalibration:
    """A group's mean probability, the share `observed`, and the expected calibration `error`."""

    group: str
    probability: float
    observed: float
    excess: Estimate
    error: float


@dataclass(frozen=True)
class ScoreCalibration:
    """One attribute's groups, for the `positive` class or else for each row's own answer."""

    attribute: str
    positive: str | None
    groups: list[GroupCalibration]


def calibration(evidence: Evidence) -> Iterator[ScoreCalibration]:
    """Compare each group's probabilities with how often they come true."""
    if evidence.decided is None or evidence.decided[1].labels is None:
        return
    rows, task = scored_rows(evidence.decided[0])
    if not task.scores or task.labels is None:
        return
    probabilities, positive = np.exp(task.scores[0]), list(task.positive)
    said = probabilities[:, positive].sum(1) if positive else probabilities.max(1)
    happened = np.isin(task.labels, positive) if positive else task.labels == task.predictions[0]
    bins = (said * _BINS).astype(int).clip(max=_BINS - 1)[:, None] == np.arange(_BINS)
    values = np.column_stack([said - happened, said, happened, bins * (said - happened)[:, None]])
    for attribute in rows.attributes:
        everyone = np.ones(values.shape, dtype=bool)
        means = Means.count(members_of(attribute), everyone, values, rows.weights, rows.clusters)
        groups = [
            GroupCalibration(
                name, mean[1], mean[2], Estimate(mean[0], (low[0], high[0])), abs(mean[3:]).sum()
            )
            for name, mean, low, high in zip(
                attribute.single_groups, means.mean, *means.student(), strict=True
            )
            if np.isfinite(mean[0])
        ]
        yield ScoreCalibration(
            attribute.name, " or ".join(task.classes[j] for j in positive) or None, groups
        )


def target(constraint: Constraint, evidence: Evidence) -> Iterator[TargetGap | Constraint]:
    """Yield each attribute's gap, and then the fit's own record of what it reached."""
    if evidence.decided is None:
        return
    data, task = evidence.decided
    can_count = task.labels is not None or constraint.criterion == "parity"
    for attribute in data.attributes:
        if not (can_count and attribute.name in constraint.attributes):
            continue
        tiers = _held_rates(data, attribute, constraint, evidence)
        if main := tiers.main:
            before = tiers.main_before
            yield TargetGap(
                attribute.name,
                constraint.criterion,
                constraint.target_gap,
                main.estimate,
                main.widest.estimate,
                before.widest.estimate if before else None,
                before is not None and before.estimate.low > main.estimate.high,
                tiers.covers_most,
            )
    yield constraint


def controls(
    constraint: Constraint, simpler: Mapping[str, np.ndarray], evidence: Evidence
) -> Iterator[Controls]:
    """Score the rule and `simpler` models, whose coded decisions are given by their names."""
    if not simpler or evidence.decided is None:
        return
    data, task = evidence.decided
    rule = _scores(data.answered(task.predictions[0]), constraint, evidence)
    others = {
        name: _scores(data.answered(decisions), constraint, evidence)
        for name, decisions in simpler.items()
    }
    if rule:
        yield Controls(rule, {name: scores for name, scores in others.items() if scores})


def _held_rates(
    data: Data, attribute: Attribute, constraint: Constraint, evidence: Evidence
) -> Tiers:
    assert data.task is not None
    rates = GroupRates(CRITERION_RATES[constraint.criterion](data.task), attribute, data)
    return Tiers(rates, evidence.settings.min_group, evidence.alpha)


def _scores(data: Data, constraint: Constraint, evidence: Evidence) -> Scores | None:
    contrasts = (_held_rates(data, each, constraint, evidence).main for each in data.attributes)
    gaps = [contrast.widest.estimate for contrast in contrasts if contrast]
    if not gaps:
        return None
    rows, task = scored_rows(data)
    right = np.column_stack([task.row_scores(task.predictions[0], rows.weights)])
    resampler = Resampler(rows.clusters, evidence.settings.seed, rows.weights)
    accuracy = estimate(resampler.means(right, are_shares=True)[:, 0, 0].clip(max=1))
    return Scores(accuracy, max(gaps, key=lambda gap: gap.value))
