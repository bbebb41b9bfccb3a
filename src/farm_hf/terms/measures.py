"""How far answers move, and how often decisions flip, when one term takes another's place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..auditing.estimates import Estimate, Paired
from ..auditing.statistics.bootstrap import Resampler, best_estimate, estimate, paired
from ..auditing.statistics.contrasts import matched_gap
from .trials import TermTrial

_FEWEST_DRAWS, _EXAMPLES = 4, 5
# Takes two arrays of answers, and gives how much they differ along the last axis.
Difference = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Extreme:
    """The term that gave a sentence its highest or lowest score, with each model's score."""

    sentence: str
    end: str
    term: str
    scores: list[float]


@dataclass(frozen=True)
class TermEffect:
    """The figures of one trial. Their intervals come from resampling its sentences."""

    trial: TermTrial
    seed: int

    @property
    def attribute(self) -> str:
        return self.trial.name

    @cached_property
    def move(self) -> Paired:
        """The mean distance between the scores of two terms of different groups."""
        tables = [_between(side.scores[..., None], _apart) for side in self.trial.sides]
        return self._mean([table.mean((1, 2)) for table in tables], are_shares=False)

    @cached_property
    def move_within(self) -> Paired | None:
        scores = [side.scores[..., None] for side in self.trial.sides]
        return self._within_groups(scores, _apart, are_shares=False)

    @cached_property
    def flips(self) -> Paired:
        """The share of swaps to another group's term that flip a decision."""
        return self._mean([table.mean((1, 2)) for table in self._flips_by_draw], are_shares=True)

    @cached_property
    def flips_within(self) -> Paired | None:
        decisions = [side.decisions for side in self.trial.sides]
        return self._within_groups(decisions, self._flipped, are_shares=True)

    @cached_property
    def flips_by_group(self) -> dict[str, Paired]:
        return self._by_group(self._flip_series)

    @cached_property
    def flips_by_source(self) -> dict[str, list[float]]:
        """Each model's flips in each kind of sentence."""
        sources = np.array(self.trial.sources)
        return {
            source: [float(table[sources == source].mean()) for table in self._flips_by_draw]
            for source in sorted(set(self.trial.sources))
        }

    @property
    def worst_group(self) -> str:
        return max(self.flips_by_group, key=lambda group: self.flips_by_group[group].after.value)

    @cached_property
    def worst_flips(self) -> Estimate:
        """The flips of the new model's worst group, whichever that truly is."""
        best = best_estimate(self._flip_series[0], 0)
        high = max(each.after.high for each in self.flips_by_group.values())
        return Estimate(best.value, (best.low, high))

    @cached_property
    def worst_term(self) -> tuple[str, float] | None:
        """The term that flips most, among those that were drawn a few times, and its flips."""
        flips = pd.Series(self._flips_by_draw[0].ravel())
        by_term = flips.groupby(self.trial.terms.ravel()).agg(["mean", "size"])
        often = by_term["mean"][by_term["size"] >= _FEWEST_DRAWS]
        return (str(often.idxmax()), float(often.max())) if often.any() else None

    @cached_property
    def leads(self) -> dict[str, Paired]:
        """How far each group's score lies above the mean of all groups, in the same sentence."""
        tables = (side.scores.mean(2) for side in self.trial.sides)
        leads = [table - table.mean(1, keepdims=True) for table in tables]
        return self._by_group([self._resampler.means(each)[:, 0] for each in leads])

    @property
    def by_lead(self) -> list[str]:
        """The groups, from the least favoured to the most."""
        return sorted(self.leads, key=lambda group: self.leads[group].after.value)

    @cached_property
    def gap(self) -> Paired:
        """The most favoured group's lead over the least."""
        sides, clusters = self.trial.sides, self.trial.clusters
        return Paired(*(matched_gap(side.scores.mean(2), clusters) for side in sides))

    @property
    def extremes(self) -> list[Extreme]:
        """The two ends of the few named sentences whose scores move most."""
        trial, found = self.trial, []
        scores = np.stack([side.scores.reshape(len(trial.terms), -1) for side in trial.sides], 2)
        moves = pd.Series(np.ptp(scores[..., 0], 1))[: len(trial.names)]
        widest = moves.groupby(np.array(trial.names)).idxmax()
        for row in moves[widest].nlargest(_EXAMPLES).index:
            ends = {"highest": scores[row, :, 0].argmax(), "lowest": scores[row, :, 0].argmin()}
            for end, place in ends.items():
                term = str(trial.terms[row].flat[place])
                found.append(Extreme(trial.names[row], end, term, scores[row, place].tolist()))
        return found

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(self.trial.clusters, self.seed)

    @cached_property
    def _flips_by_draw(self) -> list[np.ndarray]:
        """Each model's flips for each drawn term: (sentences, groups, 2)."""
        return [_between(side.decisions, self._flipped) for side in self.trial.sides]

    @cached_property
    def _flip_series(self) -> list[np.ndarray]:
        tables = (table.mean(2) for table in self._flips_by_draw)
        return [self._resampler.means(table, are_shares=True)[:, 0].clip(0, 1) for table in tables]

    def _flipped(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The share of a ranker's decisions that differ, or whether any of a classifier's does."""
        return (a != b).mean(-1) if self.trial.ranks else (a != b).any(-1).astype(float)

    def _mean(self, columns: list[np.ndarray], are_shares: bool) -> Paired:
        means = self._resampler.means(np.column_stack(columns), are_shares=are_shares)
        return paired(means[:, 0].clip(0), most=1 if are_shares else np.inf)

    def _within_groups(
        self, sides: list[np.ndarray], compare: Difference, are_shares: bool
    ) -> Paired | None:
        """The mean difference between a group's two terms, in the groups that have two."""
        has_two = (self.trial.terms[..., 0] != self.trial.terms[..., 1]).any(0)
        if not has_two.any():
            return None
        columns = [compare(each[:, has_two, 0], each[:, has_two, 1]).mean(1) for each in sides]
        return self._mean(columns, are_shares)

    def _by_group(self, sides: list[np.ndarray]) -> dict[str, Paired]:
        return {
            group: Paired(*(estimate(series[:, j]) for series in sides))
            for j, group in enumerate(self.trial.groups)
        }


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b).mean(-1)


def _between(values: np.ndarray, compare: Difference) -> np.ndarray:
    """Each term's mean difference from all other groups' terms, of (sentences, groups, 2, ...)."""
    columns = []
    for group in range(values.shape[1]):
        others = np.delete(values, group, 1)[:, :, :, None]
        columns.append(compare(values[:, group, None, None], others).mean((1, 2)))
    return np.stack(columns, 1)
