"""A fitted rule around any estimator, with and without the groups at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.attributes import UNKNOWN
from ..errors import warn
from ..report.wording import points
from .calibration import Calibration
from .criteria import Aim
from .estimators import Committee, Teaching
from .fitting import SolvedRule, score_held_out
from .profiles import Profiles
from .rows import LabelledRows

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class DecisionRule:
    """`blind` decides from the inputs alone, and `told` decides the rows whose groups are given."""

    of_profile: Committee
    profiles: Profiles
    calibration: Calibration
    blind: SolvedRule
    told: SolvedRule

    def scores(self, x: Any, of_label: np.ndarray, groups: Any = None) -> np.ndarray:
        codes = np.full(len(of_label), UNKNOWN)
        if groups is not None:
            codes = self.profiles.codes(self.profiles.read(groups))
        of_profile, scores = self.of_profile(x), np.empty(of_label.shape)
        step = max(1, _BLOCK_VALUES // self.calibration.offsets.size)
        for is_told, rule in ((False, self.blind), (True, self.told)):
            own = np.flatnonzero((codes != UNKNOWN) == is_told)
            for start in range(0, len(own), step):
                rows = own[start : start + step]
                told = codes[rows] if is_told else None
                joint = self.calibration.joint(of_label[rows], of_profile[rows], told)
                scores[rows] = self.calibration.labels(of_label[rows], rule.ripple)
                scores[rows] += joint @ rule.shifts.astype(float)
        return scores

    def announce(self) -> None:
        """Warns unless the target is met, and says if passing the groups would meet it."""
        outcome = self.blind.outcome
        if outcome.status == "met":
            return
        helps = outcome.status == "out of reach" != self.told.outcome.status
        gap = points(self.told.outcome.expected_gap)
        advice = f" If predict is given sensitive_features, the gap is {gap} points."
        warn(outcome.message + advice * helps)


def fit_rule(
    x: Any,
    rows: LabelledRows,
    label_source: Teaching | np.ndarray,
    group_estimators: Sequence[Any],
    aim: Aim,
    seed: int,
) -> DecisionRule:
    scores, of_profile = score_held_out(x, rows, label_source, group_estimators, aim, seed)
    blind, told = scores.solve(aim.target_gap), scores.solve(aim.target_gap, is_told=True)
    return DecisionRule(of_profile, scores.profiles, scores.calibration, blind, told)
