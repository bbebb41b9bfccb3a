"""The trainer's penalty on a whole batch, and the weights of its task loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.attributes import kernel
from ..rate.balanced import balanced_gap, precision
from ..rate.coding import checked_finite, kernel_coding_rate
from ..rate.objectives import constrained_objective, partition_weight
from ..tasks import Task
from .arguments import FaRMTrainingArguments
from .columns import Coding

_MAX_WEIGHT = 10.0
Terms = dict[str, Tensor]


def _table(labels: Any) -> np.ndarray:
    if isinstance(labels, Tensor):
        labels = labels.detach().cpu().double()
    return np.asarray(labels, dtype=float).reshape(len(labels), -1)


class Regulariser:
    def __init__(
        self,
        args: FaRMTrainingArguments,
        codings: Sequence[Coding],
        task: type[Task],
        training_labels: Any,
        reweight: bool,
    ) -> None:
        self.args, self.codings = args, codings
        self._strata = task.strata(_table(training_labels))
        self._share = partition_weight(args.farm_partition, len(codings))
        self._gap = {"balanced": self._balanced, "paper": self._published}[args.farm_method]
        cells = self.strata(training_labels)
        self._tables = [self._independence(coding, cells) for coding in codings] if reweight else []

    def strata(self, labels: Any) -> np.ndarray:
        """(n, columns) integers, -1 for a row without a label."""
        return self._strata(_table(labels))

    def _independence(self, coding: Coding, cells: np.ndarray) -> np.ndarray:
        """P(label) P(group) / P(label, group) of Kamiran and Calders: (columns, labels, groups)."""
        member = coding.attribute.memberships()
        joint = np.zeros((cells.shape[1], cells.max() + 3, member.shape[1]))
        for column, table in zip(cells.T, joint, strict=True):
            np.add.at(table, column, member)
        # The last two places are for a label that was not seen here, and for no label.
        joint[:, -1] = 0
        expected = joint.sum(2, keepdims=True) * joint.sum(1, keepdims=True)
        expected /= joint.sum((1, 2), keepdims=True).clip(1)
        return ((expected + 1) / (joint + 1)).clip(max=_MAX_WEIGHT)

    def weights(self, attributes: np.ndarray, cells: np.ndarray) -> Tensor | None:
        """Each row's weight in the task loss, (n, columns); 1 where the attribute is unknown."""
        if not self._tables:
            return None
        weights = np.ones(cells.shape)
        for coding, table, numbers in zip(self.codings, self._tables, attributes.T, strict=True):
            by_group = table[np.arange(cells.shape[1]), cells.clip(max=table.shape[1] - 2)]
            weights *= 1 + np.einsum(
                "ncg,ng->nc", by_group - 1, coding.attribute.memberships(numbers)
            )
        return torch.from_numpy(weights.clip(max=_MAX_WEIGHT))

    def __call__(
        self, z: Tensor, attributes: np.ndarray, cells: np.ndarray, step: int, check_finite: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The penalty on the representations `z`, (n, d), and the terms to log."""
        if check_finite:
            checked_finite(z)
        if not self.args._within_labels():
            cells = np.zeros((len(z), 1), dtype=int)
        columns = attributes.T
        seed = np.random.default_rng([self.args.seed, step]).integers(2**63)
        generator = torch.Generator().manual_seed(int(seed))
        penalty, logged = z[:0].sum(), Terms()
        for coding, numbers, weight in zip(
            self.codings, columns, self.args._lambdas(), strict=True
        ):
            gap, terms = self._gap(z, coding, numbers, cells, generator)
            penalty = penalty + self._share * weight * gap
            logged = {k: logged.get(k, 0) + self._share * v.to(z.dtype) for k, v in terms.items()}
        logged["rate_gap"] = logged["rate"] - logged["group_rate"]
        return penalty, logged | {"known_rows": z.new_tensor((~np.isnan(columns)).any(0).sum())}

    def _balanced(
        self, z: Tensor, coding: Coding, numbers: np.ndarray, cells: np.ndarray, generator: Any
    ) -> tuple[Tensor, Terms]:
        codes, terms = np.nan_to_num(numbers, nan=-1).astype(int), Terms()
        groups = codes if coding.ordered is None else coding.attribute.memberships(numbers)
        given = torch.from_numpy(groups), torch.from_numpy(cells)
        eps_sq = precision(z.shape[1], self.args.farm_eps_sq)
        return balanced_gap(z, *given, eps_sq, generator=generator, terms=terms), terms

    def _published(
        self, z: Tensor, coding: Coding, numbers: np.ndarray, cells: np.ndarray, generator: Any
    ) -> tuple[Tensor, Terms]:
        """The penalty in the paper's equation 4, averaged over the strata if there are several."""
        z, eps_sq = functional.layer_norm(z, z.shape[1:]), self.args.farm_eps_sq
        gap, totals = z[:0].sum(), dict.fromkeys(("rate", "group_rate"), z.new_zeros(()))
        for column in cells.T:
            usable = ~np.isnan(numbers) & (column >= 0)
            for value in np.unique(column[usable]):
                rows, terms = np.flatnonzero(usable & (column == value)), Terms()
                share = len(rows) / usable.sum() / cells.shape[1]
                if coding.ordered is None:
                    groups = torch.from_numpy(numbers[rows].astype(int))
                    gap = constrained_objective(
                        gap, z[rows], groups, share, eps_sq, check_finite=False, terms=terms
                    )
                else:
                    gap = gap + share * _kernel_gap(z[rows], numbers[rows], eps_sq, terms)
                totals = {name: totals[name] + share * terms[name] for name in totals}
        return gap, totals


def _kernel_gap(z: Tensor, percentiles: np.ndarray, eps_sq: float, terms: Terms) -> Tensor:
    """KRaM's rate, against what it would be if every pair of rows were equally alike."""
    alike, n = kernel(percentiles.astype(float), percentiles), len(z)
    mean = (alike.sum() - n) / max(1, n * (n - 1))
    kernels = (torch.from_numpy(k) for k in (mean + (1 - mean) * np.eye(n), alike))
    rate, group_rate = (kernel_coding_rate(z, k, eps_sq, check_finite=False) for k in kernels)
    terms |= {"rate": rate.detach(), "group_rate": group_rate.detach()}
    return rate - group_rate
