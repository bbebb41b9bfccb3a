"""One class for each row, coded as integers with -1 for unknown."""

import re
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from ..data.attributes import UNKNOWN, Attribute, group_key, read_categories
from ..errors import InputError, quoted
from .task import Arrays, Task

MAX_CLASSES = 1_000


class Classes(Task):
    problem_type, generality = "single_label_classification", 9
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
        _refuse_near_twins(coded.groups)
        arrays = np.split(coded.codes, len(given))
        true, *others = (set(array) - {UNKNOWN} for array in arrays)
        if "labels" in given and any(not true & other for other in others):
            raise InputError(
                f"The labels ({quoted(coded.groups[j] for j in sorted(true))}) and the predictions "
                "have no class in common. Write both with the same names."
            )
        notices = coded.notices
        if (
            "labels" in given
            and others
            and (stray := others[0] - true)
            and (missed := true - others[0])
        ):
            notices += (
                f"The predictions {quoted(coded.groups[j] for j in sorted(stray))} are never a "
                f"label, and the labels {quoted(coded.groups[j] for j in sorted(missed))} are "
                "never "
                "predicted. If they mean the same, write them alike.",
            )
        return cls.of(given, arrays, classes=coded.groups, notices=notices)

    def require_shared(self, train: np.ndarray, test: np.ndarray) -> None:
        seen, new = (np.unique(self.labels[rows]) for rows in (train, test))
        if len(new) and len(seen) and not np.isin(new, seen).any():
            raise InputError(
                f"The test rows' labels ({quoted(self.classes[j] for j in new)}) are none of the "
                f"training rows' ({quoted(self.classes[j] for j in seen)}). Write both alike."
            )

    def known(self, values: np.ndarray) -> np.ndarray:
        return values != UNKNOWN

    def constant(self) -> np.ndarray:
        return np.full_like(self.labels, np.bincount(self.labels).argmax())

    def label_codes(self) -> np.ndarray:
        return self.labels

    def named(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.classes, dtype=object)[values]

    def within(self) -> Attribute:
        return Attribute("keep", self.classes, self.labels)

    def learn(self, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        return classify(x, y, new)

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


def logistic(x: np.ndarray, y: np.ndarray, c: float, balanced: bool = False) -> LogisticRegression:
    model = LogisticRegression(C=c, class_weight="balanced" if balanced else None, max_iter=200)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", message=".*number of unique classes.*")
        return model.fit(x, y)


def classify(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Logistic regression, its penalty chosen on the last 15% of the rows."""
    cut = int(0.85 * len(y))
    if len(set(y[:cut])) < 2:
        return np.full(len(new), y[0])
    c = max((0.02, 0.002, 0.5), key=lambda c: logistic(x[:cut], y[:cut], c).score(x[cut:], y[cut:]))
    return logistic(x, y, c).predict(new)


def class_spellings(array: np.ndarray, names: list[str] | None) -> np.ndarray:
    """True is class 1, and a `ClassLabel`'s number is its name."""

    def convert(value: Any) -> Any:
        if isinstance(value, (int, np.integer, np.bool_)):
            return names[int(value)] if names and 0 <= value < len(names) else int(value)
        return value

    return np.array([convert(value) for value in array], dtype=object)


def _as_numbers(values: np.ndarray) -> np.ndarray:
    """A file's "1.0" and "True" as 1, where the class 1 is also written another way."""
    meanings: dict[Any, list[Any]] = {}
    for value in {value for value in values if isinstance(value, (str, int, float))}:
        text = str(value).strip().casefold()
        text = {"true": "1", "false": "0"}.get(text, text)
        if whole := re.fullmatch(r"(-?[1-9]\d*|0)([.,]0{1,2})?", text):
            meanings.setdefault(int(whole[1]), []).append(value)
    if all(len({str(v).strip().casefold() for v in forms}) == 1 for forms in meanings.values()):
        return values
    numbers = {form: number for number, forms in meanings.items() for form in forms}
    return np.array([numbers.get(v, v) if isinstance(v, str) else v for v in values], dtype=object)


def _refuse_near_twins(classes: tuple[str, ...]) -> None:
    bare: dict[str, str] = {}
    for name in classes:
        key = group_key(name).rstrip(".").strip("\"'")
        if any(map(str.isalnum, key)) and bare.setdefault(key, name) != name:
            raise InputError(
                f"The classes {quoted([bare[key], name])} differ only in a full stop or quotation "
                "marks. Write them alike, or give them different names."
            )


def first_fraction(array: np.ndarray) -> float | None:
    texts = pd.Series(pd.unique(array.ravel()), dtype=object).astype(str).str.replace(",", ".")
    numbers = pd.to_numeric(texts, errors="coerce").dropna()
    return next(iter(numbers[numbers % 1 != 0]), None)


def _refuse_scores(array: np.ndarray, name: str) -> None:
    if (fraction := first_fraction(array)) is not None:
        raise InputError(
            f"{name} holds scores such as {fraction:g}, not classes. Apply your threshold first, "
            "or mark the task as regression."
        )


TASKS = {"classes": Classes}
