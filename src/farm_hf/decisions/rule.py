"""A fitted rule around any estimator, with and without the groups at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.attributes import UNKNOWN
from ..errors import warn
from .calibration import Calibration
from .criteria import Aim
from .estimators import Ensemble, Learner
from .fitting import SolvedRule, score_held_out
from .outcome import WORDS
from .profiles import Profiles
from .rows import LabelledRows

_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class DecisionRule:
    """Two rules: one from the inputs alone, and one for the rows whose groups are given."""

    of_profile: Ensemble
    profiles: Profiles
    calibration: Calibration
    without_groups: SolvedRule
    with_groups: SolvedRule

    def scores(self, x: Any, of_label: np.ndarray, groups: Any = None) -> np.ndarray:
        codes = np.full(len(of_label), UNKNOWN)
        if groups is not None:
            codes = self.profiles.codes(self.profiles.read(groups))
        of_profile, scores = self.of_profile(x), np.empty(of_label.shape)
        step = max(1, _BLOCK_VALUES // self.calibration.offsets.size)
        for with_groups, rule in ((False, self.without_groups), (True, self.with_groups)):
            own = np.flatnonzero((codes != UNKNOWN) == with_groups)
            for start in range(0, len(own), step):
                rows = own[start : start + step]
                given = codes[rows] if with_groups else None
                joint = self.calibration.joint(of_label[rows], of_profile[rows], given)
                scores[rows] = self.calibration.labels(of_label[rows], rule.ripple)
                scores[rows] += joint @ rule.shifts.astype(float)
        return scores

    def announce(self) -> None:
        """Warn unless the target is met, and say if passing the groups would meet it."""
        outcome = self.without_groups.outcome
        if outcome.status == "met":
            return
        helps = outcome.status == "out of reach" != self.with_groups.outcome.status
        advice = WORDS.say("with_groups", self.with_groups.outcome) if helps else ""
        warn(f"{outcome.message} {advice}".strip())


def fit_rule(
    x: Any,
    rows: LabelledRows,
    label_source: Learner | np.ndarray,
    group_estimators: Sequence[Any],
    aim: Aim,
    seed: int,
) -> DecisionRule:
    scores, of_profile = score_held_out(x, rows, label_source, group_estimators, aim, seed)
    rules = (scores.solve(aim.target_gap, with_groups) for with_groups in (False, True))
    return DecisionRule(of_profile, scores.profiles, scores.calibration, *rules)
