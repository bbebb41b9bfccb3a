"""Weaves the groups into each other, and keeps each row's neighbours.

Rows are projected on their main directions, and a one-layer network learns small moves there.
Figures in the comments are points gained or lost on GloVe or GAP when one part is left out.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ....data.splits import at_most, strata
from ....rate.balanced import balanced_gap
from ....rate.objectives import partition_weight
from ...fitting import Fitted, Job, Method, descend
from .directions import main_directions
from .neighbours import neighbour_terms
from .network import Network

_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 22, 250, 1000
# Mixing hides 4 points on GloVe. The neighbour term, of weight 1, keeps 3 points of neighbours.
_MIXING_WEIGHT = 15.0
# Holding rows in place keeps 11 points of neighbours on GAP, and 6 of word similarity.
_POSITION_WEIGHT = 3.0
# Made-up rows, unlike any fitting row, that are to stay in place. They keep 3 points on GAP.
_OUTLIERS = 128
_MOST_ROWS, _MOST_VALUES = 100_000, 2**25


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
        groups = [torch.from_numpy(a.memberships(a.numbers()[rows])).to(x) for a in job.attributes]
        groups = [table[:, table.sum(0) > 0] for table in groups]
        network = Network(x, main_directions(x, groups, self.strength), job.unit)
        return network.as_layers(mean, scale, self._train(job, network, x, groups))

    def _train(
        self, job: Job, network: Network, x: Tensor, groups: list[Tensor]
    ) -> dict[str, list[float]]:
        n, random = len(x), job.generator
        size = min(n, max(self.batch_size, 2))
        steps = int(np.clip(_EPOCHS * n / size, min(_FEWEST_STEPS, 20 + n // 2), _MOST_STEPS))
        steps = self.epochs * -(-n // size) if self.epochs else steps
        weight = self.strength * partition_weight(self.partition, len(groups))
        # Rare groups are drawn more often, which hides 4 points of a group of one row in ten.
        odds = (
            torch.stack([(g / g.mean(0).sqrt()).sum(1).clamp(min=1) for g in groups]).prod(0).cpu()
        )
        # Random sums of rows have the rows' covariance, and none of their clusters.
        noise = (
            torch.randn(2048, len(x[:4096]), generator=random).to(x)
            @ x[:4096]
            / len(x[:4096]) ** 0.5
        )

        def terms(step: int) -> dict[str, Tensor]:
            rows = torch.multinomial(odds, size, generator=random).to(job.device)
            batch, tables = x[rows], [table[rows] for table in groups]
            picks = torch.randint(len(noise), (min(size, _OUTLIERS),), generator=random)
            moved, start = network(torch.cat([batch, 0.7 * batch[:_OUTLIERS] + noise[picks]]))
            z, drift = (
                moved[:size],
                functional.normalize(moved[size:]) - functional.normalize(start[size:]),
            )
            position = (z - start[:size]).square().sum(1).mean() + drift.square().sum(1).mean()
            mixing, neighbours = neighbour_terms(z, batch, torch.cat(tables, 1))
            # The gap sees means and spreads over all rows, which neighbours miss: a point on GAP.
            gaps = [
                balanced_gap(z, t, None, self.eps_sq, shuffles=1, generator=random) for t in tables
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
        return descend(job, optimiser, range(steps), steps, terms, -(-steps // 50), schedule)


def _sample(job: Job) -> np.ndarray:
    """The rows to fit on, shuffled: all of them or, of very many, those of rare groups first."""
    n, width = job.vectors.shape
    rng = np.random.default_rng(job.generator.initial_seed())
    limit = min(_MOST_ROWS, max(_MOST_VALUES // width, 16_000))
    return rng.permutation(at_most(np.arange(n), strata(job.attributes), limit, rng))
