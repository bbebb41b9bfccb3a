"""Collects a model's outputs over a data set, from all processes."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import DataLoader

from ..data.attributes import Attribute
from ..data.tasks.tokens import IGNORED
from ..running.runner import Runner
from ..running.sites import Site
from .columns import KEY, Batch, Coding, for_model
from .hooks import ClassifierHooks
from .targets import Targets


class GatheredOutputs:
    """Named tensors, gathered batch by batch from all processes and without repeated rows."""

    def __init__(self, accelerator: Accelerator, targets: Targets, hooks: ClassifierHooks) -> None:
        self.targets = targets
        self.hooks = hooks
        self.count = 0
        self._accelerator = accelerator
        self._parts: dict[str, list[np.ndarray]] = {}

    def add(self, batch: Batch, labels: Tensor | None, **tensors: Tensor | None) -> None:
        """`tensors` include the logits. Without labels, every token but padding is a row."""
        given = {name: x for name, x in (tensors | {"labels": labels}).items() if x is not None}
        per_token = self.targets.per_token
        if labels is None:
            labels = self._stand_in_labels(batch, given["logits"])
        all_labels = self._gathered(labels, ragged=per_token)
        rows = {
            name: self.targets.rows(self._gathered(x, ragged=per_token), all_labels)
            for name, x in given.items()
        }
        owners = torch.from_numpy(self.targets.owners(all_labels))
        if KEY in batch:
            rows["attributes"] = self._gathered(batch[KEY], ragged=False)[owners]
        rows["examples"] = owners + self.count
        for name, x in rows.items():
            self._parts.setdefault(name, []).append(x.numpy())
        self.count += len(all_labels)

    def _stand_in_labels(self, batch: Batch, logits: Tensor) -> Tensor:
        """Labels that only say which positions are rows."""
        mask = batch.get("attention_mask") if self.targets.per_token else None
        if mask is None:
            return torch.zeros(logits.shape[:-1])
        return torch.where(mask > 0, 0, IGNORED)

    def _gathered(self, x: Tensor, ragged: bool) -> Tensor:
        x = x.detach().to(self._accelerator.device)
        if ragged:
            x = self._accelerator.pad_across_processes(x, dim=1, pad_index=IGNORED)
        # Repeats are dropped by example, so the rows of one example have to lie together.
        by_example = x.unflatten(0, (self.targets.stacked, -1)).transpose(0, 1)
        gathered = self._accelerator.gather_for_metrics(by_example.contiguous()).cpu()
        x = gathered.transpose(0, 1).flatten(0, 1)
        return x.float() if x.is_floating_point() and x.element_size() < 4 else x

    def __getitem__(self, name: str) -> Any:
        return np.concatenate(self._parts[name]) if name in self._parts else None

    @property
    def examples(self) -> np.ndarray:
        """Each row's place in the data set, which the tokens of one sentence share."""
        return self["examples"]

    def attributes(self, codings: Sequence[Coding]) -> list[Attribute]:
        """Those of the rows, in their order."""
        numbers = self["attributes"]
        if numbers is None:
            return []
        columns = zip(codings, numbers.T, strict=True)
        return [coding.decode(column) for coding, column in columns if coding.attribute.known.any()]


def run_model(
    model: Any, loader: DataLoader, outputs: GatheredOutputs, label: str, encoder: Site | None
) -> GatheredOutputs:
    """Fills `outputs` with the logits, the protected layer and what the `encoder` returns."""
    if encoder and outputs.targets.per_token:
        encoder = replace(encoder, pooling="tokens")
    runner = Runner(model)
    with runner.running():
        for batch in loader:
            inputs = runner.on_device(for_model(batch, [label, *outputs.targets.loss_inputs]))
            below: Any = encoder.reading(model, inputs) if encoder else nullcontext([None])
            with outputs.hooks.watching(model, inputs) as passes, below as encoded:
                logits = logits_of(model(**inputs))
            tensors = {"logits": logits, "representation": passes[0].z, "encoded": encoded[0]}
            outputs.add(batch, batch.get(label), **tensors)
    return outputs


def logits_of(outputs: Any) -> Tensor:
    if isinstance(outputs, dict):
        return outputs["logits"]
    if isinstance(outputs, Tensor):
        return outputs
    return next(part for part in outputs if part.ndim > 0)  # a loss may come first
