"""The map that "weave" learns: a projection, plus small moves."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...fitting import Fitted, dense

_HIDDEN, _CLUSTER_ROWS = 512, 16
# With about as many units as rows, their clusters' means could be solved for the rows.
_ROWS_FOR_A_UNIT = 4


def product(a: Tensor, b: Tensor, half: bool) -> Tensor:
    """`a @ b`. In bfloat16 its rounding is far below the noise of drawing a batch."""
    return (a.bfloat16() @ b.bfloat16()).float() if half else a @ b


def _cluster_centres(x: Tensor, seeds: Tensor) -> Tensor:
    """The mean direction of the rows nearest to each seed.

    No seed may be a row: the mean of a row's neighbours points at that row, and would be saved.
    """
    directions = functional.normalize(x[:20_000])
    nearest = (seeds @ directions.T).topk(min(_CLUSTER_ROWS, len(x))).indices
    return functional.normalize(directions[nearest].mean(1))


class Network(nn.Module):
    """Maps standardised rows to r coordinates of about unit length.

    `x` are distinct fitting rows, and `noise` made-up ones.
    """

    def __init__(self, x: Tensor, noise: Tensor, axes: Tensor, unit: bool, strength: float) -> None:
        super().__init__()
        self.length = float((x @ axes).square().sum(1).mean().clamp(min=1e-6).sqrt())
        self.axes, self.unit, self.step = axes, unit, 0.5 * min(strength, 1) / axes.shape[1] ** 0.5
        # Evening out the distance from the mean hides what that tells, but shifts a query's scores.
        self.even = unit and strength >= 1
        # Each hidden unit starts out firing for the tenth of the rows nearest to one cluster, so
        # that it can move those alone; random units do over a point worse.
        units = min(_HIDDEN, -(-len(x) // _ROWS_FOR_A_UNIT))
        centres = 0.7 * _cluster_centres(x, noise[:units])
        scores = centres @ x[:2000].T
        self.hidden = nn.Parameter(centres)
        self.threshold = nn.Parameter(-scores.kthvalue(1 + scores.shape[1] * 9 // 10).values)
        self.moves = nn.Parameter(x.new_zeros(len(centres), axes.shape[1]))
        self.shift = nn.Parameter(x.new_zeros(axes.shape[1]))

    def forward(self, x: Tensor, half: bool) -> tuple[Tensor, Tensor]:
        """The moved rows, and the projected ones that they started from."""
        start = x @ self.axes / self.length
        active = (product(x, self.hidden.T, half) + self.threshold).relu_()
        moved = start + self.step * (product(active, self.moves, half) + self.shift)
        finish = functional.normalize if self.even else torch.positive
        return finish(moved), finish(start)

    @torch.no_grad()
    def as_layers(self, mean: Tensor, scale: float, history: dict[str, list[float]]) -> Fitted:
        """The same map on raw vectors as a plain stack, which sentence-transformers can also run.

        The projection passes through the ReLU layer as relu(p) − relu(−p).
        """
        linear, (width, rank) = self.axes.T / self.length, self.axes.shape
        first = torch.cat([linear, -linear, self.hidden]) / scale
        first_bias = functional.pad(self.threshold, (2 * rank, 0)) - first @ mean
        eye, back = torch.eye(rank, device=mean.device), self.axes * self.length * scale
        second = torch.cat([eye, -eye, self.step * self.moves.T], 1), self.step * self.shift
        unit = [{"type": "normalize"}] if self.unit else []
        layers = [dense(len(first), "relu"), dense(rank), *unit * self.even, dense(width), *unit]
        return Fitted(layers, [(first, first_bias), second, (back, mean)], history, {"rank": rank})
