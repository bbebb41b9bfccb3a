"""Whether "met" holds: seeded fits on synthetic rows, each checked on their population."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.ensemble import HistGradientBoostingClassifier

from farm_hf import FaRMClassifier

from .recipes import Run

COLUMNS = {
    "fitted": ("fits", ".0f"),
    "said_met": ('say "met"', ".0f"),
    "over_target": ("of those, over the target", ".0f"),
    "far_over": ("over it by 2 points", ".0f"),
    "ample": ("fits with ample rows", ".0f"),
    "ample_met": ('of those, say "met"', ".0f"),
}
FITS, NEW_ROWS, WIDTH = 500, 250_000, 8
# The numbers of groups of one attribute, or of two.
_LAYOUTS = [(2,), (2,), (3,), (4,), (5,), (8,), (2, 2), (2, 3), (2, 4)]
_ROWS = {1_000: 0.2, 3_000: 0.25, 10_000: 0.3, 30_000: 0.18, 100_000: 0.07}


@dataclass(frozen=True)
class Population:
    """Gaussian rows. Each combination of groups has its own share, base rate and means."""

    layout: tuple[int, ...]
    shares: np.ndarray
    base_rates: np.ndarray
    means: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Population":
        """Column 0 tells the label, a little better in some groups, and is shifted by group."""
        layout = _LAYOUTS[rng.integers(len(_LAYOUTS))]
        count = int(np.prod(layout))
        means = np.tile(rng.normal(0, rng.uniform(0.5, 1.2), (count, WIDTH)), (2, 1, 1))
        separations = rng.uniform(1.5, 2.8) + rng.normal(0, 0.03, count)
        means[..., 0] = rng.normal(0, 0.45, count) + np.outer([-0.5, 0.5], separations)
        shares = rng.dirichlet(np.full(count, 15))
        return cls(layout, shares, rng.uniform(0.3, 0.7, count), means.astype("f"))

    def rows(self, count: int, rng: np.random.Generator) -> tuple:
        noise = rng.standard_normal((count, WIDTH), np.float32)
        groups = np.searchsorted(self.shares.cumsum()[:-1], rng.random(len(noise)))
        labels = (rng.random(len(noise)) < self.base_rates[groups]).astype(int)
        return noise + self.means[labels, groups], labels, groups

    def attributes(self, groups: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip("ab", np.unravel_index(groups, self.layout), strict=False))

    def selection_rates(self, model: FaRMClassifier, is_told: bool) -> np.ndarray:
        """For each label and group, the share that is selected. A linear rule's is exact."""
        corners = np.vstack([np.zeros(WIDTH), np.eye(WIDTH), -np.eye(WIDTH)])
        at_zero, *others = model.decision_function(corners)
        weight, back = np.split(others - at_zero, 2)
        if not is_told and np.allclose(weight, -back, atol=1e-5) and weight.all():
            return ndtr((self.means @ weight + at_zero) / np.linalg.norm(weight))
        rng = np.random.default_rng(2**32)
        x, y, groups = self.rows(NEW_ROWS, rng)
        decisions = model.predict(
            x, sensitive_features=self.attributes(groups) if is_told else None
        )
        return pd.Series(decisions).groupby([y, groups]).mean().unstack().to_numpy()

    def widest_gap(self, rates: np.ndarray, criterion: str) -> float:
        """Over each attribute and their intersection."""
        sizes = np.stack([1 - self.base_rates, self.base_rates]) * self.shares
        labels = {"tpr": [[1]], "fpr": [[0]], "parity": [[0, 1]], "equalized_odds": [[0], [1]]}
        combinations = np.arange(len(self.shares))
        return max(
            np.ptp(
                np.bincount(groups, (sizes * rates)[among].sum(0))
                / np.bincount(groups, sizes[among].sum(0))
            )
            for groups in (combinations, *self.attributes(combinations).values())
            for among in labels[criterion]
        )


def one_fit(seed: int) -> list[dict]:
    """Every twentieth fit wraps boosted trees, and every fifth is also given the groups."""
    rng = np.random.default_rng(seed)
    population, count = Population.draw(rng), rng.choice([*_ROWS], p=[*_ROWS.values()])
    criterion = str(rng.choice(["equalized_odds", "equalized_odds", "tpr", "fpr", "parity"]))
    target = rng.choice([0.02, 0.05, 0.05, 0.1])
    x, y, groups = population.rows(count, rng)
    trees = HistGradientBoostingClassifier(learning_rate=0.3, max_iter=15, max_depth=3)
    model = FaRMClassifier(None if seed % 20 else trees, criterion, target, random_state=seed)
    model.fit(x, y, sensitive_features=population.attributes(groups))
    facts = {"rows": count, "ample": np.bincount(2 * groups + y).min() >= 4 / target**2}

    def checked(rule: str, outcome: Any, is_told: bool = False) -> dict:
        if outcome.status != "met":
            return facts | {"rule": rule, "excess": np.nan}
        gap = population.widest_gap(population.selection_rates(model, is_told), criterion)
        return facts | {"rule": rule, "excess": gap - target}

    found = [checked("linear" if seed % 20 else "boosted trees", model.outcome_)]
    return (
        found
        if seed % 5
        else [*found, checked("given the groups", model.outcome_with_groups_, True)]
    )


def tally(fits: pd.DataFrame) -> dict[str, int]:
    met = fits.excess.notna()
    counts = met | True, met, fits.excess > 0, fits.excess > 0.02, fits.ample, fits.ample & met
    return {name: int(each.sum()) for name, each in zip(COLUMNS, counts, strict=True)}


def stated_gap(run: Run) -> None:
    @cache
    def fits() -> pd.DataFrame:
        seeds = range(run.seeds[0] * FITS, (run.seeds[0] + 1) * FITS)
        return pd.DataFrame([rule for seed in seeds for rule in one_fit(seed)])

    for rule in ("linear", "boosted trees", "given the groups"):
        run.store.once(
            "stated_gap", {"rule": rule}, lambda rule=rule: tally(fits()[fits().rule == rule])
        )
    for rows in _ROWS:
        key = {"rows": f"{rows:,}"}
        run.store.once(
            "stated_gap_by_rows", key, lambda rows=rows: tally(fits()[fits().rows == rows])
        )


SYNTHETIC = {"stated_gap": stated_gap}
