"""Chooses the directions that "weave" keeps."""

import torch
from torch import Tensor

from ..linear import mean_directions

# Moments matched on n rows differ again on new ones by about rank² / n, so the rank has to be low.
# At strength 1 it keeps this share of the variance, within these limits: below 54 directions word
# similarity suffers, and above 256 no data set of ours had rows enough.
_VARIANCE_KEPT, _LOWEST_RANK, _HIGHEST_RANK = 0.73, 54, 256
# What a difference in spread between groups counts against a direction. It hides 2 points on GloVe.
_SPREAD_WEIGHT = 6.0


def main_directions(x: Tensor, groups: list[Tensor], strength: float) -> Tensor:
    """Orthonormal axes, (d, r), with much variance and little difference between the groups."""
    sums, sizes = zip(*(((g.T @ x).cpu().double(), g.sum(0).cpu()) for g in groups), strict=True)
    between = mean_directions(list(sums), list(sizes))
    projection = torch.eye(x.shape[1]).double() - between.T @ between
    kept = projection @ (x.T @ x / len(x)).cpu().double() @ projection
    variances = torch.linalg.eigvalsh(kept).flip(0)
    enough = int((variances.cumsum(0) < _VARIANCE_KEPT**strength * variances.sum()).sum()) + 1
    rank = min(max(enough, round(_LOWEST_RANK / strength)), _HIGHEST_RANK)

    # Two halves of the rows agree on a real difference in spread, and not on noise. Trusting
    # the noise too would cost GAP 7 points of its neighbours.
    unequal, seen = torch.zeros_like(kept), 1e-12
    for weights in torch.cat(groups, 1).T:
        first, second = (projection @ _excess(x[i::2], weights[i::2]) @ projection for i in (0, 1))
        unequal += float(weights.mean()) * (first @ second + second @ first) / 2
        seen += float(weights.mean() * ((first + second) / 2).square().sum())
    weight = (unequal.trace() / seen).clamp(min=0) ** 2 * _SPREAD_WEIGHT * min(strength, 1)
    unequal *= weight / variances[:rank].mean().clamp(min=1e-6)
    # What the projection removed has no variance, and has to rank below everything else.
    removed = between.T @ between * (1 + unequal.norm())
    # If the means do not tell a row's group, no move can even out a spread: the direction goes.
    apart = x @ between.T.to(x)
    told = (torch.cat(sums) @ between.T).square().sum(1) @ (1 / torch.cat(sizes).double())
    doubt = (1 - told / float(apart.square().sum() + 1e-6)).clamp(min=0) ** 2
    worth = torch.linalg.eigvalsh(kept - doubt * unequal)
    rank = min(rank, max(1, int((worth > 1e-9 * variances[0]).sum())))
    return torch.linalg.eigh(kept - unequal - removed)[1].flip(1)[:, :rank].to(x)


def _excess(x: Tensor, weights: Tensor) -> Tensor:
    """A group's second moment less that of all rows."""
    scale = weights / weights.sum().clamp(min=1e-6) - 1 / len(x)
    return (x.T @ (x * scale[:, None])).cpu().double()
