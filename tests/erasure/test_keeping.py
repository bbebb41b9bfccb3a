"""Keeping a label, choosing by a budget, twins, weights and batches."""

import copy

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmarks.keeping import Splince, many_cells
from farm_hf import FaRMEraser, FaRMWarning, InputError
from farm_hf.erasure.budget import Budget

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


def skewed(n=1200, seed=0, agree=0.85):
    """Coordinate 0 tells the label and coordinate 1 the group, which goes with the label."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    g = np.where(rng.random(n) < agree, y, 1 - y)
    x = rng.normal(size=(n, 10))
    x[:, 0] += 2.5 * y
    x[:, 1] += 3 * g
    return x.astype("f"), g, y


def downstream(transform):
    """Accuracy and equalised odds on balanced rows, after learning from skewed ones."""
    (x, _, y), (new, g, truth) = skewed(), skewed(4000, seed=1, agree=0.5)
    guesses = LogisticRegression().fit(transform(x), y).predict(transform(new))
    return np.mean(guesses == truth), equalized_odds_difference(
        truth, guesses, sensitive_features=g
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"method": "linear"}, {"epochs": 5, "batch_size": 256}])
@pytest.mark.parametrize("unknown", [0, 0.5])
def test_a_kept_label_survives_and_the_gap_closes(options, unknown):
    x, g, y = skewed()
    keep = np.where(np.arange(len(y)) < unknown * len(y), None, np.array(["no", "yes"])[y])
    eraser = FaRMEraser(random_state=0, **options)
    blind = downstream(eraser.fit(x, sensitive_features=g).transform)
    accuracy, gap = downstream(eraser.fit(x, sensitive_features=g, keep=keep).transform)
    assert accuracy > 0.87 > 0.8 > blind[0] and gap < 0.08 < 0.16 < downstream(np.asarray)[1]


def test_the_linear_map_equalises_means_within_each_label_for_each_attribute():
    x, g, y = skewed()
    other = np.arange(len(x)) % 3
    x[:, 2] += 3 * g * y  # a difference that only one label has
    x[:, 3] += other
    erased = FaRMEraser("linear").fit_transform(
        x, sensitive_features={"g": g, "other": other}, keep=y
    )
    means = pd.DataFrame(erased).groupby([y, g]).mean().to_numpy().reshape(2, 2, -1)
    np.testing.assert_allclose(means[:, 0], means[:, 1], atol=0.02)
    assert erased[:, 3].std() < 0.2 and means[1, 0, 0] - means[0, 0, 0] > 2


@pytest.mark.parametrize("options", [{"method": "linear"}, {"epochs": 5}])
def test_a_kept_quantity_survives(options):
    x, g, _ = skewed()
    price = 2 * g + np.random.default_rng(1).normal(size=len(g))
    x[:, 0] = price

    def explained(**given):
        erased = FaRMEraser(random_state=0, regression=True, **options).fit_transform(
            x, sensitive_features=g, **given
        )
        return LinearRegression().fit(erased, price).score(erased, price)

    assert explained(keep=price) > 0.95 and explained(keep=(100 * price).round()) > 0.95
    assert explained() < 0.6


@pytest.mark.parametrize("options", [{"method": "linear"}, {"epochs": 5}])
def test_many_labels_and_groups_on_a_thousand_rows(options):
    split = many_cells(0)
    x, g, y = split.x[split.fit], split.groups.group[split.fit], split.labels[split.fit]
    assert (pd.crosstab(y, g) == 0).any(axis=None)
    eraser = FaRMEraser(random_state=0, **options).fit(x, sensitive_features=g, keep=y)
    before, after = (
        LogisticRegression(C=0.02)
        .fit(t(x), y)
        .score(t(split.x[split.held]), split.labels[split.held])
        for t in (np.asarray, eraser.transform)
    )
    assert after > before + 0.08


def test_splince_meets_its_two_constraints():
    x, g, y = skewed()
    moved = (x - x.mean(0)) @ Splince().fit(x, g, y).matrix
    np.testing.assert_allclose(moved.T @ g, 0, atol=0.01)
    np.testing.assert_allclose(moved.T @ y, (x - x.mean(0)).T @ y, atol=0.01)


@pytest.mark.parametrize("method", ["weave", "paper"])
def test_rows_without_weight_take_no_part(method):
    x, g, _ = skewed(400)
    weights, changed = np.r_[np.zeros(200), np.arange(200) % 3 + 1], np.r_[x[:200] * 5, x[200:]]

    def erased(rows, weights):
        return (
            FaRMEraser(method, epochs=2, random_state=0)
            .fit(rows, g, sample_weight=weights)
            .transform(x)
        )

    np.testing.assert_allclose(erased(x, weights), erased(changed, weights), atol=1e-5)
    assert not np.allclose(erased(x, weights), erased(x, weights > 0), atol=1e-3)


def auto(scores, **options):
    """An eraser whose scoring gives these scores in turn, the original's first."""
    x, g, _ = skewed(200)
    turns = iter(scores)
    eraser = FaRMEraser(
        strength="auto", scoring=lambda transform: next(turns), epochs=1, random_state=0, **options
    )
    return eraser.fit(x, sensitive_features=g)


def test_auto_takes_the_strongest_within_the_budget_and_saves_its_choice(tmp_path):
    eraser = auto([0.9, 0.9, 0.87, 0.883, 0.881, 0.5, 0.883])
    assert eraser.strength_ == 0.5 and eraser.strength == "auto" and eraser.choice_["within_budget"]
    assert auto([0.9, 0.9, 0.9, 0.9, 0.5, 0.5, 0.8, 0.9]).strength_ == 0.25  # 0.5 fails when longer
    assert auto([-10, -10, -10.9, -12, -13, -10.9], max_loss=0.1).strength_ == 0.25
    x, g, _ = skewed(200)
    fixed = FaRMEraser(strength=0.5, epochs=1, random_state=0).fit(x, g)
    np.testing.assert_array_equal(eraser.transform(x), fixed.transform(x))
    eraser.save_pretrained(tmp_path)
    loaded = FaRMEraser.from_pretrained(tmp_path)
    assert (loaded.strength_, loaded.choice_) == (0.5, eraser.choice_)


def test_auto_says_when_nothing_fits_or_nothing_scores():
    with pytest.warns(FaRMWarning, match="weakest"):
        eraser = auto([0.9, 0.5, 0.5, 0.5])
    assert eraser.strength_ == 0 and eraser.matrix_.shape == (10, 10)
    with pytest.raises(InputError, match=r"keep=labels.*scoring="):
        FaRMEraser(strength="auto").fit(*skewed(200)[:2])
    with pytest.raises(InputError, match="finite number"):
        auto([None])
    with pytest.raises(InputError, match="share from 0 to 1"):
        auto([1], max_loss=2)


def test_auto_scores_the_label_on_rows_that_its_trials_never_saw(monkeypatch):
    x, g, y = skewed(400)
    trials, budgets, fit, score = [], [], FaRMEraser._trial, Budget.trial
    monkeypatch.setattr(
        FaRMEraser, "_trial", lambda e, job, s: trials.append(job) or fit(e, job, s)
    )
    monkeypatch.setattr(Budget, "trial", lambda b, t: budgets.append(b) or score(b, t))
    choice = FaRMEraser(strength="auto", epochs=3, random_state=0).fit(x, g, keep=y).choice_
    assert choice["metric"] == "accuracy" and 0.85 < choice["original"] < 0.99
    scored = budgets[0].label.left_out
    assert 100 < len(scored) < 140 and not any(job.weights[scored].any() for job in trials)
    np.testing.assert_array_equal(budgets[0].label.validation.inputs, x[scored])


def test_strength_is_a_dial():
    rng = np.random.default_rng(0)
    x, g = (rng.normal(size=(600, 300)) / np.arange(1, 301) ** 0.5).astype("f"), np.arange(600) % 2
    moved = [
        np.mean((FaRMEraser(strength=s, epochs=2, random_state=0).fit(x, g).transform(x) - x) ** 2)
        for s in (0.25, 0.5, 0.75, 1, 2)
    ]
    assert moved == sorted(moved) and moved[0] < moved[3] / 3


@pytest.mark.parametrize("count", [1, 3])
def test_twins_find_how_many_directions_they_differ_in(count):
    rng = np.random.default_rng(0)
    x, shift = rng.normal(size=(600, 40)), np.zeros((600, 40))
    shift[:400, :count] = rng.normal(size=(400, count))
    twins = x + shift + 0.02 * rng.normal(size=x.shape) * shift.any(1, keepdims=True)
    matrix = FaRMEraser("twins", random_state=0).fit(x, twins=twins).matrix_
    np.testing.assert_allclose(matrix, np.diag(np.arange(40) >= count), atol=0.01)
    assert FaRMEraser("twins", method_options={"directions": 5}).fit(
        x, twins=twins
    ).matrix_.trace() == pytest.approx(35)


def test_inputs_that_do_not_suit_the_method_are_named():
    x, g, y = skewed(100)
    for method, given, message in (
        ("twins", {}, "needs twins"),
        ("twins", {"twins": x}, "equals its text"),
        ("twins", {"twins": x[:, :4]}, "one model"),
        ("weave", {"twins": x}, "cannot use twins.*'twins'"),
        ("paper", {"y": g, "keep": y}, "cannot use keep.*'linear', 'weave'"),
        ("linear", {"y": g, "keep": g}, "No label to keep has rows of two groups"),
        ("linear", {"y": g, "keep": y[:50]}, "keep has 50"),
        ("linear", {"y": g, "sample_weight": -np.ones(100)}, "data row 1"),
    ):
        with pytest.raises(InputError, match=message):
            FaRMEraser(method).fit(x, **given)


@pytest.mark.slow
@pytest.mark.parametrize("kept", [False, True])
def test_partial_fit_equals_one_fit_in_any_order(kept, tmp_path):
    x, g, y = skewed()
    names, weights = (
        np.array(["a", "b", "c"])[g + (np.arange(len(g)) % 7 == 0)],
        np.arange(len(g)) % 3 + 0.5,
    )
    x[:, 2] += 3 * g * y

    def given(rows):
        return {
            "sensitive_features": names[rows],
            "sample_weight": weights[rows],
            "keep": y[rows] if kept else None,
        }

    eraser, parts = FaRMEraser("linear"), np.array_split(np.argsort(names)[::-1], 30)
    with pytest.raises(NotFittedError):
        eraser.partial_fit(x[parts[0]], **given(parts[0])).transform(x)
    with pytest.raises(InputError, match="NaN"):
        eraser.partial_fit(x * np.nan, **given(slice(None)))
    for rows in parts[1:]:
        eraser.partial_fit(x[rows], **given(rows))
    np.testing.assert_allclose(
        eraser.matrix_, FaRMEraser("linear").fit(x, **given(slice(None))).matrix_, atol=1e-6
    )
    assert eraser.head_.config.fit["rows"] == len(x) and not len(
        copy.deepcopy(eraser)._stream.sample
    )
    eraser.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="loaded eraser"):
        FaRMEraser.from_pretrained(tmp_path).partial_fit(x, names)
    with pytest.raises(InputError, match="percentiles"):
        FaRMEraser("linear", continuous=True).partial_fit(x, x[:, 0])
    assert not hasattr(FaRMEraser(), "partial_fit")
