"""`FaRMClassifier`: any scikit-learn classifier, with decisions that meet a stated gap."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ..data.columns import cells, read_weights, require_aligned
from ..data.groups import Continuous, read_attributes, read_categories
from ..data.splits import cluster_codes, linked
from ..data.tasks.classes import MAX_CLASSES
from ..errors import InputError, noting, quoted, warn
from .criteria import Aim
from .estimators import (
    FoldFitter,
    Scorer,
    has_seen,
    linear_estimator,
    require_highest_score,
    seeded,
    take,
)
from .fitting import score_held_out
from .group_models import fresh_copy, group_estimators_like, is_linear
from .repeats import copies_among
from .rows import LabelledRows
from .rule import DecisionRule


class FaRMClassifier(ClassifierMixin, BaseEstimator):
    """Wraps a classifier, and changes as few of its decisions as it takes to meet a gap.

    `predict` needs no group, and the same rows always get the same answers.

    Args:
        estimator: Any scikit-learn classifier or pipeline; by default a logistic regression.
        criterion: The rates to hold equal: "tpr", "fpr", both ("equalized_odds"), or the shares
            of rows that are selected ("parity").
        target_gap: The largest difference between two groups' rates to aim at, from 0 to 1.
        prefit: Whether `estimator` is fitted already. Then pass `fit` rows that it has not seen.
        positive: The class that counts as being selected, or a list of them. By default 1, True
            or "yes"; of more than two classes, each in turn.
        group_estimator: The classifier that guesses a row's groups from `X`; by default a linear
            probe or a fresh copy of `estimator`.
        continuous: True, or the names of the attributes that are quantities. Their quartiles are
            the groups.
        random_state: Seeds the folds, and each `random_state` of the estimators that is None.

    Attributes:
        estimator_: The fitted estimator, whose own decisions are the plain ones.
        curve_: A DataFrame with a row for the plain model and for each rule that was solved: its
            `target_gap`, its `accuracy` and `gap` out of fold, the `expected_gap` on new rows,
            whether it is `usable`, and whether it was `chosen`.
        outcome_: Its `status` is "met", "out of reach", "too few rows" or, if a fitted estimator
            knows the rows, "seen rows". `message` says why. It also has `expected_gap`,
            `highest_gap`, `rows_needed` and each group's `changes`.
        curve_with_groups_: As `curve_`, for the rule that `predict` uses if given the groups.
        outcome_with_groups_: As `outcome_`, for that rule.

    Example:
        >>> model = farm_hf.FaRMClassifier(criterion="fpr", target_gap=0.1)
        >>> model.fit(X, labels, sensitive_features=gender).outcome_.status
        'met'
        >>> model.predict(X).shape == labels.shape
        True
    """

    __metadata_request__fit = {"sensitive_features": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any = None,
        criterion: str = "equalized_odds",
        target_gap: float = 0.02,
        prefit: bool = False,
        *,
        positive: Any = None,
        group_estimator: Any = None,
        continuous: Continuous = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.target_gap = target_gap
        self.prefit = prefit
        self.positive = positive
        self.group_estimator = group_estimator
        self.continuous = continuous
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        split_by: Any = None,
    ) -> Self:
        """Fit the estimator, and solve the rule. It warns unless the target is met.

        Args:
            X: Whatever the estimator takes.
            y: The classes, (n,).
            sensitive_features: The attributes: one column or several. A cell may be unknown, or
                a list of groups. Without them no gap is closed, and a warning says so.
            sample_weight: (n,) weights of 0 or more.
            split_by: A value for each row, such as its author. Equal values stay in one fold.
        """
        aim = Aim(self.criterion, self.target_gap, self.positive)
        self._check_estimators()
        x, labels, seed = self._inputs(X, reset=True), _read_classes(y), self._seed()
        require_aligned({
            "X": X if hasattr(X, "iloc") else x, "y": y if hasattr(y, "iloc") else labels,
            "sensitive_features": sensitive_features, "sample_weight": sample_weight,
            "split_by": split_by,
        })  # fmt: skip
        with noting():
            classes, rows = self._read_rows(labels, sensitive_features, sample_weight, split_by)
            x, rows = take(x, rows.usable), rows.take(rows.usable)
            if rows.attributes:
                copies = copies_among(x, rows.attributes)
                rows = replace(rows, clusters=linked(rows.clusters, copies))
            if self.estimator is None and rows.attributes:
                rows = rows.with_mean_weight_of_one()
            of_label, source = self._label_model(x, rows, classes, seed)
            if self.estimator is not None:
                require_highest_score(of_label, x)
            self.classes_, self.estimator_, self._of_label = classes, of_label.model, of_label
            if rows.attributes:
                self._fit_rule(x, rows, source, aim, seed)
            else:
                self._rule: DecisionRule | None = None
                self.curve_ = self.curve_with_groups_ = None
                self.outcome_: Any = None
                self.outcome_with_groups_: Any = None
                warn("fit got no sensitive_features, so no gap is closed. Pass each row's group.")
        return self

    def _fit_rule(self, x: Any, rows: LabelledRows, source: Any, aim: Aim, seed: int) -> None:
        model, linear = self.estimator_, is_linear(self.estimator_)
        guessers = (
            [seeded(self.group_estimator, seed)]
            if self.group_estimator is not None
            else group_estimators_like(model, x, seed)
        )
        held_out = score_held_out(x, rows, source, guessers, aim, seed, linear)
        self._rule = DecisionRule.of(*held_out, aim.target_gap, linear)
        rules = self._rule.without_groups, self._rule.with_groups
        outcomes = [rule.outcome for rule in rules]
        if self._is_prefit:
            copy = fresh_copy(model, seed)
            fitter = (
                None
                if copy is None
                else FoldFitter(copy, rows.labels, self.classes_, np.ones(len(rows.labels)))
            )
            is_seen = has_seen(self._of_label, fitter, x, rows.labels)
            outcomes = [o.on_seen_rows() if is_seen else o.if_rows_are_new() for o in outcomes]
        self.curve_, self.curve_with_groups_ = (rule.curve for rule in rules)
        self.outcome_, self.outcome_with_groups_ = outcomes
        if self.outcome_.status != "met":
            warn(self.outcome_.message)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The classes. Given the groups it uses them, which often costs less accuracy."""
        decisions = self._scores(X, sensitive_features).argmax(1)
        return self.classes_[decisions]

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Each class's score; of two classes, the second's lead. They are not probabilities."""
        scores = self._scores(X, sensitive_features)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @property
    def _is_prefit(self) -> bool:
        return bool(self.prefit) or isinstance(self.estimator, FrozenEstimator)

    def _seed(self) -> int:
        given = self.random_state
        return given if isinstance(given, int) else int(check_random_state(given).randint(2**31))

    def _check_estimators(self) -> None:
        for name in ("estimator", "group_estimator"):
            given = getattr(self, name)
            if given is not None and not _can_classify(given):
                raise InputError(
                    f"{name} is {given!r}. Pass a classifier, such as LogisticRegression()."
                )
        if self.__sklearn_tags__().input_tags.pairwise:
            raise InputError(
                "A precomputed kernel cannot be split into folds here. Pass the rows' own columns "
                "as X, and give the estimator its kernel by name or as a function."
            )
        if self._is_prefit and not hasattr(self.estimator, "classes_"):
            raise InputError(
                f"prefit is True, but estimator is {self.estimator!r}, which is not fitted. Fit it "
                "first; inside cross-validation or a search, wrap it in FrozenEstimator."
            )

    def _inputs(self, X: Any, reset: bool) -> Any:
        """The checked inputs. A user's estimator checks its own, which may be texts or tables."""
        if self.estimator is not None:
            if reset:
                validate_data(self, X, skip_check_array=True)
            if issparse(X):
                return X.tocsr()
            return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)
        try:
            dtypes = [np.float64, np.float32]
            return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtypes)
        except ValueError as error:
            advice = "For texts or categories, pass a pipeline that encodes them as estimator."
            is_text = "convert string" in str(error)
            raise InputError(f"X cannot be used: {error}" + f". {advice}" * is_text) from None

    def _read_rows(
        self, y: np.ndarray, groups: Any, sample_weight: Any, split_by: Any
    ) -> tuple[np.ndarray, LabelledRows]:
        classes = np.asarray(self.estimator.classes_) if self._is_prefit else np.unique(y)
        labels = pd.Index(classes.tolist(), dtype=object).get_indexer(pd.Index(y, dtype=object))
        if (labels < 0).any():
            raise InputError(
                f"y has {quoted(np.unique(y[labels < 0]))}, but the fitted estimator's classes are "
                f"{quoted(classes)}. Pass the labels as it learned them."
            )
        attributes = []
        if groups is not None:
            attributes = read_attributes(groups, self.continuous, "sensitive_features")
        for attribute in attributes:
            for notice in attribute.notices:
                warn(notice)
        clusters = np.arange(len(y)) if split_by is None else cluster_codes(split_by)
        weights = read_weights(sample_weight, len(y))
        return classes, LabelledRows(labels, list(map(str, classes)), attributes, weights, clusters)

    def _label_model(
        self, x: Any, rows: LabelledRows, classes: np.ndarray, seed: int
    ) -> tuple[Scorer, FoldFitter | np.ndarray]:
        """The model that is kept, and the source of its scores for rows that it has not seen."""
        if self._is_prefit:
            finished = Scorer(self.estimator, np.arange(len(classes)), len(classes))
            return finished, finished(x)
        own = linear_estimator(x) if self.estimator is None else seeded(self.estimator, seed)
        fitter = FoldFitter(own, rows.labels, classes, rows.weights)
        final = fitter.fit(x)
        return final, replace(fitter, final=final)

    def _scores(self, X: Any, groups: Any) -> np.ndarray:
        check_is_fitted(self, "classes_")
        x = self._inputs(X, reset=False)
        require_aligned({"X": X if hasattr(X, "iloc") else x, "sensitive_features": groups})
        of_label = self._of_label(x)
        if self._rule is not None:
            return self._rule.scores(x, of_label, groups)
        if groups is not None:
            raise InputError("fit got no sensitive_features, so predict cannot use them.")
        return softmax(of_label, axis=1)


def _can_classify(estimator: Any) -> bool:
    if isinstance(estimator, type) or not any(
        hasattr(each, "predict") for each in (estimator, type(estimator))
    ):
        return False
    return not (hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator))


def _read_classes(y: Any) -> np.ndarray:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Pass the classes.")
    try:
        values = column_or_1d(y if hasattr(y, "shape") else cells(y, "y").tolist(), warn=True)
        if len(missing := np.flatnonzero(pd.isna(values))):
            raise ValueError(f"Row {missing[0]} is empty (NaN).")
        if values.dtype == object and not isinstance(values[0], str):
            values = np.array(values.tolist())
        check_classification_targets(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"y must hold one class for each row. {error}") from None
    read_categories(np.unique(values), "y", limit=MAX_CLASSES)
    return values
