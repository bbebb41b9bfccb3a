"""Whether a rule meets its target, and the sentences that say so."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..auditing.findings import Sample
from ..auditing.statistics.sample_size import more_rows
from ..report.wording import listed, points, sentences
from .cells import FEWEST_ROWS, RuleCells
from .curve import NEAR, Curve

_Z = 1.96
# The rows are too few if a gap's margin of error is above both this and twice the target.
_WIDEST_MARGIN = 0.05


@dataclass(frozen=True)
class Outcome:
    """What a fit achieved. `margin` is the widest 95% margin of error of any two groups' gap."""

    status: Literal["met", "out of reach", "too few rows"]
    message: str
    expected_gap: float
    margin: float

    def __str__(self) -> str:
        return self.message


def judge_rule(cells: RuleCells, curve: Curve, target_gap: float) -> Outcome:
    chosen, target = curve.chosen, f"the target of {points(target_gap)} points"
    if not len(cells.rivals[0]):
        message = (
            f"The rows are too few to tell whether {target} is met: no two groups have "
            f"{FEWEST_ROWS} rows to compare. The model's decisions are unchanged."
        )
        return Outcome("too few rows", message, np.nan, np.nan)
    errors, gaps = cells.standard_errors, cells.gaps(chosen.solution.expected)
    is_missed = (gaps > cells.allowed(target_gap) + (_Z * errors).clip(NEAR)).any()
    is_near = (gaps <= target_gap + (errors / 2).clip(NEAR)).all()
    margin, wanted = float(_Z * errors.max()), max(_WIDEST_MARGIN, 2 * target_gap)
    if not (is_near or is_missed) and margin <= wanted:
        wanted = margin / 2
    gap, figures = chosen.expected_gap, _figures(curve, margin)
    shortage = sentences(_unjudged(cells), _missing_rows(cells, wanted) if margin > wanted else "")
    if is_missed or not chosen.usable:
        message = sentences(f"{target.capitalize()} is out of reach.", _why(curve), figures)
        return Outcome("out of reach", sentences(message, shortage), gap, margin)
    if shortage:
        message = f"The rows are too few to tell whether {target} is met. {figures} {shortage}"
        return Outcome("too few rows", message, gap, margin)
    return Outcome("met", f"The rule meets {target}. {figures}", gap, margin)


def _figures(curve: Curve, margin: float) -> str:
    plain, chosen = curve.settings[0], curve.chosen
    gap = f"The gap expected on new rows is {points(chosen.expected_gap)} ± {points(margin)} points"
    if chosen is plain:
        return f"{gap}, with the model's decisions unchanged."
    return sentences(
        f"{gap}, down from {points(plain.expected_gap)}, and accuracy goes from "
        f"{plain.accuracy:.1%} to {chosen.accuracy:.1%}.",
        "No threshold gets there, so the rule sometimes prefers a row that the model scores lower "
        "to another of its group." * bool(chosen.solution.ripple),
    )


def _why(curve: Curve) -> str:
    if not curve.settings[0].usable:
        return "The model gives every row one answer, so its gap means nothing."
    if all(each.usable for each in curve.settings):
        return "No rule that was found comes nearer."
    return "A stricter rule would all but stop telling the classes apart."


def _missing_rows(cells: RuleCells, wanted: float) -> str:
    """What would bring the widest margin of error down to `wanted`."""
    worst, rates = cells.standard_errors.argmax(), cells.counted(cells.plain)
    sizes = cells.effective.round().clip(1)
    pair = [int(side[worst]) for side in cells.rivals]
    samples = [
        Sample(cells.name(j), int(sizes.take(j)), min(float(rates.take(j)), 1)) for j in pair
    ]
    return more_rows(samples, _Z * cells.standard_errors[worst], wanted)


def _unjudged(cells: RuleCells) -> str:
    names = [cells.name(int(place)) for place in np.flatnonzero(~cells.is_judged)]
    if not names:
        return ""
    return f"There are fewer than {FEWEST_ROWS} {listed(names, 3)}, so the rule leaves those out."
