"""What a group's mean can hide: one term, one kind of sentence, and answers that are missing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..auditing.estimates import Estimate
from ..auditing.statistics.cells import Cells
from .trials import TermTrial

_FALSE_ALARMS = 0.05
# To find a bad term among a group's, there must be this many sentences for each.
_SENTENCES_FOR_A_TERM = 2


@dataclass(frozen=True)
class Slice:
    """The flips of a term or a group, in the sentences of one `source` or, with None, in all.

    The interval's lower end allows for the worst being picked among many. `noise` is the share
    of flips within groups in the same sentences.
    """

    name: str
    source: str | None
    is_plural: bool
    flips: Estimate
    noise: float

    @property
    def excess(self) -> Estimate:
        ends = (self.flips.value, *self.flips.interval)
        value, low, high = (max(0.0, each - self.noise) for each in ends)
        return Estimate(value, (low, high))


@dataclass(frozen=True)
class WorstCases:
    """Of the new model, given its `flips`, (sentences, groups), and each sentence's `noise`."""

    trial: TermTrial
    flips: np.ndarray
    noise: np.ndarray

    @property
    def term(self) -> Slice | None:
        """The term that flips most in all sentences, unless none flips."""
        in_all = [each for each in self.slices if each.source is None]
        terms = in_all[len(self.trial.groups) :]
        return max((t for t in terms if t.flips.value), key=lambda t: t.flips.value, default=None)

    @cached_property
    def slices(self) -> list[Slice]:
        """Every group and suspect term, in all sentences and in those of each kind."""
        return [each for kind in self._kinds for each in self._slices(*kind)]

    @property
    def beyond_noise(self) -> Slice:
        """The slice that most clearly flips more than the noise."""
        return max(self.slices, key=lambda each: each.excess.low)

    @property
    def sentences_needed(self) -> int | None:
        """How many it takes to try every term, if there were fewer."""
        needed = _SENTENCES_FOR_A_TERM * max(map(len, self.trial.draw.term_set.groups.values()))
        return needed if len(self.flips) < needed else None

    @property
    def least_answered(self) -> tuple[str, float]:
        """The group or term with the largest share of missing answers, and that share."""
        shares = zip(self.trial.groups, self.trial.missing.mean((0, 2)).tolist(), strict=True)
        of_terms = ((each.term, each.missing) for each in self.trial.suspects)
        return max((*shares, *of_terms), key=lambda each: each[1])

    @property
    def slack(self) -> float:
        """The most that missing answers could add to any share of flips, from both its sides."""
        return self.least_answered[1] + float(self.trial.missing.mean((0, 2)).max())

    @cached_property
    def _kinds(self) -> list[tuple[str | None, bool]]:
        kinds = sorted({(frame.source, frame.is_plural) for frame in self.trial.draw.frames})
        return [(None, False), *(kinds if len(kinds) > 1 else [])]

    def _slices(self, source: str | None, is_plural: bool) -> list[Slice]:
        draw, suspects = self.trial.draw, self.trial.suspects
        kind = source, is_plural
        rows = np.array([source is None or (f.source, f.is_plural) == kind for f in draw.frames])
        table = np.column_stack([self.flips, *(each.flips for each in suspects)])
        eligible, weights = np.ones_like(table, bool), np.ones(len(table))
        cells = Cells.count(rows[:, None], eligible, table, weights, draw.clusters)
        among = len(self._kinds) * (len(draw.term_set.terms) + len(self.trial.groups))
        lows, highs = cells.exact(2 * _FALSE_ALARMS / among)[0][0], cells.wilson()[1][0]
        names = [*self.trial.groups, *(repr(each.term) for each in suspects)]
        noise = float(self.noise[rows].mean())
        return [
            Slice(name, *kind, Estimate(rate, (low, high)), noise)
            for name, (rate, low, high) in zip(
                names, np.column_stack([cells.rate[0], lows, highs]).tolist(), strict=True
            )
        ]
