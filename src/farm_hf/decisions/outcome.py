"""Whether a rule meets its target, by the fit's own estimate, and whose answers it changes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..report import disclosure
from ..report.wording import Words
from .cells import FEWEST_ROWS, NEAR, RuleCells
from .curve import Curve

WORDS = Words("decisions/words.jinja", {"fewest_rows": FEWEST_ROWS})
Status = Literal["met", "out of reach", "too few rows", "seen rows"]


@dataclass(frozen=True)
class Change:
    """Of a group's `rows`, how many the rule gave the `answer` and how many it took it from.

    It is saved with a model, so a group of a few rows has none.
    """

    group: str
    answer: str
    rows: int
    gained: int
    lost: int


@dataclass(frozen=True)
class Outcome:
    """What a fit achieved.

    Attributes:
        expected_gap: The widest gap on new rows, on average.
        highest_gap: Its upper 95% bound.
        margin: The widest 95% margin of error of any two groups' gap.
        rows_needed: If the compared groups' rows are too few, about how many like them would do.
    """

    status: Status
    message: str
    accuracy: float
    expected_gap: float
    highest_gap: float
    margin: float
    rows_needed: int | None
    changes: list[Change]

    def __str__(self) -> str:
        return self.message

    def beside(self, with_groups: "Outcome") -> "Outcome":
        """This outcome, with what a rule would reach that is told the groups."""
        is_nearer = with_groups.expected_gap < self.expected_gap - NEAR
        return replace(self, message=f"{self} {WORDS.say('with_groups', with_groups, is_nearer)}")

    def if_rows_are_new(self) -> "Outcome":
        """This outcome for a finished model, which may have learned from the rows unnoticed."""
        return replace(self, message=f"{self} {WORDS.say('if_rows_are_new')}")

    def on_seen_rows(self) -> "Outcome":
        """This outcome for rows that the model learned from, on which no estimate holds."""
        message = WORDS.say("seen_rows")
        return Outcome("seen rows", message, np.nan, np.nan, np.nan, np.nan, None, self.changes)


def judge_rule(cells: RuleCells, curve: Curve, target: float) -> Outcome:
    chosen, counted = curve.chosen, curve.chosen.solution.counted
    unjudged = [cells.name(int(place)) for place in np.flatnonzero(~cells.is_judged)]
    errors, gaps = cells.standard_errors(counted), (chosen.expected_gap, chosen.highest_gap)
    if not len(errors):
        gaps = np.nan, np.nan

    status: Status = "too few rows"
    if not chosen.usable or (cells.gaps(counted) - cells.rare_error * errors > target).any():
        status = "out of reach"
    elif chosen.meets(target) and not unjudged:
        status = "met"
    is_unsure = status == "too few rows" and not chosen.meets(target)
    needed = _rows_needed(cells, counted, target) if is_unsure else None
    margin = float(1.96 * errors.max(initial=0))
    of_all_groups = _changes(cells, chosen.solution.decisions)
    changes = [each for each in of_all_groups if each.rows >= disclosure.FEWEST_ROWS]
    outcome = Outcome(status, "", chosen.accuracy, *gaps, margin, needed, changes)
    least_sure = cells.name(int((cells.variances(counted) * cells.is_judged).argmax()))
    facts = outcome, target, curve, len(cells.plain), least_sure, unjudged, len(errors) > 0
    return replace(outcome, message=WORDS.say("outcome", *facts))


def _rows_needed(cells: RuleCells, counted: np.ndarray, target: float) -> int:
    """The rows at which the widest standard error would be small enough, to two digits."""
    error = cells.standard_errors(counted).max(initial=0)
    factor = max(2, (error / cells.largest_error(target)) ** 2)
    return int(float(f"{factor * len(cells.plain):.2g}"))


def _changes(cells: RuleCells, decisions: np.ndarray) -> list[Change]:
    """The changes in each attribute's groups, for the positive class or else for each class."""
    rows, changed = cells.rows, np.flatnonzero(decisions != cells.plain_decisions)
    count = sum(len(attribute.single_groups) for attribute in rows.attributes)
    members, sizes = rows.members[changed, :count].T.astype(int), rows.members.sum(0)
    found = []
    for answer, classes in cells.rates.answers.items():
        was, now = (np.isin(each[changed], classes) for each in (cells.plain_decisions, decisions))
        counts = sizes[:count], members @ (now & ~was), members @ (was & ~now)
        for group, *numbers in zip(rows.group_names, *counts, strict=False):
            found.append(Change(group, answer, *map(int, numbers)))
    return found
