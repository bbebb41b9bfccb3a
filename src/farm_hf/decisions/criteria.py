"""What a rule aims at: which rates a criterion holds equal between groups, and how nearly."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..data.tasks.positive import named_classes, usual_positive
from ..errors import InputError, quoted, warn

# For each criterion, the rows that its rates are counted among: an outcome's own, the others, all.
CRITERIA = {
    "equalized_odds": ("own", "others"),
    "tpr": ("own",),
    "fpr": ("others",),
    "parity": ("all",),
}


@dataclass(frozen=True)
class Aim:
    """A rule's criterion and target. `positive` names the classes that count as being selected."""

    criterion: str = "equalized_odds"
    target_gap: float = 0.02
    positive: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.criterion, str) or self.criterion not in CRITERIA:
            raise InputError(f"criterion is {self.criterion!r}; pass one of {quoted(CRITERIA)}.")
        gap = self.target_gap
        if isinstance(gap, bool) or not (isinstance(gap, Real) and 0 <= float(gap) <= 1):
            raise InputError(
                f"target_gap is {gap!r}; pass a share from 0 to 1, such as 0.03 for 3 points."
            )


@dataclass(frozen=True)
class HeldRates:
    """The rates to hold equal: the share of rows of `true` classes that get a `chosen` class.

    Both are (rates, classes) tables of 0 and 1. `rows` names each rate's rows, for messages.
    `answers` are the sets of chosen classes, by their names.
    """

    true: np.ndarray
    chosen: np.ndarray
    rows: tuple[str, ...]
    answers: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, aim: Aim, classes: Sequence[str], labels: np.ndarray) -> "HeldRates":
        """The aim's rates. The positive classes are one outcome; without any, each class is."""
        positive = _positive_classes(aim, tuple(classes), labels)
        true, chosen, rows, answers = [], [], [], {}
        for outcome in [positive] if positive else [(j,) for j in range(len(classes))]:
            inside = np.isin(np.arange(len(classes)), outcome)
            name = " or ".join(classes[j] for j in outcome)
            answers[name] = outcome
            among = {
                "own": (inside, f"rows of class {name}"),
                "others": (~inside, f"rows not of class {name}"),
                "all": (np.ones_like(inside), "rows"),
            }
            for kind in CRITERIA[aim.criterion]:
                true.append(among[kind][0])
                chosen.append(inside)
                rows.append(among[kind][1])
        return cls(np.array(true, float), np.array(chosen, float), tuple(rows), answers)

    def hits(self, confusion: np.ndarray) -> np.ndarray:
        """The rates' numerators, (rates, groups), from (true classes, groups, chosen classes)."""
        by_rate = self.true @ confusion.reshape(len(confusion), -1)
        return (by_rate.reshape(-1, *confusion.shape[1:]) @ self.chosen[:, :, None])[:, :, 0]


def _positive_classes(aim: Aim, classes: tuple[str, ...], labels: np.ndarray) -> tuple[int, ...]:
    """The positive classes. As in the audit, the rarer is taken of two that do not say."""
    if aim.positive is not None:
        return named_classes(classes, aim.positive)
    if len(classes) > 2:
        return ()
    if usual := usual_positive(classes):
        return usual
    rarer = int(np.bincount(labels, minlength=2).argmin())
    if aim.criterion in ("tpr", "fpr"):  # the others treat two classes alike
        warn(
            f"The rarer class, {classes[rarer]!r}, is taken for the positive one. Name it with "
            "--positive (positive= in Python)."
        )
    return (rarer,)
