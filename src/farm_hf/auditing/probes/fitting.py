"""What a probe is, and how one is run.

Each probe offers a few settings. Validation rows, cut from the training rows, choose among them
and calibrate the scores; test rows take no part. All weigh the groups equally, so that a rare
group's leakage is not lost behind the majority rate.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import clone, config_context
from sklearn.utils.validation import has_fit_parameter

from .features import Features

# One setting: its scores on the validation rows, and a function that scores the test rows.
Setting = tuple[np.ndarray, Callable[[], np.ndarray]]


@dataclass(frozen=True)
class Probe:
    """A kind of classifier. `settings(features, groups, k, seed)` yields each `Setting` of it.

    A probe that `is_quick` runs again within each large label, and wherever all of them would take
    too long.
    """

    settings: Callable[[Features, np.ndarray, int, int], Iterator[Setting]]
    most_rows: int = 50_000
    is_quick: bool = False


def balanced_weights(y: np.ndarray) -> np.ndarray:
    """Row weights of mean 1 under which every class that is present counts the same."""
    weights = 1 / np.bincount(y)[y]
    return (weights / weights.mean()).astype(np.float32)


def log_probabilities(model: Any, x: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(model.predict_proba(x).astype(np.float64), 1e-7))


def from_classifier(
    classifier: Any, f: Features, y: np.ndarray, k: int, seed: int
) -> Iterator[Setting]:
    """Run a copy of any scikit-learn classifier as a probe, on standardised features."""
    model = clone(classifier)
    unseeded = [n for n, v in model.get_params().items() if v is None and "random_state" in n]
    model.set_params(**dict.fromkeys(unseeded, seed))
    weighed = has_fit_parameter(model, "sample_weight")
    weights = {"sample_weight": balanced_weights(y[: f.n_fit])} if weighed else {}
    model.fit(f.coordinates[: f.n_fit], y[: f.n_fit], **weights)

    def scores(x: np.ndarray) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            return log_probabilities(model, x)
        return np.eye(k)[model.predict(x)]

    yield scores(f.coordinates[f.n_fit : f.n_train]), partial(scores, f.coordinates[f.n_train :])


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Put scores on a common scale, so that a calibration survives the refit on more rows."""
    scores = scores - scores.mean(1, keepdims=True, dtype=np.float64)
    scores -= scores.mean(0)
    return scores / (scores.std() or 1)


def calibrate(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit a temperature and offsets, and return the balanced log-loss and those parameters."""
    scores, k = _standardised(scores), scores.shape[1]
    weights, onehot = balanced_weights(y).astype(float) / len(y), np.eye(k)[y]

    def loss(p: np.ndarray) -> tuple[float, np.ndarray]:
        logp = log_softmax(p[0] * scores + p[1:], axis=1)
        error = (np.exp(logp) - onehot) * weights[:, None]
        return -weights @ (logp * onehot).sum(1), np.r_[(error * scores).sum(), error.sum(0)]

    bounds = [(0.01, 50)] + [(-50, 50)] * k
    best = minimize(loss, np.r_[0.5, np.zeros(k)], jac=True, method="L-BFGS-B", bounds=bounds)
    return float(best.fun), best.x


def run_probe(probe: Probe, features: Features, y: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Log-probabilities of the k groups for the test rows, as if all groups were equally common.

    `y` holds the groups of the fit and validation rows, every group in both.
    """
    with config_context(assume_finite=True):
        settings = [
            (*calibrate(valid, y[features.n_fit :]), test)
            for valid, test in probe.settings(features, y, k, seed)
        ]
        _, p, test = min(settings, key=lambda setting: setting[0])
        return log_softmax(p[0] * _standardised(test()) + p[1:], axis=1)
