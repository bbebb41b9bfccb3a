"""The coding rate R, the group coding rate Rc and the kernelised rate, in nats."""

import torch
from torch import Tensor

from .logdet import full_precision, half_logdet, partition_rates, weighted_grams

# Above this bound on the eigenvalues, float32 rounding swamps the identity in I + aZᵀZ.
_FLOAT32_LIMIT = 3e6


def coding_rate(z: Tensor, eps_sq: float = 0.5, *, check_finite: bool = True) -> Tensor:
    """R(Z) = ½ logdet(I + d/(n ε²) ZᵀZ) of `z`, (n, d), in nats: the paper's equation 1.

    It is computed in float32 or better. With `check_finite=False`, a NaN or infinity gives a
    non-finite rate in place of an error, as a loss scaler needs, and nothing waits for a GPU;
    there the rows should be normalised, since their size can no longer be inspected.

    Example:
        >>> farm_hf.coding_rate(torch.eye(2))  # ½ log(3²)
        tensor(1.0986)
    """
    z = _prepare(z, eps_sq, check_finite)
    with full_precision(z):
        return partition_rates(z, torch.arange(len(z)), [len(z)], eps_sq, False)[1]


def group_coding_rate(
    z: Tensor, groups: Tensor, eps_sq: float = 0.5, *, check_finite: bool = True
) -> Tensor:
    """Rc(Z) = Σ_j (n_j/n) R(Z_j), in nats, with the memberships of the paper's equation 2.

    `groups` is (n,) integers or (n, k) memberships. A negative integer or a row of zeros marks
    an unknown group, and that row is left out. Integers are best kept on the CPU.

    Example:
        >>> farm_hf.group_coding_rate(torch.eye(2), torch.tensor([0, 1]))  # ½ log 5
        tensor(0.8047)
    """
    return rates(z, groups, eps_sq, check_finite=check_finite, whole=False)[1]


def kernel_coding_rate(
    z: Tensor, kernel: Tensor, eps_sq: float = 0.5, *, check_finite: bool = True
) -> Tensor:
    """R(Z|K) = ½ logdet(I + d/(n ε²) ZZᵀ ⊙ K), the rate of KRaM for a continuous attribute.

    `kernel`, (n, n) and positive semi-definite, says how alike two rows' attributes are.
    See Basu Roy Chowdhury et al. (2023), "Robust Concept Erasure via Kernelized
    Rate-Distortion Maximization".

    Example:
        >>> farm_hf.kernel_coding_rate(torch.eye(2), torch.ones(2, 2))  # all alike: R(Z)
        tensor(1.0986)
    """
    z = _prepare(z, eps_sq, check_finite)
    n, d = z.shape
    if kernel.shape != (n, n):
        raise ValueError(f"kernel has shape {tuple(kernel.shape)}; {n} rows need ({n}, {n}).")
    with full_precision(z):
        return half_logdet(z @ z.T * (kernel.to(z) * (d / (n * eps_sq))))


def rates(
    z: Tensor, groups: Tensor, eps_sq: float = 0.5, *, check_finite: bool = True, whole: bool = True
) -> tuple[Tensor, Tensor]:
    """R and Rc of the rows whose group is known, sharing their Gram matrices."""
    z = _prepare(z, eps_sq, check_finite)
    groups = checked_groups(groups, len(z))
    with full_precision(z):
        if groups.ndim == 1:
            return _hard_rates(z, groups, eps_sq, whole)
        if check_finite and not bool(((groups >= 0) & groups.isfinite()).all()):
            raise ValueError("Memberships must be finite and not negative; use 0 for unknown.")
        return _soft_rates(z, groups.to(z), eps_sq, whole)


def _hard_rates(z: Tensor, groups: Tensor, eps_sq: float, whole: bool) -> tuple[Tensor, Tensor]:
    codes, order = groups.cpu().long().sort(stable=True)
    unknown = int((codes < 0).sum())
    sizes = codes[unknown:].unique_consecutive(return_counts=True)[1].tolist()
    if not sizes:
        return z[:0].sum(), z[:0].sum()
    if len(sizes) == 1:
        rate = partition_rates(z, order[unknown:], sizes, eps_sq, False)[1]
        return rate, rate
    return partition_rates(z, order[unknown:], sizes, eps_sq, whole)


def _soft_rates(
    z: Tensor, memberships: Tensor, eps_sq: float, whole: bool
) -> tuple[Tensor, Tensor]:
    n, d = z.shape
    weights = torch.cat([memberships, memberships.sum(1, keepdim=True)], 1).T
    sizes = weights.sum(1)
    safe = torch.where(sizes > 0, sizes, 1)
    weights = (weights * (d / eps_sq / safe[:, None]))[: None if whole else -1]
    # The n × n form takes roots of the memberships, which have no gradient at 0.
    if n < d and not memberships.requires_grad:
        roots = weights.sqrt()
        moments = z @ z.T * roots[:, :, None] * roots[:, None, :]
    else:
        moments = weighted_grams(z, weights)
    values, k = half_logdet(moments), memberships.shape[1]
    return values[k:].sum(), (values[:k] * sizes[:k]).sum() / safe[k]


def checked_groups(groups: Tensor, n: int) -> Tensor:
    groups = torch.as_tensor(groups)
    if groups.ndim not in (1, 2) or len(groups) != n:
        raise ValueError(
            f"groups has shape {tuple(groups.shape)}; pass ({n},) integers or ({n}, k) memberships."
        )
    if groups.ndim == 1 and groups.is_floating_point():
        raise ValueError(
            f"groups is one column of {groups.dtype}. Pass integers, (n, k) memberships, "
            "or use kernel_coding_rate for a continuous attribute."
        )
    return groups


def checked(z: Tensor, eps_sq: float) -> Tensor:
    """`z` in float32 or better, if its shape and the precision make sense."""
    z = torch.as_tensor(z)
    if z.ndim != 2 or 0 in z.shape:
        raise ValueError(f"z has shape {tuple(z.shape)}; pass (rows, width), neither of them 0.")
    if not eps_sq > 0:
        raise ValueError(f"eps_sq is {eps_sq}; pass a positive number such as 0.5.")
    return z if z.dtype == torch.float64 else z.float()


def checked_finite(z: Tensor) -> None:
    if not z.isfinite().all():
        row = int((~z.isfinite()).any(1).nonzero()[0])
        raise ValueError(f"Row {row} of z holds a NaN or an infinity. Remove or repair that row.")


def _prepare(z: Tensor, eps_sq: float, check_finite: bool) -> Tensor:
    """Validate `z`, and cast it to a type in which its Cholesky factor exists."""
    z = checked(z, eps_sq)
    d = z.shape[1]
    longest = float(d) ** 0.5
    if check_finite or z.device.type == "cpu":
        longest = float(torch.linalg.vector_norm(z.detach(), dim=1).max())
    if check_finite and not longest < torch.inf:
        checked_finite(z)
    if d / eps_sq * longest * longest > _FLOAT32_LIMIT and z.device.type != "mps":
        return z.double()
    return z
