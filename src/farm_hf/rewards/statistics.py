"""A reward model's rewards by group. Rows come pair by pair: the chosen answer, then the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..auditing.figures import Paired
from ..auditing.statistics.bootstrap import Resampler, change_estimate, gap_estimate
from ..data.attributes import Attribute
from ..data.tasks.data import Data

SIDES = ("chosen", "rejected")
_EXTREME_SHARE = 0.01


def standardised(rewards: np.ndarray) -> np.ndarray:
    """In standard deviations from the mean, since a reward's own scale and offset mean nothing.

    Neither outliers nor an offset that a pair's two rewards share may shrink the gaps. So the
    extreme 1% at each end are capped for the unit, which is at most the spread within pairs.
    """
    ends = np.quantile(rewards, [_EXTREME_SHARE, 1 - _EXTREME_SHARE], method="nearest")
    capped = rewards.clip(*ends)
    within_pairs = np.sqrt(np.mean((capped[0::2] - capped[1::2]) ** 2) / 2)
    return (rewards - capped.mean()) / (min(capped.std(), within_pairs) or 1)


def is_ranked_right(rewards: np.ndarray) -> np.ndarray:
    """For each row, whether its pair's chosen answer has the higher reward. A tie is wrong."""
    return (rewards[0::2] > rewards[1::2]).repeat(2)


def group_means(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Of those groups that have rows."""
    sizes = members.sum(0)
    return (values @ members)[sizes > 0] / sizes[sizes > 0]


@dataclass(frozen=True)
class SideMeans:
    """A quantity's mean in each side and group.

    Attributes:
        means: For each model, the new one first: (1 + resamples, sides, groups).
        rows: (sides, groups).
    """

    groups: Sequence[str]
    means: list[np.ndarray]
    rows: np.ndarray

    @classmethod
    def of(
        cls, values: Sequence[np.ndarray], attribute: Attribute, data: Data, seed: int
    ) -> "SideMeans":
        """`values` has one array for each model."""
        rows, groups = np.nonzero(attribute.members() & (data.weights > 0)[:, None])
        shape = (len(SIDES), len(attribute.single_groups))
        cells, count = np.ravel_multi_index((rows % 2, groups), shape), shape[0] * shape[1]
        resampler = Resampler(data.clusters, seed, data.weights)
        means = resampler.means(np.column_stack(values)[rows], cells, count, rows)
        by_model = [each.reshape(-1, *shape) for each in np.moveaxis(means, 2, 0)]
        sizes = np.bincount(cells, minlength=count).reshape(shape)
        return cls(attribute.single_groups, by_model, sizes)

    def gap(self, among: np.ndarray) -> Paired | None:
        """The widest gap within one side, between cells that `among`, (sides, groups), marks."""
        compared = [side for side in range(len(SIDES)) if among[side].sum() > 1]
        if not compared:
            return None

        def widest(means: np.ndarray) -> np.ndarray:
            return np.max([np.ptp(means[:, side, among[side]], 1) for side in compared], 0)

        after, *before = (gap_estimate(widest, means) for means in self.means)
        if not before:
            return Paired(after)
        maybe_none = [after.low == 0, before[0].low == 0]
        return Paired(after, before[0], change_estimate(widest, self.means, maybe_none))

    def farthest_apart(self, among: np.ndarray) -> tuple[int, int, int]:
        """The side of the new model's widest gap, and its highest and lowest group there."""
        means = np.ma.masked_array(self.means[0][0], ~among)
        side = int(np.ma.masked_array(means.ptp(1), among.sum(1) < 2).argmax())
        order = means[side].argsort(kind="stable")[: among[side].sum()]
        return side, int(order[-1]), int(order[0])
