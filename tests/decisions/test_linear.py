"""The rule as plain arrays."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from benchmarks.skewed_rows import biased, many_classes
from farm_hf import FaRMClassifier, InputError
from farm_hf.data.groups import read_attributes
from farm_hf.decisions.group_probe import WithinLabelProbe
from farm_hf.decisions.linear import fit_linear_rule
from farm_hf.models.modeling_farm_constrained import FaRMConstrainedConfig, RuleLayer

from .cases import masks, odds_gap


def fit(x, y, groups, **options):
    classes = [str(k) for k in range(y.max() + 1)]
    return fit_linear_rule(x, y, read_attributes(groups), classes=classes, **options)


def in_torch(rule, *parts):
    """The scores of the saved model's layer."""
    arrays = {name: torch.tensor(array) for name, array in asdict(rule).items()}
    layer = RuleLayer(FaRMConstrainedConfig(shapes={k: v.shape for k, v in arrays.items()}))
    layer.load_state_dict(arrays)
    return layer(torch.tensor(np.hstack(parts))).numpy()


@pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
@pytest.mark.parametrize(
    ("rows", "has_ripple"),
    [(many_classes(3000, 4, 3), False), (biased(8000, shown=30, blur=1.0), True)],
)
def test_the_arrays_decide_as_the_classifier_does(rows, has_ripple):
    x, y, groups = rows
    weights = 1 + np.arange(len(y)) % 3
    found = fit(x, y, groups, weights=weights, seed=3)
    model = FaRMClassifier(random_state=3).fit(
        x, y, sensitive_features=groups, sample_weight=weights
    )
    assert (
        found.curve.equals(model.curve_)
        and found.outcome.expected_gap == model.outcome_.expected_gap
    )
    assert bool(found.rule.ripple[0]) == has_ripple == ("No threshold" in found.outcome.message)
    assert np.mean(in_torch(found.rule, x).argmax(1) == model.predict(x)) > 0.999


def test_a_finished_classifiers_logits():
    """They are far too sure of themselves, and know a column that the vectors lack."""

    def parts(seed):
        x, y, groups = biased(40_000, seed)
        return x[:, 1:], np.c_[0 * y, 20 * x[:, 0] + 3 * x[:, 1] - 9] + 5, y, groups

    vectors, logits, y, groups = parts(0)
    found = fit(vectors, np.r_[-1, y[1:]], groups, logits=logits, target_gap=0.03)
    vectors, logits, y, groups = parts(1)
    decisions = in_torch(found.rule, vectors, logits).argmax(1)
    assert odds_gap(y, logits.argmax(1), masks(groups)) > 0.15 and found.outcome.status == "met"
    assert odds_gap(y, decisions, masks(groups)) == pytest.approx(0.03, abs=0.015)
    assert np.mean(decisions == y) > 0.8 and not found.rule.label_weight[:3].any()
    with pytest.raises(InputError, match="3 logits, but there are 2 classes"):
        fit(vectors, y, groups, logits=vectors)


def test_the_probe_of_one_label_is_linear_discriminant_analysis():
    x, _, groups = many_classes(20_000, 1, 3, width=6)
    ours = WithinLabelProbe().fit(x, groups, within=0 * groups).decision_function(x)
    theirs = LinearDiscriminantAnalysis().fit(x, groups).decision_function(x)
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), atol=0.02)


def test_the_probe_does_not_mistake_the_label_for_the_group():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    groups = np.where(rng.random(5000) < 0.8, y, 1 - y)
    x = rng.normal(size=(5000, 2)) + np.c_[2 * y, groups]
    weights = np.diff(WithinLabelProbe().fit(x, groups, within=y).coef_, axis=0)[0]
    assert weights == pytest.approx([0, 1], abs=0.1)
