"""One class for each row, coded as integers with -1 for unknown."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...errors import InputError, quoted
from ..attributes import UNKNOWN, Attribute
from ..groups import read_categories
from .learners import Learner
from .task import Arrays, Task

MAX_CLASSES = 1_000
# Among many classes, a few may be predicted and never true by chance, but not for this many rows.
_STRAY_SHARE, _STRAY_ROWS = 0.1, 10


class Classes(Task):
    problem_type = "single_label_classification"
    labels: np.ndarray

    @classmethod
    def reads(cls, given: Arrays, regression: bool) -> bool:
        return True

    @classmethod
    def read(cls, given: Arrays, names: list[str] | None) -> Self:
        for name, array in given.items():
            _refuse_scores(array, name)
        columns = [class_spellings(array, names) for array in given.values()]
        values = _as_numbers(np.concatenate(columns))
        coded = read_categories(values, " and ".join(given), limit=MAX_CLASSES)
        arrays = np.split(coded.codes, len(given))
        return cls.of(given, arrays, classes=coded.groups, notices=coded.notices)

    def checked_for_other_names(self) -> Self:
        answers = [each for each in (self.labels, *self.predictions) if each is not None]
        first = "predictions" if self.labels is None else "labels"
        notices = [self._compare_names(answers[0], other, first) for other in answers[1:]]
        return replace(self, notices=(*self.notices, *filter(None, notices)))

    def _compare_names(self, labels: np.ndarray, predictions: np.ndarray, name: str) -> str | None:
        """Raises if the two clearly use other names, and returns a notice if they may."""
        true, predicted = (set(each.tolist()) - {UNKNOWN} for each in (labels, predictions))
        stray, missed = predicted - true, true - predicted
        if not stray or not true:
            return None

        def listed(codes: set[int]) -> str:
            return quoted(self.classes[j] for j in sorted(codes))

        if not true & predicted and self.labels is not None:
            raise InputError(
                f"The labels ({listed(true)}) and the predictions ({listed(predicted)}) have no "
                "class in common. Write both with the same names."
            )
        found = f"The predictions {listed(stray)} are never among the {name}"
        if not missed:
            return f"{found}. Check their spelling."
        found += f", and the {name} {listed(missed)} are never predicted."
        stray_rows = np.isin(predictions, list(stray)).sum()
        are_many = stray_rows >= max(_STRAY_ROWS, _STRAY_SHARE * len(predictions))
        if are_many or len(true) == 2:
            raise InputError(f"{found} Write both with the same names.")
        return f"{found} If they mean the same, write them alike."

    def require_shared(self, train: np.ndarray, test: np.ndarray) -> None:
        seen, new = (np.unique(self.labels[rows]) for rows in (train, test))
        if len(new) and len(seen) and not np.isin(new, seen).any():
            raise InputError(
                f"The test rows' labels ({quoted(self.classes[j] for j in new)}) are none of the "
                f"training rows' ({quoted(self.classes[j] for j in seen)}). Write both alike."
            )

    def known(self, values: np.ndarray) -> np.ndarray:
        return values != UNKNOWN

    def constant(self, weights: np.ndarray) -> np.ndarray:
        return np.full_like(self.labels, np.bincount(self.labels, weights).argmax())

    def named(self, values: np.ndarray) -> np.ndarray:
        return np.array([*self.classes, None], dtype=object)[values]

    def within(self) -> Attribute:
        return Attribute("keep", self.classes, self.labels)

    def row_skill(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's skill, centred within its label, since no model decides a label's size."""
        skill = super().row_skill(predictions, weights)
        sizes = np.bincount(self.labels, weights)
        by_label = np.bincount(self.labels, skill * weights) / np.maximum(sizes, 1e-300)
        return skill - by_label[self.labels] + np.average(skill, weights=weights)

    def learn(self, learner: Learner, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        return learner.classify(x, y, new)

    @classmethod
    def runs(cls, config: Any, labels: Any) -> bool:
        return True

    @classmethod
    def decisions(cls, logits: np.ndarray, labels: Any, config: Any) -> tuple[Any, np.ndarray]:
        names = np.array([config.id2label[i] for i in range(config.num_labels)] + [None], object)
        return None if labels is None else names[labels.ravel().clip(-1)], names[logits.argmax(1)]

    @classmethod
    def strata(cls, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return lambda batch: batch.clip(-1).astype(int)


def class_spellings(array: np.ndarray, names: list[str] | None) -> np.ndarray:
    """Rewrite True as the class 1, and a `ClassLabel`'s numbers as its names."""

    def convert(value: Any) -> Any:
        if isinstance(value, (int, np.integer, np.bool_)):
            return names[int(value)] if names and 0 <= value < len(names) else int(value)
        return value

    index, distinct = pd.factorize(array, use_na_sentinel=False)
    return np.array([convert(value) for value in distinct], dtype=object)[index]


def _as_numbers(values: np.ndarray) -> np.ndarray:
    """Read "1.0" and "True" as 1, if the class 1 is also written another way."""
    meanings: dict[Any, list[Any]] = {}
    for value in (value for value in pd.unique(values) if isinstance(value, (str, int, float))):
        text = str(value).strip().casefold()
        text = {"true": "1", "false": "0"}.get(text, text)
        if whole := re.fullmatch(r"(-?[1-9]\d*|0)([.,]0{1,2})?", text):
            meanings.setdefault(int(whole[1]), []).append(value)
    if all(len({str(v).strip().casefold() for v in forms}) == 1 for forms in meanings.values()):
        return values
    numbers = {form: number for number, forms in meanings.items() for form in forms}
    return np.array([numbers.get(v, v) if isinstance(v, str) else v for v in values], dtype=object)


def first_fraction(array: np.ndarray) -> float | None:
    texts = pd.Series(pd.unique(array.ravel()), dtype=object).astype(str).str.replace(",", ".")
    numbers = pd.to_numeric(texts, errors="coerce").dropna()
    return next(iter(numbers[numbers % 1 != 0]), None)


def _refuse_scores(array: np.ndarray, name: str) -> None:
    if (fraction := first_fraction(array)) is not None:
        raise InputError(
            f"{name} holds scores such as {fraction:g}, not classes. Are they shares of raters? "
            "Then cut them with --share-threshold 0.5 (share_threshold= in audit). Otherwise "
            "apply your threshold first, or mark the task as regression."
        )
