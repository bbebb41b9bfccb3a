"""How far the groups' shares of the codes differ within labels: the χ² distance."""

from dataclasses import dataclass

import torch
from torch import Tensor

# A cell with this many rows for each code counts half. In a smaller one most of χ² is noise.
_HALF_TRUSTED = 4


@dataclass(frozen=True)
class Balance:
    """One attribute's cells, each a label and a group. A row counts in `cells` by its `parts`.

    `labels` has each cell's label, `share` its part in that label, and `weight` its part in all.
    """

    rows: Tensor
    cells: Tensor
    parts: Tensor
    labels: Tensor
    share: Tensor
    weight: Tensor

    @classmethod
    def of(cls, memberships: Tensor, labels: Tensor, weights: Tensor, codes: int) -> "Balance":
        """Weigh the cells: every group the same within a label, and a label by its rows."""
        device, count = memberships.device, memberships.shape[1]
        memberships, weights = memberships.cpu(), weights.cpu()
        rows, groups = memberships.nonzero(as_tuple=True)
        keys, cells = (labels[rows] * count + groups).unique(return_inverse=True)
        parts, of_cell = memberships[rows, groups] * weights[rows], keys // count
        totals, sizes = cells.bincount(parts), cells.bincount(memberships[rows, groups])
        share = 1 / of_cell.bincount()[of_cell]
        label_share = (of_cell.bincount(totals) / totals.sum())[of_cell]
        weight = label_share * share * sizes / (sizes + _HALF_TRUSTED * codes)
        fields = rows, cells, parts / totals[cells], of_cell, share, weight
        return cls(*(each.to(device) for each in fields))

    def distance(self, assigned: Tensor, label_count: int) -> Tensor:
        """The χ² distance, from each row's probability of each code, (n, codes)."""
        codes = assigned.shape[1]
        by_cell = torch.zeros(len(self.labels), codes, device=assigned.device).index_add(
            0, self.cells, assigned.index_select(0, self.rows) * self.parts[:, None]
        )
        by_label = by_cell.new_zeros(label_count, codes).index_add(
            0, self.labels, by_cell * self.share[:, None]
        )
        expected = by_label.index_select(0, self.labels)
        return ((by_cell - expected).square() / (expected + 1e-3 / codes)).sum(1) @ self.weight
