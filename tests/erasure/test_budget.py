"""`strength="auto"` on stand-in fits whose effects on score and gap are known."""

import numpy as np
import pytest
import torch

from farm_hf import FaRMEraser, FaRMWarning
from farm_hf.data.splits import Split
from farm_hf.erasure.eraser import FitContext
from farm_hf.erasure.fitting import projection_without
from farm_hf.erasure.methods.linear import Linear
from farm_hf.erasure.methods.rows import FittingRows
from farm_hf.erasure.methods.weave.method import Weave

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")


def rows(n, agree=0.8):
    """Coordinate 0 tells the label, 1 the group that goes with it, and 2 nothing."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    g = np.where(rng.random(n) < agree, y, 1 - y)
    return rng.normal(size=(n, 3)) + np.column_stack([2.5 * y, 4 * g, 0 * y]), g, y


@pytest.fixture
def removes(monkeypatch):
    """Takes a function from strength and effort to the coordinates that such a fit removes."""

    def use(chosen):
        def fit(self, job):
            strength = getattr(self, "strength", 0)
            return projection_without(torch.eye(3).double()[chosen(strength, job.effort)])

        monkeypatch.setattr(Weave, "fit", fit)
        monkeypatch.setattr(Linear, "fit", fit)

    return use


def auto(x, g, y, **options):
    return FaRMEraser(strength="auto", random_state=0, **options).fit(x, g, keep=y)


def test_a_score_that_may_be_noise_does_not_pass(removes):
    removes(lambda strength, effort: [1])
    ample = auto(*rows(2000), max_loss=0.2).choice_
    lost = 1 - ample["scores"][0] / ample["original"]
    with pytest.warns(FaRMWarning, match="too few to show"):
        barely = auto(*rows(2000), max_loss=lost + 0.005).choice_
    assert (ample["chosen"], ample["within_budget"]) == (2, True)
    assert (barely["chosen"], barely["within_budget"]) == (0, False)


def test_rows_of_one_cluster_count_as_one(removes):
    removes(lambda strength, effort: [0])
    clusters = np.repeat(np.arange(200), 9)
    x, g, y = (column[clusters] for column in rows(200))
    x += 1e-3 * np.random.default_rng(1).normal(size=x.shape)
    split = Split(np.arange(900), np.arange(900, 1800), np.arange(0))

    def allowance(context):
        choice = (
            FaRMEraser(strength="auto", random_state=0)._fit(x, g, {"keep": y}, context).choice_
        )
        return choice["scores"][1] - choice["lowest_scores"][1]

    ratio = allowance(FitContext(split, clusters)) / allowance(FitContext(split))
    assert ratio == pytest.approx(np.sqrt(9), rel=0.25)


@pytest.mark.parametrize("scoring", [None, lambda transform: 1.0], ids=["label", "own score"])
def test_a_strength_that_is_less_fair_than_a_weaker_one_is_passed_over(removes, scoring):
    removes(lambda strength, effort: [1] if strength < 1 else [2])
    eraser = auto(*rows(2000), max_loss=0.2, scoring=scoring)
    assert (eraser.strength_, eraser.choice_["less_fair"]) == (0.75, [1, 2])


def test_each_pick_is_checked_after_a_longer_fit(removes):
    removes(lambda strength, effort: [0] if strength > 0.5 and effort > 0.5 else [1])
    assert auto(*rows(2000), max_loss=0.1).strength_ == 0.5


def test_accuracy_that_leans_on_the_group_does_not_win_over_the_weakest(removes):
    removes(lambda strength, effort: [2] if strength else [1])
    with pytest.warns(FaRMWarning, match="as fair as the weaker"):
        assert auto(*rows(2000, agree=0.9), max_loss=0.01).strength_ == 0


def test_a_strength_that_loses_less_than_the_weakest_is_taken_if_none_fits():
    scores = iter([0.9, 0.7, 0.8, 0.6, 0.8])
    with pytest.warns(FaRMWarning, match="0.25 is taken, which beats the weakest's 0.700"):
        eraser = auto(*rows(30), scoring=lambda transform: next(scores), epochs=1)
    assert (eraser.strength_, eraser.choice_["within_budget"]) == (0.25, False)


def test_a_weaker_strength_that_only_guesses_sets_no_standard_of_fairness(removes):
    removes(lambda strength, effort: [0, 1] if strength == 0.25 else [2])
    assert auto(*rows(2000, agree=0.5), max_loss=0.1).strength_ == 2


def test_losing_a_rare_class_is_not_within_the_budget(removes):
    x, g, y = rows(2000, agree=0.5)
    removes(lambda strength, effort: [1] if strength < 0.5 else [1, 2])
    choice = auto(x, g, np.where(x[:, 2] > 1.7, 2, y), max_loss=0.2).choice_
    assert choice["chosen"] == 0.25 and min(choice["lowest_scores"]) > 0.8 * choice["original"]


def test_trials_share_their_rows_and_the_final_fit_has_its_own(monkeypatch):
    x, g, y = rows(400, agree=0.5)
    prepared, prepare = [], FittingRows.of
    monkeypatch.setattr(FittingRows, "of", lambda job: prepared.append(job) or prepare(job))
    chosen = auto(x, g, y, max_loss=1, epochs=2)
    assert [job.weights.all() for job in prepared] == [False, True]
    given = FaRMEraser(strength=chosen.strength_, epochs=2, random_state=0).fit(x, g, keep=y)
    np.testing.assert_array_equal(chosen.transform(x), given.transform(x))
