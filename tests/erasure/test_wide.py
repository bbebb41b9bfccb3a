"""With fewer rows than coordinates, the small problems give the answers of the large ones."""

import numpy as np
import pytest
import torch
from scipy.linalg import null_space

from farm_hf import FaRMEraser
from farm_hf.erasure.methods.weave.directions import Covariances
from farm_hf.erasure.spectra import Scatter, main_axes

pytestmark = pytest.mark.filterwarnings("ignore::farm_hf.FaRMWarning")
RNG = np.random.default_rng(0)
X, (G, Y) = RNG.normal(size=(40, 150)), RNG.integers(2, size=(2, 40))


@pytest.mark.parametrize("x", [X, X.T], ids=["wide", "tall"])
def test_axes_and_variances_equal_the_plain_formulas(x):
    axes = main_axes(x, 3)
    np.testing.assert_allclose(np.abs(axes @ np.linalg.svd(x)[2][:3].T), np.eye(3), atol=1e-8)

    weights, padded = np.arange(len(x)) % 3.0, np.column_stack([x, np.ones(len(x))])
    scatter = Scatter(padded[:0]).plus(padded[:9], weights[:9]).plus(padded[9:], weights[9:])
    covariance = np.cov((x @ null_space(axes)).T, aweights=weights, ddof=0)
    expected = np.linalg.eigvalsh(covariance) * (weights @ weights) / weights.sum()
    np.testing.assert_allclose(scatter.noise_variances(axes)[-20:], expected[-20:])


def test_weave_keeps_the_directions_that_it_would_at_full_width(monkeypatch):
    found, in_span = [], Covariances.of

    def both_ways(rows):
        found.extend(of(rows).main_directions(4) for of in (in_span, Covariances.at_full_width))
        return in_span(rows)

    monkeypatch.setattr(Covariances, "of", both_ways)
    FaRMEraser(strength=4, epochs=1, random_state=0).fit(X, G, keep=Y)
    torch.testing.assert_close(*(axes @ axes.T for axes in found), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("twins", {"twins": X + 0.1}),
        ("linear", {"y": G, "keep": Y}),
        ("weave", {"y": G, "keep": Y}),
    ],
)
def test_nothing_as_large_as_the_width_is_decomposed(name, given, monkeypatch):
    sizes = []

    def watched(solve):
        return lambda table, *rest, **more: (
            sizes.append(min(table.shape)) or solve(table, *rest, **more)
        )

    for library in (np.linalg, torch.linalg):
        for solver in ("eigh", "eigvalsh", "svd", "solve"):
            monkeypatch.setattr(library, solver, watched(getattr(library, solver)))
    FaRMEraser(name, epochs=1, random_state=0).fit(X, **given)
    assert max(sizes) <= len(X)
