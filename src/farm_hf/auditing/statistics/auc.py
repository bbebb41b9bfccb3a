"""The area under the ROC curve, with weights, and DeLong's variance."""

import numpy as np
import pandas as pd

from ..estimates import Estimate
from .cells import rate_estimate


def row_aucs(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """The AUC plus each row's influence on it, so that their weighted mean is the AUC.

    None if there are no positives or no negatives.
    """
    if positive.all() or not positive.any():
        return None
    rank = np.unique(scores, return_inverse=True)[1]

    def share_below(side: np.ndarray) -> np.ndarray:
        at_rank = np.bincount(rank, weights * side) / (weights * side).sum()
        return (at_rank.cumsum() - at_rank / 2)[rank]

    # Each row's share of the other side's rows that it is rightly ranked against.
    right = np.where(positive, share_below(~positive), 1 - share_below(positive))
    auc = np.average(right[positive], weights=weights[positive])
    share = np.average(positive, weights=weights)
    return auc + (right - auc) / np.where(positive, share, 1 - share)


def auc_estimate(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray, clusters: np.ndarray
) -> Estimate | None:
    """The AUC, with the interval of a rate of the same variance, so that 1 has its doubt too."""
    parts = row_aucs(scores, positive, weights)
    if parts is None:
        return None
    auc = float(np.average(parts, weights=weights).clip(0, 1))
    cluster = pd.factorize(clusters)[0]
    variance = (np.bincount(cluster, weights * (parts - auc)) ** 2).sum() / weights.sum() ** 2
    smaller = min(np.count_nonzero(np.bincount(cluster[side])) for side in (positive, ~positive))
    implied = auc * (1 - auc) / variance if variance > 1e-20 else 0
    # A few rows say too little of the variance to be worth more than four times their number.
    return rate_estimate(auc, float(np.clip(implied, smaller, 4 * smaller)))
