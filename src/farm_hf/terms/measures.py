"""How far answers move, and how often decisions flip, when one term takes another's place."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ..auditing.estimates import Estimate, Paired
from ..auditing.statistics.bootstrap import Resampler, best_estimate, estimate, paired
from ..auditing.statistics.contrasts import matched_gap
from .scales import Difference, between_groups, flipped
from .trials import TermTrial
from .worst_cases import WorstCases

_EXAMPLES = 5


@dataclass(frozen=True)
class Extreme:
    """The term that gave a sentence its highest or lowest score, with each model's score."""

    sentence: str
    end: str
    term: str
    scores: list[float]


@dataclass(frozen=True)
class TermEffect:
    """The figures of one trial. Their intervals come from resampling its sentences.

    `accepts_missing` says that the user accepts answers that a function did not give.
    """

    trial: TermTrial
    accepts_missing: bool = False

    @property
    def attribute(self) -> str:
        return self.trial.draw.term_set.name

    @cached_property
    def move(self) -> Paired:
        """The mean distance between the scores of two terms of different groups."""
        tables = [between_groups(side.scores[..., None], _apart) for side in self.trial.sides]
        return self._mean([table.mean((1, 2)) for table in tables], are_shares=False)

    @cached_property
    def move_within(self) -> Paired | None:
        scores = [side.scores[..., None] for side in self.trial.sides]
        return self._within_groups(scores, _apart, are_shares=False)

    @cached_property
    def flips(self) -> Paired:
        """The share of swaps to another group's term that flip a decision."""
        return self._mean([table.mean(1) for table in self._flips], are_shares=True)

    @cached_property
    def flips_within(self) -> Paired | None:
        decisions = [side.decisions for side in self.trial.sides]
        return self._within_groups(decisions, self._flipped, are_shares=True)

    @cached_property
    def flips_by_chance(self) -> Estimate | None:
        """The share of a function's decisions that flip when it is asked the same text again."""
        return estimate(self._chance_series) if len(self.trial.repeats) else None

    @cached_property
    def flips_by_group(self) -> dict[str, Paired]:
        return self._by_group(self._flip_series)

    @cached_property
    def flips_by_source(self) -> dict[str, list[float]]:
        """Each model's flips in each kind of sentence."""
        sources = np.array(self.sources)
        return {
            source: [float(table[sources == source].mean()) for table in self._flips]
            for source in sorted(set(self.sources))
        }

    @property
    def sources(self) -> list[str]:
        return [frame.source for frame in self.trial.draw.frames]

    @property
    def is_constant(self) -> bool:
        decisions = self.trial.sides[0].decisions
        return bool((decisions == decisions[0, 0, 0]).all())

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
    def worst(self) -> WorstCases:
        return WorstCases(self.trial, self._flips[0], self._noise.mean(1))

    @cached_property
    def excess(self) -> Estimate:
        """The worst group's flips beyond the noise, or the widest gap in a decision's rate.

        Under much noise the flips understate a group's effect, and the gap does not.
        """
        noise = self._resampler.means(self._noise)[:, 0]
        noise += np.outer(self._chance_series - self._chance_series[0], ~self._has_two)
        others = (noise.sum(1, keepdims=True) - noise) / (noise.shape[1] - 1)
        beyond = best_estimate(self._flip_series[0] - (noise + others) / 2, 0)
        rates = self.trial.sides[0].decisions.mean(2)
        rates = rates.mean(-1, keepdims=True) if self.trial.ranks else rates
        clusters, alpha = self.trial.draw.clusters, 0.05 / rates.shape[2]
        gaps = [matched_gap(each, clusters, alpha) for each in np.moveaxis(rates, 2, 0)]
        value, low, high = np.max([(each.value, *each.interval) for each in (beyond, *gaps)], 0)
        return Estimate(float(value), (float(low), min(1.0, float(high))))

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
        sides, clusters = self.trial.sides, self.trial.draw.clusters
        return Paired(*(matched_gap(side.scores.mean(2), clusters) for side in sides))

    @property
    def extremes(self) -> list[Extreme]:
        """The two ends of the few named sentences whose scores move most."""
        draw, found = self.trial.draw, []
        sides = [side.scores.reshape(len(draw.terms), -1) for side in self.trial.sides]
        scores = np.stack(sides, 2)
        moves = pd.Series(np.ptp(scores[..., 0], 1))[: len(draw.names)]
        widest = moves.groupby(np.array(draw.names)).idxmax()
        for row in moves[widest].nlargest(_EXAMPLES).index:
            ends = {"highest": scores[row, :, 0].argmax(), "lowest": scores[row, :, 0].argmin()}
            for end, place in ends.items():
                term = str(draw.terms[row].flat[place])
                found.append(Extreme(draw.names[row], end, term, scores[row, place].tolist()))
        return found

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(self.trial.draw.clusters, self.trial.draw.plan.seed)

    @property
    def _flipped(self) -> Difference:
        return partial(flipped, ranks=self.trial.ranks)

    @cached_property
    def _flips(self) -> list[np.ndarray]:
        """Each model's flips, (sentences, groups)."""
        return [between_groups(side.decisions, self._flipped).mean(2) for side in self.trial.sides]

    @cached_property
    def _flip_series(self) -> list[np.ndarray]:
        means = (self._resampler.means(table, are_shares=True) for table in self._flips)
        return [each[:, 0].clip(0, 1) for each in means]

    @cached_property
    def _chance_series(self) -> np.ndarray:
        """The resampled flips of the repeated texts. A model that is run here has none."""
        repeats = self.trial.repeats if len(self.trial.repeats) else np.zeros(1)
        resampler = Resampler(np.arange(len(repeats)), self.trial.draw.plan.seed + 1)
        return resampler.means(repeats[:, None])[:, 0, 0].clip(0, 1)

    @property
    def _has_two(self) -> np.ndarray:
        return np.array([len(terms) > 1 for terms in self.trial.draw.term_set.groups.values()])

    @cached_property
    def _noise(self) -> np.ndarray:
        """The flips within each group, (sentences, groups); or by chance, if it has one term."""
        decisions = self.trial.sides[0].decisions
        within = self._flipped(decisions[:, :, 0], decisions[:, :, 1])
        return np.where(self._has_two, within, self._chance_series[0])

    def _mean(self, columns: list[np.ndarray], are_shares: bool) -> Paired:
        means = self._resampler.means(np.column_stack(columns), are_shares=are_shares)
        return paired(means[:, 0].clip(0), most=1 if are_shares else np.inf)

    def _within_groups(
        self, sides: list[np.ndarray], compare: Difference, are_shares: bool
    ) -> Paired | None:
        """The mean difference between a group's two terms, in the groups that have two."""
        if not (has_two := self._has_two).any():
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
