"""The default eraser. It weaves the groups into each other, and keeps each row's neighbours.

Rows are projected on their main directions, and a one-layer network learns small moves there.
Its loss closes the rate gap and mixes the groups among each row's neighbours, while it holds on to
the neighbours of the row's own group and to its position.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ....data.splits import at_most, strata
from ....rate.balanced import balanced_gap
from ....rate.objectives import partition_weight
from ...fitting import Fitted, Job, Method, dense, descend
from . import posteriors
from .directions import main_directions
from .neighbours import neighbour_terms

_HIDDEN, _EPOCHS = 512, 22
_STEPS = 250, 1000
_MIXING_WEIGHT, _POSITION_WEIGHT = 15.0, 3.0
_NOISE = 0.2
# The share of a row's own group in the memberships of the rate gap; the rest is the teacher's.
_OWN_GROUP = 0.25
_STRAYS, _SPOT_ROWS = 128, 16
_MOST_ROWS, _MOST_VALUES = 100_000, 2**25


class _Network(nn.Module):
    """Standardised rows to r coordinates of about unit length: a projection, plus learned moves."""

    start: Tensor

    def __init__(self, x: Tensor, start: Tensor, unit: bool) -> None:
        super().__init__()
        self.register_buffer("start", start)
        self.unit, self.step = unit, start.shape[1] ** -0.5
        self.turn = nn.Parameter(torch.zeros_like(start))
        # Each hidden unit starts out firing for the tenth of the rows nearest to one spot, so that
        # it can move a cluster and leave the rest alone. A spot is the mean of a few rows around
        # one, without that one: a row itself would stay legible in the saved weights.
        directions = functional.normalize(x[:20_000])
        nearest = (directions[:_HIDDEN] @ directions.T).topk(min(_SPOT_ROWS + 1, len(x))).indices
        centres = functional.normalize(directions[nearest[:, 1:]].mean(1)) * 0.7
        self.hidden = nn.Parameter(centres)
        self.threshold = nn.Parameter(-(x[:2000] @ centres.T).quantile(0.9, 0))
        self.moves = nn.Parameter(x.new_zeros(len(centres), start.shape[1]))
        self.shift = nn.Parameter(x.new_zeros(start.shape[1]))

    def linear(self) -> Tensor:
        return self.start + 0.3 * self.step * self.turn

    def finish(self, z: Tensor) -> Tensor:
        return functional.normalize(z) if self.unit else z

    def forward(self, x: Tensor) -> Tensor:
        active = functional.linear(x, self.hidden, self.threshold).relu_()
        moved = torch.addmm(self.shift, active, self.moves)
        return self.finish(x @ self.linear() + 0.5 * self.step * moved)


@dataclass(frozen=True)
class Weave(Method):
    strength: float = 1.0
    partition: str = "n"
    eps_sq: float = 0.5
    epochs: int | None = None
    batch_size: int = 768
    learning_rate: float = 5e-3

    def fit(self, job: Job) -> Fitted:
        rows = _sample(job)
        order = np.argsort(rows)
        x = torch.from_numpy(job.vectors.take(rows[order])[np.argsort(order)]).to(job.device)
        mean = x.mean(0)
        scale = float(x.sub_(mean).square().mean().sqrt()) or 1.0
        x /= scale
        own = [
            torch.from_numpy(a.memberships(a.numbers()[rows])).to(job.device)
            for a in job.attributes
        ]
        own = [table[:, table.sum(0) > 0] for table in own]
        inputs = posteriors.features(x)
        chances = [posteriors.chances(inputs, table) for table in own]
        del inputs

        covariance = (x.T @ x / len(x)).cpu().double()
        start, axes, length = main_directions(x, covariance, chances, self.strength)
        network = _Network(x, (start / length).to(job.device), job.unit)
        history = _train(self, job, network, x, _noise(covariance, job), own, chances)
        return _as_layers(network, mean, scale, axes.to(job.device) * length * scale, history)


def _sample(job: Job) -> np.ndarray:
    """The rows to fit on, shuffled: all of them or, of very many, those of rare groups first."""
    n, width = job.vectors.shape
    rng = np.random.default_rng(job.generator.initial_seed())
    limit = min(_MOST_ROWS, max(_MOST_VALUES // width, 16_000))
    return rng.permutation(at_most(np.arange(n), strata(job.attributes), limit, rng))


def _noise(covariance: Tensor, job: Job) -> Tensor:
    """A stock of Gaussian rows with the data's covariance."""
    lower = torch.linalg.cholesky(
        covariance + 1e-4 * covariance.diagonal().max().clamp(min=1) * torch.eye(len(covariance))
    )
    return (torch.randn(4096, len(lower), generator=job.generator) @ lower.T.float()).to(job.device)


def _train(
    how: Weave,
    job: Job,
    network: _Network,
    x: Tensor,
    noise: Tensor,
    own: list[Tensor],
    chances: list[Tensor],
) -> dict[str, list[float]]:
    n = len(x)
    size = min(n, max(how.batch_size, 2))
    steps = int(np.clip(_EPOCHS * n / size, min(_STEPS[0], 20 + n // 2), _STEPS[1]))
    steps = how.epochs * -(-n // size) if how.epochs else steps
    blends = [
        c + _OWN_GROUP * (o - c * o.sum(1, keepdim=True)) for o, c in zip(own, chances, strict=True)
    ]
    # Rare groups are drawn more often: leakage is judged with every group counting the same.
    rarity = torch.stack([(o / o.mean(0).sqrt()).sum(1).clamp(min=1) for o in own]).prod(0).cpu()

    def batches() -> Iterator[Tensor]:
        for _ in range(steps):
            drawn = (
                torch.multinomial(rarity, size, generator=job.generator),
                torch.randint(len(noise), (size,), generator=job.generator),
                torch.randperm(size, generator=job.generator),
            )
            yield torch.stack(drawn).to(job.device, non_blocking=True)

    def terms(batch: Tensor) -> dict[str, Tensor]:
        rows, noises, shuffle = batch
        clean, jitter = x[rows], noise[noises]
        # Strays are unlike any fitting row. They have no group, and should stay where they are.
        inputs = torch.cat(
            [clean + _NOISE * jitter, 0.7 * clean[:_STRAYS] + jitter[shuffle[:_STRAYS]]]
        )
        outputs, anchors = network(inputs), network.finish(inputs @ network.start)
        z = outputs[:size]
        stray = (
            (functional.normalize(outputs[size:]) - functional.normalize(anchors[size:]))
            .square()
            .sum(1)
        )
        position = (z - anchors[:size]).square().sum(1).mean() + stray.mean()
        mixing, neighbours = neighbour_terms(z, inputs[:size], [table[rows] for table in chances])
        gap = sum(
            balanced_gap(z, table[rows], None, how.eps_sq, shuffles=1, generator=job.generator)
            for table in blends
        )
        loss = (
            how.strength
            * partition_weight(how.partition, len(own))
            * (gap + _MIXING_WEIGHT * mixing)
            + neighbours
            + _POSITION_WEIGHT * position
        )
        return {
            "loss": loss,
            "rate_gap": gap,
            "mixing": mixing,
            "neighbours": neighbours,
            "position": position,
        }

    optimiser = torch.optim.Adam(
        network.parameters(), how.learning_rate, betas=(0.9, 0.99), fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 20, 1 - step / steps)
    )
    return descend(job, optimiser, batches(), steps, terms, -(-steps // 50), schedule)


@torch.no_grad()
def _as_layers(
    network: _Network, mean: Tensor, scale: float, back: Tensor, history: dict[str, list[float]]
) -> Fitted:
    """The same map on raw vectors as a plain stack, which sentence-transformers can also run.

    The projection passes through the ReLU layer as relu(p) − relu(−p).
    """
    linear, (width, rank) = network.linear().T, network.start.shape
    first = torch.cat([linear, -linear, network.hidden]) / scale
    first_bias = functional.pad(network.threshold, (2 * rank, 0)) - first @ mean
    eye, weight = torch.eye(rank, device=mean.device), 0.5 * network.step
    second = torch.cat([eye, -eye, weight * network.moves.T], 1)
    unit = [{"type": "normalize"}] if network.unit else []
    layers = [dense(len(first), "relu"), dense(rank), *unit, dense(width), *unit]
    return Fitted(
        layers, [(first, first_bias), (second, weight * network.shift), (back, mean)], history
    )
