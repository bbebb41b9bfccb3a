"""`balanced_gap`, the penalty of the trainer and of "weave".

Every step is one batched call, however many labels and groups there are, and none reads a value
back from the device.
"""

import torch
from torch import Tensor
from torch.nn import functional

from .coding import checked, checked_groups
from .logdet import full_precision, half_logdet


def balanced_gap(
    z: Tensor,
    groups: Tensor,
    labels: Tensor | None = None,
    eps_sq: float | None = None,
    *,
    shuffles: int = 6,
    generator: torch.Generator | None = None,
    terms: dict[str, Tensor] | None = None,
) -> Tensor:
    """How far the groups differ within each label: a scalar in nats to add to a loss.

    It is the rate gap R − Rc with three corrections. `z` is scaled to a mean square of 1, so that
    shrinking it gains nothing. A constant column is appended, so that groups at +μ and −μ differ.
    The gap of shuffled groups is subtracted, since any small batch has that much and closing it
    would only collapse the layer. So alike groups give about 0, of either sign.

    Args:
        z: Representations, (n, d). Normalise the rows of a wide layer first, as the trainer does.
            A NaN or an infinity gives a NaN, as a loss scaler needs.
        groups: (n,) integers or (n, k) memberships. Negative, or all zeros, is unknown.
        labels: (n,) integers, negative if unknown; for a multi-label task (n, c) of 0 and 1.
        eps_sq: The precision ε². By default 3, and coarser above width 8, so that one weight
            (2.5, if it is the only remedy) serves at every width.
        shuffles: How many shuffles to average.
        generator: A CPU generator for the shuffles.
        terms: A dict that receives `rate`, `group_rate` and `shuffled_gap`, for logging.

    Example:
        >>> z, groups = torch.randn(128, 4), torch.arange(128) % 2
        >>> bool(farm_hf.balanced_gap(z + 2 * groups[:, None], groups) > 0.1)
        True
    """
    z = checked(z, 1 if eps_sq is None else eps_sq)
    n, d = z.shape
    groups = checked_groups(groups, n)
    strata = groups.new_zeros(n, dtype=torch.long) if labels is None else torch.as_tensor(labels)
    if len(strata) != n or (strata.ndim == 1 and strata.is_floating_point()):
        raise ValueError(
            f"labels is {strata.dtype} of shape {tuple(strata.shape)}; pass ({n},) integers or "
            f"({n}, c) of 0 and 1. Cut a quantity into bins first."
        )
    if shuffles < 1:
        raise ValueError(f"shuffles is {shuffles}; pass 1 or more.")
    soft = groups.ndim == 2
    codes = torch.zeros(n, dtype=torch.long, device=strata.device) if soft else groups.long()
    weights = (groups if soft else (groups >= 0)[:, None]).to(z)
    strata = strata.to(codes.device).long().reshape(n, -1).T
    if not soft:
        strata = strata.masked_fill(codes < 0, -1)

    # Along axis 1 lie the real groups, the shuffles and, to log R, one group for all rows.
    places = _shuffled(strata, weights.sum(1) > 0 if soft else None, shuffles, generator)
    cells, weights = codes[places.to(codes.device)], weights[places.to(z.device)]
    if terms is not None:
        cells = functional.pad(cells, (0, 0, 0, 1))
        weights = torch.cat([weights, weights[:, :1].mean(3, True).expand_as(weights[:, :1])], 1)
    cells = torch.where(strata[:, None] < 0, -1, cells * (strata.max() + 1) + strata[:, None])
    weights = weights * (cells >= 0).to(z)[..., None]

    with full_precision(z):
        used = weights[:, 0].sum((0, 2))
        square = (z.square().mean(1) * used).sum() / used.sum().clamp(min=1e-6)
        z = functional.pad(z * (square + 1e-12).rsqrt(), (0, 1), value=1.0)
        scale = (d + 1) / (precision(d) if eps_sq is None else eps_sq)
        rates = _cell_rates(z, cells, weights.mT, scale).mean(0)
    shuffled = rates[1 : 1 + shuffles].mean()
    if terms is not None:
        whole, real = rates[-1].detach(), rates[0].detach()
        terms |= {"rate": whole, "group_rate": real, "shuffled_gap": whole - shuffled.detach()}
    return shuffled - rates[0]


def precision(width: int, eps_sq: float = 0.5) -> float:
    """Six times the paper's ε², at which a batch's gap is less noisy; more for a wide layer."""
    return 6 * eps_sq * max(1.0, width / 8) ** 2


def _shuffled(
    strata: Tensor, known: Tensor | None, count: int, generator: torch.Generator | None
) -> Tensor:
    """Row numbers, (c, 1 + count, n): in order, then shuffled within each stratum."""
    strata = strata if known is None else strata.to(known.device).masked_fill(~known, -1)
    n = strata.shape[1]
    ranks = torch.rand(count, n, generator=generator).argsort(1)
    keys = strata[:, None] * n + torch.cat([torch.arange(n)[None], ranks]).to(strata.device)
    order = keys.argsort(2)
    return torch.empty_like(order).scatter_(2, order[:, :1].expand_as(order), order)


def _cell_rates(z: Tensor, cells: Tensor, weights: Tensor, scale: float) -> Tensor:
    """Rc, (...), over the `cells`, (..., n), each divided again by `weights`, (..., k, n)."""
    n, d = z.shape
    total = weights.sum((-2, -1)).clamp(min=1e-6)
    # Cells can be listed without waiting for a device only if they are on the CPU. A matrix for
    # each is then faster if it takes under a quarter of the arithmetic.
    listed = cells.unique() if cells.device.type == "cpu" else None
    if listed is not None and 4 * len(listed) * d * d * (n + d) < n**3:
        weights = (cells[..., None, None, :] == listed[:, None, None]).to(z) * weights.unsqueeze(-3)
        sizes = weights.sum(-1, keepdim=True)
        moments = (z.T * (weights * scale / sizes.clamp(min=1e-6)).unsqueeze(-2)) @ z
        return half_logdet(moments, sizes).sum((-2, -1)) / total
    # Otherwise each cell is a block of one n × n matrix, and keeps to its block when factored.
    cells = cells.to(z.device)
    same = (cells[..., None] == cells[..., None, :]).to(z)
    sizes = weights @ same
    roots = (weights * scale / sizes.clamp(min=1e-6)).sqrt()
    moments = (z @ z.T * same).unsqueeze(-3) * (roots[..., None] * roots[..., None, :])
    return half_logdet(moments, sizes).sum(-1) / total
