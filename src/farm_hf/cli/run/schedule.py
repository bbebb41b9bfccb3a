"""The batch size and learning rate of `farm-hf train`, from the size of the data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Sampler

from ..train import TrainOptions

# With fewer updates a new classifier stays half trained; with fewer rows in each, the penalty
# has too little to compare.
_FEWEST_STEPS, _FEWEST_ROWS, _MOST_ROWS = 100, 16, 128
# The activations of this many tokens take about 160 MB in MiniLM; on a CPU, larger passes are
# hardly faster, as they hold more padding.
_CPU_TOKENS = 512
# The usual rates suit runs of at least this many updates. A shorter run gets up to twice the rate
# or, as adapters start from zero, four times.
_USUAL_STEPS = 2_000


@dataclass(frozen=True)
class Schedule:
    """Each of about `steps` updates takes `passes` forward passes of `rows` rows."""

    rows: int
    passes: int
    steps: int
    learning_rate: float

    @classmethod
    def of(cls, options: TrainOptions, count: int, longest: int, on_cpu: bool) -> "Schedule":
        """For `count` training rows of at most `longest` tokens."""
        seen, passes = options.epochs * count, options.accumulation
        rows = options.batch_size
        if rows is None:
            rows = _MOST_ROWS
            while rows > _FEWEST_ROWS and seen / (rows * passes) < _FEWEST_STEPS:
                rows //= 2
            while on_cpu and rows > 1 and rows * longest > _CPU_TOKENS:
                rows, passes = rows // 2, passes * 2
        steps = math.ceil(seen / (rows * passes))
        usual, most = (5e-4, 4) if options.lora else (5e-5, 2)
        rate = usual * min(most, max(1, math.sqrt(_USUAL_STEPS / max(1, steps))))
        return cls(rows, passes, steps, options.learning_rate or float(f"{rate:.1e}"))


class ByLength(Sampler[int]):
    """Random updates, each sorted by length: the same gradient, from passes with less padding."""

    def __init__(self, lengths: Sequence[int], update_rows: int, seed: int) -> None:
        self._lengths, self._update_rows = np.asarray(lengths), update_rows
        self._rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[int]:
        order = self._rng.permutation(len(self))
        updates = np.arange(len(self)) // self._update_rows
        return iter(order[np.lexsort([self._lengths[order], updates])].tolist())
