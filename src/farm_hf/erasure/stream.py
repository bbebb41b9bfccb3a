"""What an eraser remembers from one batch of rows to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.vectors import Vectors
from ..errors import InputError, quoted

_SAMPLE_ROWS = 4_000


@dataclass(frozen=True)
class Stream:
    """The count of rows so far, a reservoir `sample` of them, and the method's own `state`."""

    rows: int = 0
    state: Any = None
    sample: np.ndarray = field(default_factory=lambda: np.empty(0))
    _priorities: np.ndarray = field(default_factory=lambda: np.empty(0))
    _columns: list[str] = field(default_factory=list)
    _quantities: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """Drop the sample, so that a pickled pipeline holds none of the user's rows."""
        return vars(self) | {"sample": np.empty(0), "_priorities": np.empty(0)}

    def plus(
        self, vectors: Vectors, inputs: dict[str, Any], rng: np.random.Generator, whole: bool
    ) -> "Stream":
        used = [*inputs["columns"], *([inputs["within"]] if inputs["task"] else [])]
        columns = [each.name for each in used]
        quantities = self._quantities or any(each.values is not None for each in used)
        if quantities and not whole:
            raise InputError(
                "A quantity is compared by its percentiles, which take all rows at once. Cut it "
                "into classes for partial_fit, or give fit a memory map."
            )
        if self.rows and sorted(columns) != sorted(self._columns):
            raise InputError(
                f"This batch has {quoted(columns)}, and earlier ones had {quoted(self._columns)}. "
                "Pass the same columns each time."
            )
        priorities, counted = rng.random(len(vectors)), np.flatnonzero(inputs["weights"])
        rows = np.sort(counted[np.argsort(priorities[counted])[:_SAMPLE_ROWS]])
        new = vectors.take(rows, vectors.dtype)
        sample, priorities = (
            np.concatenate([self.sample, new]) if len(self.sample) else new,
            np.r_[self._priorities, priorities[rows]],
        )
        lowest = np.argsort(priorities)[:_SAMPLE_ROWS]
        rows_so_far = self.rows + len(vectors)
        return Stream(
            rows_so_far, self.state, sample[lowest], priorities[lowest], columns, quantities
        )
