"""Whether a rule meets its target, by the fit's own estimate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..auditing.estimates import Sample
from ..report.wording import Words
from .cells import FEWEST_ROWS, RuleCells
from .curve import NEAR, Curve

WORDS = Words("decisions/words.jinja", {"fewest_rows": FEWEST_ROWS})
Status = Literal["met", "out of reach", "too few rows"]
_Z = 1.96
# The rows are too few if a gap's margin of error is above both this and twice the target.
_WIDEST_MARGIN = 0.05


@dataclass(frozen=True)
class Outcome:
    """What a fit achieved. `margin` is the widest 95% margin of error of any two groups' gap."""

    status: Status
    message: str
    expected_gap: float
    margin: float

    def __str__(self) -> str:
        return self.message


def judge_rule(cells: RuleCells, curve: Curve, target_gap: float) -> Outcome:
    if not len(cells.rivals[0]):
        return Outcome("too few rows", WORDS.say("nothing_to_compare", target_gap), np.nan, np.nan)
    errors, gaps = cells.standard_errors, cells.gaps(curve.chosen.solution.expected)
    is_missed = (gaps > cells.allowed(target_gap) + (_Z * errors).clip(NEAR)).any()
    is_near = (gaps <= target_gap + (errors / 2).clip(NEAR)).all()
    margin, wanted = float(_Z * errors.max()), max(_WIDEST_MARGIN, 2 * target_gap)
    if not (is_near or is_missed) and margin <= wanted:
        wanted = margin / 2
    unjudged = [cells.name(int(place)) for place in np.flatnonzero(~cells.is_judged)]
    small = _least_sure_cells(cells) if margin > wanted else []

    status: Status = "met"
    if is_missed or not curve.chosen.usable:
        status = "out of reach"
    elif unjudged or small:
        status = "too few rows"
    message = WORDS.say("outcome", status, target_gap, curve, margin, wanted, unjudged, small)
    return Outcome(status, message, curve.chosen.expected_gap, margin)


def _least_sure_cells(cells: RuleCells) -> list[Sample]:
    """The two cells whose gap has the widest margin of error."""
    worst, rates = cells.standard_errors.argmax(), cells.counted(cells.plain)
    sizes = cells.effective.round().clip(1)
    pair = [int(side[worst]) for side in cells.rivals]
    return [Sample(cells.name(j), int(sizes.take(j)), min(float(rates.take(j)), 1)) for j in pair]
