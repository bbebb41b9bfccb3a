"""Maps each row to one of a few vectors, so that a count of held-out rows bounds every probe.

k-means gives a first linear rule from rows to codes. Gradient descent then keeps the variance
between the codes high, which is to keep rows near their code, and evens out the groups' shares.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.nn import functional

from ....errors import InputError, warn
from ....rate.objectives import partition_weight
from ...disclosure import FEWEST_ROWS, effective_rows
from ...fitting import Fitted, Method, dense, minimise
from ...job import Job
from ..linear import require_variance_left
from ..rows import FittingRows
from .balance import Balance
from .space import clear_differences, code_space

# Every step takes all fitting rows, since a batch would have few for each code and group.
_MOST_ROWS = 30_000
# Assignments are softened by this share of the mean lead of a row's first code over its second.
_SOFTNESS = 0.7


@dataclass(frozen=True)
class _Rule:
    """A linear rule that gives a row the code of its highest score."""

    weight: Tensor
    bias: Tensor

    def scores(self, coordinates: Tensor) -> Tensor:
        return coordinates @ self.weight + self.bias

    def without_small_codes(self, coordinates: Tensor, rows: FittingRows) -> "_Rule":
        """Drop the smallest code until all have `FEWEST_ROWS` distinct rows, or two are left.

        The rows of a dropped code go to their next best one.
        """
        scores = self.scores(coordinates).cpu().numpy()
        codes, kept = scores.argmax(1), list(range(scores.shape[1]))
        sizes = {code: _size(rows, codes == code) for code in kept}
        while sizes[smallest := min(kept, key=sizes.__getitem__)] < FEWEST_ROWS and len(kept) > 2:
            kept.remove(smallest)
            moved = codes == smallest
            codes[moved] = np.array(kept)[scores[moved][:, kept].argmax(1)]
            sizes |= {code: _size(rows, codes == code) for code in set(codes[moved])}
        return _Rule(self.weight[:, kept], self.bias[kept])


def _size(rows: FittingRows, members: np.ndarray) -> float:
    return effective_rows(rows.weights.cpu().numpy()[members], rows.copies[members])


@dataclass(frozen=True)
class Codebook(Method):
    """Maps rows to at most `codes` vectors, each of which holds the groups in equal shares.

    `balance` weighs the groups' shares against nearness, and 0 leaves them as they fall.
    Each main direction is stretched by its spread to the power `emphasis`. Few codes cannot tell
    every direction, and most tasks read the strongest.
    """

    takes = ("sensitive_features", "keep", "sample_weight")
    codes: int = 32
    balance: float = 6.0
    emphasis: float = 0.5
    partition: str = "n"
    epochs: int = 300
    learning_rate: float = 5e-3

    def __post_init__(self) -> None:
        for name in ("balance", "emphasis"):
            if not (isinstance(value := getattr(self, name), Real) and float(value) >= 0):
                raise InputError(f"{name} is {value!r}; pass a number of 0 or more.")

    def fit(self, job: Job) -> Fitted:
        rows, seed = FittingRows.of(job, _MOST_ROWS), job.generator.initial_seed()
        if (labels := len(job.within.groups)) > self.codes:
            warn(f"{self.codes} codes cannot keep {labels} labels apart. Raise codes.")
        removed = clear_differences(rows)
        require_variance_left(job, removed)
        space = code_space(rows, removed, self.emphasis, seed)
        axes, targets = (torch.from_numpy(each).to(rows.x) for each in (space.axes, space.targets))
        coordinates = rows.x @ axes
        # Both steps may give a few rows a code of their own, and its weights would be those rows.
        first = _k_means(coordinates, rows.weights, self.codes, seed)
        first = first.without_small_codes(coordinates, rows)
        trained, history = self._train(job, rows, coordinates, targets, first)
        rule = _Rule(axes @ trained.weight, trained.bias).without_small_codes(rows.x, rows)
        return _as_layers(job, rows, rule, history)

    def imbalance(self, rows: FittingRows) -> Callable[[Tensor], Tensor]:
        """The balancing term, as a function of each row's probability of each code."""
        terms = [Balance.of(g, rows.labels, rows.given_weights, self.codes) for g in rows.groups]
        labels = int(rows.labels.max()) + 1
        return lambda assigned: torch.stack([t.distance(assigned, labels) for t in terms]).sum()

    def _train(
        self, job: Job, rows: FittingRows, coordinates: Tensor, targets: Tensor, first: _Rule
    ) -> tuple[_Rule, dict[str, list[float]]]:
        rule = _Rule(first.weight.clone().requires_grad_(), first.bias.clone().requires_grad_())
        leading = first.scores(coordinates).topk(2).values
        temperature = _SOFTNESS * (leading[:, 0] - leading[:, 1]).mean().clamp(min=1e-6)
        imbalance, shares = self.imbalance(rows), rows.weights[:, None] / len(coordinates)
        weight = self.balance * partition_weight(self.partition, len(rows.groups))

        def terms(step: int) -> dict[str, Tensor]:
            assigned = (rule.scores(coordinates) / temperature).softmax(1)
            mass = assigned * shares
            kept = ((mass.T @ targets).square().sum(1) / (mass.sum(0) + 1e-8)).sum()
            apart = imbalance(assigned)
            return {"loss": weight * apart - kept, "variance_kept": kept, "imbalance": apart}

        steps = self.epochs
        optimiser = torch.optim.Adam([rule.weight, rule.bias], self.learning_rate)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        history = minimise(job, optimiser, range(steps), steps, terms, -(-steps // 50), schedule)
        return _Rule(rule.weight.detach(), rule.bias.detach()), history


def _k_means(coordinates: Tensor, weights: Tensor, codes: int, seed: int) -> _Rule:
    """Fit k-means as a linear rule: the nearest centre has the highest x·c − |c|²/2."""
    clustering = KMeans(min(codes, len(coordinates)), n_init=1, max_iter=50, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clustering.fit(coordinates.cpu().numpy(), sample_weight=weights.cpu().numpy())
    centres = torch.from_numpy(clustering.cluster_centers_).to(coordinates)
    return _Rule(centres.T, -centres.square().sum(1) / 2)


def _as_layers(job: Job, rows: FittingRows, rule: _Rule, history: dict[str, list[float]]) -> Fitted:
    """Stack the scores, their winner as a one-hot row, and that code's mean."""
    used, codes = rule.scores(rows.x).argmax(1).cpu().unique(return_inverse=True)
    x, weights, mean = (each.cpu().double() for each in (rows.x, rows.weights, rows.mean))
    sums = x.new_zeros(len(used), x.shape[1]).index_add(0, codes, x * weights[:, None])
    vectors = mean + rows.scale * sums / codes.bincount(weights)[:, None]
    vectors = functional.normalize(vectors) if job.unit else vectors
    weight = rule.weight.cpu().double().T[used] / rows.scale
    bias = rule.bias.cpu().double()[used] - weight @ mean
    smallest = min(_size(rows, codes.numpy() == code) for code in range(len(used)))
    return Fitted(
        [dense(len(used)), {"type": "one_hot"}, dense(len(mean))],
        [(weight, bias), (vectors.T, torch.zeros(len(mean)))],
        history,
        {"codes in use": len(used)},
        exposes_rows=rows.exposes_rows or smallest < FEWEST_ROWS,
    )
