"""Chooses the models that guess the groups, from the same columns as the label's model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..data.vectors import MAX_WIDTH
from ..errors import InputError
from .estimators import last_step, row_count, seeded, settings_named, take
from .group_probe import WithinLabelProbe

# Settings that describe the label's classes, and would not fit the groups.
_BY_CLASS = (
    "class_weight",
    "priors",
    "class_prior",
    "monotonic_cst",
    "scale_pos_weight",
    "objective",
)


def group_estimators_like(fitted: Any, x: Any, seed: int) -> list[Any]:
    """The linear probe if the inputs suit it, and a fresh copy of any model that is not linear."""
    model = _unwrapped(fitted)
    probe, copy = _probe_in_place_of(model, x, seed), fresh_copy(fitted, seed)
    found = [] if probe is None else [probe]
    if copy is not None and not (found and is_linear(fitted)):
        by_class = [k for k, value in settings_named(copy, _BY_CLASS).items() if value is not None]
        found.append(copy.set_params(**dict.fromkeys(by_class)))
    if not found:
        raise InputError(
            f"{type(model).__name__} cannot be fitted afresh to guess the groups, and X is not a "
            "table of numbers. Pass group_estimator, a classifier or pipeline that takes X."
        )
    return found


def is_linear(fitted: Any) -> bool:
    return hasattr(last_step(_unwrapped(fitted)), "coef_")


def fresh_copy(fitted: Any, seed: int) -> Any:
    """An unfitted copy, or None if the model cannot be fitted again."""
    model = _unwrapped(fitted)
    can_copy = hasattr(model, "get_params") and not isinstance(last_step(model), FrozenEstimator)
    return seeded(model, seed) if can_copy else None


def _unwrapped(model: Any) -> Any:
    """The best estimator if `model` is a fitted search, and otherwise `model`."""
    if isinstance(model, FrozenEstimator):
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _probe_in_place_of(model: Any, x: Any, seed: int) -> Any:
    """The probe after a pipeline's earlier steps, which may drop columns on purpose; or None."""
    last, sample = last_step(model), take(x, np.arange(min(row_count(x), 50)))
    parts = last.get_params().values() if hasattr(last, "get_params") else []
    if any(isinstance(part, Pipeline) for part in parts):
        return None
    # The steps of imbalanced-learn only resample the fitting rows.
    steps = [
        step for step in getattr(model, "steps", [])[:-1] if not hasattr(step[1], "fit_resample")
    ]
    if isinstance(model, Pipeline) and model[-1] is not last:
        return None
    if not _is_dense_table(Pipeline(steps).transform(sample) if steps else sample):
        return None
    return seeded(Pipeline([*steps, ("probe", WithinLabelProbe())]), seed)


def _is_dense_table(x: Any) -> bool:
    if issparse(x) or np.ndim(x) != 2 or np.shape(x)[1] > MAX_WIDTH:
        return False
    types = list(x.dtypes) if isinstance(x, pd.DataFrame) else [np.asarray(x).dtype]
    return all(isinstance(each, np.dtype) and each.kind in "fiub" for each in types)
