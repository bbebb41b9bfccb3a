"""The published eraser: an MLP trained to maximise Rc + R of its layer-normalised output."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data.attributes import Attribute, kernel
from ...models.configuration_farm import paper_layers
from ...models.modeling_farm import build_layers
from ...rate.objectives import Kernel, unconstrained_objective
from ..fitting import Fitted, Method, linear_layers, minimise
from ..job import Job

_MOST_VALUES_IN_MEMORY = 2**27


@dataclass(frozen=True)
class Paper(Method):
    """The paper's equation 3, with the settings that its authors ran."""

    takes = ("sensitive_features", "sample_weight")
    partition: str = "n"
    depth: int = 4
    eps_sq: float = 0.5
    epochs: int = 100
    batch_size: int = 1024
    learning_rate: float = 1e-3

    def fit(self, job: Job) -> Fitted:
        width = job.vectors.shape[1]
        layers = paper_layers(width, self.depth)
        network = build_layers(width, layers)
        for layer in linear_layers(network):
            for parameter in layer.parameters():
                parameter.data.uniform_(-(width**-0.5), width**-0.5, generator=job.generator)
        network.to(job.device)

        rows = np.flatnonzero(np.any([a.known for a in job.attributes], axis=0) & (job.weights > 0))
        odds, rng = job.weights[rows] / job.weights[rows].sum(), job.rng()
        fits = len(job.vectors) * width <= _MOST_VALUES_IN_MEMORY
        resident = torch.from_numpy(job.vectors.take(slice(None))).to(job.device) if fits else None
        numbers = [attribute.numbers() for attribute in job.attributes]
        epochs, size = self.epochs, self.batch_size
        per_epoch = -(-len(rows) // size)

        def batches() -> Iterator[np.ndarray]:
            for _ in range(epochs):
                # Under unequal weights, an epoch draws each row about as often as it weighs.
                drawn = rng.choice(rows, len(rows), p=odds) if np.ptp(odds) else rows
                for part in torch.randperm(len(rows), generator=job.generator).split(size):
                    yield np.sort(drawn[part.numpy()])

        def terms(batch: np.ndarray) -> dict[str, Tensor]:
            if resident is None:
                x = torch.from_numpy(job.vectors.take(batch)).to(job.device)
            else:
                x = resident.index_select(0, torch.from_numpy(batch).to(job.device))
            groups = [
                _groups(a, batch, n[batch]) for a, n in zip(job.attributes, numbers, strict=True)
            ]
            found: dict[str, Tensor] = {}
            objective = unconstrained_objective(
                network(x),
                groups,
                self.eps_sq,
                partition=self.partition,
                check_finite=False,
                terms=found,
            )
            return {"loss": -objective, **found}

        optimiser = torch.optim.SGD(
            network.parameters(), self.learning_rate, momentum=0.9, weight_decay=5e-4, fused=True
        )
        history = minimise(job, optimiser, batches(), epochs * per_epoch, terms, per_epoch)
        return Fitted(
            layers, [(layer.weight, layer.bias) for layer in linear_layers(network)], history
        )


def _groups(attribute: Attribute, batch: np.ndarray, numbers: np.ndarray) -> Tensor | Kernel:
    known = np.flatnonzero(attribute.known[batch])
    if attribute.values is None or not len(known):
        return torch.from_numpy(attribute.codes[batch])
    percentiles = numbers[known].astype(np.float32)
    return Kernel(torch.from_numpy(known), torch.from_numpy(kernel(percentiles, percentiles)))
