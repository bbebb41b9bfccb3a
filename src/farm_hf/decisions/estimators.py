"""Fits the wrapped estimator, and gets its scores for rows that it has not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from ..errors import InputError, warn
from .group_probe import WithinLabelProbe

FOLDS = 3
# The default model's penalty grows with the width: C is about 0.01 for vectors of 384 values.
_C_TIMES_WIDTH = 4.0
# Added to a probability before its logarithm is taken, since trees give exact zeros.
_FLOOR = 1e-3
# How far a class that a model never saw scores below the mean of those that it did.
_UNSEEN = 20.0
_TIE, _MOST_TIED_VOTES, _MOST_CHECKED = 1e-5, 0.05, 2_000
_MOST_COMPARED = 3_000
# Any number of further rows adds at most this many times what the last eightfold rise added. That
# holds if the avoidable error falls at least as fast as the fifth root of the rows grows.
_MOST_FURTHER_GAIN = 2


@dataclass(frozen=True)
class Scorer:
    """A fitted model as logits, (rows, count). They need not be calibrated.

    `columns` are the places of its own classes. A `model` of None knows nothing but those.
    """

    model: Any
    columns: np.ndarray
    count: int

    def __call__(self, x: Any) -> np.ndarray:
        if self.model is None:
            own = np.zeros((row_count(x), len(self.columns)))
        else:
            own = _own_scores(self.model, x)
        own = np.column_stack([np.zeros_like(own), own]) if own.ndim == 1 else own
        table = np.full((len(own), self.count), -_UNSEEN)
        table[:, self.columns] = own - own.mean(1, keepdims=True)
        return table


@dataclass(frozen=True)
class Ensemble:
    """The mean of the folds' models, which is more like each of them than a new fit would be."""

    members: list[Scorer]

    def __call__(self, x: Any) -> np.ndarray:
        return np.mean([member(x) for member in self.members], axis=0)


def require_highest_score(scorer: Scorer, x: Any) -> None:
    """Refuse a model with a threshold of its own, since the rule starts from the highest score."""
    sample = take(x, np.arange(0, row_count(x), -(-row_count(x) // _MOST_CHECKED)))
    scores, classes = scorer(sample)[:, scorer.columns], np.asarray(scorer.model.classes_)
    is_answer = classes == np.asarray(scorer.model.predict(sample)).reshape(-1, 1)
    is_outscored = scores.max(1) > (scores * is_answer).sum(1) + _TIE
    # Among many classes, an SVM breaks ties between its pairs' votes in its own way.
    if is_outscored.mean() > (0 if len(classes) == 2 else _MOST_TIED_VOTES):
        raise InputError(
            f"{type(scorer.model).__name__} does not answer with the class that it scores highest, "
            "and the rule would lose that threshold. Pass the estimator without the threshold, and "
            "favour a class with class_weight or sample_weight."
        )


def _own_scores(model: Any, x: Any) -> np.ndarray:
    if hasattr(model, "decision_function") and not _scores_pairs(model):
        return np.asarray(model.decision_function(x), dtype=float).clip(-1e6, 1e6)
    if hasattr(model, "predict_proba"):
        return np.log(np.asarray(model.predict_proba(x), dtype=float) + _FLOOR)
    return (np.asarray(model.predict(x))[:, None] == model.classes_).astype(float)


def _scores_pairs(model: Any) -> bool:
    is_by_pairs = getattr(last_step(model), "decision_function_shape", None) == "ovo"
    return is_by_pairs and len(model.classes_) > 2


def row_count(x: Any) -> int:
    return x.shape[0] if hasattr(x, "shape") else len(x)


def take(x: Any, rows: np.ndarray) -> Any:
    return x if len(rows) == row_count(x) else _safe_indexing(x, rows)


def linear_estimator(x: Any) -> Pipeline:
    return make_pipeline(
        StandardScaler(with_mean=not issparse(x)),
        LogisticRegression(C=_C_TIMES_WIDTH / x.shape[1], max_iter=300),
    )


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with every `random_state` set that was not."""
    copy = clone(estimator)
    unset = [
        path for path, value in settings_named(copy, ("random_state",)).items() if value is None
    ]
    return copy.set_params(**dict.fromkeys(unset, seed))


def settings_named(estimator: Any, names: tuple[str, ...]) -> dict[str, Any]:
    """The parameters of these names, at any depth."""
    found = estimator.get_params().items()
    return {path: value for path, value in found if path.rpartition("__")[2] in names}


@dataclass(frozen=True)
class FoldFitter:
    """An estimator with its targets: `codes`, given to it as `names`. Rows of -1 are left out.

    `within` is for the probe that compares groups within labels. `final` is the
    fit on all rows.
    """

    estimator: Any
    codes: np.ndarray
    names: np.ndarray
    weights: np.ndarray
    within: np.ndarray | None = None
    final: Scorer | None = None

    def fit(self, x: Any, among: np.ndarray | bool = True) -> Scorer:
        rows = np.flatnonzero(among & (self.codes >= 0))
        seen = np.unique(self.codes[rows])
        if len(seen) < 2:
            return Scorer(None, seen if len(seen) else np.arange(len(self.names)), len(self.names))
        model = clone(self.estimator)
        options = _weighting(model, self.weights[rows])
        if self.within is not None and isinstance(last_step(model), WithinLabelProbe):
            options |= dict.fromkeys(_routes(model, "within"), self.within[rows])
        with config_context(enable_metadata_routing=False if options else None):
            model.fit(take(x, rows), self.names[self.codes[rows]], **options)
        return Scorer(model, seen, len(self.names))

    def out_of_fold(self, x: Any, folds: np.ndarray) -> tuple[np.ndarray, Ensemble]:
        """Each row's scores from a fit on the other folds' rows, and those fits."""
        table, members = np.zeros((len(folds), len(self.names))), []
        for fold in np.unique(folds):
            held = np.flatnonzero(folds == fold)
            members.append(self.fit(x, folds != fold))
            table[held] = members[-1](take(x, held))
        return table, Ensemble(members)


def optimism(ensemble: Ensemble, x: Any, folds: np.ndarray, labels: np.ndarray) -> float:
    """How much more accurate the folds' models are on the rows that they learned from."""
    rows = np.arange(0, len(folds), -(-len(folds) // _MOST_COMPARED))
    right = np.array(
        [member(take(x, rows)).argmax(1) == labels[rows] for member in ensemble.members]
    )
    is_held = np.unique(folds)[:, None] == folds[rows]
    return float(right[~is_held].mean() - right[is_held].mean()) if len(right) > 1 else 1.0


def has_seen(finished: Scorer, copy: FoldFitter | None, x: Any, labels: np.ndarray) -> bool:
    """Whether a finished model is more accurate on these rows than it could be on new ones.

    A fresh `copy` is fitted on half of them. The model has seen them if it is nearly as accurate as
    the copy on its own half, or more so than the copy could become with more rows. Without a copy,
    the bar is 99%. False proves nothing, since a slight excess looks like better training.
    """
    accuracy = np.mean(finished(x).argmax(1) == labels)
    if copy is None:
        return bool(len(labels) >= 100 and accuracy > 0.99)
    draws = generator(0).random(len(labels))
    is_seen = draws < 1 / 2
    is_right = copy.fit(x, is_seen)(x).argmax(1) == labels
    seen, new = is_right[is_seen].mean(), is_right[~is_seen].mean()
    chance = 3 * np.sqrt(4 * is_right.var() / len(labels))
    if seen - new <= chance:
        return False
    if accuracy > new + 2 / 3 * (seen - new):
        return True
    try:
        of_few = copy.fit(x, draws < 1 / 16)(x).argmax(1) == labels
    except ValueError:  # the estimator needs more rows
        return False
    gain = max(new - of_few[~is_seen].mean(), 0)
    return bool(accuracy > new + _MOST_FURTHER_GAIN * gain + chance)


def _weighting(model: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The weights for the model and for each step of a pipeline that takes them."""
    if (weights == 1).all():
        return {}
    last = last_step(model)
    if any(hasattr(step, "fit_resample") for _, step in getattr(model, "steps", [])):
        raise InputError(
            "A pipeline that resamples its rows cannot weigh them. Use one or the other."
        )
    if not _routes(last, "sample_weight"):
        warn(f"{type(last).__name__} takes no sample_weight, so weights count only in the rule.")
    return dict.fromkeys(_routes(model, "sample_weight"), weights)


def _routes(model: Any, parameter: str) -> list[str]:
    """The names under which `fit` hands `parameter` to each step that takes it."""
    if isinstance(model, Pipeline):
        steps = model.steps
        return [f"{name}__{route}" for name, step in steps for route in _routes(step, parameter)]
    if isinstance(model, (GridSearchCV, RandomizedSearchCV)):
        return _routes(model.estimator, parameter)
    is_ensemble = isinstance(model, (VotingClassifier, StackingClassifier))
    members = [each for _, each in model.estimators if each != "drop"] if is_ensemble else [model]
    return [parameter] if all(has_fit_parameter(each, parameter) for each in members) else []


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def deal_folds(strata: np.ndarray, clusters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. The clusters of each stratum are shuffled, and dealt in turn."""
    _, first, index = np.unique(clusters, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first)), strata[first]))
    return (np.argsort(order) % FOLDS)[index]


def generator(seed: int) -> np.random.Generator:
    """Random numbers that are unrelated to those which made or shuffled the rows, by any seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2**20,)))
