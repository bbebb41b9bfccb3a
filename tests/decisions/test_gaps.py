"""The gap on new rows, and what the fit says of it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.skewed_rows import biased, many_classes
from benchmarks.stated_gap import one_fit
from farm_hf import FaRMClassifier, FaRMWarning
from farm_hf.decisions.constraint import Constraint
from farm_hf.decisions.criteria import Aim
from farm_hf.decisions.rows import LabelledRows

from .cases import RATES, fairlearns_gap, masks, odds_gap, refit

pytestmark = pytest.mark.filterwarnings("error::farm_hf.FaRMWarning", "ignore:The rows are too few")


def fit(x, y, groups, weights=None, **options):
    return FaRMClassifier(**options).fit(x, y, sensitive_features=groups, sample_weight=weights)


@pytest.mark.parametrize("criterion", RATES)
def test_the_gap_on_new_rows_lands_within_a_point(criterion):
    x, y, groups = biased(80_000)
    model = fit(x, y, groups == "b", criterion=criterion, target_gap=0.03)
    x, y, groups = biased(100_000, seed=1)
    assert fairlearns_gap(y, model.predict(x), groups, criterion) == pytest.approx(0.025, abs=0.01)
    assert model.outcome_.status == "met"
    assert model.curve_.gap[0] > 0.07
    assert model.curve_.accuracy[model.curve_.chosen].item() == pytest.approx(
        model.score(x, y), abs=0.005
    )


@pytest.mark.parametrize("criterion", RATES)
def test_the_curve_counts_as_fairlearn_does(criterion):
    """A finished estimator's plain decisions are known, and so is the rule's on fixed guesses."""
    x, y, groups = biased(4000)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    plain = fit(*biased(4000, seed=1), target_gap=1).estimator_
    model = fit(
        x, y, groups, weights, estimator=plain, prefit=True, criterion=criterion, target_gap=0.04
    )
    first, chosen = model.curve_.iloc[0], model.curve_[model.curve_.chosen].squeeze()
    assert first.gap == pytest.approx(
        fairlearns_gap(y, plain.predict(x), groups, criterion, weights)
    )
    assert first.accuracy == pytest.approx(plain.score(x, y, sample_weight=weights))
    assert np.isnan(first.target_gap) and chosen.expected_gap < 0.04
    counted = fairlearns_gap(y, model.predict(x), groups, criterion, weights)
    assert chosen.gap == pytest.approx(counted, abs=0.01)
    assert model.curve_.target_gap[1:].is_monotonic_decreasing and len(model.curve_) > 3


def test_the_rule_is_as_accurate_as_the_best_thresholds_by_group():
    x, y, groups = biased(40_000)
    model = fit(x, y, groups, criterion="parity", target_gap=0.02)
    x, y, groups = biased(40_000, seed=1)
    decisions, scores = (
        model.predict(x, sensitive_features=groups),
        model.estimator_.decision_function(x),
    )
    shares, right = np.linspace(0.3, 0.7, 81), []
    for inside in masks(groups):
        cuts = np.quantile(scores[inside], 1 - shares)
        right.append(((scores[inside, None] > cuts) == y[inside, None]).sum(0))
    allowed = abs(shares[:, None] - shares) <= fairlearns_gap(y, decisions, groups, "parity")
    best = (right[0][:, None] + right[1])[allowed].max() / len(y)
    assert np.mean(decisions == y) > best - 0.004


def test_a_model_that_meets_the_target_is_left_alone():
    x, y, groups = biased(3000)
    model = fit(x, y, groups, target_gap=0.5)
    assert (model.predict(x) == model.estimator_.predict(x)).all()
    assert model.curve_.chosen.tolist() == [True] + [False] * (len(model.curve_) - 1)
    assert "unchanged" in model.outcome_.message


def test_groups_at_hand_cost_less_where_the_inputs_hide_them():
    with pytest.warns(FaRMWarning, match="out of reach.*told each row's group"):
        model = fit(*biased(30_000, shown=0, shift=0), criterion="parity")
    x, y, groups = biased(40_000, seed=1, shown=0, shift=0)
    with_groups = model.predict(x, sensitive_features=groups)
    assert model.outcome_with_groups_.status == "met"
    assert fairlearns_gap(y, with_groups, groups, "parity") < 0.035
    assert np.mean(with_groups == y) > max(
        model.score(x, y) + 0.05, model.estimator_.score(x, y) - 0.04
    )


def test_rows_whose_group_is_not_given_get_the_blind_rule():
    x, y, groups = biased(5000)
    model = fit(x, y, groups, target_gap=0.03)
    blind, with_groups = (
        model.decision_function(x),
        model.decision_function(x, sensitive_features=groups),
    )
    partly = np.char.upper(groups).astype(object)
    partly[:100], partly[100:200] = None, "c"
    with pytest.warns(FaRMWarning, match="no 'c' in the fit"):
        mixed = model.decision_function(x, sensitive_features=partly)
    np.testing.assert_allclose(mixed, np.r_[blind[:200], with_groups[200:]], atol=1e-5)
    one = model.decision_function(x[-1:], sensitive_features=groups[-1:])
    assert one == pytest.approx(with_groups[-1], abs=1e-5) and not np.allclose(
        blind, with_groups, atol=0.01
    )


def test_odds_are_equalised_where_no_threshold_can():
    model = fit(*biased(40_000, blur=1.0), target_gap=0.03)
    x, y, groups = biased(60_000, seed=1, blur=1.0)
    for given in (None, groups):
        assert odds_gap(y, model.predict(x, sensitive_features=given), masks(groups)) < 0.035
    assert model.outcome_with_groups_.status == "met"


def test_prices_take_over_where_a_linear_rule_would_cost_far_more():
    x, y, groups = biased(20_000, blur=0.7)
    model = fit(x, y, groups, target_gap=0.05)
    assert model.outcome_.status == "met"
    assert model.score(x, y) > np.mean(refit(x, y, groups, 0.05).layer(x).argmax(1) == y) + 0.02


def test_many_classes_and_groups():
    model = fit(*many_classes(25_000, 4, 3), target_gap=0.04)
    x, y, groups = many_classes(50_000, 4, 3, seed=1)
    assert odds_gap(y, model.estimator_.predict(x), masks(groups)) > 0.1
    assert odds_gap(y, model.predict(x), masks(groups)) < 0.06


def test_a_dozen_classes_of_few_rows():
    """A cell has 25 or 75 rows, so a fit that trusted its counts would chase their noise."""
    with pytest.warns(FaRMWarning, match="too few.* are needed, above all rows of class"):
        model = fit(*many_classes(1200, 12, 2))
    x, y, groups = many_classes(30_000, 12, 2, seed=1)
    recalls = pd.Series(model.predict(x) == y).groupby([y, groups]).mean().unstack()
    assert np.sqrt(np.mean((recalls[0] - recalls[1]) ** 2)) < 0.06
    assert model.score(x, y) > model.estimator_.score(x, y) - 0.035


def test_met_holds_on_the_whole_population():
    fits = pd.DataFrame([one_fit(seed)[0] for seed in range(1, 15) if seed % 5])
    assert fits.excess.count() >= 5 and fits.excess.max() < 0.02
    assert fits.excess[fits.ample].notna().all() and (fits.excess > 0).sum() <= 2


def five_groups(rows, seed):
    rng = np.random.default_rng(seed)
    y, groups = rng.integers(2, size=rows), rng.integers(5, size=rows)
    signal = 2 * y + 0.4 * groups
    return rng.normal(size=(rows, 6)) + np.c_[signal, 2 * np.eye(5)[groups]], y, groups


def test_the_aim_allows_for_the_widest_of_many_pairs_and_asks_for_enough_rows():
    few = fit(*five_groups(2_000, 0), target_gap=0.05).outcome_
    assert few.status == "too few rows" and 6_000 < few.rows_needed < 40_000
    x, y, groups = five_groups(200_000, 9)
    for seed in range(3):
        model = fit(*five_groups(few.rows_needed, seed), target_gap=0.05)
        assert model.outcome_.status == "met" and model.outcome_.rows_needed is None
        assert odds_gap(y, model.predict(x), masks(groups)) < 0.055


def test_intersections_are_held_too():
    """No linear layer can undo an exclusive or, so the prices take over."""

    def rows(count, seed):
        rng = np.random.default_rng(seed)
        y, g, a = rng.integers(2, size=(3, count))
        return rng.normal(size=(count, 3)) + np.c_[2 * y + (g ^ a), 4 * g, 4 * a], y, np.c_[g, a]

    model, (x, y, both) = fit(*rows(20_000, 0), target_gap=0.05), rows(100_000, 1)
    crossed = masks(both @ [2, 1])
    assert model.outcome_.status == "met"
    assert (
        odds_gap(y, model.predict(x), crossed)
        < 0.06
        < 0.2
        < odds_gap(y, model.estimator_.predict(x), crossed)
    )


@pytest.mark.parametrize(
    "estimator", [None, HistGradientBoostingClassifier(max_iter=20, max_depth=3)]
)
def test_the_surest_answers_are_not_overturned(estimator):
    """The one input tells both the label and the group, as a count of prior offences does."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=8000)
    priors = rng.negative_binomial(1, 1 / (3 + 2.5 * groups))[:, None]
    y = rng.random(8000) < 1 / (1 + np.exp(1 - 0.3 * priors[:, 0]))
    with pytest.warns(FaRMWarning, match="out of reach.*told each row's group would reach"):
        model = fit(priors, y, groups, estimator=estimator, target_gap=0.05)
    assert model.predict(np.arange(15, 26)[:, None]).all() and not model.curve_.usable.all()


def test_the_outcome_counts_whose_answers_changed():
    x, y, groups = biased(3000)
    plain = fit(*biased(3000, seed=1), target_gap=1).estimator_
    model = fit(x, y, groups, estimator=plain, prefit=True)
    moves = pd.crosstab(groups, model.predict(x) - plain.predict(x))
    for change in model.outcome_.changes:
        own = moves.loc[change.group]
        assert change.answer == "1" and change.rows == own.sum()
        assert [change.gained, change.lost] == pytest.approx([own[1], own[-1]], abs=8)
    assert abs(moves[1] - moves[-1]).min() > 30 and len(model.outcome_.changes) == 2


def two_attributes(rows, seed):
    x, y, groups = biased(rows, seed)
    other = np.random.default_rng(seed + 9).random(rows) < 0.15 + 0.5 * y
    x[:, 2] += 1.5 * other
    return x, y, groups == "b", other


def test_several_attributes():
    x, y, b, old = two_attributes(20_000, 0)
    model = fit(x, y, pd.DataFrame({"b": b, "old": old}), target_gap=0.03)
    x, y, b, old = two_attributes(40_000, 1)
    for given in (None, {"old": old, "b": b}, np.c_[b, old]):
        decisions = model.predict(x, sensitive_features=given)
        assert max(odds_gap(y, decisions, masks(each)) for each in (b, old)) < 0.045
    assert min(odds_gap(y, model.estimator_.predict(x), masks(each)) for each in (b, old)) > 0.06


def test_overlapping_groups():
    def listed(b, old):
        return [["b"] * i + ["old"] * j for i, j in zip(b.tolist(), old.tolist(), strict=True)]

    x, y, b, old = two_attributes(15_000, 0)
    model = fit(x, y, listed(b, old), target_gap=0.03)
    x, y, b, old = two_attributes(20_000, 1)
    members = [b, old, ~b & ~old]
    assert odds_gap(y, model.estimator_.predict(x), members) > 0.1
    with_groups = model.predict(x, sensitive_features=listed(b, old))
    assert max(odds_gap(y, each, members) for each in (model.predict(x), with_groups)) < 0.05
    both = np.flatnonzero(b & old)[:50]
    assert (
        model.predict(x[both], sensitive_features=[["old", "b"]] * 50) == with_groups[both]
    ).all()


def test_rows_of_unknown_group():
    x, y, groups = biased(40_000)
    model = fit(x, y, np.where(np.arange(len(y)) % 2, groups, None), target_gap=0.03)
    assert model.estimator_[0].n_samples_seen_ == len(y)
    x, y, groups = biased(80_000, seed=1)
    assert odds_gap(y, model.predict(x), masks(groups)) == pytest.approx(0.02, abs=0.015)


def test_a_quantity_is_cut_into_quartiles():
    def with_age(seed):
        x, y, _ = biased(25_000, seed, shift=0)
        age = np.random.default_rng(seed + 9).normal(size=len(y)) + y
        x[:, 2] += age
        return x, y, 40 + 10 * age

    model = fit(*with_age(0), continuous=True, criterion="tpr", target_gap=0.03)
    x, y, age = with_age(1)
    quartile = pd.qcut(age, 4, labels=False)
    assert fairlearns_gap(y, model.estimator_.predict(x), quartile, "tpr") > 0.07
    for given in (None, age):
        assert fairlearns_gap(y, model.predict(x, sensitive_features=given), quartile, "tpr") < 0.05


def test_weights_choose_the_population():
    """Half the rows have the opposite shift, and only weights tell the two halves apart."""
    parts = biased(30_000), biased(30_000, seed=2, shift=-0.8)
    x, y, groups = (np.concatenate(each) for each in zip(*parts, strict=True))
    weights = np.repeat([1000.0, 1.0], 30_000)
    new, labels, new_groups = biased(60_000, seed=1)
    weighted, unweighted = (
        odds_gap(labels, fit(x, y, groups, given, target_gap=0.03).predict(new), masks(new_groups))
        for given in (weights, None)
    )
    assert weighted < 0.045 and unweighted > 0.1


def test_rows_of_no_weight_change_nothing():
    x, y, groups = biased(4000)
    weights = (np.arange(4000) < 3000).astype(float)
    flipped = np.where(weights > 0, y, 1 - y)
    scores = (
        fit(*given, target_gap=0.05).decision_function(x)
        for given in ((x, flipped, groups, weights), (x[:3000], y[:3000], groups[:3000]))
    )
    np.testing.assert_allclose(*scores)


def test_the_positive_class():
    x, y, groups = biased(5000)
    names = np.array(["fine", "toxic"])[y]
    named = fit(x, names, groups, criterion="fpr", positive="toxic")
    assert (named.predict(x) == "toxic").tolist() == fit(x, y, groups, criterion="fpr").predict(
        x
    ).tolist()
    with pytest.warns(FaRMWarning, match="The rarer class, 'toxic', is taken"):
        fit(x, names, groups, criterion="fpr")


def test_a_target_is_never_met_by_one_answer():
    """The label is nearly the group, so parity leaves nothing to decide by."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=6000)
    y = np.where(rng.random(6000) < 0.95, groups, 1 - groups)
    x = rng.normal(size=(6000, 3)) + 2 * np.eye(3)[0] * groups[:, None]
    with pytest.warns(FaRMWarning, match="out of reach. A stricter rule would"):
        model = fit(x, y, groups, criterion="parity")
    assert model.outcome_.status == "out of reach" and model.outcome_.expected_gap > 0.1
    assert 0.1 < model.predict(x).mean() < 0.9 and model.score(x, y) > 0.6
    assert not model.curve_.usable.all() and model.curve_[model.curve_.chosen].usable.all()


def test_a_model_of_one_answer_meets_nothing():
    rng = np.random.default_rng(0)
    with pytest.warns(FaRMWarning, match="every row one answer"):
        model = fit(rng.normal(size=(3000, 2)), rng.random(3000) < 0.1, rng.integers(2, size=3000))
    assert model.outcome_.status == "out of reach"


@pytest.mark.parametrize(
    ("rows", "message"),
    [(8, "fewer than 5 rows"), (200, r"About [\d,]+ like these 200 are needed")],
)
def test_too_few_rows(rows, message):
    with pytest.warns(FaRMWarning, match=message):
        assert fit(*biased(rows)).outcome_.status == "too few rows"


def test_noise_between_many_small_groups_is_not_called_out_of_reach():
    x, y, _ = biased(6000)
    with pytest.warns(FaRMWarning, match="too few to tell"):
        model = fit(x, y, np.arange(6000) % 20, criterion="tpr")
    assert model.score(x, y) > model.estimator_.score(x, y) - 0.01


def test_chance_gaps_beside_a_real_one_cost_little_accuracy():
    x, y, groups = biased(6000)
    with pytest.warns(FaRMWarning, match="too few to tell"):
        model = fit(x, y, np.arange(6000) % 10 + 10 * (groups == "b"), criterion="tpr")
    x, y, groups = biased(50_000, seed=1)
    assert model.score(x, y) > model.estimator_.score(x, y) - 0.03
    assert fairlearns_gap(y, model.predict(x), groups, "tpr") < 0.05


def test_a_tiny_group_is_named_and_left_out():
    x, y, groups = biased(10_000)
    groups[:3] = "c"
    with pytest.warns(FaRMWarning, match="fewer than 5 rows of class 1 in group c"):
        model = fit(x, y, groups)
    assert odds_gap(y, model.predict(x), masks(groups)[:2]) < 0.03
    assert (model.outcome_.rows_needed or 0) < 100_000
    lenient = fit(x, y, groups, target_gap=0.1).outcome_
    assert lenient.status == "too few rows" and lenient.rows_needed is None


def test_copies_of_a_row_are_not_more_rows():
    x, y, groups = (np.repeat(each, 20, axis=0) for each in biased(300))
    with pytest.warns(FaRMWarning, match="too few"):
        fit(x, y, groups, target_gap=0.05)
    near = x + np.random.default_rng(0).normal(0, 1e-3, x.shape)
    assert fit(near, y, groups, target_gap=0.05).outcome_.status == "met"
    with pytest.warns(FaRMWarning, match="too few"):
        FaRMClassifier(target_gap=0.05).fit(
            near, y, sensitive_features=groups, split_by=np.arange(6000) // 20
        )


@pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
def test_a_gap_is_not_closed_by_never_flagging_a_group():
    """The small group's few positives are hard to tell, and the others have no false positives."""
    rng = np.random.default_rng(0)
    is_small = rng.random(8000) < 0.03
    y = rng.random(8000) < np.where(is_small, 0.4, 0.5)
    signal = np.where(is_small, 0.3 * y, 16 * y - 8) + rng.normal(size=8000)
    x = np.c_[signal, 10 * is_small + rng.normal(size=8000)]
    model = fit(x, y, is_small, criterion="fpr", target_gap=0.02)
    plain = model.estimator_.predict(x)[is_small].sum()
    assert plain > 30 and model.predict(x)[is_small].sum() >= plain / 10
    assert model.outcome_.status != "met" and "giving some group" in model.outcome_.message

    rows = LabelledRows(1 * y, ["0", "1"], [], np.ones(8000), np.arange(8000))
    drawn = Constraint.solved(Aim(), rows, model.curve_, model.outcome_).curve
    assert len(drawn) == model.curve_.usable.sum() < len(model.curve_)


def test_the_rule_with_the_groups_is_recommended_only_if_it_comes_nearer():
    outcome = fit(*biased(500), target_gap=1).outcome_
    for change in (-0.05, 0, 0.05):
        other = replace(outcome, expected_gap=outcome.expected_gap + change)
        assert ("sensitive_features" in outcome.beside(other).message) == (change < 0)
