"""Which rows each kind of rate is counted over, and what the rates are called."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...data.attributes import Attribute
from ...data.tasks import Task
from ...data.tasks.data import Data
from ..estimates import Paired, Sample
from .cells import Cells, members_of
from .contrasts import paired_fall

# Tables list the rates of this many classes. Limits cover them all.
_MOST_LISTED = 20


@dataclass(frozen=True)
class RateKind:
    """The names of a rate and its rows, as in "false positive rate" and "rows not of class 1"."""

    title: str
    rows: str
    higher_is_better: bool = True


@dataclass(frozen=True)
class Rate:
    """One group's rate, from so many `hits` in so many `rows`."""

    group: str
    title: str
    estimate: Paired
    hits: int
    rows: int


@dataclass(frozen=True)
class Counting:
    """The rows behind some rates: for each kind, a column of `eligible` rows and of `hits`.

    `hits` has a table for the model, and then one for any original.
    """

    kinds: list[RateKind]
    eligible: np.ndarray
    hits: list[np.ndarray]

    def only(self, columns: list[int]) -> "Counting":
        kinds, hits = [self.kinds[j] for j in columns], [hit[:, columns] for hit in self.hits]
        return Counting(kinds, self.eligible[:, columns], hits)

    def __add__(self, other: Self) -> "Counting":
        hits = [np.hstack(pair) for pair in zip(self.hits, other.hits, strict=True)]
        return Counting(self.kinds + other.kinds, np.hstack([self.eligible, other.eligible]), hits)


def selections(task: Task) -> Counting:
    """The selection rates. They need no label, so a row without one counts too."""
    hits = [task.outcome_indicators(each) for each in task.predictions]
    answered = replace(task, labels=None).complete
    kinds = [RateKind(f"selection rate for {name}", "rows") for name in task.outcomes()]
    return Counting(kinds, np.broadcast_to(answered[:, None], hits[0].shape), hits)


def true_positives(task: Task) -> Counting:
    assert task.labels is not None
    title = "true positive rate" if task.positive else "recall of class {}"
    kinds = [RateKind(title.format(name), f"rows of class {name}") for name in task.outcomes()]
    eligible = task.outcome_indicators(task.labels) & task.complete[:, None]
    return Counting(kinds, eligible, [task.outcome_indicators(each) for each in task.predictions])


def false_positives(task: Task) -> Counting:
    assert task.labels is not None
    title = "false positive rate" if task.positive else "false positive rate of class {}"
    kinds = [
        RateKind(title.format(name), f"rows not of class {name}", higher_is_better=False)
        for name in task.outcomes()
    ]
    eligible = ~task.outcome_indicators(task.labels) & task.complete[:, None]
    return Counting(kinds, eligible, [task.outcome_indicators(each) for each in task.predictions])


def both_error_rates(task: Task) -> Counting:
    return true_positives(task) + false_positives(task)


# The rates that each criterion of a decision rule holds equal.
CRITERION_RATES = {
    "equalized_odds": both_error_rates,
    "tpr": true_positives,
    "fpr": false_positives,
    "parity": selections,
}


def by_class(task: Task) -> Task:
    """`task` with every class as an outcome of its own."""
    return replace(task, positive=())


def judged_rates(task: Task) -> Counting:
    """The rates that have to be equal: every class's recall or, without labels, selection.

    Of two classes, the one's recall is 1 less the other's false positive rate, and is named so.
    """
    if task.labels is None:
        return selections(task)
    if not task.positive:
        return true_positives(task)
    both = both_error_rates(task)
    return both if task.is_binary else both + true_positives(by_class(task))


def alpha_by_rate(task: Task, alpha: float) -> float:
    """Each of the `judged_rates`' share of the false alarms.

    Every table of the task's rates uses it, so that a gap has one interval wherever it is shown.
    """
    return alpha / len(judged_rates(task.take(slice(1))).kinds)


def listed_outcomes(task: Task) -> dict[str, int]:
    """The commonest outcomes, each with its column."""
    answers = task.predictions[0] if task.labels is None else task.labels
    commonest = np.argsort(-task.outcome_indicators(answers).sum(0), kind="stable")[:_MOST_LISTED]
    names = list(task.outcomes())
    return {names[column]: int(column) for column in sorted(commonest)}


@dataclass(frozen=True)
class GroupRates:
    """The rates of `counting` in each group of `attribute`, for the model and any original."""

    counting: Counting
    attribute: Attribute
    data: Data

    @property
    def groups(self) -> tuple[str, ...]:
        return self.attribute.single_groups

    @cached_property
    def sides(self) -> list[Cells]:
        return [self._cells(hit) for hit in self.counting.hits]

    @property
    def after(self) -> Cells:
        return self.sides[0]

    @property
    def before(self) -> Cells | None:
        return self.sides[1] if len(self.sides) > 1 else None

    def worsening(self, alpha: float) -> tuple[np.ndarray, ...]:
        """How much worse each cell is than in the original, and that figure's two ends."""
        better = np.array([kind.higher_is_better for kind in self.counting.kinds])
        now, then = (hit == better for hit in self.counting.hits)
        return paired_fall(self._cells(then & ~now), self._cells(now & ~then), alpha)

    def _cells(self, hit: np.ndarray) -> Cells:
        data, members = self.data, members_of(self.attribute)
        return Cells.count(members, self.counting.eligible, hit, data.weights, data.clusters)

    def sample(self, group: int, column: int) -> Sample:
        name = f"{self.counting.kinds[column].rows} in group {self.groups[group]}"
        cell = group, column
        return Sample(name, int(self.after.rows[cell]), float(np.nan_to_num(self.after.rate[cell])))

    def cell(self, group: int, column: int) -> Rate | None:
        after = self.after.estimate(group, column)
        if after is None:
            return None
        estimate = Paired(after, self.before.estimate(group, column) if self.before else None)
        hits, rows = (int(table[group, column]) for table in (self.after.hits, self.after.rows))
        return Rate(self.groups[group], self.counting.kinds[column].title, estimate, hits, rows)
