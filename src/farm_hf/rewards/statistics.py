"""Rewards on one scale. Rows come pair by pair: the chosen answer, then the other."""

import numpy as np

SIDES = ("chosen", "rejected")
_EXTREME_SHARE = 0.01


def standardised(rewards: np.ndarray) -> np.ndarray:
    """Rewards in standard deviations from the mean, since their own scale means nothing.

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
    """The mean of each group that has rows."""
    sizes = members.sum(0)
    return (values @ members)[sizes > 0] / sizes[sizes > 0]
