"""Twins that do not belong to their texts get a warning, and true ones get none."""

import numpy as np
import pandas as pd
import pytest

from farm_hf import FaRMEraser, FaRMWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::farm_hf.FaRMWarning")
RNG = np.random.default_rng(0)
MEANING, SIGNS = RNG.normal(size=(200, 24)), RNG.choice([-1, 1], size=(200, 1))
X, TRUE = (MEANING + side * SIGNS * np.eye(24)[0] for side in (1, -1))
SOME = np.arange(200)[:, None] < 50


def fit(x, twins, **options):
    return FaRMEraser("twins", random_state=0, **options).fit(x, twins=twins)


@pytest.mark.parametrize(
    "twins",
    [
        RNG.permutation(TRUE),
        TRUE[:, ::-1],
        np.zeros_like(X),
        np.tile(RNG.normal(size=24), (200, 1)),
        np.where(SOME, 0, TRUE),
        np.where(SOME, np.roll(TRUE, 1, axis=0), TRUE),
    ],
    ids=["shuffled", "columns reversed", "zeros", "one text", "some empty", "some shifted"],
)
def test_unrelated_twins_get_a_warning_that_the_card_repeats(twins):
    with pytest.warns(FaRMWarning, match="no closer to their texts"):
        assert "no closer" in fit(X, twins).head_.model_card


def test_true_twins_get_none_however_strong_the_attribute():
    for strength in (1, 30):
        x, twins = (MEANING + side * SIGNS * np.eye(24)[0] for side in (strength, -strength))
        noisy = twins + 0.3 * np.random.default_rng(1).normal(size=x.shape)
        assert abs(fit(x, noisy).matrix_[0, 0]) < 0.05


def test_a_table_of_twins_is_matched_by_name():
    x, twins = (pd.DataFrame(each).add_prefix("x") for each in (X, TRUE))
    with pytest.warns(FaRMWarning, match="matched by name"):
        matrix = fit(x, twins[twins.columns[::-1]]).matrix_
    np.testing.assert_allclose(matrix, np.diag(np.arange(24) > 0), atol=1e-6)


def test_projection_without_every_direction_is_refused():
    with pytest.raises(InputError, match="all vectors equal"):
        fit(X, X + 0.1 * X[::-1], method_options={"directions": 24})
