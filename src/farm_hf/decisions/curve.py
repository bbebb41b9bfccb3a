"""The rules from the plain model's gap down to none, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .cells import FEWEST_ROWS, NEAR, RISK, TOLERANCE, RuleCells
from .solver import Solution, Solver

# The curve's settings beside the target, as shares of the plain model's gap.
_SHARES = (0.75, 0.5, 0.25, 0.0)
_ROUNDS_AT_TARGET = 6
# A rule that keeps less of the plain model's skill at some class is on its way to one answer.
_LEAST_SKILL = 1 / 3
# Of a class's surest answers, a rule may overturn this share, or else this number.
_MOST_OVERTURNED, _STRAY_ROWS = 0.05, 2
# A group has all but stopped getting a class if it gets less than this share of what it did.
_LEAST_GIVEN = 0.1


@dataclass(frozen=True)
class Setting:
    """The rule that was solved for `target_gap`; the plain model has NaN.

    `gap` was counted, and the gap on new rows is below `highest_gap` in 95% of fits.
    """

    target_gap: float
    solution: Solution
    accuracy: float
    gap: float
    expected_gap: float
    highest_gap: float
    keeps_skill: bool
    keeps_surest: bool
    keeps_groups: bool

    @property
    def usable(self) -> bool:
        return self.keeps_skill and self.keeps_surest and self.keeps_groups

    def meets(self, target: float) -> bool:
        return self.expected_gap <= max(target, NEAR) and self.highest_gap <= target + TOLERANCE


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


def trace(solver: Solver, target: float, fallback: Callable[[], Solver] | None = None) -> Curve:
    """Solve ever stronger rules, each from the last, so that only the target's needs many rounds.

    A `fallback` is tried where the solver misses the target.
    """
    cells, last = solver.cells, solver.plain()
    plain = _setting(cells, np.nan, last)
    settings, others = [plain], {round(share * plain.gap, 3) for share in _SHARES}
    for gap in sorted({gap for gap in others if abs(gap - target) > NEAR} | {target}, reverse=True):
        if not len(cells.rivals[0]) or plain.meets(gap):
            continue
        found = solver.solve(gap, last, _ROUNDS_AT_TARGET if gap == target else 1)
        if fallback and gap == target and (excess := _excess(cells, found, gap)) > NEAR:
            other = fallback()
            second = other.solve(gap, other.plain(), _ROUNDS_AT_TARGET)
            if _excess(cells, second, gap) <= max(NEAR, excess / 2):
                solver, found = other, second
        settings.append(_setting(cells, gap, last := found))
    return Curve(settings, _choose(settings, target))


def _excess(cells: RuleCells, solution: Solution, gap: float) -> float:
    """How far the worst pair lies above its limit, beyond its standard error."""
    allowed = cells.limits(gap, solution.counted) + cells.standard_errors(solution.counted)
    return float((cells.gaps(solution.expected) - allowed).max())


def _choose(settings: list[Setting], target: float) -> Setting:
    """The weakest usable rule that meets the target or, failing that, comes nearest to it.

    Accuracies that were counted on these rows differ mostly by chance, so they take no part.
    """
    usable = [each for each in settings if each.usable]
    if meeting := [each for each in usable if each.meets(target)]:
        return meeting[0]
    usable = [each for each in usable if not each.target_gap < target] or settings[:1]
    reach = min(each.expected_gap for each in usable) + NEAR
    near = [each for each in usable if each.expected_gap <= reach]
    return next((each for each in near if each.target_gap == target), near[0])


def _setting(cells: RuleCells, target: float, solution: Solution) -> Setting:
    rows, decisions, counted = cells.rows, solution.decisions, solution.counted
    return Setting(
        target,
        solution,
        float(np.average(decisions == rows.labels, weights=rows.weights)),
        float(cells.gaps(counted).max(initial=0)),
        float(cells.possible_gaps(solution.expected, solution.variances).mean()),
        # The bound rests on the counts alone, and so on no model of the rates.
        float(np.quantile(cells.possible_gaps(counted, cells.variances(counted)), 1 - RISK)),
        _keeps_skill(cells, decisions),
        _keeps_surest(cells, decisions),
        _keeps_groups(cells, decisions),
    )


def _keeps_groups(cells: RuleCells, decisions: np.ndarray) -> bool:
    """Whether each group still gets every class that the plain model gave several of its rows."""
    was, now = cells.given(cells.plain_decisions), cells.given(decisions)
    return bool((now >= _LEAST_GIVEN * was)[was >= FEWEST_ROWS].all())


def _keeps_surest(cells: RuleCells, decisions: np.ndarray) -> bool:
    """Whether each class keeps the answers of which the plain model is surest."""
    was, now = cells.plain_decisions[cells.surest], decisions[cells.surest]
    allowed = np.maximum(_MOST_OVERTURNED * np.bincount(was), _STRAY_ROWS)
    return bool((np.bincount(was, was != now) <= allowed).all())


def _keeps_skill(cells: RuleCells, decisions: np.ndarray) -> bool:
    """Whether every class is still told from the others, as far as its rows can show."""
    sizes = np.bincount(cells.rows.labels, minlength=len(cells.rows.classes))
    plain, skill = _skill(cells, cells.plain_decisions), _skill(cells, decisions)
    is_shown = plain * np.sqrt(sizes) > 2
    return bool(np.ptp(decisions) and (skill >= _LEAST_SKILL * plain)[is_shown].all())


def _skill(cells: RuleCells, decisions: np.ndarray) -> np.ndarray:
    """Each class's true less its false positive rate: 0 for any answer that ignores the row."""
    labels, weights, classes = cells.rows.labels, cells.rows.weights, len(cells.rows.classes)
    own, chosen = (np.bincount(each, weights, classes) for each in (labels, decisions))
    hits = np.bincount(labels, weights * (labels == decisions), classes)
    return hits / own.clip(1e-300) - (chosen - hits) / (own.sum() - own).clip(1e-300)
