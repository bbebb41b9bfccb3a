"""Stratified bootstrap of column sums. No resample can lack a group."""

import numpy as np

from ..results import Estimate

RESAMPLES = 500


def resampled_sums(values: np.ndarray, stratum: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Sums of `values`, (n, c), in each of k strata: (1 + RESAMPLES, k, c), the real rows first.

    Columns are resampled together, so differences between them are paired.
    """
    rng = np.random.default_rng(seed)
    sums = np.zeros((1 + RESAMPLES, k, values.shape[1]))
    for j in np.unique(stratum):
        # Drawing counts of the distinct rows costs the same for a million rows as for a hundred.
        rows = np.ascontiguousarray(values[stratum == j])
        whole = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
        _, first, counts = np.unique(whole, return_index=True, return_counts=True)
        patterns = rows[first].astype(float)
        sums[0, j] = counts @ patterns
        for block in np.array_split(np.arange(1, RESAMPLES + 1), 10):
            sums[block, j] = rng.multinomial(len(rows), counts / len(rows), len(block)) @ patterns
    return sums


def estimate(series: np.ndarray) -> Estimate:
    """The figure and interval of a statistic computed along the first axis of `resampled_sums`."""
    low, high = np.nanpercentile(series[1:], [2.5, 97.5])
    return Estimate(float(series[0]), (float(low), float(high)))
