"""The rule whose models are both linear, as plain arrays that any framework can apply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..data.attributes import Attribute
from ..data.columns import read_weights, require_aligned
from ..data.vectors import read_whole
from ..errors import InputError
from .calibration import RIPPLE_FREQUENCY
from .criteria import Aim
from .estimators import Learner, Scorer, linear_estimator, take
from .fitting import score_held_out
from .group_probe import WithinLabelProbe
from .outcome import Outcome
from .rows import LabelledRows


@dataclass(frozen=True)
class LinearRule:
    """A rule as float32 arrays. Its features are the vectors, then any logits of the fit.

    `label_weight` is (features, classes), `joint_weight` (features, classes × profiles), and
    `shifts` (classes × profiles, classes). The label's logits alone are the plain model.
    `ripple` is a wave's height, which is mostly 0, and its frequency.
    """

    label_weight: np.ndarray
    label_bias: np.ndarray
    joint_weight: np.ndarray
    joint_bias: np.ndarray
    shifts: np.ndarray
    ripple: np.ndarray


@dataclass(frozen=True)
class LinearRuleFit:
    rule: LinearRule
    curve: pd.DataFrame
    outcome: Outcome


def fit_linear_rule(
    vectors: np.ndarray,
    labels: np.ndarray,
    attributes: Sequence[Attribute],
    *,
    classes: Sequence[str],
    logits: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
    criterion: str = "equalized_odds",
    target_gap: float = 0.02,
    positive: Any = None,
    seed: int = 0,
) -> LinearRuleFit:
    """Fit what `FaRMClassifier` fits by default. The caller announces the outcome.

    `labels` index `classes`; a row of -1 is left out. `logits`, (rows, classes), are a finished
    classifier's for rows that it did not learn from. Without them a logistic regression is fitted.
    """
    aim = Aim(criterion, target_gap, positive)
    given = {"vectors": vectors, "labels": labels, "groups": list(attributes), "logits": logits}
    require_aligned(given | {"clusters": clusters})
    clusters = np.arange(len(labels)) if clusters is None else clusters
    rows = LabelledRows(labels, classes, attributes, read_weights(weights, len(labels)), clusters)
    rows.require_choice()
    x, usable = take(read_whole(vectors, "vectors"), rows.usable), rows.usable
    rows = for_linear_models(rows.take(usable))
    width, count = x.shape[1], len(classes)
    source: Learner | np.ndarray
    if logits is None:
        source = Learner(linear_estimator(x), rows.labels, np.arange(count), rows.weights)
        label_map = _affine(source.fit(x), width)
    else:
        finished = Scorer(None, np.arange(count), count)
        source = finished.spread(_read_logits(logits, classes)[usable])
        label_map = finished.spread(np.eye(1 + width + count, count, -1 - width))
    scores, of_profile = score_held_out(x, rows, source, [WithinLabelProbe()], aim, seed)
    ignored = len(label_map) - 1 - width
    profile_map = np.mean([_affine(each, width, ignored) for each in of_profile.members], axis=0)
    solved, calibration = scores.solve(target_gap), scores.calibration
    rule = LinearRule(
        *_weight_and_bias(calibration.sharpness * label_map),
        *_weight_and_bias(calibration.joint_logits(label_map, profile_map)),
        solved.shifts,
        np.array([solved.ripple, RIPPLE_FREQUENCY], np.float32),
    )
    return LinearRuleFit(rule, solved.curve, solved.outcome)


def for_linear_models(rows: LabelledRows) -> LabelledRows:
    """The rows with a mean weight of 1. Large weights would undo the default model's penalty."""
    return replace(rows, weights=rows.weights / rows.weights.mean())


def _read_logits(logits: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    table = read_whole(logits, "logits").astype(float)
    if table.shape[1] != len(classes):
        raise InputError(
            f"The classifier gives {table.shape[1]} logits, but there are {len(classes)} classes. "
            "Use a classifier with one logit for each class."
        )
    return table


def _affine(scorer: Scorer, width: int, ignored: int = 0) -> np.ndarray:
    """A linear model's scores at the origin, and then at each unit vector.

    Those define an affine map, and pass through the later ones. `ignored` features follow its own.
    """
    if scorer.model is None:
        return scorer.spread(np.zeros((1 + width + ignored, len(scorer.columns))))
    if isinstance(scorer.model, WithinLabelProbe):
        weight = scorer.model.coef_.T
        bias = scorer.model.intercept_ - scorer.model.mean_ @ weight
    else:
        scaler, logistic = scorer.model
        weight = (logistic.coef_.astype(float) / scaler.scale_).T
        bias = logistic.intercept_ - scaler.mean_ @ weight
    own = np.pad(weight, ((1, ignored), (0, 0))) + bias
    return scorer.spread(own[:, 0] if own.shape[1] == 1 else own)


def _weight_and_bias(at_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    table = at_points.reshape(len(at_points), -1)
    return (table[1:] - table[0]).astype(np.float32), table[0].astype(np.float32)
