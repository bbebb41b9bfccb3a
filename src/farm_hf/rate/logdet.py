"""Log-determinants by Cholesky, with their gradients in closed form.

Nothing here reads a value back from the device, so a GPU never waits for the host.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_BLOCK = 128


def full_precision(z: Tensor) -> AbstractContextManager:
    """Turns autocast off, if it is on: there is no half-precision Cholesky."""
    kind = z.device.type
    on = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if on else nullcontext()


def gram(z: Tensor) -> Tensor:
    """The upper triangle of zᵀz, which is all that `factor` reads. The rest is arbitrary."""
    n, d = z.shape
    if d < 2 * _BLOCK or n < _BLOCK or z.device.type != "cpu":
        return z.T @ z
    out = z.new_zeros(d, d)
    step = -(-d // min(d // 96, 6))
    for start in range(0, d, step):
        stop = start + step
        torch.mm(z[:, start:stop].T, z[:, start:], out=out[start:stop, start:])
    return out


def factor(moment: Tensor, scale: float, weight: Tensor | float = 1) -> tuple[Tensor, Tensor]:
    """The Cholesky factor of I + scale * moment and half its logdet (NaN if it has none)."""
    # LAPACK wants columns in order; given that, it factors in place with no further copy.
    lower = (moment * scale).mT
    diagonal = lower.diagonal(dim1=-2, dim2=-1).add_(1)
    failed = torch.empty(lower.shape[:-2], dtype=torch.int32, device=lower.device)
    torch.linalg.cholesky_ex(lower, out=(lower, failed))
    logs = diagonal.masked_fill_(failed[..., None] != 0, torch.nan).log()
    return lower, (logs * weight).sum(-1)


def inverse(lower: Tensor) -> Tensor:
    """(L Lᵀ)⁻¹."""
    if lower.device.type == "cpu":
        return torch.cholesky_inverse(lower).mT
    # On a GPU, `cholesky_inverse` would wait for the device.
    eye = torch.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device)
    root = torch.linalg.solve_triangular(lower, eye, upper=False)
    return root.mT @ root


class _HalfLogDet(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, moment: Tensor, weight: Tensor) -> Tensor:
        lower, value = factor(moment, 1.0, weight)
        ctx.save_for_backward(lower, weight)
        return value

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        lower, weight = ctx.saved_tensors
        with full_precision(grad):
            return inverse(lower) * (grad[..., None] * weight / 2)[..., None], None


def half_logdet(moment: Tensor, weight: Tensor | None = None) -> Tensor:
    """½ logdet(I + moment) of symmetric positive semi-definite matrices, (..., m, m) -> (...).

    `weight`, (..., m), weighs each block of a block-diagonal matrix, and is constant within it.
    """
    return _HalfLogDet.apply(moment, moment.new_ones(1) if weight is None else weight)


class _WeightedGrams(torch.autograd.Function):
    """Keeps only z and the weights, where autograd would keep a weighted copy for each group."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(z, weights)
        return torch.stack([z.T @ (z * weight[:, None]) for weight in weights])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor, Tensor | None]:
        z, weights = ctx.saved_tensors
        d_z, d_weights = torch.zeros_like(z), []
        with full_precision(z):
            for grad, weight in zip(grads, weights, strict=True):
                product = z @ (grad + grad.T)
                d_z.addcmul_(product, weight[:, None])
                if ctx.needs_input_grad[1]:
                    d_weights.append((product * z).sum(1) / 2)
        return d_z, torch.stack(d_weights) if d_weights else None


def weighted_grams(z: Tensor, weights: Tensor) -> Tensor:
    """zᵀ diag(w) z for each row w of `weights`, (k, n): (k, d, d)."""
    return _WeightedGrams.apply(z, weights)


class _PartitionRates(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, z: Tensor, order: Tensor, sizes: list[int], eps_sq: float, whole: bool
    ) -> tuple[Tensor, Tensor]:
        ctx.rows, z = len(z), z.index_select(0, order)
        n, d = z.shape
        parts = z.split(sizes)
        total = None
        if whole and n < d:
            # Each group's Gram matrix is a block on the diagonal of the whole one.
            total = gram(z.T)
            moments = [rows.split(sizes, 1)[j] for j, rows in enumerate(total.split(sizes))]
        else:
            moments = [gram(part.T if len(part) < d else part) for part in parts]
            if whole and min(sizes) >= d:
                total = sum(moments[1:], moments[0])
            elif whole:
                total = gram(z)
        factors, rate, group_rate = [], z.new_zeros(()), z.new_zeros(())
        for moment, size in zip(moments, sizes, strict=True):
            lower, value = factor(moment, d / (size * eps_sq))
            factors.append(lower)
            group_rate.add_(value, alpha=size / n)
        if total is not None:
            lower, rate = factor(total, d / (n * eps_sq))
            factors.append(lower)
        ctx.save_for_backward(z, order, *factors)
        ctx.layout = sizes, eps_sq, whole
        return rate, group_rate

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_rate: Tensor, d_group: Tensor) -> tuple[Tensor | None, ...]:
        z, order, *factors = ctx.saved_tensors
        sizes, eps_sq, whole = ctx.layout
        n, d = z.shape
        # A group's weight n_j/n and its scale d/(n_j ε²) multiply to the whole's scale.
        scale = d / (n * eps_sq)
        with full_precision(z):
            total = inverse(factors.pop()).mul_(d_rate * scale) if whole else None
            weight = d_group * scale
            inverses = [inverse(lower).mul_(weight) for lower in factors]
            grad = _times_rows(z, sizes, total, inverses)
        unsorted = (z.new_empty if ctx.rows == n else z.new_zeros)((ctx.rows, d))
        return unsorted.index_copy_(0, order, grad), None, None, None, None


def _times_rows(z: Tensor, sizes: list[int], total: Tensor | None, groups: list[Tensor]) -> Tensor:
    """The sum of the inverses' products with z. Where their forms agree, they are added first."""
    n, d = z.shape
    if total is not None and n < d:
        for j, rows in enumerate(total.split(sizes)):
            rows.split(sizes, 1)[j].add_(groups[j])
        return total @ z
    apart = total is not None and min(sizes) < d
    grad = z @ total if total is not None and apart else torch.empty_like(z)
    for part, out, matrix in zip(z.split(sizes), grad.split(sizes), groups, strict=True):
        if total is not None and not apart:
            matrix.add_(total)
        left, right = (matrix, part) if len(part) < d else (part, matrix)
        out.addmm_(left, right, beta=int(apart))
    return grad


def partition_rates(
    z: Tensor, order: Tensor, sizes: list[int], eps_sq: float, whole: bool
) -> tuple[Tensor, Tensor]:
    """R (0 unless `whole`) and Rc of the rows `order`, which lists them group by group."""
    # Only CUDA keeps a temporary alive until its copy is done; Apple's GPUs can read freed memory.
    order = order.to(z.device, non_blocking=z.device.type == "cuda")
    return _PartitionRates.apply(z, order, sizes, eps_sq, whole)
