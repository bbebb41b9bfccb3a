"""The new last layer, as plain arrays."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from benchmarks.skewed_rows import biased, many_classes
from farm_hf import FaRMClassifier
from farm_hf.decisions.group_probe import WithinLabelProbe
from farm_hf.decisions.last_layer import Layer

from .cases import masks, odds_gap, refit

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


@pytest.mark.parametrize("rows", [many_classes(2000, 4, 3), biased(4000)])
def test_the_layer_gives_the_classifiers_scores(rows):
    x, y, groups = rows
    x = np.c_[x * np.geomspace(1e-6, 1e6, x.shape[1]), np.full(len(x), 7.0)]
    found, model = refit(x, y, groups), FaRMClassifier().fit(x, y, sensitive_features=groups)
    assert found.constraint.status == model.outcome_.status
    assert np.mean(found.layer(x).argmax(1) == model.predict(x)) > 0.995
    assert np.mean(found.plain(x).argmax(1) == model.estimator_.predict(x)) > 0.999


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_finished_layer_that_is_too_sure_of_itself(has_bias):
    """Without a bias it reads a column that is nearly constant, as a decoder's layer does."""

    def rows(seed):
        x, y, groups = biased(30_000, seed)
        x[:, 3] = 5 + 0.2 * x[:, 3]
        return x, y, groups

    weight = np.c_[np.zeros(4), [20, 3, 0, 0 if has_bias else -1.8]]
    finished = Layer(weight, np.array([0, -9.0]) if has_bias else None)
    found, (x, y, groups) = refit(*rows(0), 0.04, finished), rows(1)
    assert found.constraint.status == "met" and (found.layer.bias is not None) == has_bias
    gaps = [odds_gap(y, each(x).argmax(1), masks(groups)) for each in (found.layer, finished)]
    assert gaps[0] < 0.05 < 0.15 < gaps[1] and np.mean(found.layer(x).argmax(1) == y) > 0.83
    errors = [
        abs(np.subtract(*calibration_curve(y, softmax(each(x), 1)[:, 1], n_bins=10))).mean()
        for each in (found.layer, finished)
    ]
    assert errors[0] < 0.03 < 0.1 < errors[1]

    calibrated = refit(*rows(0), 0.5, finished).layer(x)
    assert (calibrated.argmax(1) == finished(x).argmax(1)).all()


def test_the_probe_of_one_label_is_linear_discriminant_analysis():
    x, _, groups = many_classes(20_000, 1, 3, width=6)
    ours = WithinLabelProbe().fit(x, groups, within=np.ones((len(x), 1))).decision_function(x)
    theirs = LinearDiscriminantAnalysis().fit(x, groups).decision_function(x)
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), atol=0.02)


def test_the_probe_does_not_mistake_the_label_for_the_group():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    groups = np.where(rng.random(5000) < 0.8, y, 1 - y)
    x = rng.normal(size=(5000, 2)) + np.c_[2 * y, groups]
    weights = np.diff(WithinLabelProbe().fit(x, groups, within=np.eye(2)[y]).coef_, axis=0)[0]
    assert weights == pytest.approx([0, 1], abs=0.1)
