"""Fits a rule to labelled rows, from a model of the label and one of the groups."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..data.attributes import UNKNOWN
from ..errors import InputError
from .calibration import Calibration, calibrate, sharpness
from .cells import RuleCells
from .criteria import Aim, HeldRates
from .curve import trace
from .estimators import Ensemble, FoldFitter, deal_folds, generator, optimism, take
from .layer_solver import LayerSolver
from .outcome import Outcome, judge_rule
from .price_solver import PriceSolver
from .profiles import Profiles, code_table
from .rows import LabelledRows

# The solver holds about this many joint probabilities at most, and draws rows if there are more.
_MOST_VALUES = 2**26
# A linear probe's scores carry over to new rows most faithfully. To replace it, a model must know
# this many times as much of the groups, and this many nats more.
_CLEARLY_MORE, _CLEARLY_ABOVE = 1.5, 0.01
_HARMLESS_OPTIMISM = 0.0075
_RIPPLE = 0.03
# The share of a direction's variance out of fold that the final models must have too.
_LEAST_LASTING = 0.5
_COMPARED_ROWS = 1_000
# A weak model's logits are stretched to this usual range, or the smoothing would blur them.
_LEAST_LEAD = 2.0
# With this many rows in every cell, a linear layer learns how the groups differ in each label.
_ROWS_FOR_EACH_LABEL = 200


@dataclass(frozen=True)
class PricedRule:
    """A rule: the label probabilities, with `ripple`, plus the joint ones times `shifts`."""

    calibration: Calibration
    shifts: np.ndarray
    ripple: float
    curve: pd.DataFrame
    outcome: Outcome

    def scores(self, of_label: np.ndarray, of_groups: np.ndarray, given: Any = None) -> np.ndarray:
        joint = self.calibration.joint(of_label, of_groups, given)
        return self.calibration.labels(of_label, self.ripple) + joint @ self.shifts.astype(float)


@dataclass(frozen=True)
class LinearRule:
    """A rule whose calibrated logits are both models' scores times `mixing`, plus `bias`."""

    mixing: np.ndarray
    bias: np.ndarray
    curve: pd.DataFrame
    outcome: Outcome

    def scores(self, of_label: np.ndarray, of_groups: np.ndarray, given: Any = None) -> np.ndarray:
        return np.hstack([of_label, of_groups]) @ self.mixing + self.bias


@dataclass(frozen=True)
class HeldOutScores:
    """Both models' scores for rows that they were not fitted on, and all that a solver needs.

    `of_groups` has a column for each profile, or one for each label and profile. `codes` are the
    rows' own profiles. `final` has the final models' scores and a 1, for a sample of the rows.
    """

    rows: LabelledRows
    profiles: Profiles
    codes: np.ndarray
    of_label: np.ndarray
    of_groups: np.ndarray
    final: np.ndarray
    rates: HeldRates
    seed: int

    @cached_property
    def calibration(self) -> Calibration:
        known = self.rows.labels, self.codes, self.rows.weights
        return calibrate(self.of_label, self.of_groups, len(self.profiles), *known, self.seed)

    def priced(self, target: float, with_groups: bool = False) -> PricedRule:
        """Solve for prices. A rule `with_groups` is solved on, and meant for, rows with groups."""
        calibration = self.calibration
        used = np.flatnonzero((self.codes != UNKNOWN) | (not with_groups))
        if len(used) > (most := _MOST_VALUES // calibration.offsets.size):
            used = generator(self.seed).permutation(used)[:most]
        of_label, given = self.of_label[used], self.codes[used] if with_groups else None
        joint = calibration.joint(of_label, self.of_groups[used], given)
        cells = RuleCells(self.rates, self.rows.take(used), of_label)

        def solver(ripple: float) -> PriceSolver:
            labels = calibration.labels(of_label, ripple)
            return PriceSolver(cells, self.profiles.shares, self.seed, labels, joint, ripple)

        curve = trace(solver(0), target, partial(solver, _RIPPLE))
        found, outcome = curve.chosen.solution, judge_rule(cells, curve, target)
        return PricedRule(calibration, found.shifts, found.ripple, curve.table(), outcome)

    def linear(self, target: float, ones: np.ndarray | float = 1.0) -> LinearRule:
        """Solve for a linear layer. `ones` are what multiplies its bias in each row."""
        labels, weights, classes = self.rows.labels, self.rows.weights, len(self.rows.classes)
        inputs = np.column_stack([self.of_label, self.of_groups, np.ones(len(labels)) * ones])
        lead = np.sqrt(np.mean(np.ptp(self.of_label, axis=1) ** 2)) or 1
        scale = max(sharpness(self.of_label, labels, weights), _LEAST_LEAD / lead)
        plain = scale * np.eye(inputs.shape[1], classes)
        to_features = _feature_map(inputs, self.final, classes)
        cells = RuleCells(self.rates, self.rows, inputs @ plain)
        solver = LayerSolver(
            cells, self.profiles.shares, self.seed, inputs @ to_features, self.codes
        )
        curve = trace(solver, target)
        layer = plain + to_features @ curve.chosen.solution.shifts
        layer *= sharpness(inputs @ layer, labels, weights)
        return LinearRule(layer[:-1], layer[-1], curve.table(), judge_rule(cells, curve, target))


def _feature_map(inputs: np.ndarray, final: np.ndarray, classes: int) -> np.ndarray:
    """A map to the last column, and to what the groups' scores add to it and to the label's.

    Those features are uncorrelated with the plain logits, so no mix of them can shrink the logits
    until all smooth rates look alike. A direction in which the `final` models' scores hardly vary
    is only the folds' disagreement, and is left out.
    """

    def residual(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram, base = table.T @ table / len(table), np.r_[:classes, -1]
        to_rest = np.eye(len(gram))[:, classes:-1]
        to_rest[base] = -np.linalg.lstsq(gram[base][:, base], gram[base, classes:-1], 1e-9)[0]
        return to_rest, to_rest.T @ gram @ to_rest

    to_rest, covariance = residual(inputs)
    variances, directions = np.linalg.eigh(covariance)
    varies = variances > 1e-7 * inputs[:, classes:-1].var(0).max() + 1e-20
    whitening = directions[:, varies] / np.sqrt(variances[varies])
    lasting, directions = np.linalg.eigh(whitening.T @ residual(final)[1] @ whitening)
    kept = to_rest @ whitening @ directions[:, lasting > _LEAST_LASTING]
    return np.column_stack([kept, np.eye(len(kept))[-1]])


def score_held_out(
    x: Any,
    rows: LabelledRows,
    label_source: FoldFitter | np.ndarray,
    group_estimators: Sequence[Any],
    aim: Aim,
    seed: int,
    is_linear: bool,
) -> tuple[HeldOutScores, Ensemble]:
    """Score each row by models that did not see it, and give the model of the groups too.

    Every row must be usable. `label_source` is a model to fit in folds, or a finished model's
    scores for these rows. A second group estimator is taken only if it guesses much better.
    """
    rows.require_groups()
    rows = replace(rows, intersections=rows.audited_intersections())
    rates, profiles = HeldRates.of(aim, rows.classes, rows.labels), Profiles.of(rows)
    codes = profiles.codes(code_table(rows.attributes))
    strata = rows.labels * (len(profiles) + 1) + codes
    folds = deal_folds(strata, rows.clusters, generator(seed))
    of_label = _label_scores(label_source, x, folds, rows.labels)

    targets, count, within = codes, len(profiles), np.eye(len(rows.classes))[rows.labels]
    if is_linear:
        cells = np.where(codes == UNKNOWN, UNKNOWN, rows.labels * count + codes)
        sizes = np.bincount(cells[cells != UNKNOWN], minlength=count * len(rows.classes))
        targets, count = (
            (cells, len(sizes)) if sizes.min() >= _ROWS_FOR_EACH_LABEL else (codes, count)
        )
        within = np.hstack([within, of_label / (of_label.std() or 1)])

    sample = np.arange(0, len(codes), -(-len(codes) // _COMPARED_ROWS))
    some, final = take(x, sample), getattr(label_source, "final", None)

    def attempt(estimator: Any) -> tuple[HeldOutScores, Ensemble]:
        fitter = FoldFitter(estimator, targets, np.arange(count), rows.weights, within)
        try:
            of_groups, ensemble = fitter.out_of_fold(x, folds)
        except Exception as error:  # other libraries' errors share no class
            raise InputError(
                f"{type(estimator).__name__} could not learn to guess the groups: {error} Pass "
                "group_estimator, a classifier or pipeline that takes X."
            ) from error
        finals = final(some) if final else of_label[sample], ensemble(some), np.ones(len(sample))
        scores = of_label, of_groups, np.column_stack(finals)
        return HeldOutScores(rows, profiles, codes, *scores, rates, seed), ensemble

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
    source: FoldFitter | np.ndarray, x: Any, folds: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """The final model's own scores or, if it learned its rows by heart, those out of fold."""
    if not isinstance(source, FoldFitter):
        return source
    held_out, ensemble = source.out_of_fold(x, folds)
    if source.final and optimism(ensemble, x, folds, labels) < _HARMLESS_OPTIMISM:
        return source.final(x)
    return held_out
