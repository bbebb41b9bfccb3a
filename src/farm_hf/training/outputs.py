"""Collects a model's outputs over a data set, from all processes."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import DataLoader

from ..data.attributes import Attribute
from ..sites import Site
from .columns import KEY
from .window import Batch


class Outputs:
    """Named tensors, gathered batch by batch from all processes and without repeated rows."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._parts: dict[str, list[np.ndarray]] = {}

    def add(self, **tensors: Tensor | None) -> None:
        for name, tensor in tensors.items():
            if tensor is not None:
                whole = self._accelerator.gather_for_metrics(tensor.detach().contiguous()).cpu()
                whole = (
                    whole.float()
                    if whole.is_floating_point() and whole.element_size() < 4
                    else whole
                )
                self._parts.setdefault(name, []).append(whole.numpy())

    def __getitem__(self, name: str) -> Any:
        return np.concatenate(self._parts[name]) if name in self._parts else None


@torch.no_grad()
def run_model(
    model: Any, loader: DataLoader, accelerator: Accelerator, label: str, sites: dict[str, Site]
) -> Outputs:
    """The logits for a loader's rows, and the vectors at each site under its name."""
    outputs, was_training = Outputs(accelerator), model.training
    model.eval()
    for batch in loader:
        inputs = for_model(batch, [label])
        inputs = {k: v.to(model.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        with ExitStack() as stack:
            seen = {
                n: stack.enter_context(site.reading(model, inputs)) for n, site in sites.items()
            }
            seen["logits"] = [logits_of(model(**inputs))]
        found = {name: value.to(accelerator.device) for name, (value,) in seen.items()}
        outputs.add(labels=batch.get(label), attributes=batch.get(KEY), **found)
    model.train(was_training)
    return outputs


def for_model(batch: Batch, also_without: Any = ()) -> Batch:
    return {
        name: value for name, value in batch.items() if name != KEY and name not in also_without
    }


def logits_of(outputs: Any) -> Tensor:
    if isinstance(outputs, dict):
        return outputs["logits"]
    return outputs if isinstance(outputs, Tensor) else next(part for part in outputs if part.ndim)


def attributes_of(loader: DataLoader, outputs: Outputs) -> list[Attribute]:
    """The attributes of the rows in `outputs`, in their order."""
    codings = [] if outputs["attributes"] is None else getattr(loader, "_farm_codings", [])
    found = [(coding, outputs["attributes"][:, j]) for j, coding in enumerate(codings)]
    return [coding.decode(numbers) for coding, numbers in found if coding.attribute.known.any()]
