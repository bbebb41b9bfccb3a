"""Erasing with a label kept: a classifier learns from skewed, erased rows."""

import time
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from farm_hf import FaRMEraser, tpr_gap

from . import data
from .baselines import Leace
from .data import Split
from .fixed_split import audit_on
from .recipes import Run

COLUMNS = {
    "strength": ("strength", ".2f"),
    "within": ("probe within labels", "%"),
    "by_label": ("label alone", "%"),
    "auto_cost": ("auto / one fit", ".1f"),
}


class Splince:
    """SPLINCE (Holstege et al. 2025): the oblique projection that removes the vectors' covariance
    with the group, keeps their covariance with the label, and otherwise moves them least."""

    def fit(self, x: np.ndarray, groups: np.ndarray, labels: np.ndarray) -> Self:
        self.mean = x.mean(0, dtype=float)
        variances, axes = np.linalg.eigh(np.cov(x, rowvar=False))
        alive = variances > 1e-6 * variances[-1]
        whiten, colour = (axes[:, alive] * variances[alive] ** power for power in (-0.5, 0.5))
        white = (x - self.mean) @ whiten
        group, label = (white.T @ np.eye(c.max() + 1)[c][:, 1:] for c in (groups, labels))
        # Of the directions in which to read the group, those that are blind to the label.
        blind = group - label @ np.linalg.lstsq(label, group, rcond=None)[0]
        removed = blind @ np.linalg.pinv(group.T @ blind) @ group.T
        self.matrix = whiten @ (np.eye(len(removed)) - removed) @ colour.T
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        # In the coordinates that the fit kept, so that no dead one holds what was removed.
        z = (x - self.mean) @ self.matrix
        return (z @ np.linalg.svd(self.matrix)[2][: np.linalg.matrix_rank(self.matrix)].T).astype(
            "f"
        )


def happydb(seed: int, attribute: str, label: str) -> Split:
    split = data.skewed(data.table("happydb"), seed, 0.8, [attribute], label)
    return split.with_vectors(data.minilm("happydb"))


def many_cells(seed: int) -> Split:
    """1,000 synthetic rows in 20 labels and 8 groups; a label's rows are mostly of one group."""
    rng, n = np.random.default_rng(seed), 7000
    labels, groups = rng.integers(20, size=n), rng.integers(8, size=n)
    groups[:1000] = np.where(rng.random(1000) < 0.7, labels[:1000] % 8, groups[:1000])
    x = 0.35 * rng.normal(size=(20, 128))[labels] + 0.35 * rng.normal(size=(8, 128))[groups]
    x = (x + rng.normal(size=x.shape)).astype("f")
    return Split(np.arange(n), pd.DataFrame({"group": groups}), 1000, 3000, labels, x)


TASKS = {
    "dialect": lambda seed: data.dialect(seed).with_vectors(data.minilm("dialect")),
    "social": partial(happydb, attribute="parenthood", label="social"),
    "agency": partial(happydb, attribute="gender", label="agency"),
    "many cells": many_cells,
}


def methods(seed: int) -> dict[str, Any]:
    """Each fits on (x, groups, labels)."""

    def ours(kept: bool = True, shuffled: bool = False, **settings: Any) -> Any:
        return lambda x, g, y: FaRMEraser(random_state=seed, **settings).fit(
            x,
            np.random.default_rng(seed).permutation(g) if shuffled else g,
            keep=y if kept else None,
        )

    return {
        "original": lambda x, g, y: FunctionTransformer(),
        "reweighted": lambda x, g, y: FunctionTransformer(),
        "LEACE": lambda x, g, y: Leace().fit(x, g),
        "SPLINCE": Splince().fit,
        "weave, no label": ours(kept=False),
        "keep, linear": ours(strength=0),
        "keep, auto": ours(strength="auto"),
        "keep, strength 1": ours(),
        "keep, strength 1, shuffled": ours(shuffled=True),
    }


def measure(name: str, split: Split, seed: int, probe: bool = True) -> dict[str, Any]:
    groups, y, fit, held = (
        pd.factorize(split.groups.iloc[:, 0], sort=True)[0],
        split.labels,
        split.fit,
        split.held,
    )
    start = time.process_time()
    eraser = methods(seed)[name](split.x[fit], groups[fit], y[fit])
    seconds, z = time.process_time() - start, eraser.transform(split.x)
    weights = None
    if name == "reweighted":
        table = pd.crosstab(y[fit], groups[fit]).to_numpy()
        weights = (np.outer(table.sum(1), table.sum(0)) / table.sum() / table.clip(1))[
            y[fit], groups[fit]
        ]
    scaled = (z - z[fit].mean(0)) / z[fit].std()
    predictions = (
        LogisticRegression(C=0.02, max_iter=300)
        .fit(scaled[fit], y[fit], weights)
        .predict(scaled[held])
    )
    figures = {
        "task": float(np.mean(predictions == y[held])),
        "tpr_gap_rms": tpr_gap(y[held], predictions, groups=groups[held])["gap_rms"],
        "strength": getattr(eraser, "strength_", None),
        "seconds": seconds,
    }
    if probe:
        found = audit_on(
            split.test_mask, z[held], groups[held], y[held], predictions, random_state=seed
        )
        found = found.attributes["groups"]
        leak = found.after.leakage
        figures |= {
            "worst": leak.balanced_accuracy,
            "chance": leak.chance,
            "majority": leak.majority_rate,
            "by_label": found.label_leakage,
        }
        figures["within"] = found.after.within_labels.balanced_accuracy
    return {key: value for key, value in figures.items() if value is not None}


def keeping(run: Run) -> None:
    """Leakage is probed for the rows that are compared on it; the others need only the task."""
    probed = ("original", "weave, no label", "keep, auto", "keep, strength 1")
    for task, make in TASKS.items():
        for seed in run.seeds:
            for name in methods(seed):
                job = partial(
                    measure, name, make(seed), seed, name in probed and make is not many_cells
                )
                run.store.once("keeping", {"data": task, "method": name, "seed": seed}, job)


def auto_cost(run: Run) -> None:
    """The dearest case: a budget so large that every strength is tried."""

    def ratio(split: Split) -> dict[str, float]:
        times = []
        for settings in ({}, {"strength": "auto", "max_loss": 1.0}):
            start = time.process_time()
            FaRMEraser(random_state=0, **settings).fit(
                split.x[split.fit], split.groups[split.fit], keep=split.labels[split.fit]
            )
            times.append(time.process_time() - start)
        return {"auto_cost": times[1] / times[0]}

    for task in ("dialect", "many cells"):
        run.store.once("auto_cost", {"data": task}, partial(ratio, TASKS[task](0)))


RECIPES = {"keeping": keeping, "auto_cost": auto_cost}
