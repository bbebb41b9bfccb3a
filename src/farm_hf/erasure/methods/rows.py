"""The rows that "weave" and "codebook" fit on, standardised, with their groups and labels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data.splits import at_most, strata
from ...errors import warn
from ..disclosure import (
    FAR_FOR_AXES,
    FAR_FOR_MEANS,
    FEWEST_IN_GROUP,
    capped,
    copy_codes,
    distinct_rows,
    outliers,
)
from ..job import Job
from .cells import CellSums

_MOST_ROWS, _MOST_VALUES = 100_000, 2**25
# How many times their spread the rows may lie from 0.
_FARTHEST = 1e5


@dataclass(frozen=True)
class FittingRows:
    """Standardised rows, `x` = (raw − mean) / scale, with their groups and labels.

    `groups` has each attribute's memberships, zeros where the group or the label is unknown.
    `between` are the directions that the linear method would remove.
    `weights` are the `given_weights`, capped so that no row and its `copies` stand out.
    """

    x: Tensor
    mean: Tensor
    scale: float
    groups: list[Tensor]
    labels: Tensor
    labelled: np.ndarray
    targets: Tensor | None
    weights: Tensor
    given_weights: Tensor
    copies: np.ndarray
    between: Tensor
    exposes_rows: bool

    @classmethod
    def of(cls, job: Job, most: int = _MOST_ROWS) -> "FittingRows":
        """Standardise up to `most` of the job's rows."""
        rows, x = _sample(job, most)
        copies = copy_codes(x)
        distinct = distinct_rows(copies)
        x -= (mean := x[distinct].mean(0, dtype=np.float64)).astype(x.dtype)
        # Two steps, since the squares of very large or small values leave float32's range.
        x /= (largest := float(np.abs(x).max()) or 1.0)
        x /= (spread := float(np.sqrt(np.mean(x**2))) or 1.0)
        if np.abs(mean).max() > _FARTHEST * largest * spread:
            warn(
                f"Column {int(np.abs(mean).argmax())} lies far from 0 beside the vectors' spread, "
                "which an eraser's float32 weights cannot resolve. Subtract the columns' means."
            )
        within, weights = job.within.take(rows), job.weights[rows]
        tables = [a.memberships(a.numbers()[rows]) * within.known[:, None] for a in job.attributes]
        groups = list(zip(job.attributes, tables, strict=True))
        sums = CellSums().plus(x, groups, within, weights, bool(job.task))
        large = [each[:, (each[distinct] > 0).sum(0) >= FEWEST_IN_GROUP] for each in tables]
        large = [each for each in large if each.shape[1] > 1]
        capped_weights = capped(weights, copies)
        labelled, targets = within.known, None
        if job.task:
            labelled, targets = _common_labels(job.task.take(rows).targets(), labelled, distinct)

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(job.device, torch.float32)

        return cls(
            x=tensor(x),
            mean=tensor(mean),
            scale=largest * spread,
            groups=[tensor(table[:, table.sum(0) > 0]) for table in large or tables],
            labels=torch.from_numpy(within.codes.clip(0)),
            labelled=labelled,
            targets=None if targets is None else tensor(targets),
            weights=tensor(capped_weights / capped_weights.mean()),
            given_weights=tensor(weights / weights.mean()),
            copies=copies,
            between=sums.directions(x.shape[1]),
            exposes_rows=sums.exposes_rows or not large,
        )

    def unexpected(self) -> Tensor:
        """Each row's memberships of all groups, less those that its label leads one to expect."""
        return torch.cat([g - expected(g, self.labels, self.weights) for g in self.groups], 1)

    def cell_size(self) -> float:
        """The mean number of rows in the cells of a label and a group that have any."""
        known = [
            (self.labels * g.shape[1] + g.argmax(1).cpu())[g.any(1).cpu()] for g in self.groups
        ]
        return min(len(cells) / max(1, len(cells.unique())) for cells in known)

    def sampling_weights(self) -> Tensor:
        """How often to draw each row: more often if its group is rare among its label's rows."""
        weights = self.weights
        for table in self.groups:
            shares = expected(table, self.labels, self.weights).clamp(min=0.01)
            weights = weights * (table / shares.sqrt()).sum(1).clamp(min=1)
        return weights.cpu()


def _sample(job: Job, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled row numbers and their vectors, without outliers. Large cells are thinned first."""
    cells = strata([*job.attributes, job.within])
    limit = min(most, max(_MOST_VALUES // job.vectors.shape[1], 16_000))
    rows = job.rng().permutation(at_most(np.flatnonzero(job.weights), cells, limit, job.rng()))
    order = np.argsort(rows)
    x = job.vectors.take(rows[order], job.vectors.dtype)[np.argsort(order)]
    is_outlier = outliers(x, FAR_FOR_AXES)
    if job.task:
        is_outlier |= outliers(job.task.take(rows).targets(), FAR_FOR_MEANS)
    return rows[~is_outlier], x[~is_outlier]


def _common_labels(
    targets: np.ndarray, labelled: np.ndarray, distinct: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Which rows have a label that is not very rare, and their centred targets; 0 for the others.

    The direction that predicts a very rare label would be that of its few rows.
    """
    stands_out = labelled[:, None] & (targets != np.median(targets[labelled], 0))
    is_rare = stands_out[distinct].sum(0) < FEWEST_IN_GROUP
    labelled = labelled & ~stands_out[:, is_rare].any(1)
    if is_rare.all() or not labelled.any():
        return labelled, None
    return labelled, (targets - targets[labelled].mean(0)) * labelled[:, None]


def expected(table: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Each group's share among the rows of a row's label, (n, k); zeros for an unknown row."""
    count, labels = int(labels.max()) + 1, labels.to(table.device)
    weighted = table if weights is None else table * weights[:, None]
    sums = table.new_zeros(count, table.shape[1]).index_add_(0, labels, weighted)
    return (sums / sums.sum(1, keepdim=True).clamp(min=1e-9))[labels] * table.sum(1, keepdim=True)
