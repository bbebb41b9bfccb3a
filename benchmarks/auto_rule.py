"""What `strength="auto"` picks, beside a rule that goes by the validation score alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from farm_hf import FaRMEraser, tpr_gap
from farm_hf.data.tasks import read_task
from farm_hf.erasure import eraser
from farm_hf.erasure.budget import STRENGTHS, TRIAL_EFFORT, Budget, StrengthChoice, Trial
from farm_hf.erasure.fitting import Fitted, Method
from farm_hf.erasure.job import Job

from . import data
from .data import Split
from .recipes import Run

COLUMNS = {
    "lost": ("accuracy lost", "%"),
    "over_budget": ("runs over budget", "%"),
    "less_fair": ("runs less fair", "%"),
}
_BUDGET = 0.02
# A run counts as less fair if its gap is this much wider than that of strength 0.
_WIDER = 0.03
# The rule was revised once on the usual seeds, so these runs take others.
_FIRST_SEED = 10
_RULES = ("strength 0", "score alone", "auto")
_ADULT = "age work weight school years marriage job role race sex gain loss hours country income"


def _drawn(
    frame: pd.DataFrame, x: np.ndarray, group: str, label: str, fit: int, seed: int
) -> Split:
    rows = np.random.default_rng(seed).permutation(len(frame))[: fit + 12_000]
    return data.split_of(frame, rows, [group], label, fit, 0).with_vectors(x)


def _texts(name: str, group: str, label: str, fit: int, seed: int) -> Split:
    frame = data.table(name)
    known = (frame[group] != "").to_numpy()
    return _drawn(frame[known], data.minilm(name)[known], group, label, fit, seed)


def _adult(group: str, label: str, fit: int, seed: int) -> Split:
    """The other columns are the vectors: categories one-hot, and numbers standardised."""
    path = data.DATA / "adult" / "adult.data.gz"
    frame = pd.read_csv(path, names=_ADULT.split(), skipinitialspace=True)
    frame = frame.assign(race=frame.race == "White", hours=frame.hours > 40)
    frame["marriage"] = frame.marriage.str.startswith("Married")
    table = frame.drop(columns=[group, label, "weight"])
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.mean()) / numbers.std()
    return _drawn(frame, pd.get_dummies(table).to_numpy("f"), group, label, fit, seed)


def _digits(seed: int) -> Split:
    """One group's images are fainter, and most of its digits are even."""
    x, digits = load_digits(return_X_y=True)
    is_faint = np.random.default_rng(seed).random(len(x)) < np.where(digits % 2, 0.3, 0.7)
    frame = pd.DataFrame({"faint": is_faint, "high": digits > 4})
    return _drawn(frame, (x * np.where(is_faint, 0.6, 1)[:, None]).astype("f"), *frame, 900, seed)


SETS: dict[str, Callable[[int], Split]] = {
    "Adult, race, income": partial(_adult, "race", "income", 4_000),
    "Adult, sex, long hours": partial(_adult, "sex", "hours", 1_500),
    "Adult, marriage, income": partial(_adult, "marriage", "income", 2_000),
    "HappyDB, country, agency": partial(_texts, "happydb", "india", "agency", 1_500),
    "HappyDB, age, social": partial(_texts, "happydb", "age_group", "social", 3_000),
    "posts, dialect, three classes": partial(_texts, "dialect", "dialect", "label", 3_000),
    "posts, dialect, flagged": partial(_texts, "dialect", "dialect", "flagged", 1_500),
    "digits, faintness, above 4": _digits,
}


def _by_score_alone(job: Job, fit: Any, budget: Budget) -> StrengthChoice:
    """Choose with no allowance for noise, no look at gaps, and one longer fit."""
    job, trials = budget.without_scored_rows(job), dict[float, Trial]()

    def attempt(strength: float, effort: float) -> None:
        trials[strength] = budget.trial(fit(replace(job, effort=effort), strength))

    def passing() -> list[float]:
        return [strength for strength, trial in trials.items() if trial.score >= trial.floor]

    for strength in STRENGTHS:
        attempt(strength, TRIAL_EFFORT)
        if len(trials) > 2 and not set(list(trials)[-2:]) & set(passing()):
            break
    if pick := max(passing(), default=0.0):
        attempt(pick, min(1, pick))
    tried = list(trials), [trial.score for trial in trials.values()]
    chosen, first = max(passing(), default=0.0), trials[0]
    return StrengthChoice(
        first.metric, first.original, budget.max_loss, *tried, chosen, chosen in passing()
    )


@contextmanager
def _sharing_fits() -> Iterator[None]:
    """The rules ask for many of the same seeded fits, which are made once."""
    made: dict[tuple, Fitted] = {}
    fit_isolated = Method.fit_isolated

    def once(method: Method, job: Job) -> Fitted:
        key = method, job.effort, bool(job.weights.all())
        return made.get(key) or made.setdefault(key, fit_isolated(method, job))

    with patch.object(Method, "fit_isolated", once):
        yield


def by_rule(split: Split, seed: int) -> dict[str, dict[str, float]]:
    """The report's linear model learns from the fitting rows, and is tested on all others."""
    x, y, fit, held = split.x, split.labels, split.fit, split.held
    groups = split.groups.iloc[:, 0].to_numpy()

    def fitted(strength: Any) -> FaRMEraser:
        unfitted = FaRMEraser(strength=strength, max_loss=_BUDGET, random_state=seed)
        return unfitted.fit(x[fit], groups[fit], keep=y[fit])

    def tested(z: np.ndarray) -> tuple[float, float]:
        answers = read_task(y[fit], []).predict(z[fit], z[held])
        return np.mean(answers == y[held]), tpr_gap(y[held], answers, groups=groups[held])[
            "gap_rms"
        ]

    with _sharing_fits():
        with patch.object(eraser, "choose_strength", _by_score_alone):
            by_score = fitted("auto")
        erasers = dict(zip(_RULES, (fitted(0), by_score, fitted("auto")), strict=True))
    found = {rule: tested(each.transform(x)) for rule, each in erasers.items()}
    original, weakest_gap = tested(x)[0], found["strength 0"][1]
    return {
        rule: {
            "strength": float(erasers[rule].strength_),
            "lost": float(1 - accuracy / original),
            "tpr_gap_rms": gap,
            "over_budget": float(1 - accuracy / original > _BUDGET),
            "less_fair": float(gap > weakest_gap + _WIDER),
        }
        for rule, (accuracy, gap) in found.items()
    }


def auto_rule(run: Run) -> None:
    measured = cache(lambda name, seed: by_rule(SETS[name](seed), seed))
    seeds = [_FIRST_SEED + seed for seed in run.seeds]
    for seed, name, rule in product(seeds, SETS, _RULES):
        key = {"data": name, "rule": rule, "seed": seed}
        run.store.once("auto_rule", key, lambda n=name, s=seed, r=rule: measured(n, s)[r])


RECIPES = {"auto_rule": auto_rule}
