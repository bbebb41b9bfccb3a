"""Weaves the groups into each other, and keeps each row's neighbours.

Rows are projected on their main directions, and a one-layer network learns small moves there.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ....rate.balanced import balanced_gap
from ....rate.objectives import partition_weight
from ...disclosure import distinct_rows
from ...fitting import Fitted, Method, minimise
from ...job import Job
from ..linear import require_variance_left
from ..rows import FittingRows, expected
from .directions import Covariances
from .neighbours import neighbour_terms
from .network import Network

_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 22, 250, 1000
# With a kept label and few rows the batch is smaller, so that an epoch still has several.
_BATCH, _BATCHES_IN_EPOCH = 768, 8
# Mixing hides the groups from a row's neighbours. The term that keeps those has a weight of 1.
_MIXING_WEIGHT = 15.0
# Holding rows in place keeps the distances beyond their nearest neighbours.
_POSITION_WEIGHT = 3.0
# Anchors are made-up rows, unlike any fitting row, that are to stay in place, as new rows should.
_ANCHORS = 128
# A batch cannot estimate the gap of more directions than this, so it takes the main ones.
_GAP_WIDTH = 128
# In smaller cells of a label and a group, moves only learn the rows by heart, so they count less.
_FULL_CELL = 200


@dataclass(frozen=True)
class Weave(Method):
    """Mixes the groups at a `strength`, and keeps each row near its neighbours."""

    takes = ("sensitive_features", "keep", "sample_weight")
    strength: float = 1.0
    partition: str = "n"
    eps_sq: float = 0.5
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float = 5e-3

    def fit(self, job: Job) -> Fitted:
        rows, covariances = job.once(_prepare)
        x, axes = rows.x[distinct_rows(rows.copies)], covariances.main_directions(self.strength)
        noise = _noise_like(x, job.generator)
        network = Network(x, noise, axes, job.unit, self.strength)
        fitted = network.as_layers(rows.mean, rows.scale, self._train(job, network, rows, noise))
        return replace(fitted, exposes_rows=rows.exposes_rows)

    def _batches(self, job: Job, rows: int) -> tuple[int, int]:
        """The size of a batch, and the number of steps."""
        usual = int(np.clip(rows // _BATCHES_IN_EPOCH, _BATCH // 2, _BATCH)) if job.task else _BATCH
        size = min(rows, max(self.batch_size or usual, 2))
        if self.epochs:
            steps = self.epochs * math.ceil(rows / size)
        else:
            fewest = min(_FEWEST_STEPS, 20 + rows // 2)
            steps = int(np.clip(_EPOCHS * rows / size, fewest, _MOST_STEPS))
        return size, math.ceil(job.effort * steps)

    def _train(
        self, job: Job, network: Network, rows: FittingRows, noise: Tensor
    ) -> dict[str, list[float]]:
        x, groups, random, chances = rows.x, rows.groups, job.generator, rows.sampling_weights()
        size, steps = self._batches(job, len(x))
        weight = self.strength * partition_weight(self.partition, len(groups))
        weight *= min(1, rows.cell_size() / _FULL_CELL) if job.task else 1
        # Whole groups go as codes, which cost the gap one matrix for all of them.
        compact = [
            torch.where(g.any(1), g.argmax(1), -1).cpu() if g.equal(g.round()) else g
            for g in groups
        ]

        def terms(step: int) -> dict[str, Tensor]:
            drawn = torch.multinomial(chances, size, generator=random)
            batch, tables, labels = x[drawn], [table[drawn] for table in groups], rows.labels[drawn]
            picks = torch.randint(len(noise), (min(size, _ANCHORS),), generator=random)
            anchors = 0.7 * batch[:_ANCHORS] + noise[picks]
            moved, start = network(torch.cat([batch, anchors]), job.half)
            z = moved[:size]
            drift = functional.normalize(moved[size:]) - functional.normalize(start[size:])
            position = (z - start[:size]).square().sum(1).mean() + drift.square().sum(1).mean()
            implied = torch.cat([expected(table, labels) for table in tables], 1)
            mixing, neighbours = neighbour_terms(z, batch, torch.cat(tables, 1), implied, job.half)
            # The gap sees means and spreads over all rows, which neighbours miss: a point on GAP.
            gaps = [
                balanced_gap(
                    z[:, :_GAP_WIDTH],
                    each[drawn],
                    labels,
                    self.eps_sq,
                    shuffles=1,
                    generator=random,
                )
                for each in compact
            ]
            gap = torch.stack(gaps).sum()
            loss = (
                weight * (gap + _MIXING_WEIGHT * mixing) + neighbours + _POSITION_WEIGHT * position
            )
            found = {"rate_gap": gap, "mixing": mixing, "neighbours": neighbours}
            return {"loss": loss, **found, "position": position}

        optimiser = torch.optim.Adam(
            network.parameters(), self.learning_rate, (0.9, 0.99), fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: 1 - step / steps)
        return minimise(job, optimiser, range(steps), steps, terms, -(-steps // 50), schedule)


def _prepare(job: Job) -> tuple[FittingRows, Covariances]:
    """The steps that are the same at every strength."""
    rows = FittingRows.of(job)
    require_variance_left(job, rows.between)
    return rows, Covariances.of(rows)


def _noise_like(x: Tensor, generator: torch.Generator) -> Tensor:
    """Random sums of rows, which have the rows' covariance and none of their clusters."""
    rows = x[:4096]
    return torch.randn(2048, len(rows), generator=generator).to(x) @ rows / len(rows) ** 0.5
