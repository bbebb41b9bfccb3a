"""`FaRMClassifier` as a citizen of scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, cross_validate
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.skewed_rows import biased
from farm_hf import FaRMClassifier, FaRMWarning, InputError

from ..conftest import ROOT
from .cases import masks, odds_gap

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
X, Y, GROUPS = biased(6000)
NEW = biased(10_000, seed=1)


class WithGroups(FaRMClassifier):
    """The checks pass no groups, so this deals them out."""

    def fit(self, X, y, sample_weight=None):
        rows = 0 if y is None else len(np.atleast_1d(np.asarray(y)))
        groups = np.arange(rows) % 2 if rows > 1 else None
        return super().fit(X, y, sensitive_features=groups, sample_weight=sample_weight)


@pytest.fixture(scope="module")
def fitted():
    return FaRMClassifier().fit(X, Y, sensitive_features={"one": GROUPS, "two": X[:, 3] > 0})


def by_folds(estimator):
    kinds = ("dense", "sparse") * isinstance(estimator, WithGroups)
    reason = "copies of a row fall into different folds"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@parametrize_with_checks([FaRMClassifier(), WithGroups()], expected_failed_checks=by_folds)
def test_estimator_checks(estimator, check, monkeypatch):
    # They are about the interface, so one rule on two folds will do.
    monkeypatch.setattr("farm_hf.decisions.estimators.FOLDS", 2)
    monkeypatch.setattr("farm_hf.decisions.curve._SHARES", ())
    check(estimator)


def assert_closes_the_gap(model, x=NEW[0]):
    _, y, groups = NEW
    plain, ruled = (
        odds_gap(y, each.predict(x), masks(groups)) for each in (model.estimator_, model)
    )
    assert plain > 0.09 and ruled < 0.06
    assert model.score(x, y) > model.estimator_.score(x, y) - 0.06


@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingClassifier(max_iter=30, max_depth=3),
        LinearSVC(),
        KNeighborsClassifier(25),
        DecisionTreeClassifier(min_samples_leaf=40, class_weight={0: 1, 1: 1.2}),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier(estimator):
    assert_closes_the_gap(FaRMClassifier(estimator).fit(X, Y, sensitive_features=GROUPS))
    assert not hasattr(estimator, "classes_")


def test_a_group_that_only_trees_can_see():
    def folded(x):
        return np.c_[x[:, 0], (x[:, 1] + 4) * np.sign(x[:, 2])]

    trees = HistGradientBoostingClassifier(max_iter=30, max_depth=3)
    ours, linear = (
        FaRMClassifier(trees, group_estimator=given).fit(folded(X), Y, sensitive_features=GROUPS)
        for given in (None, LogisticRegression())
    )
    assert_closes_the_gap(ours, folded(NEW[0]))
    assert linear.outcome_.status == "out of reach"


def test_sparse_rows():
    model = FaRMClassifier().fit(csr_array(X), Y, sensitive_features=GROUPS)
    assert_closes_the_gap(model, csr_array(NEW[0]))


def as_frame(x):
    town = pd.cut(x[:, 1], [-9, -0.5, 0, 0.5, 1, 1.5, 2, 9], labels=list("abcdefg")).astype(str)
    return pd.DataFrame({"score": x[:, 0], "town": town}, index=np.arange(len(x))[::-1])


def table_pipeline():
    columns = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["score"]))
    return make_pipeline(columns, LogisticRegression())


def test_a_pipeline_with_a_data_frame():
    frame = as_frame(X).assign(y=Y, group=GROUPS, weight=1 + Y / 10)
    model = FaRMClassifier(table_pipeline()).fit(
        frame[["score", "town"]],
        frame.y,
        sensitive_features=frame.group,
        sample_weight=frame.weight,
    )
    assert model.feature_names_in_.tolist() == ["score", "town"]
    assert_closes_the_gap(model, as_frame(NEW[0]))


@pytest.mark.parametrize("is_searched", [False, True])
def test_columns_that_a_pipeline_drops_take_no_part(is_searched):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(group=1.0 * (GROUPS == "b"))
    estimator = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), LinearSVC())
    estimator = GridSearchCV(estimator, {"linearsvc__C": [1]}, cv=2) if is_searched else estimator
    model = FaRMClassifier(estimator).fit(frame, Y, sensitive_features=GROUPS)
    assert (model.decision_function(frame) == model.decision_function(frame[["b", "a"]])).all()
    assert_closes_the_gap(model, pd.DataFrame(NEW[0], columns=list("abcd")))


def test_missing_values_and_huge_ones():
    def changed(x, holes):
        return np.where(np.arange(x.size).reshape(x.shape) % 17 < holes, np.nan, x) * [
            1,
            1e20,
            1,
            1,
        ]

    for holes in (0, 1):
        model = FaRMClassifier(DecisionTreeClassifier(min_samples_leaf=40))
        model.fit(changed(X, holes), Y, sensitive_features=GROUPS)
        assert_closes_the_gap(model, changed(NEW[0], holes))
        assert np.isfinite(model.decision_function(changed(X, 1))).all()


@pytest.mark.parametrize("threshold", [0.08, 0.48])
def test_an_estimators_own_threshold_is_not_silently_lost(threshold):
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=threshold, pos_label="yes")
    with pytest.raises(InputError, match="would lose that threshold"):
        FaRMClassifier(estimator).fit(X, np.array(["no", "yes"])[Y], sensitive_features=GROUPS)


@pytest.mark.filterwarnings("ignore:.*no gap is closed", "error:.*takes no sample_weight")
@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression__C": [1]}, cv=2),
        VotingClassifier([("only", LogisticRegression())], voting="soft"),
    ],
)
def test_weights_reach_the_estimator_inside_a_search_or_an_ensemble(estimator):
    weights = 1.0 + 9 * Y
    model = FaRMClassifier(estimator).fit(X, Y, sample_weight=weights)
    assert (model.predict(X) == LogisticRegression().fit(X, Y, weights).predict(X)).all()


@pytest.mark.parametrize(("leaf", "seen"), [(1, 6000), (4, 6000), (1, 2700)])
def test_rows_that_a_fitted_estimator_has_seen_meet_nothing(leaf, seen):
    forest = RandomForestClassifier(10, min_samples_leaf=leaf, random_state=0)
    forest.fit(X[:seen], Y[:seen])
    model = FaRMClassifier(forest, "fpr", 0.1, prefit=True)
    with pytest.warns(FaRMWarning, match="Pass rows that it has not seen"):
        model.fit(X, Y, sensitive_features=GROUPS)
    assert model.outcome_.status == model.outcome_with_groups_.status == "seen rows"
    assert np.isnan(model.outcome_.accuracy) and model.outcome_.rows_needed is None
    assert model.fit(*NEW[:2], sensitive_features=NEW[2]).outcome_.status == "met"
    assert "only if these rows are new" in model.outcome_.message


def test_an_estimator_that_learned_from_many_more_rows_is_not_taken_to_have_seen_these():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(21_000, 8))
    y = x.sum(1) > 0
    tree = DecisionTreeClassifier(random_state=0).fit(x[1000:], y[1000:])
    model = FaRMClassifier(tree, target_gap=0.3, prefit=True)
    assert model.fit(x[:1000], y[:1000], sensitive_features=Y[:1000]).outcome_.status == "met"


def other_estimators():
    scaled = make_pipeline(StandardScaler(), LogisticRegression())
    yield lambda: StackingClassifier(
        [("a", scaled), ("b", DecisionTreeClassifier(max_depth=3))], cv=2
    )
    yield lambda: StackingClassifier([("a", LogisticRegression())], cv=2)
    yield lambda: pytest.importorskip("imblearn.pipeline").make_pipeline(
        StandardScaler(),
        pytest.importorskip("imblearn.over_sampling").SMOTE(),
        LogisticRegression(),
    )
    yield lambda: pytest.importorskip("lightgbm").LGBMClassifier(
        objective="binary", n_estimators=20, num_leaves=8, verbose=-1, n_jobs=1
    )


@pytest.mark.parametrize("make", [*other_estimators()])
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_ensembles_and_other_libraries_with_three_groups(make, kind):
    estimator, groups = make(), np.where((GROUPS == "a") & (X[:, 3] > 0), "c", GROUPS)
    scalers = [key for key in estimator.get_params() if key.endswith("with_mean")]
    model = FaRMClassifier(estimator.set_params(**dict.fromkeys(scalers, False)))
    assert_closes_the_gap(model.fit(kind(X), Y, sensitive_features=groups), kind(NEW[0]))


def test_a_pipeline_with_texts():
    def texts(x):
        return [f"score{a:.0f} town{b:.0f}".replace("-", "_") for a, b in 2 * x[:, :2]]

    model = FaRMClassifier(make_pipeline(CountVectorizer(), LogisticRegression()))
    assert_closes_the_gap(model.fit(texts(X), Y, sensitive_features=GROUPS), texts(NEW[0]))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_fitted_estimator_is_left_as_it_is(is_frozen):
    x, y, _ = biased(3000, seed=2)
    fitted = table_pipeline().fit(as_frame(x), y)
    before = fitted[-1].coef_.copy()
    model = FaRMClassifier(FrozenEstimator(fitted) if is_frozen else fitted, prefit=not is_frozen)
    model.fit(as_frame(X), Y, sensitive_features=GROUPS)
    assert model.estimator_ is model.estimator and (fitted[-1].coef_ == before).all()
    assert_closes_the_gap(model, as_frame(NEW[0]))


class Foreign:
    classes_ = np.array([1, 0])

    def predict_proba(self, x):
        yes = 1 / (1 + np.exp(1 - 2.4 * np.asarray(x)[:, 0].astype(float)))
        return np.c_[yes, 1 - yes]

    def predict(self, x):
        return self.classes_[self.predict_proba(x).argmax(1)]

    def score(self, x, y):
        return np.mean(self.predict(x) == y)


def test_a_fitted_model_from_another_library():
    model = FaRMClassifier(Foreign(), prefit=True)
    assert_closes_the_gap(model.fit(X, Y, sensitive_features=GROUPS))
    with pytest.raises(InputError, match="Pass group_estimator"):
        model.fit(X.astype(str), Y, sensitive_features=GROUPS)


def test_groups_are_routed_through_a_pipeline_and_cross_validation():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler(), FaRMClassifier())
        found = cross_validate(
            model, X, Y, cv=2, params={"sensitive_features": GROUPS}, return_estimator=True
        )
    assert all(each[-1].outcome_.expected_gap < 0.03 for each in found["estimator"])


def test_weights_reach_the_estimator_where_metadata_is_routed():
    weights, estimator = 1.0 + 3 * Y, make_pipeline(StandardScaler(), LogisticRegression())
    given = {"sensitive_features": GROUPS, "sample_weight": weights}
    expected = FaRMClassifier(estimator).fit(X, Y, **given).decision_function(X)
    with sklearn.config_context(enable_metadata_routing=True):
        assert (FaRMClassifier(estimator).fit(X, Y, **given).decision_function(X) == expected).all()
    assert (expected > 0).mean() > Y.mean() + 0.05


def test_it_is_deterministic():
    forest = RandomForestClassifier(5, min_samples_leaf=20)
    one, other = (
        FaRMClassifier(forest).fit(X[:1500], Y[:1500], sensitive_features=GROUPS[:1500])
        for _ in "ab"
    )
    assert (one.decision_function(X) == other.decision_function(X)).all()
    assert one.curve_.equals(other.curve_) and forest.random_state is None


def test_it_fits_the_estimator_at_most_ten_times():
    rows = []

    class Counted(DecisionTreeClassifier):
        def fit(self, X, y):
            rows.append(len(y))
            return super().fit(X, y)

    FaRMClassifier(Counted(max_depth=4)).fit(X, Y, sensitive_features=GROUPS)
    assert 2 < len(rows) <= 10


def test_classes_of_one_row_and_constant_columns():
    y = np.r_[2, Y[1:]]
    model = FaRMClassifier().fit(np.c_[X, np.full(len(X), 0.1)], y, sensitive_features=GROUPS)
    assert model.outcome_.status == "too few rows" and model.outcome_.expected_gap < 0.03
    assert np.isfinite(model.decision_function(np.c_[X, np.ones(len(X))])).all()


def test_without_groups_it_warns_and_is_the_plain_model():
    with pytest.warns(FaRMWarning, match="no gap is closed"):
        model = FaRMClassifier().fit(X, Y)
    assert (model.predict(X) == model.estimator_.predict(X)).all() and model.outcome_ is None
    with pytest.raises(InputError, match="predict cannot use them"):
        model.predict(X, sensitive_features=GROUPS)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"criterion": "odds"}, {}, "criterion is 'odds'; pass one of 'equalized_odds'"),
        ({"target_gap": 3}, {}, "0.03 for 3 points"),
        ({"target_gap": float("nan")}, {}, "target_gap is nan"),
        ({"positive": 7}, {}, "positive is 7"),
        ({"prefit": True}, {}, "not fitted"),
        ({"prefit": True, "estimator": LogisticRegression()}, {}, "not fitted"),
        ({"estimator": LinearRegression()}, {}, "Pass a classifier"),
        ({"estimator": LogisticRegression}, {}, "Pass a classifier"),
        ({"estimator": Foreign(), "prefit": True}, {"y": Y + 1}, "y has '2', but the fitted"),
        ({"estimator": SVC(kernel="precomputed")}, {}, "precomputed kernel"),
        ({}, {"y": np.arange(6000) // 2}, "3,000 distinct values; the limit is 1,000"),
        ({}, {"y": Y[1:]}, "Unequal lengths"),
        ({}, {"y": X[:, 0]}, "one class for each row"),
        ({}, {"y": [None, *Y[1:]]}, "Row 0 is empty"),
        ({}, {"y": 0 * Y}, "1 class"),
        ({}, {"X": as_frame(X)}, "pass a pipeline"),
        ({}, {"sensitive_features": GROUPS[1:]}, "Unequal lengths"),
        ({}, {"sensitive_features": ["a"] * len(Y)}, "one group only"),
        ({}, {"sample_weight": 1.0 * (GROUPS == "a")}, "one group only"),
        ({}, {"split_by": ["one"] * len(Y)}, "one cluster"),
        ({"group_estimator": MultinomialNB()}, {}, "could not learn to guess the groups"),
        ({}, {"sample_weight": -np.ones(len(Y))}, "pass 0 or more"),
        ({}, {"y": pd.Series(Y), "sensitive_features": pd.Series(GROUPS)[::-1]}, "indexes"),
    ],
)
def test_mistakes_in_fit(options, given, message):
    with pytest.raises(InputError, match=message):
        FaRMClassifier(**options).fit(**{"X": X, "y": Y, "sensitive_features": GROUPS} | given)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"one": GROUPS[:5], "two": Y[:5]}, "Unequal lengths"),
        (GROUPS, "the fit had 'one', 'two'"),
        ({"one": GROUPS, "three": Y}, "'one', 'three', but the fit had 'one', 'two'"),
    ],
)
def test_mistakes_in_predict(fitted, groups, message):
    with pytest.raises(InputError, match=message):
        fitted.predict(X, sensitive_features=groups)


def test_the_manual_explains_each_column_of_the_curve(fitted):
    page = (ROOT / "docs" / "constrain.md").read_text()
    assert [column for column in fitted.curve_ if f"`{column}`" not in page] == []


def proxied(rows, seed):
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(2, size=(2, rows))
    return rng.normal(size=(rows, 2)) + np.c_[2 * y + groups, 2 * groups], y, groups


@pytest.mark.parametrize("seed", range(3))
def test_the_rule_holds_for_the_very_fit_of_an_unstable_estimator(seed):
    (x, y, groups), (new, truth, theirs) = proxied(6_000, seed), proxied(40_000, 99)
    model = FaRMClassifier(Perceptron(), "fpr", 0.02, random_state=seed)
    flagged = model.fit(x, y, sensitive_features=groups).predict(new)[truth == 0]
    assert np.ptp(pd.Series(flagged).groupby(theirs[truth == 0]).mean()) < 0.07


@pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_copies_of_a_row_do_not_flatter_the_curve(kind):
    x, y, groups = (np.concatenate([part] * 3) for part in proxied(600, 0))
    model = FaRMClassifier(KNeighborsClassifier(1), "fpr").fit(
        kind(x), y, sensitive_features=groups
    )
    assert model.curve_.accuracy[0] < 0.85
