"""A fitted rule around any estimator, with and without the groups at hand."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..data.attributes import UNKNOWN
from .estimators import Ensemble
from .fitting import HeldOutScores, LinearRule, PricedRule
from .profiles import Profiles

_BLOCK_VALUES = 2**22
# In accuracy: the loss at which prices are tried too, and the lead with which they are taken.
_COSTLY, _BETTER = 0.06, 0.02


@dataclass(frozen=True)
class DecisionRule:
    """Two rules: one from the inputs alone, and one for the rows whose groups are given."""

    of_groups: Ensemble
    profiles: Profiles
    without_groups: LinearRule | PricedRule
    with_groups: PricedRule

    @classmethod
    def of(
        cls, held_out: HeldOutScores, of_groups: Ensemble, target: float, is_linear: bool
    ) -> Self:
        """A linear model gets a linear rule, unless that fails where prices do much better."""
        rule = held_out.linear(target) if is_linear else held_out.priced(target)
        reached = 0 if rule.outcome.status == "out of reach" else rule.outcome.accuracy
        if is_linear and reached < rule.curve.accuracy[0] - _COSTLY:
            priced = held_out.priced(target)
            if (
                priced.outcome.status != "out of reach"
                and priced.outcome.accuracy > reached + _BETTER
            ):
                rule = priced
        with_groups = held_out.priced(target, with_groups=True)
        if rule.outcome.status == "out of reach":
            rule = replace(rule, outcome=rule.outcome.beside(with_groups.outcome))
        return cls(of_groups, held_out.profiles, rule, with_groups)

    def scores(self, x: Any, of_label: np.ndarray, groups: Any = None) -> np.ndarray:
        codes = np.full(len(of_label), UNKNOWN)
        if groups is not None:
            codes = self.profiles.codes(self.profiles.read(groups))
        of_groups, scores = self.of_groups(x), np.empty(of_label.shape)
        step = max(1, _BLOCK_VALUES // self.with_groups.calibration.offsets.size)
        for with_groups, rule in ((False, self.without_groups), (True, self.with_groups)):
            own = np.flatnonzero((codes != UNKNOWN) == with_groups)
            for start in range(0, len(own), step):
                rows = own[start : start + step]
                given = codes[rows] if with_groups else None
                scores[rows] = rule.scores(of_label[rows], of_groups[rows], given)
        return scores
