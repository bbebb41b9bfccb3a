"""The penalty λ × (R − Rc), from a layer's vectors, the rows' groups and optional labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.attributes import UNKNOWN, Attribute, kernel
from ..rate.balanced import balanced_gap, precision
from ..rate.coding import checked_finite, kernel_coding_rate
from ..rate.objectives import partition_weight, rate_gap
from ..running.sites import Site

LoggedTerms = dict[str, Tensor]


@dataclass(frozen=True)
class Penalty:
    """λ times the rate gap of the vectors at `site`, for each attribute.

    In a torch loop:

        with penalty.site.reading(model, inputs) as seen:
            logits = model(**inputs)
        term, logged = penalty(seen[0], groups, labels, rng=rng)
        (cross_entropy(logits, torch.from_numpy(labels)) + term).backward()

    The term does not add up over small batches; see `gradient_cache` for those.

    Attributes:
        site: Where in the model the vectors are read: a layer's input, or the model's scores.
        attributes: The protected attributes. Only their coding is used, not their rows.
        lambdas: One weight for each attribute.
        method: "balanced", or "paper" for the published loss.
        partition: "n" sums the attributes' gaps, "one" averages them.
        eps_sq: The coding precision ε².
        most_rows: Of a larger batch, this many rows are drawn at random.
        is_narrowed: Whether the site is a narrowed encoder's output, which is mostly zeros.
    """

    site: Site
    attributes: Sequence[Attribute]
    lambdas: Sequence[float]
    method: str = "balanced"
    partition: str = "n"
    eps_sq: float = 0.5
    most_rows: int | None = None
    is_narrowed: bool = False

    def __call__(
        self,
        z: Tensor,
        groups: np.ndarray,
        labels: np.ndarray | None = None,
        *,
        rng: np.random.Generator,
        check_finite: bool = True,
    ) -> tuple[Tensor, LoggedTerms]:
        """The loss term, and the figures to log.

        Args:
            z: The site's vectors, (n, width).
            groups: (n, attributes), as `Attribute.numbers` gives them; NaN where unknown.
            labels: Integers, (n,) or (n, columns); negative where unknown. The groups are
                compared within each label or, without labels, over all rows.
            rng: Draws the rows and the shuffles.
            check_finite: Whether a NaN or an infinity in `z` is an error.
        """
        if check_finite:
            checked_finite(z)
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        strata = _strata(labels, len(z))
        known = ~np.isnan(groups).all(1)
        if self.most_rows and len(z) > self.most_rows:
            known_first = np.lexsort([rng.random(len(z)), ~known])
            drawn = known_first[: self.most_rows]
            z, groups, strata = z[drawn], groups[drawn], strata[drawn]
        z = self._compared(z, strata)

        share = partition_weight(self.partition, len(self.attributes))
        damping = _damping(z) if self.site.output else 1.0
        total = _zero_in_graph(z)
        logged: LoggedTerms = {}
        for attribute, numbers, weight in zip(self.attributes, groups.T, self.lambdas, strict=True):
            if self.method == "balanced":
                gap, terms = _balanced_gap(z, attribute, numbers, strata, self.eps_sq, generator)
            else:
                gap, terms = _published_gap(z, attribute, numbers, strata, self.eps_sq)
            total = total + share * weight * gap  # λ × (R − Rc)
            for name, value in terms.items():
                logged[name] = logged.get(name, 0) + share * value.to(z.dtype)
        logged["rate_gap"] = logged["rate"] - logged["group_rate"]
        logged["known_rows"] = z.new_tensor(known.sum())
        return damping * total, logged

    def _compared(self, z: Tensor, strata: np.ndarray) -> Tensor:
        """The values whose rate gap is taken."""
        if self.site.output:
            return _centred_by_label(z, strata[:, 0])
        return _centred_values_in_use(z) if self.is_narrowed else _standardised_rows(z)

    def comparable(self, groups: np.ndarray, labels: np.ndarray | None = None) -> list[bool]:
        """For each attribute, whether it has a λ and these rows give it groups to compare."""
        # Two rows of two groups are the same partition after any shuffle.
        fewest = 3 if self.method == "balanced" else 2
        strata = _strata(labels, len(groups))
        return [
            weight > 0 and any(_has_mixed_stratum(numbers, column, fewest) for column in strata.T)
            for numbers, weight in zip(groups.T, self.lambdas, strict=True)
        ]


def _standardised_rows(z: Tensor) -> Tensor:
    """Without this the penalty on a wide layer costs points of accuracy in some runs."""
    return functional.layer_norm(z, z.shape[1:])


def _centred_values_in_use(z: Tensor) -> Tensor:
    """Standardising each row would hide two of these few values from the gap."""
    in_use = z.detach().any(0)
    z = z[:, in_use] if in_use.any() else z[:, :1]
    return z - z.mean(0)


def _centred_by_label(scores: Tensor, labels: np.ndarray) -> Tensor:
    """The distance between the labels' scores would otherwise dwarf that between the groups'."""
    is_same = torch.from_numpy(labels[:, None] == labels).to(scores)
    return scores - is_same @ scores / is_same.sum(1, keepdim=True)


def _damping(scores: Tensor) -> Tensor:
    """From 0 for scores that hardly vary, to 1 for those that vary by several logits.

    The rate gap ignores the scores' scale, so its gradient is largest while they are small. It
    would then drown the task's gradient, and a new model would learn nothing.
    """
    variance = scores.detach().square().mean()
    return variance / (1 + variance)


def _codes_or_memberships(attribute: Attribute, numbers: np.ndarray) -> Tensor:
    """Hard codes, (n,), if each row is in one group; otherwise soft memberships, (n, groups)."""
    if not attribute.is_soft:
        return torch.from_numpy(np.nan_to_num(numbers, nan=UNKNOWN).astype(int))
    return torch.from_numpy(attribute.memberships(numbers))


def _strata(labels: np.ndarray | None, count: int) -> np.ndarray:
    """(count, columns). Without labels, all rows are one stratum."""
    if labels is None:
        return np.zeros((count, 1), dtype=int)
    return labels[:, None] if labels.ndim == 1 else labels


def _has_mixed_stratum(numbers: np.ndarray, strata: np.ndarray, fewest: int) -> bool:
    """Whether some stratum has `fewest` known rows or more, not all of one group."""
    usable = ~np.isnan(numbers) & (strata >= 0)
    numbers, strata = numbers[usable], strata[usable]
    large_strata = np.flatnonzero(np.bincount(strata) >= fewest)
    return any(np.ptp(numbers[strata == stratum]) > 0 for stratum in large_strata)


def _zero_in_graph(z: Tensor) -> Tensor:
    """A 0 that has a gradient for `z`, as a sum must have even if no term is added to it."""
    return z[:0].sum()


def _balanced_gap(
    z: Tensor,
    attribute: Attribute,
    numbers: np.ndarray,
    strata: np.ndarray,
    eps_sq: float,
    generator: torch.Generator,
) -> tuple[Tensor, LoggedTerms]:
    terms: LoggedTerms = {}
    gap = balanced_gap(
        z,
        _codes_or_memberships(attribute, numbers),
        torch.from_numpy(strata),
        precision(z.shape[1], eps_sq),
        generator=generator,
        terms=terms,
    )
    return gap, terms


def _published_gap(
    z: Tensor, attribute: Attribute, numbers: np.ndarray, strata: np.ndarray, eps_sq: float
) -> tuple[Tensor, LoggedTerms]:
    """The penalty in the paper's equation 4, averaged over the strata if there are several."""
    total = _zero_in_graph(z)
    logged = {"rate": z.new_zeros(()), "group_rate": z.new_zeros(())}
    for column in strata.T:
        usable = ~np.isnan(numbers) & (column >= 0)
        for stratum in np.unique(column[usable]):
            rows = np.flatnonzero(usable & (column == stratum))
            share = len(rows) / usable.sum() / strata.shape[1]
            gap, terms = _gap_in_stratum(z[rows], attribute, numbers[rows], eps_sq)
            total = total + share * gap
            logged = {name: logged[name] + share * terms[name] for name in logged}
    return total, logged


def _gap_in_stratum(
    z: Tensor, attribute: Attribute, numbers: np.ndarray, eps_sq: float
) -> tuple[Tensor, LoggedTerms]:
    if attribute.values is not None:
        return _kernel_gap(z, numbers, eps_sq)
    terms: LoggedTerms = {}
    groups = _codes_or_memberships(attribute, numbers)
    return rate_gap(z, groups, eps_sq, check_finite=False, terms=terms), terms


def _kernel_gap(z: Tensor, percentiles: np.ndarray, eps_sq: float) -> tuple[Tensor, LoggedTerms]:
    """KRaM's rate, against what it would be if every pair of rows were equally alike."""
    n = len(z)
    alike = kernel(percentiles.astype(float), percentiles)
    mean_of_pairs = (alike.sum() - n) / max(1, n * (n - 1))
    equally_alike = mean_of_pairs + (1 - mean_of_pairs) * np.eye(n)
    rate = kernel_coding_rate(z, torch.from_numpy(equally_alike), eps_sq, check_finite=False)
    group_rate = kernel_coding_rate(z, torch.from_numpy(alike), eps_sq, check_finite=False)
    return rate - group_rate, {"rate": rate.detach(), "group_rate": group_rate.detach()}
