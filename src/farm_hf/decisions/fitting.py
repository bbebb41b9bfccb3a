"""Fits a decision rule to labelled rows, from a model of the label and one of the groups."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.attributes import UNKNOWN
from ..errors import InputError, warn
from .calibration import Calibration, calibrate
from .cells import RuleCells
from .criteria import Aim, HeldRates
from .curve import trace
from .estimators import Ensemble, Learner, deal_folds, optimism
from .outcome import Outcome, judge_rule
from .profiles import Profiles, code_table
from .rows import LabelledRows
from .solver import Problem

# The solver holds about this many joint probabilities at most, and draws rows if there are more.
_MOST_VALUES = 2**26
# A linear probe's scores carry over to new rows most faithfully. To replace it, a model must know
# this many times as much of the groups, and this many nats more.
_CLEARLY_MORE, _CLEARLY_ABOVE = 1.5, 0.01
_HARMLESS_OPTIMISM = 0.0075


@dataclass(frozen=True)
class SolvedRule:
    """A rule: the label probabilities, with `ripple`, plus the joint ones times `shifts`."""

    shifts: np.ndarray
    ripple: float
    curve: pd.DataFrame
    outcome: Outcome


@dataclass(frozen=True)
class HeldOutScores:
    """Both models' scores for rows that they were not fitted on, and all that the solver needs."""

    rows: LabelledRows
    profiles: Profiles
    of_label: np.ndarray
    of_profile: np.ndarray
    calibration: Calibration
    rates: HeldRates
    seed: int

    def solve(self, target_gap: float, with_groups: bool = False) -> SolvedRule:
        """Solve the rule. One `with_groups` is solved on, and meant for, rows that have groups."""
        codes = self.profiles.codes(code_table(self.rows.attributes))
        used = np.flatnonzero(codes != UNKNOWN) if with_groups else np.arange(len(codes))
        if len(used) > (most := _MOST_VALUES // self.calibration.offsets.size):
            used = np.random.default_rng(self.seed).permutation(used)[:most]
        of_label = self.of_label[used]
        joint = self.calibration.joint(
            of_label, self.of_profile[used], codes[used] if with_groups else None
        )
        cells = RuleCells(self.rates, self.rows.take(used), of_label.argmax(1))

        def problem(ripple: float) -> Problem:
            labels = self.calibration.labels(of_label, ripple)
            return Problem(cells, labels, joint, self.profiles.shares, ripple, self.seed)

        curve = trace(problem, target_gap)
        found, outcome = curve.chosen.solution, judge_rule(cells, curve, target_gap)
        return SolvedRule(found.shifts, found.ripple, curve.table(), outcome)


def score_held_out(
    x: Any,
    rows: LabelledRows,
    label_source: Learner | np.ndarray,
    group_estimators: Sequence[Any],
    aim: Aim,
    seed: int,
) -> tuple[HeldOutScores, Ensemble]:
    """Score each row by models that did not see it, and give the model of the profile too.

    Every row must be usable. `label_source` is a model to fit in folds, or a finished model's
    scores for these rows. A second group estimator is taken only if it guesses much better.
    """
    rows.require_groups()
    rates, rng = HeldRates.of(aim, rows.classes, rows.labels), np.random.default_rng(seed)
    profiles = Profiles.of(rows)
    codes = profiles.codes(code_table(rows.attributes))
    folds = deal_folds(rows.labels * (len(profiles) + 1) + codes, rows.clusters, rng)
    of_label = _label_scores(label_source, x, folds, rows.labels)

    def attempt(estimator: Any) -> tuple[HeldOutScores, Ensemble]:
        learner = Learner(estimator, codes, np.arange(len(profiles)), rows.weights, rows.labels)
        try:
            of_profile, ensemble = learner.out_of_fold(x, folds)
        except ValueError as error:
            raise InputError(
                f"{type(estimator).__name__} could not learn to guess the groups: {error} Pass "
                "group_estimator, a classifier or pipeline that takes X."
            ) from error
        calibration = calibrate(of_label, of_profile, rows.labels, codes, rows.weights, rng)
        scores = HeldOutScores(rows, profiles, of_label, of_profile, calibration, rates, seed)
        return scores, ensemble

    first = attempt(group_estimators[0])
    # A copy of the estimator would cost many fits of it, if it had more classes than the label.
    if len(group_estimators) > 1 and len(profiles) <= len(rows.classes):
        with suppress(InputError):
            second = attempt(group_estimators[1])
            to_beat = _CLEARLY_MORE * first[0].calibration.information + _CLEARLY_ABOVE
            if second[0].calibration.information > to_beat:
                return second
    return first


def _label_scores(
    source: Learner | np.ndarray, x: Any, folds: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """The final model's own scores or, if it learned its rows by heart, those out of fold."""
    if isinstance(source, Learner):
        held_out, ensemble = source.out_of_fold(x, folds)
        if source.final and optimism(ensemble, x, folds, labels) < _HARMLESS_OPTIMISM:
            return source.final(x)
        return held_out
    if len(labels) >= 100 and np.mean(source.argmax(1) == labels) > 0.99:
        warn(
            "The fitted classifier gets nearly all of these rows right. If it learned from them, "
            "they hide its gaps: pass rows that it has not seen."
        )
    return source
