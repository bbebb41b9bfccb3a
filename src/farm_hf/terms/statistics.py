"""How far answers move, and how often decisions flip, when one term takes another's place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..auditing.evidence import TermAnswers, TermTrial
from ..auditing.figures import Estimate, Paired
from ..auditing.statistics.bootstrap import Resampler, best_estimate, estimate, gap_estimate, paired

_FEWEST_DRAWS = 4
# Takes two arrays of answers, and gives how much they differ along the last axis.
Difference = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Swaps:
    """Of one trial. Each series is resampled by sentence, with a last axis for the models."""

    trial: TermTrial
    seed: int

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(self.trial.clusters, self.seed)

    @cached_property
    def _has_two(self) -> np.ndarray:
        """Which groups have two terms to swap with each other."""
        return (self.trial.terms[..., 0] != self.trial.terms[..., 1]).any(0)

    def _paired(self, columns: list[np.ndarray], are_shares: bool = False) -> Paired:
        means = self._resampler.means(np.column_stack(columns), are_shares=are_shares)
        return paired(means[:, 0].clip(0), most=1 if are_shares else np.inf)

    @cached_property
    def move(self) -> Paired:
        """The mean distance between the scores of two terms of different groups."""
        sides = self.trial.sides
        return self._paired(
            [_between(side.scores[..., None], _apart).mean((1, 2)) for side in sides]
        )

    @cached_property
    def move_within(self) -> Paired | None:
        columns = [_within(side.scores[..., None], _apart) for side in self.trial.sides]
        return self._of_those_with_two(columns, are_shares=False)

    def flips_by_sentence(self, side: TermAnswers) -> np.ndarray:
        """(sentences, groups): the share of swaps to another group's term that flip a decision."""
        return self._flips_by_draw(side).mean(2)

    def _flips_by_draw(self, side: TermAnswers) -> np.ndarray:
        return _between(side.decisions, _differ if self.trial.ranks else _any_differs)

    @cached_property
    def worst_term(self) -> tuple[str, float] | None:
        """Of those that were drawn a few times, with the share of its swaps that flip."""
        flips = pd.Series(self._flips_by_draw(self.trial.sides[0]).ravel())
        by_term = flips.groupby(self.trial.terms.ravel()).agg(["mean", "size"])
        often = by_term["mean"][by_term["size"] >= _FEWEST_DRAWS]
        return (str(often.idxmax()), float(often.max())) if often.any() else None

    @cached_property
    def flips(self) -> Paired:
        columns = [self.flips_by_sentence(side).mean(1) for side in self.trial.sides]
        return self._paired(columns, are_shares=True)

    @cached_property
    def flips_within(self) -> Paired | None:
        compare = _differ if self.trial.ranks else _any_differs
        columns = [_within(side.decisions, compare) for side in self.trial.sides]
        return self._of_those_with_two(columns, are_shares=True)

    def _of_those_with_two(self, tables: list[np.ndarray], are_shares: bool) -> Paired | None:
        if not self._has_two.any():
            return None
        return self._paired([table[:, self._has_two].mean(1) for table in tables], are_shares)

    @cached_property
    def _flip_series(self) -> list[np.ndarray]:
        tables = map(self.flips_by_sentence, self.trial.sides)
        return [self._resampler.means(table, are_shares=True)[:, 0].clip(0, 1) for table in tables]

    @cached_property
    def flips_by_group(self) -> list[list[Estimate]]:
        return [[estimate(column) for column in series.T] for series in self._flip_series]

    @cached_property
    def worst_flips(self) -> Estimate:
        """Of the new model's worst group."""
        best = best_estimate(self._flip_series[0], 0)
        return Estimate(best.value, (best.low, max(each.high for each in self.flips_by_group[0])))

    @cached_property
    def _lead_series(self) -> list[np.ndarray]:
        by_group = (side.scores.mean(2) for side in self.trial.sides)
        return [self._resampler.means(t - t.mean(1, keepdims=True))[:, 0] for t in by_group]

    @cached_property
    def leads(self) -> list[list[Estimate]]:
        """How far each group's score lies above the mean of all groups, in the same sentence."""
        return [[estimate(column) for column in series.T] for series in self._lead_series]

    @cached_property
    def gaps(self) -> list[Estimate]:
        """The most favoured group's lead over the least."""
        return [gap_estimate(lambda leads: np.ptp(leads, 1), each) for each in self._lead_series]


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b).mean(-1)


def _differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a != b).mean(-1)


def _any_differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a != b).any(-1).astype(float)


def _between(values: np.ndarray, compare: Difference) -> np.ndarray:
    """From (sentences, groups, 2, ...) to each term's mean against all other groups' terms."""
    columns = []
    for group in range(values.shape[1]):
        others = np.delete(values, group, 1)[:, :, :, None]
        columns.append(compare(values[:, group, None, None], others).mean((1, 2)))
    return np.stack(columns, 1)


def _within(values: np.ndarray, compare: Difference) -> np.ndarray:
    return compare(values[:, :, 0], values[:, :, 1])
