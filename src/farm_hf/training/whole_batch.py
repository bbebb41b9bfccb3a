"""The small batches of one update, and what is known of their rows before the model runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .columns import FINGERPRINTS, GROUPS, Batch
from .gradient_cache import RowLayout


class BatchRows(NamedTuple):
    """Some rows' groups, (n, attributes), labels, strata, (n, columns), and own weights.

    A row without a label has the stratum -1.
    """

    groups: np.ndarray
    labels: np.ndarray
    strata: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["BatchRows"]) -> "BatchRows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def emptied(self) -> "BatchRows":
        return BatchRows(*(column[:0] for column in self))

    @property
    def labelled(self) -> int:
        return int((self.strata[:, 0] >= 0).sum())


@dataclass(frozen=True)
class SmallBatch:
    """A batch as the loader gave it, of which the first `real` examples count.

    The others are repeats, with which accelerate fills up an epoch's last batch.
    """

    given: Batch
    real: int

    def without_repeats(self) -> Batch:
        return self._first_examples(self.given, self.real)

    def to_run(self, inputs: Batch | None = None) -> Batch:
        """The batch, or `inputs` made from it, as the model is to see it.

        The repeats go, but one example always stays, because every process must run backward.
        """
        return self._first_examples(self.given if inputs is None else inputs, max(1, self.real))

    def _first_examples(self, batch: Batch, count: int) -> Batch:
        size = len(self.given[GROUPS])
        shortened = dict(batch)
        for name, value in batch.items():
            has_length = isinstance(value, list) or (isinstance(value, Tensor) and value.ndim > 0)
            if has_length and len(value) == size:
                shortened[name] = value[:count]
        return shortened


@dataclass(frozen=True)
class WholeBatch:
    """The rows of one optimiser step.

    Attributes:
        batches: Those of this process.
        rows: For each of them, the rows of `to_run`.
        all_rows: The real rows of all processes, in the order of `layout`.
        examples: How many examples those come from. A token classifier's has several rows.
        fingerprints: Those of the examples, by which an audit recognises them.
    """

    batches: Sequence[SmallBatch]
    rows: Sequence[BatchRows]
    all_rows: BatchRows
    examples: int
    fingerprints: list[int]
    layout: RowLayout

    @classmethod
    def of(
        cls,
        given: Sequence[Batch],
        accelerator: Accelerator,
        ends_epoch: bool,
        describe: Callable[[Batch], BatchRows],
    ) -> "WholeBatch":
        """Every process has to call this together."""
        counts = [len(batch[GROUPS]) for batch in given]
        if ends_epoch:
            counts[-1] = _real_in_last_batch(counts[-1], accelerator)
        batches = [SmallBatch(batch, count) for batch, count in zip(given, counts, strict=True)]
        rows = [describe(batch.to_run()) for batch in batches]
        real_rows = [
            part if batch.real else part.emptied()
            for batch, part in zip(batches, rows, strict=True)
        ]

        own = [batch[FINGERPRINTS].tolist() for batch in given if FINGERPRINTS in batch]
        reports = gather_object([(real_rows, sum(counts), list(chain(*own)))])
        by_process, examples, fingerprints = zip(*reports, strict=True)
        sizes = np.array([[len(part.strata) for part in parts] for parts in by_process])
        in_order = [parts[i] for i in range(len(batches)) for parts in by_process]
        layout = RowLayout(sizes, accelerator.process_index, accelerator.gather)
        all_rows = BatchRows.joined(in_order)
        return cls(batches, rows, all_rows, sum(examples), list(chain(*fingerprints)), layout)

    @property
    def is_split(self) -> bool:
        """Whether the rows lie in several batches or processes."""
        return self.layout.sizes.size > 1

    def share(self, i: int) -> float:
        """What turns batch i's mean loss into its part of the whole batch's.

        Gradients are averaged over processes, so they are multiplied by that number here.
        """
        labelled = self.rows[i].labelled if self.batches[i].real else 0
        return labelled * self.layout.processes / max(1, self.all_rows.labelled)


class WholeBatchMeans(TorchFunctionMode):
    """In the block, a class-weighted mean adds up over small batches.

    A user's `cross_entropy(..., weight=w)` divides by the sum of its own rows' weights, where one
    large batch would divide by that of all. This swaps the one for the other. It takes the classes
    of the small batch and of the whole one, negative for a row without.
    """

    def __init__(self, own_classes: np.ndarray, all_classes: np.ndarray) -> None:
        super().__init__()
        self._own = torch.from_numpy(own_classes[own_classes >= 0])
        self._all = torch.from_numpy(all_classes[all_classes >= 0])

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        value = func(*args, **kwargs)
        weight = kwargs.get("weight")
        is_loss = func is functional.cross_entropy or func is functional.nll_loss
        if not is_loss or weight is None or kwargs["reduction"] != "mean":
            return value
        target = args[1]
        classes = target[target >= 0].cpu()
        if classes.is_floating_point() or not torch.equal(classes, self._own):
            return value
        return value * (weight[self._own].mean() / weight[self._all].mean())


def _real_in_last_batch(size: int, accelerator: Accelerator) -> int:
    """Of this process's `size` examples, how many are not repeats."""
    left_in_epoch = accelerator.gradient_state.remainder
    if left_in_epoch <= 0 or accelerator.num_processes == 1:
        return size
    in_earlier_processes = accelerator.process_index * size
    return min(size, max(0, left_in_epoch - in_earlier_processes))
