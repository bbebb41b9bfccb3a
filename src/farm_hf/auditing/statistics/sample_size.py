"""About how many more rows would narrow an interval enough to decide."""

import math
from collections.abc import Sequence

import numpy as np

from ...report.wording import listed
from ..findings import Sample
from .cells import wilson

_MOST_ROWS = 10**6
# A figure that lies nearer than this to a limit may be on either side of it.
_NEAREST = 0.005


def rows_needed(samples: Sequence[Sample], margin: float, wanted: float) -> int | None:
    """The size to bring each sample up to, for a margin of error to shrink to `wanted`.

    It assumes that the rates stay as measured. None means over a million.
    """

    rates, rows = np.array([(each.rate, each.rows) for each in samples]).T

    def width(size: int) -> float:
        low, high = wilson(rates, rows.clip(size))
        return math.hypot(*np.maximum(rates - low, high - rates))

    target = width(1) * max(wanted, _NEAREST) / margin
    size = min(each.rows for each in samples) + 1
    while width(size) > target:
        size = math.ceil(size * 1.05)
        if size > _MOST_ROWS:
            return None
    return size


def more_rows(samples: Sequence[Sample], margin: float, wanted: float) -> str:
    """`rows_needed` as a sentence."""
    if not samples or margin <= 0:
        return ""
    size = rows_needed(samples, margin, wanted)
    if size is None:
        return "Even a million rows might not decide it."
    missing = [
        f"{_rounded_up(size - each.rows):,} more {each.name} (there are {each.rows:,})"
        for each in sorted(samples, key=lambda each: each.rows)
        if each.rows < size
    ]
    return f"It would take about {listed(missing)}."


def _rounded_up(count: int) -> int:
    """To two digits, and at least to tens."""
    step = 10 ** max(1, len(str(count)) - 2)
    return math.ceil(count / step) * step
