"""Chooses the directions that "weave" keeps."""

import torch
from torch import Tensor

from ..linear import mean_directions

# At strength 1: the share of variance that the projection has to keep, and the lowest rank.
_KEPT, _FEWEST = 0.74, 54
_MOST = 256
_SPREAD_WEIGHT = 6.0


def main_directions(
    x: Tensor, covariance: Tensor, chances: list[Tensor], strength: float
) -> tuple[Tensor, Tensor, float]:
    """The first projection, (d, r), the axes that it projects on, and its rows' typical length.

    Moments matched on n rows differ again on new ones, by about r² / n, so r has to be small.
    The r axes are those with much variance, and little difference in it between groups.
    """
    directions, cuts = _between_means(x, covariance, chances)
    projection = torch.eye(len(covariance)).double() - directions.T @ (directions * cuts[:, None])
    kept = projection @ covariance @ projection
    variances, axes = (part.flip(-1) for part in torch.linalg.eigh(kept))
    rank = _rank(variances, strength)

    # The two halves' differences agree where they are real, and their noise does not.
    unequal, seen = torch.zeros_like(kept), 1e-12
    for weights in torch.cat(chances, 1).T:
        first, second = (projection @ _excess(x[i::2], weights[i::2]) @ projection for i in (0, 1))
        both = (first + second) / 2
        unequal += float(weights.mean()) * (first @ second + second @ first) / 2
        seen += float(weights.mean() * both.square().sum())
    reliability = (unequal.trace() / seen).clamp(min=0)
    unequal *= (
        reliability**2 * _SPREAD_WEIGHT * min(strength, 1) / variances[:rank].mean().clamp(min=1e-6)
    )
    # Where a row's group is in doubt, no move can even out a spread; the direction has to go.
    doubt = 1 - min(
        float((c.var(0) / c.mean(0).clamp(min=1e-6)).sum()) / (c.shape[1] - 1) for c in chances
    )
    worth = torch.linalg.eigvalsh(kept - doubt * unequal)
    rank = min(rank, max(1, int((worth > 1e-9 * variances[0]).sum())))
    # What the projection removed has no variance, and has to rank below everything else.
    removed = directions[cuts == 1].T @ directions[cuts == 1] * unequal.trace()
    axes = torch.linalg.eigh(kept - unequal - removed)[1].flip(1)[:, :rank]
    length = float((axes * (kept @ axes)).sum().clamp(min=1e-6).sqrt())
    return (projection @ axes).float(), axes.float(), length


def _rank(variances: Tensor, strength: float) -> int:
    """The fewest principal components that keep enough of the variance."""
    enough = int((variances.cumsum(0) < _KEPT**strength * variances.sum()).sum()) + 1
    return min(max(enough, round(_FEWEST / strength)), len(variances), _MOST)


def _excess(x: Tensor, weights: Tensor) -> Tensor:
    """A group's second moment less that of all rows."""
    scale = weights / weights.sum().clamp(min=1e-6) - 1 / len(x)
    return (x.T @ (x * scale[:, None])).cpu().double()


def _between_means(x: Tensor, covariance: Tensor, chances: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The directions between the groups' means, and the share of each to cut.

    One that is mostly the attribute goes at once. One that is mostly meaning stays, and the loss
    decides how much of it to give up.
    """
    sums = [(table.T @ x).cpu().double() for table in chances]
    sizes = [table.sum(0).cpu().double().clamp(min=1e-6) for table in chances]
    directions = mean_directions(sums, sizes)
    along = (torch.cat(sums) @ directions.T) ** 2 / torch.cat(sizes)[:, None]
    explained = along.sum(0) / len(x) / ((directions @ covariance * directions).sum(1) + 1e-12)
    return directions, (2 * explained).clamp(max=1)
