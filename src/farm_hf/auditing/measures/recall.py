"""Measures each class's recall, since accuracy hardly moves when a rare class is lost."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data.attributes import Attribute
from ...data.tasks import Task
from ...data.tasks.data import Data
from ..estimates import Estimate
from ..evidence import Evidence
from ..statistics.counting import GroupRates, by_class, true_positives
from .task_score import scored_rows

_FALSE_ALARMS = 0.04
# A class that lost fewer rows than this is not said to have halved.
_FEWEST_LOST = 3
# A fairer model moves errors from class to class, so only a larger fall is a class's own loss.
_LARGE_FALL = 0.12


@dataclass(frozen=True)
class ClassRecall:
    """One class's recall after and before, and its `fall`. The class has `lost` so many rows."""

    name: str
    rows: int
    lost: int
    after: Estimate
    before: Estimate
    fall: Estimate

    @property
    def is_ruined(self) -> bool:
        return self.fall.value > self.before.value / 2 and self.fall.low > self.before.value / 4

    @property
    def fell_clearly(self) -> bool:
        return self.fall.low > 0 and self.fall.value > _LARGE_FALL

    @property
    def is_halved(self) -> bool:
        return self.lost >= _FEWEST_LOST and 2 * self.after.value <= self.before.value + 1e-9

    @property
    def lost_much(self) -> bool:
        return self.is_ruined or self.fell_clearly or self.is_halved


@dataclass(frozen=True)
class Recalls:
    """Every class's recall beside the original's, from the worst and surest fall."""

    classes: list[ClassRecall]
    min_group: int


@dataclass(frozen=True)
class MacroF1:
    """The mean F1 of three classes or more, in which a rare class counts like any other."""

    after: float
    before: float | None = None


def measure(evidence: Evidence) -> Iterator[Recalls | MacroF1]:
    if evidence.decided is None:
        return
    data, task = scored_rows(evidence.decided[0])
    if task.gaps != "rates" or task.labels is None:
        return
    if len(task.predictions) == 2 and (classes := list(_recalls(data, task))):
        yield Recalls(sorted(classes, key=_severity, reverse=True), evidence.settings.min_group)
    if len(task.classes) > 2:
        true = task.indicators(task.labels)
        sides = (_macro_f1(true, task.indicators(each), data.weights) for each in task.predictions)
        yield MacroF1(*sides)


def _severity(found: ClassRecall) -> tuple[bool, bool, bool, float]:
    return found.is_ruined, found.fell_clearly, found.is_halved, found.fall.low


def _recalls(data: Data, task: Task) -> Iterator[ClassRecall]:
    everyone = Attribute("everyone", ("all",), np.zeros(len(data), dtype=int))
    rates = GroupRates(true_positives(by_class(task)), everyone, data)
    after, before = rates.sides
    fall, low, high = (table[0].tolist() for table in rates.worsening(_FALSE_ALARMS))
    for j, name in enumerate(task.classes):
        now, then = after.estimate(0, j), before.estimate(0, j)
        if now and then:
            rows, lost = int(after.rows[0, j]), int(before.hits[0, j] - after.hits[0, j])
            yield ClassRecall(name, rows, lost, now, then, Estimate(fall[j], (low[j], high[j])))


def _macro_f1(true: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    """Average over the classes that are true or predicted for some row, as scikit-learn does."""
    hits, actual, chosen = (weights @ table for table in (true & predicted, true, predicted))
    occurs = actual + chosen > 0
    return float((2 * hits[occurs] / (actual + chosen)[occurs]).sum() / max(1, occurs.sum()))
