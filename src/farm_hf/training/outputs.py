"""A model's outputs over a data set, collected from all processes."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.attributes import Attribute
from ..data.tasks import Task, read_task
from ..data.tasks.tokens import IGNORED
from .columns import FINGERPRINTS, GROUPS, WEIGHTS, Batch, Columns
from .hooks import ClassifierHooks

_CARRIED = {"groups": GROUPS, "weights": WEIGHTS, "fingerprints": FINGERPRINTS}


@dataclass(frozen=True)
class RowOutputs:
    """Arrays with an entry for each row. What was not collected is None.

    Attributes:
        count: The examples in the whole data set.
        examples: Each row's place in the data set, shared by a sentence's tokens or by a pair.
        representation: The protected layer. `encoded` is another one, such as the encoder's output.
    """

    columns: Columns
    count: int
    examples: np.ndarray
    logits: np.ndarray
    representation: Any = None
    encoded: Any = None
    labels: Any = None
    groups: Any = None
    weights: Any = None
    fingerprints: Any = None

    def take(self, rows: np.ndarray) -> "RowOutputs":
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: x[rows] for k, x in values.items() if isinstance(x, np.ndarray)})

    @cached_property
    def attributes(self) -> list[Attribute]:
        codings = zip(self.columns.codings, self.groups.T, strict=True)
        return [coding.decode(codes) for coding, codes in codings if coding.attribute.known.any()]

    def task(self, config: Any, *others: "RowOutputs") -> Task:
        """The labels with this model's decisions, and then those of the `others`."""
        kind = self.columns.targets.task
        decided = [kind.decisions(side.logits, self.labels, config) for side in (self, *others)]
        predictions = [each for _, each in decided]
        return read_task(decided[0][0], predictions, kind.gaps == "means", same_names=True)


class OutputCollector:
    """Gathers `RowOutputs` batch by batch, without the rows that accelerate repeats."""

    def __init__(self, accelerator: Accelerator, columns: Columns, hooks: ClassifierHooks) -> None:
        self.hooks = hooks
        self.count = 0
        self._accelerator, self._columns, self._targets = accelerator, columns, columns.targets
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(
        self, batch: Batch, logits: Tensor, z: Tensor | None, encoded: Tensor | None = None
    ) -> None:
        """Without labels, every token but padding is a row."""
        targets, labels = self._targets, batch.get(self._columns.names.label)
        marks = self._stand_in_labels(batch, logits) if labels is None else labels
        marks = self._gathered(marks, ragged=targets.per_token)
        owners = targets.owners(marks)
        by_row = {"logits": logits, "representation": z, "encoded": encoded, "labels": labels}
        for name, x in by_row.items():
            if x is not None:
                rows = targets.rows(self._gathered(x, ragged=targets.per_token), marks)
                self._parts[name].append(rows.numpy())
        for name, key in _CARRIED.items():
            if key in batch:
                self._parts[name].append(self._gathered(batch[key], ragged=False).numpy()[owners])
        examples = len(marks) // targets.stacked
        self._parts["examples"].append(self.count + owners % examples)
        self.count += examples

    def outputs(self) -> RowOutputs:
        arrays = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        return RowOutputs(self._columns, self.count, **arrays)

    def _stand_in_labels(self, batch: Batch, logits: Tensor) -> Tensor:
        """Labels that only say which positions are rows."""
        mask = batch.get("attention_mask") if self._targets.per_token else None
        return torch.zeros(logits.shape[:-1]) if mask is None else torch.where(mask > 0, 0, IGNORED)

    def _gathered(self, x: Tensor, ragged: bool) -> Tensor:
        x = x.detach().to(self._accelerator.device)
        if ragged:
            x = self._accelerator.pad_across_processes(x, dim=1, pad_index=IGNORED)
        # Repeats are dropped by example, so the rows of one example have to lie together.
        by_example = x.unflatten(0, (self._targets.stacked, -1)).transpose(0, 1)
        gathered = self._accelerator.gather_for_metrics(by_example.contiguous()).cpu()
        x = gathered.transpose(0, 1).flatten(0, 1)
        return x.float() if x.is_floating_point() and x.element_size() < 4 else x


def logits_of(outputs: Any) -> Tensor:
    if isinstance(outputs, dict):
        return outputs["logits"]
    if isinstance(outputs, Tensor):
        return outputs
    return next(part for part in outputs if part.ndim > 0)  # a loss may come first
