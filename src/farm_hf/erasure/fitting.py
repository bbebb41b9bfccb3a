"""What the fitting methods share: their input, their result and their loop."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..data.attributes import Attribute
from ..data.vectors import Vectors
from ..errors import InputError


@dataclass(frozen=True)
class Job:
    """What a method fits on. `unit` says that the rows have length 1."""

    vectors: Vectors
    attributes: list[Attribute]
    unit: bool
    device: torch.device
    generator: torch.Generator
    progress: bool | None


@dataclass(frozen=True)
class Fitted:
    """The head's layers as `FaRMHeadConfig` lists them, and each dense layer's (weight, bias)."""

    layers: list[dict[str, Any]]
    weights: list[tuple[Tensor, Tensor]]
    history: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    """A way to fit an eraser. Its fields are its settings, named as `FaRMEraser` names them."""

    def fit(self, job: Job) -> Fitted:
        raise NotImplementedError


def dense(size: int, activation: str | None = None) -> dict[str, Any]:
    return {"type": "dense", "size": size, "activation": activation}


def linear_layers(module: nn.Module) -> Iterator[nn.Linear]:
    return (layer for layer in module.modules() if isinstance(layer, nn.Linear))


def descend(
    job: Job,
    optimiser: torch.optim.Optimizer,
    batches: Iterable[Any],
    steps: int,
    terms: Callable[[Any], dict[str, Tensor]],
    steps_per_point: int,
    schedule: torch.optim.lr_scheduler.LRScheduler | None = None,
) -> dict[str, list[float]]:
    """Minimise the term named "loss", and return each term's history.

    The terms stay on the device until the end, so that no step waits for the host.
    """
    record: dict[str, Tensor] = {}
    quiet = None if job.progress is None else not job.progress
    for step, batch in enumerate(tqdm(batches, "Fitting", steps, disable=quiet, leave=False)):
        found = terms(batch)
        optimiser.zero_grad()
        found["loss"].backward()
        optimiser.step()
        if schedule:
            schedule.step()
        record = record or {name: torch.empty(steps, device=job.device) for name in found}
        for name, value in found.items():
            record[name][step] = value.detach()
    if not record["loss"].isfinite().all():
        raise InputError(
            "The loss became infinite or NaN. Lower learning_rate, or scale the vectors down."
        )
    return {
        name: [float(part.mean()) for part in values.cpu().split(steps_per_point)]
        for name, values in record.items()
    }
