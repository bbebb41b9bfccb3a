"""The two terms of "weave" that look at each row's soft neighbours within a batch."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

TEMPERATURE = 0.1


def _nearness(directions: Tensor) -> Tensor:
    """exp((cosine − 1) / temperature) of all pairs of unit rows; 0 for a row and itself."""
    near = (directions / TEMPERATURE) @ directions.T
    return near.sub_(1 / TEMPERATURE).exp_().fill_diagonal_(0)


class _NeighbourSums(torch.autograd.Function):
    """nearness @ values, with fewer n × n temporaries in the backward pass than autograd."""

    @staticmethod
    def forward(ctx: Any, directions: Tensor, values: Tensor) -> Tensor:
        near = _nearness(directions)
        ctx.save_for_backward(directions, values, near)
        return (values.T @ near).T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        directions, values, near = ctx.saved_tensors
        pull = torch.cat([grad, values], 1) @ torch.cat([values, grad], 1).T
        return pull.mul_(near) @ directions / TEMPERATURE, None


def neighbour_terms(z: Tensor, x: Tensor, chances: list[Tensor]) -> tuple[Tensor, Tensor]:
    """For outputs `z` of inputs `x`, and each attribute's (n, k) group probabilities:

    `mixing`, how well a row's neighbours in `z` predict its group: 0 when not at all.
    `neighbours`, the cross-entropy between its neighbours in `x` and in `z`, within its own group.
    """
    joined = torch.cat(chances, 1)
    # kin @ kin.T is near 1 for two rows of one group, and just above 0 otherwise.
    kin = functional.pad(functional.normalize(joined), (0, 1), value=0.02)
    directions = functional.normalize(z)
    sums = _NeighbourSums.apply(
        directions, functional.pad(torch.cat([joined, kin], 1), (0, 1), value=1)
    )
    around, among_kin, total = sums.split([joined.shape[1], kin.shape[1], 1], 1)

    shares = joined.mean(0)
    mixing = ((around / total - shares) * (joined - shares) / (shares + 1e-4)).sum(1).mean()

    target = _nearness(functional.normalize(x)).mul_(kin @ kin.T)
    cosine = (directions * (target @ directions)).sum(1) / target.sum(1)
    neighbours = ((1 - cosine) / TEMPERATURE + (among_kin * kin).sum(1).log()).mean()
    return mixing, neighbours
