"""Chooses the directions that "weave" keeps."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..rows import FittingRows

# Moments matched on n rows differ again on new ones by about rank² / n, so the rank has to be low.
# At strength 1 it keeps this share of the variance, within these limits: below 54 directions word
# similarity suffers, and above 256 no data set of ours had rows enough.
_VARIANCE_KEPT, _LOWEST_RANK, _HIGHEST_RANK = 0.73, 54, 256
# What a difference in spread between groups counts against a direction.
_SPREAD_WEIGHT = 6.0


@dataclass(frozen=True)
class Covariances:
    """The rows' second moments, from which the directions for any strength are chosen.

    Attributes:
        kept: The covariance, (d, d), without the directions between the groups' means.
        variances: Its eigenvalues, the largest first.
        unequal: The squared differences in spread between the groups, (d, d).
        reliability: The share of those differences that is not noise.
        explained: The share of the groups' variance that the directions between means explain.
        label: The directions that predict the kept label, (r, d), the most telling first.
        span: If the rows are fewer than their width, the basis in which all of these are given.
    """

    rows: FittingRows
    kept: Tensor
    variances: Tensor
    unequal: Tensor
    reliability: Tensor
    explained: float
    label: Tensor
    span: Tensor | None = None

    @classmethod
    def of(cls, rows: FittingRows) -> "Covariances":
        if len(rows.x) >= rows.x.shape[1]:
            return cls.at_full_width(rows)
        # Few rows span few directions, and the choice among those needs no d × d matrix.
        span = torch.linalg.qr(rows.x.T.cpu().double()).Q
        narrow = replace(rows, x=rows.x @ span.to(rows.x), between=rows.between @ span)
        return replace(cls.at_full_width(narrow), span=span.to(rows.x))

    @classmethod
    def at_full_width(cls, rows: FittingRows) -> "Covariances":
        x, unexpected = rows.x, rows.unexpected()
        projection = torch.eye(x.shape[1]).double() - rows.between.T @ rows.between
        kept = projection @ _moment(x, rows.weights) @ projection
        # Two halves of the rows agree on a real difference in spread, and not on noise. Trusting
        # the noise too would drop directions that neighbours depend on.
        unequal, seen = torch.zeros_like(kept), 1e-12
        shares = torch.cat(rows.groups, 1).mean(0).tolist()
        for column, share in zip(unexpected.T * rows.weights, shares, strict=True):
            first, second = (
                projection @ _moment(x[i::2], column[i::2] / share) @ projection for i in (0, 1)
            )
            unequal += share * (first @ second + second @ first) / 2
            seen += share * float(((first + second) / 2).square().sum())
        return cls(
            rows,
            kept,
            variances=torch.linalg.eigvalsh(kept).flip(0),
            unequal=unequal,
            reliability=(unequal.trace() / seen).clamp(min=0),
            explained=_explained_by_means(rows, unexpected),
            label=_label_directions(rows, projection, kept),
        )

    def main_directions(self, strength: float) -> Tensor:
        """Orthonormal axes, (d, r), with much variance and little difference between the groups."""
        kept, variances, between = self.kept, self.variances, self.rows.between
        rank = _rank(variances, strength)
        weight = self.reliability**2 * _SPREAD_WEIGHT * min(strength, 1) ** 2
        unequal = self.unequal * (weight / variances[:rank].mean().clamp(min=1e-6))
        # If the means do not tell a row's group, no move can even out a spread: the direction goes.
        worth = torch.linalg.eigvalsh(kept - (1 - self.explained) ** 2 * unequal)
        rank = min(rank, max(1, int((worth > 1e-9 * variances[0]).sum())))

        # What the projection removed ranks below everything else, and what tells the label above.
        label = self.label[: max(1, rank // 2)]
        forced = (label.T @ label - between.T @ between) * 10 * (1 + unequal.norm() + variances[0])
        axes = torch.linalg.eigh(kept - unequal + forced)[1].flip(1)[:, :rank].to(self.rows.x)
        return axes if self.span is None else self.span @ axes


def _rank(variances: Tensor, strength: float) -> int:
    """How many directions to keep. Below strength 1 it falls slowly, to spare rare words."""
    level = strength**3 if strength < 1 else strength
    enough = int((variances.cumsum(0) < _VARIANCE_KEPT**level * variances.sum()).sum()) + 1
    return min(max(enough, round(_LOWEST_RANK / strength)), round(_HIGHEST_RANK / min(level, 1)))


def _moment(x: Tensor, weights: Tensor) -> Tensor:
    return (x.T @ (x * weights[:, None] / max(1, len(x)))).cpu().double()


def _explained_by_means(rows: FittingRows, unexpected: Tensor) -> float:
    apart, groups = (rows.x @ rows.between.T.to(rows.x)).cpu(), unexpected.cpu()
    fitted = apart @ (torch.linalg.pinv(apart) @ groups)
    return float(fitted.square().sum() / groups.square().sum().clamp(min=1e-9))


def _label_directions(rows: FittingRows, projection: Tensor, kept: Tensor) -> Tensor:
    """What a ridge regression on the kept label reads, (r, d), the most telling first."""
    if rows.targets is None:
        return kept[:0]
    moment = projection @ (rows.x.T @ (rows.targets * rows.weights[:, None])).cpu().double()
    ridge = torch.linalg.solve(kept + torch.eye(len(kept)), moment)
    directions, singular, _ = torch.linalg.svd(ridge, full_matrices=False)
    return directions.T[singular > 1e-3 * singular[0]]
