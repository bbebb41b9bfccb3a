"""The rules from the plain model's gap down to none, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .cells import RuleCells
from .solver import Problem, Solution

# The curve's settings beside the target, as shares of the plain model's gap.
_SHARES = (0.75, 0.5, 0.25, 0.0)
_ROUNDS_AT_TARGET = 6
_RIPPLE = 0.03
# A rule that keeps less of the plain model's skill at some class is on its way to one answer.
_LEAST_SKILL = 1 / 3
# A gap that is this near to another counts as the same.
NEAR = 0.005


@dataclass(frozen=True)
class Setting:
    """The rule that was solved for `target_gap`; the plain model has NaN."""

    target_gap: float
    solution: Solution
    accuracy: float
    gap: float
    expected_gap: float
    usable: bool


@dataclass(frozen=True)
class Curve:
    """The rules that were solved, starting with the plain model, and the chosen one."""

    settings: list[Setting]
    chosen: Setting

    def table(self) -> pd.DataFrame:
        names = ("target_gap", "accuracy", "gap", "expected_gap", "usable")
        return pd.DataFrame(
            {name: getattr(each, name) for name in names} | {"chosen": each is self.chosen}
            for each in self.settings
        )


def trace(problem_with: Callable[[float], Problem], target_gap: float) -> Curve:
    """Solve ever stronger rules, each from the last, so that only the target's needs many rounds.

    `problem_with` takes a ripple. One is tried only where the target is missed without it.
    """
    problem = problem_with(0.0)
    cells, last = problem.cells, problem.plain()
    settings = [_setting(cells, np.nan, last)]
    plain_gap = settings[0].expected_gap
    others = {round(share * plain_gap, 3) for share in _SHARES}
    gaps = {gap for gap in others if abs(gap - target_gap) > NEAR} | {target_gap}
    for gap in sorted(gaps, reverse=True):
        if cells.excess(settings[0].solution.expected, gap) <= 0:
            continue
        found = problem.solve(gap, last, _ROUNDS_AT_TARGET if gap == target_gap else 1)
        if gap == target_gap and (excess := cells.excess(found.expected, gap)) > NEAR:
            rippled = problem_with(_RIPPLE)
            second = rippled.solve(gap, rippled.plain(), _ROUNDS_AT_TARGET)
            if cells.excess(second.expected, gap) <= max(NEAR, excess / 2):
                problem, found = rippled, second
        settings.append(_setting(cells, gap, last := found))
    return Curve(settings, _choose(cells, settings, target_gap))


def _choose(cells: RuleCells, settings: list[Setting], target_gap: float) -> Setting:
    """The weakest usable rule that meets the target or, failing that, comes nearest to it.

    Accuracies that were counted on these rows differ mostly by chance, so they take no part.
    """

    def excess(setting: Setting) -> float:
        return cells.excess(setting.solution.expected, target_gap)

    usable = [each for each in settings if each.usable] or settings[:1]
    reach = max(0, min(map(excess, usable))) + NEAR
    near = [each for each in usable if excess(each) <= reach]
    return next((each for each in near if each.target_gap == target_gap), near[0])


def _setting(cells: RuleCells, target_gap: float, solution: Solution) -> Setting:
    rows, decisions = cells.rows, solution.decisions
    accuracy = float(np.average(decisions == rows.labels, weights=rows.weights))
    gaps = cells.widest(solution.counted), cells.widest(solution.expected)
    return Setting(target_gap, solution, accuracy, *gaps, _keeps_skill(cells, decisions))


def _keeps_skill(cells: RuleCells, decisions: np.ndarray) -> bool:
    """Whether every class is still told from the others, as far as its rows can show."""
    sizes = np.bincount(cells.rows.labels, minlength=len(cells.rows.classes))
    plain, skill = _skill(cells, cells.plain), _skill(cells, decisions)
    is_shown = plain * np.sqrt(sizes) > 2
    return bool(np.ptp(decisions) and (skill >= _LEAST_SKILL * plain)[is_shown].all())


def _skill(cells: RuleCells, decisions: np.ndarray) -> np.ndarray:
    """Each class's true less its false positive rate: 0 for any answer that ignores the row."""
    labels, weights, classes = cells.rows.labels, cells.rows.weights, len(cells.rows.classes)
    own, chosen = (np.bincount(each, weights, classes) for each in (labels, decisions))
    hits = np.bincount(labels, weights * (labels == decisions), classes)
    return hits / own.clip(1e-300) - (chosen - hits) / (own.sum() - own).clip(1e-300)
