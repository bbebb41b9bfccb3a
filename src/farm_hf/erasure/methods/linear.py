"""The weakest eraser: a projection that gives the groups one mean within each label."""

import numpy as np
from torch import Tensor

from ...errors import InputError, quoted
from ..disclosure import FAR_FOR_MEANS, outliers
from ..fitting import Fitted, Method, projection_without
from ..job import Job
from ..spectra import leaves_nothing
from .cells import CellSums

_CHECKED_ROWS = 1_000


class Linear(Method):
    takes = ("sensitive_features", "keep", "sample_weight")

    def fit(self, job: Job) -> Fitted:
        sums = _summed(job, CellSums())
        directions = sums.directions(job.vectors.shape[1])
        require_variance_left(job, directions)
        return projection_without(directions, state=sums, exposes_rows=sums.exposes_rows)

    def extend(self, job: Job, state: CellSums | None) -> Fitted:
        sums = _summed(job, state or CellSums())
        directions = sums.directions(job.vectors.shape[1])
        # A few first rows may differ by their groups alone, so only the width can decide here.
        if len(directions) >= job.vectors.shape[1]:
            raise _nothing_left(job, directions)
        return projection_without(directions, state=sums, exposes_rows=sums.exposes_rows)


def _summed(job: Job, sums: CellSums) -> CellSums:
    numbers = [(attribute, attribute.numbers()) for attribute in job.columns]
    for rows, x in job.vectors.blocks(np.float64):
        groups = [(attribute, attribute.memberships(own[rows])) for attribute, own in numbers]
        weights = job.weights[rows].copy()
        if (used := np.flatnonzero(weights)).size:
            weights[used[outliers(x[used], FAR_FOR_MEANS)]] = 0
        sums = sums.plus(x, groups, job.within.take(rows), weights, job.task is not None)
    return sums


def require_variance_left(job: Job, directions: Tensor) -> None:
    """Refuse to remove `directions` if all of the job's rows would then be equal."""
    used = job.rng().permutation(np.flatnonzero(job.weights))
    rows = job.vectors.take(np.sort(used[:_CHECKED_ROWS]), np.float64)
    if leaves_nothing(directions.numpy(), rows):
        raise _nothing_left(job, directions)


def _nothing_left(job: Job, directions: Tensor) -> InputError:
    return InputError(
        f"Erasing {quoted(each.name for each in job.columns)} would make all vectors equal: the "
        f"groups' means differ in {len(directions):,} direction(s), and the rows, of "
        f"{job.vectors.shape[1]:,} feature(s), vary in no other. Merge groups, erase fewer "
        "attributes, or use wider vectors."
    )
