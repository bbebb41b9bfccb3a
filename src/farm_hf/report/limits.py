"""Holds a finding's checks against the limits that the user set."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ..auditing.estimates import Estimate
from ..auditing.statistics.tiers import FEW_ROWS
from ..errors import InputError
from .findings import Check
from .wording import Words

WORDS = Words("report/words/limits.jinja")


@dataclass(frozen=True)
class Failure:
    """A limit that is not met: "missed" if the rows show that, "undecided" if they cannot tell.

    It `leans` towards missed if the figure itself lies beyond the limit, on more than a few rows.
    """

    kind: Literal["missed", "undecided", "unmeasured", "left_out"]
    limit: str | None
    sentence: str
    leans: bool = False


def given_limits(limits: Mapping[str, float | None]) -> dict[str, float]:
    given = {name: limit for name, limit in limits.items() if limit is not None}
    for name, limit in given.items():
        if not (isinstance(limit, Real) and 0 <= limit <= 1):
            raise InputError(f"{name} is {limit!r}; pass a share from 0 to 1, such as 0.05.")
    return {name: float(limit) for name, limit in given.items()}


def not_measured(name: str) -> Failure:
    return Failure("unmeasured", name, WORDS.say("not_measured", name))


def failure(check: Check, limit: float) -> Failure | None:
    """Return why `check` does not meet `limit`, or None if it does."""
    name = check.limit
    excess = check.figure and _excess(check.figure, check, limit)
    if check.missing:
        if excess and excess.high <= 0:
            return None
        return Failure("left_out", name, WORDS.say("left_out", check, limit))
    if excess is None:
        sentence = WORDS.say("no_figure", check)
        return Failure("undecided" if check.samples else "unmeasured", name, sentence)
    if excess.low > 0:
        return Failure("missed", name, WORDS.say("missed", check, limit))
    if check.set_aside or excess.high <= 0:
        return None
    leans = excess.value > 0 and all(sample.rows >= FEW_ROWS for sample in check.samples)
    return Failure("undecided", name, WORDS.say("undecided", check, limit, excess, leans), leans)


def _excess(figure: Estimate, check: Check, limit: float) -> Estimate:
    """How far the figure lies beyond the limit. A limit named `min_...` is one from below."""
    if check.limit.startswith("min_"):
        return Estimate(limit - figure.value, (limit - figure.high, limit - figure.low))
    most = limit + check.allowance
    return Estimate(figure.value - most, (figure.low - most, figure.high - most))
