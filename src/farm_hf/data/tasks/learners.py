"""The small models that stand in for a user's own, where there are labels and only vectors.

Each imports scikit-learn when it runs, so that an audit of predictions does not wait for it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

# Takes training rows, their labels and new rows, and answers for the new rows.
Learn = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_PENALTIES = (0.02, 0.002, 0.5)
# Each split looks at no more than about this many coordinates, in coarse bins.
_TREE_WIDTH = 48


@dataclass(frozen=True)
class Learner:
    classify: Learn
    regress: Learn


def logistic(
    x: np.ndarray, y: np.ndarray, c: float, balanced: bool = False
) -> "LogisticRegression":
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=c, class_weight="balanced" if balanced else None, max_iter=200)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", message=".*number of unique classes.*")
        return model.fit(x, y)


def _classify_linearly(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Logistic regression, its penalty chosen on the last 15% of the rows."""
    cut = int(0.85 * len(y))
    if len(set(y[:cut])) < 2:
        return np.full(len(new), y[0])

    def accuracy(c: float) -> float:
        return logistic(x[:cut], y[:cut], c).score(x[cut:], y[cut:])

    return logistic(x, y, max(_PENALTIES, key=accuracy)).predict(new)


def _regress_linearly(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import RidgeCV

    return RidgeCV(np.logspace(-2, 4, 7)).fit(x, y).predict(new)


def _tree_settings(x: np.ndarray, trees: int) -> dict:
    is_wide = x.shape[1] > _TREE_WIDTH * 3
    return {
        "max_iter": trees,
        "learning_rate": 0.2,
        "max_leaf_nodes": 8 if is_wide else 16,
        "max_bins": 16 if is_wide else 255,
        "max_features": min(1.0, _TREE_WIDTH / x.shape[1]),
        "l2_regularization": 1.0,
        "early_stopping": False,
        "random_state": 0,
    }


def _classify_by_trees(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier

    classes = len(set(y))
    if classes < 2:
        return np.full(len(new), y[0])
    rounds = 50 if classes == 2 else max(5, 150 // classes)
    return HistGradientBoostingClassifier(**_tree_settings(x, rounds)).fit(x, y).predict(new)


def _regress_by_trees(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(**_tree_settings(x, 50)).fit(x, y).predict(new)


LINEAR = Learner(_classify_linearly, _regress_linearly)
BOOSTED_TREES = Learner(_classify_by_trees, _regress_by_trees)
