"""Holds a finding's checks against the limits that the user set."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from ..auditing.figures import Estimate
from ..auditing.findings import Check
from ..auditing.statistics.sample_size import more_rows
from ..auditing.statistics.tiers import FEW_ROWS
from ..errors import InputError
from .wording import sentences, with_interval


@dataclass(frozen=True)
class LimitKind:
    """`needs` is what it takes to measure anything for it. A floor is a limit from below."""

    needs: str
    is_floor: bool = False


LIMITS = {
    "max_leakage": LimitKind(
        "vectors, or classes without scores, and a protected column with rows enough"
    ),
    "max_gap": LimitKind("a protected column, classes as labels, and predictions that vary"),
    "max_fpr_gap": LimitKind("a protected column, classes as labels, and predictions"),
    "min_impact_ratio": LimitKind("a protected column, and classes as predictions", is_floor=True),
    "max_flips": LimitKind("a model, texts and --terms"),
    "max_reward_gap": LimitKind("a reward model, and pairs with a protected column"),
    "max_loss": LimitKind("labels or judged queries, and an original to compare with"),
}


@dataclass(frozen=True)
class Failure:
    """A limit is missed if the rows show that it is, and undecided if they cannot tell.

    It `leans` towards missed if the figure itself lies beyond the limit, on more than a few rows.
    """

    kind: Literal["missed", "undecided", "unmeasured"]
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
    sentence = (
        f"What {name} limits was not measured, so it is not met: it takes {LIMITS[name].needs}."
    )
    return Failure("unmeasured", name, sentence)


def failure(check: Check, limit: float) -> Failure | None:
    """None if the check is within `limit`."""
    name, figure = check.limit, check.figure
    if figure is None:
        sentence = f"{check.subject} was not measured, so {name} is not met: {check.reason}."
        kind: Literal["undecided", "unmeasured"] = "undecided" if check.samples else "unmeasured"
        return Failure(kind, name, sentences(sentence, _way_out(check)))
    is_floor = LIMITS[name].is_floor
    excess = _excess(figure, limit, is_floor, check.allowance)
    stated = f"{name} of {limit:g}"
    if check.allowance:
        stated += f" plus the {check.allowance:g} that one class is allowed"
    opening = f"{check.subject} is {with_interval(figure, '.3f')}"
    if excess.low > 0:
        return Failure(
            "missed", name, f"{opening}, which is {'below' if is_floor else 'above'} {stated}."
        )
    if check.set_aside or excess.high <= 0:
        return None
    # More rows would settle it on the side that the figure now lies on.
    margin = excess.high - excess.value if excess.value <= 0 else excess.value - excess.low
    needed = more_rows(check.samples, margin, abs(excess.value))
    sentence = f"{opening}, so the rows cannot show that it is within {stated}."
    leans = excess.value > 0 and all(sample.rows >= FEW_ROWS for sample in check.samples)
    if leans:
        sentence += " The figure itself is not, and more rows may well confirm that."
    return Failure("undecided", name, sentences(sentence, needed, _way_out(check)), leans)


def _excess(figure: Estimate, limit: float, is_floor: bool, allowance: float) -> Estimate:
    """How far the figure lies beyond the limit."""
    if is_floor:
        return Estimate(limit - figure.value, (limit - figure.high, limit - figure.low))
    most = limit + allowance
    return Estimate(figure.value - most, (figure.low - most, figure.high - most))


def _way_out(check: Check) -> str:
    """Setting cells aside is only offered for those that are small."""
    smallest = min(check.samples, key=lambda sample: sample.rows, default=None)
    if smallest is None or not check.can_set_aside or smallest.rows >= 100:
        return ""
    return (
        f"To set the {smallest.rows:,} {smallest.name} aside, pass --min-group {smallest.rows + 1}."
    )
