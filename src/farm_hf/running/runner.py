"""The one place that decides how a model is run: batches, device, precision and progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..devices import has_bfloat16, working_device
from ..progress import progress

# The input tokens of one pass. On a CPU larger passes are no faster, and hold more padding.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 2_048, 16_384


@dataclass(frozen=True)
class Outputs:
    """A model's outputs, a row for each input. `cut` counts the inputs that were too long."""

    vectors: np.ndarray
    logits: np.ndarray | None = None
    cut: int = 0


class Runner:
    """Runs `model` where its weights are. Each kind of model adds `sizes` and `forward`.

    `half` computes in bfloat16 if the device has it; the weights and the outputs stay as they are.
    Without a `batch_size`, a batch holds a fixed number of tokens. `limit` is the most that the
    model takes of one input.
    """

    def __init__(
        self,
        model: Any,
        limit: int | None = None,
        batch_size: int | None = None,
        half: bool = False,
        progress: bool = True,
    ) -> None:
        self.model, self.limit, self.batch_size, self.progress = model, limit, batch_size, progress
        self.half = half and has_bfloat16(self.device)

    @property
    def device(self) -> torch.device:
        return working_device(self.model)

    def forward(self, inputs: list[Any]) -> Outputs:
        """Run one batch."""
        raise NotImplementedError

    def sizes(self, inputs: Sequence[Any]) -> list[int]:
        """Each input's length in tokens, which may stop counting once it is over `limit`."""
        raise NotImplementedError

    def __call__(self, inputs: Iterable[Any]) -> Outputs:
        inputs = list(inputs)
        return self.run(inputs, self.sizes(inputs), self.forward)

    def run(
        self, inputs: list[Any], sizes: list[int], forward: Callable[[list[Any]], Outputs]
    ) -> Outputs:
        """Run `forward` over all `inputs`, and give the results in their order."""
        # Once glibc has freed a block this large, it keeps each pass's memory for the next, rather
        # than fault it in anew. That saves about a fifth of the time on a CPU.
        np.empty(31 * 2**20, np.uint8)
        order, parts = [], []
        with self.running():
            for rows in self.batches(sizes):
                order += rows
                parts.append(forward([inputs[row] for row in rows]))
        places = np.argsort(order)
        vectors = np.concatenate([part.vectors for part in parts])[places]
        logits = [part.logits for part in parts if part.logits is not None]
        ordered_logits = np.concatenate(logits)[places] if logits else None
        return Outputs(vectors, ordered_logits, self.count_cut(sizes))

    def count_cut(self, sizes: Sequence[int]) -> int:
        return sum(size > self.limit for size in sizes) if self.limit else 0

    def batches(self, sizes: Sequence[int]) -> Iterator[list[int]]:
        """Row numbers, the longest first and like lengths together, so that little is padding."""
        order = sorted(range(len(sizes)), key=lambda row: -sizes[row])
        tokens = _CPU_TOKENS if self.device.type == "cpu" else _ACCELERATOR_TOKENS
        is_shown = None if self.progress else False
        with progress("Reading", total=len(order), unit="rows", is_shown=is_shown) as bar:
            start = 0
            while start < len(order):
                count = self.batch_size or max(1, tokens // max(1, sizes[order[start]]))
                rows = order[start : start + count]
                yield rows
                bar.update(len(rows))
                start += count

    @contextmanager
    def running(self) -> Iterator[None]:
        """Turn off dropout and gradients, and set the precision, for the length of the block."""
        training = [module for module in self.model.modules() if module.training]
        self.model.eval()
        precision = torch.autocast(self.device.type, torch.bfloat16) if self.half else nullcontext()
        try:
            with torch.no_grad(), precision:
                yield
        finally:
            for module in training:
                module.training = True

    def on_device(self, batch: Any) -> dict[str, Any]:
        return {
            name: value.to(self.device) if torch.is_tensor(value) else value
            for name, value in batch.items()
        }
