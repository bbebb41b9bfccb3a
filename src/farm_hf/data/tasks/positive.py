"""Which classes count as being selected, for selection rates and false positives."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InputError, quoted
from ..columns import group_key, spelling
from ..group_lists import is_list
from .task import Task

_USUAL = {"true", "yes", "y", "positive", "pos", "selected", "hired", "approved", "accepted"}
_ONE, _BELOW_ONE = {"1", "1.0"}, {"0", "0.0", "-1", "-1.0"}


def with_positive(task: Task, positive: Any) -> Task:
    """Set the positive classes. Of two classes whose names do not say, the rarer is taken."""
    if positive is not None:
        if task.gaps != "rates":
            raise InputError("A regression has no positive class. Leave out --positive.")
        return replace(task, positive=named_classes(task.classes, positive))
    if task.positive or not task.is_binary:
        return task
    if usual := usual_positive(task.classes):
        return replace(task, positive=usual)
    answers = task.predictions[0] if task.labels is None else task.labels
    rarer = int(task.indicators(answers).sum(0).argmin())
    notice = (
        f"The rarer class, {task.classes[rarer]!r}, is taken for the positive one. Name it with "
        "--positive (positive= in Python)."
    )
    notices = (*task.notices, notice)
    return replace(task, positive=(rarer,), positive_is_assumed=True, notices=notices)


def usual_positive(classes: tuple[str, ...]) -> tuple[int, ...]:
    """The one class with a name such as yes, or nothing. 1 is such a name only beside 0 or -1."""
    keys = [group_key(name) for name in classes]
    usual = _ONE if set(keys) <= _ONE | _BELOW_ONE else _USUAL
    found = tuple(j for j, key in enumerate(keys) if key in usual)
    return found if len(found) == 1 else ()


def named_classes(classes: tuple[str, ...], positive: Any) -> tuple[int, ...]:
    """Find the indices of one class, of a list of them, or of several with commas between."""
    keys = [group_key(name) for name in classes]

    def place(value: Any) -> int | None:
        key = group_key(spelling(value) or "")
        as_number = {"true": "1", "false": "0"}.get(key)
        return next((keys.index(each) for each in (key, as_number) if each in keys), None)

    def parts(value: Any) -> list[Any]:
        return value.split(",") if isinstance(value, str) and place(value) is None else [value]

    given = list(positive) if is_list(positive) else [positive]
    wanted = [part for value in given for part in parts(value)]
    places = [j for j in map(place, wanted) if j is not None]
    if not places or len(places) < len(wanted):
        shown = given[0] if len(given) == 1 else given
        raise InputError(f"positive is {shown!r}, but the labels are {quoted(classes)}.")
    if len(set(places)) == len(classes) > 1:
        raise InputError(f"positive names every class ({quoted(classes)}). Leave one out.")
    return tuple(np.unique(places).tolist())
