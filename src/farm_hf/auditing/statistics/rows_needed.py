"""About how many more rows would narrow an interval enough to decide."""

import math
from collections.abc import Sequence

import numpy as np

from ..estimates import Sample
from .cells import wilson

_MOST_ROWS = 10**6
# A figure that lies nearer than this to a limit may be on either side of it.
_NEAREST = 0.005


def missing_rows(
    samples: Sequence[Sample], margin: float, wanted: float
) -> list[tuple[Sample, int]] | None:
    """Return the samples to enlarge and by how much, for a margin of error to shrink to `wanted`.

    It assumes that the rates stay as measured. None means that over a million rows are needed.
    """
    rates = np.array([each.rate for each in samples])
    rows = np.array([each.rows for each in samples])

    def width(size: int) -> float:
        low, high = wilson(rates, rows.clip(size))
        return math.hypot(*np.maximum(rates - low, high - rates))

    target = width(1) * max(wanted, _NEAREST) / margin
    size = int(rows.min()) + 1
    while width(size) > target:
        size = math.ceil(size * 1.05)
        if size > _MOST_ROWS:
            return None
    short = sorted((each for each in samples if each.rows < size), key=lambda each: each.rows)
    return [(each, _rounded_up(size - each.rows)) for each in short]


def _rounded_up(count: int) -> int:
    """Round up to two digits, and at least to tens."""
    step = 10 ** max(1, len(str(count)) - 2)
    return math.ceil(count / step) * step
