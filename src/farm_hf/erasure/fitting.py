"""What the fitting methods share: their result and their loop."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..progress import progress
from .job import Job


@dataclass(frozen=True)
class Fitted:
    """A fitted map: `layers` as `FaRMHeadConfig` lists them, and each dense one's (weight, bias).

    `facts` are what the fit found, for the config and the card. `state` is what `extend` needs.
    `exposes_rows` says that some weights rest on too few rows to be saved.
    """

    layers: list[dict[str, Any]]
    weights: list[tuple[Tensor, Tensor]]
    history: dict[str, list[float]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    state: Any = None
    exposes_rows: bool = False


@dataclass(frozen=True)
class Method:
    """A way to fit an eraser. Its fields are its settings, named as `FaRMEraser` names them.

    `takes` names the arguments of `FaRMEraser.fit` that it uses, the required one first. A method
    that can take its rows in parts also has `extend(job, state)`.
    """

    takes: ClassVar[tuple[str, ...]] = ("sensitive_features",)

    def fit(self, job: Job) -> Fitted:
        raise NotImplementedError

    def fit_isolated(self, job: Job) -> Fitted:
        """Run `fit` apart from the caller's random state, autocast and gradient mode."""
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(job.device.type, enabled=False),
        ):
            return self.fit(job)


def dense(size: int, activation: str | None = None) -> dict[str, Any]:
    return {"type": "dense", "size": size, "activation": activation}


def projection_without(directions: Tensor, **more: Any) -> Fitted:
    """The projection that removes orthonormal `directions`, (r, d)."""
    count, width = directions.shape
    projection = -directions.T @ directions
    projection.diagonal().add_(1)
    weights = [(projection, torch.zeros(width))]
    return Fitted([dense(width)], weights, facts={"directions removed": count}, **more)


def linear_layers(module: nn.Module) -> Iterator[nn.Linear]:
    return (layer for layer in module.modules() if isinstance(layer, nn.Linear))


def minimise(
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
    for step, batch in enumerate(progress("Fitting", batches, steps, is_shown=job.progress)):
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
