"""The paper's two objectives, for any number of attributes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .coding import coding_rate, kernel_coding_rate, rates


class Kernel(NamedTuple):
    """A continuous attribute: the rows that have it, and how alike they are. It replaces Rc."""

    rows: Tensor
    alike: Tensor


Groups = Tensor | Sequence[Tensor | Kernel]


def partition_weight(partition: str, attributes: int) -> float:
    """What each attribute's term is multiplied by.

    The N-partition sums the terms. The 1-partition sets the memberships side by side and
    divides by N; that factor cancels inside each logdet, which leaves the mean of the terms.
    """
    if partition not in ("n", "one"):
        raise ValueError(f"partition is {partition!r}; pass 'n' or 'one'.")
    return 1.0 if partition == "n" else 1.0 / attributes


def rate_gap(
    z: Tensor,
    groups: Groups,
    eps_sq: float = 0.5,
    *,
    partition: str = "n",
    check_finite: bool = True,
    terms: dict[str, Tensor] | None = None,
) -> Tensor:
    """R − Rc: never negative, and 0 when every group has the same second moment.

    `groups` is what `group_coding_rate` takes, or a list of such, one for each attribute.
    `partition` sums their terms ("n") or averages them ("one"). A dict given as `terms` receives
    `rate` and `group_rate`, for logging.

    Example:
        >>> farm_hf.rate_gap(torch.eye(2), torch.tensor([0, 1]))
        tensor(0.2939)
    """
    rate, group_rate = _summed(z, groups, eps_sq, partition, check_finite, terms)
    return rate - group_rate


def unconstrained_objective(
    z: Tensor,
    groups: Groups,
    eps_sq: float = 0.5,
    *,
    partition: str = "n",
    check_finite: bool = True,
    terms: dict[str, Tensor] | None = None,
) -> Tensor:
    """Rc + R, to be maximised: the paper's equation 3. It layer-normalises `z` first.

    Example:
        >>> farm_hf.unconstrained_objective(torch.eye(2), torch.tensor([0, 1]))
        tensor(1.9033)
    """
    rate, group_rate = _summed(z, groups, eps_sq, partition, check_finite, terms)
    return rate + group_rate


def constrained_objective(
    task_loss: Tensor,
    z: Tensor,
    groups: Groups,
    farm_lambda: float = 0.01,
    eps_sq: float = 0.5,
    *,
    partition: str = "n",
    check_finite: bool = True,
    terms: dict[str, Tensor] | None = None,
) -> Tensor:
    """task_loss + λ (R − Rc), to be minimised: the negative of the paper's equation 4.

    Example:
        >>> farm_hf.constrained_objective(torch.tensor(1.0), torch.eye(2), torch.tensor([0, 1]))
        tensor(1.0029)
    """
    gap = rate_gap(z, groups, eps_sq, partition=partition, check_finite=check_finite, terms=terms)
    return task_loss + farm_lambda * gap


def _summed(
    z: Tensor, groups: Groups, eps_sq: float, partition: str, check: bool, terms: dict | None
) -> tuple[Tensor, Tensor]:
    def pair(attribute: Tensor | Kernel) -> tuple[Tensor, Tensor]:
        if not isinstance(attribute, Kernel):
            return rates(z, attribute, eps_sq, check_finite=check)
        known = z.index_select(0, attribute.rows.to(z.device))
        rate = coding_rate(known, eps_sq, check_finite=check)
        return rate, kernel_coding_rate(known, attribute.alike, eps_sq, check_finite=check)

    several = isinstance(groups, (list, tuple)) and groups and getattr(groups[0], "ndim", 0) > 0
    several = several or (isinstance(groups, list) and any(isinstance(g, Kernel) for g in groups))
    attributes = list(groups) if several else [torch.as_tensor(groups)]
    weight = partition_weight(partition, len(attributes))
    rate, group_rate = torch.stack([torch.stack(pair(each)) for each in attributes]).sum(0) * weight
    if terms is not None:
        terms |= {"rate": rate.detach(), "group_rate": group_rate.detach()}
    return rate, group_rate
