"""Resampling and shuffling by clusters, such as authors, and the intervals that come of it."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from ..estimates import Estimate, Paired

RESAMPLES = 500
_FEWEST_IN_TAIL = 3
# More clusters are put into this many lots at random, which costs an interval none of its width.
_MOST_CLUSTERS = 2_000
Statistic = Callable[[np.ndarray], np.ndarray]


class Resampler:
    """A Bayesian bootstrap: each cluster gets a random weight, so no resample can lack a group.

    Every figure of one resampler uses the same weights, so their differences are paired.
    """

    def __init__(
        self,
        clusters: np.ndarray,
        seed: int,
        row_weights: np.ndarray | None = None,
        resamples: int = RESAMPLES,
    ) -> None:
        self._seed, rng = seed, np.random.default_rng(seed)
        index = pd.factorize(clusters)[0]
        self._lots = rng.permutation(index.max() + 1)[index] % _MOST_CLUSTERS
        drawn = rng.standard_exponential((resamples, self._lots.max() + 1))
        # The first resample is the rows as they are.
        self._lot_weights = np.vstack([np.ones(drawn.shape[1]), drawn]).T.copy()
        given = np.ones(len(index)) if row_weights is None else row_weights
        self._row_weights = given / given.mean()

    def means(
        self,
        values: np.ndarray,
        cells: np.ndarray | None = None,
        count: int = 1,
        rows: np.ndarray | None = None,
        are_shares: bool = False,
    ) -> np.ndarray:
        """Means of `values`, (m, c), in each of `count` cells: (1 + resamples, count, c).

        The real rows come first, and an empty cell is NaN. `rows` are those that the values belong
        to, by default all. Booleans and values that `are_shares` lie from 0 to 1.
        """
        chosen = slice(None) if rows is None else rows
        lots, weights = self._lots[chosen], self._row_weights[chosen]
        places = np.zeros(len(lots), dtype=int) if cells is None else cells, lots

        def by_lot(column: np.ndarray) -> csr_array:
            return csr_array((column, places), (count, len(self._lot_weights)))

        def resampled(sums: csr_array) -> np.ndarray:
            return (sums @ self._lot_weights).T

        sizes = by_lot(weights)
        totals = resampled(sizes)[..., None]
        sums = np.stack([resampled(by_lot(weights * column)) for column in values.T], 2)
        # How many clusters of equal size a cell is worth.
        clusters = totals[0] ** 2 / (sizes * sizes).sum(1).clip(1e-200)[:, None]
        if values.dtype == bool or are_shares:
            # Half a cluster of hits and half of misses, so that a rate of 0 or 1 has its doubt too.
            # Each column draws its own, so that two models which agree on a few rows have theirs.
            by_column = (sums.shape[2], 2, *sums.shape[:2])
            drawn = np.random.default_rng(self._seed).gamma(0.5, size=by_column)
            halves = np.moveaxis(drawn, 0, -1)
            halves[:, 0] = 0
            hits, misses = halves * (totals[0] / np.maximum(clusters, 1))
            sums, totals = sums + hits, totals + hits + misses
        means = sums / np.where(totals > 0, totals, np.nan)
        # Few clusters understate their own spread, and leave it uncertain.
        few = np.maximum(clusters, 3)
        widen = np.sqrt((few + 1) / (few - 1)) * special.stdtrit(2 * few - 2, 0.975) / 1.96
        means[1:] = means[0] + (means[1:] - means[1:].mean(0)) * widen
        return means


def shuffles(
    codes: np.ndarray,
    clusters: np.ndarray,
    strata: np.ndarray | None,
    rng: np.random.Generator,
    count: int = RESAMPLES,
) -> np.ndarray:
    """Permute `codes` `count` times: each cluster gets those of another from its stratum."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(clusters[order], kind="stable")]
    _, starts, index, sizes = np.unique(clusters[order], True, True, True)
    strata = np.zeros(len(starts)) if strata is None else strata[order[starts]]
    in_order, out = np.argsort(strata, kind="stable"), np.empty((count, len(codes)), np.int16)
    donors, places, codes = np.empty(len(starts), dtype=int), np.arange(len(codes)), codes[order]
    for shuffle in out:
        donors[in_order] = np.argsort(strata + rng.random(len(starts)))
        mine = donors[index]
        shuffle[order] = codes[starts[mine] + (places + rng.integers(len(codes))) % sizes[mine]]
    return out


def permutation_threshold(by_shuffling: np.ndarray, alpha: float) -> float:
    """The value that a share `alpha` of shuffles exceed. The far tail is taken as normal."""
    resolved = max(alpha, _FEWEST_IN_TAIL / len(by_shuffling))
    further = (special.ndtri(resolved) - special.ndtri(alpha)) * by_shuffling.std()
    return float(np.quantile(by_shuffling, 1 - resolved, method="higher") + further)


def estimate(series: np.ndarray) -> Estimate:
    """The figure and interval of a smooth statistic, computed along the first axis of `means`."""
    low, high = np.percentile(series[1:], [2.5, 97.5])
    return Estimate(float(series[0]), (float(min(low, series[0])), float(max(high, series[0]))))


def paired(series: np.ndarray, most: float = np.inf) -> Paired:
    """The estimates after and before, from (1 + resamples, 1 or 2) figures of at most `most`."""
    after, *before = (estimate(side) for side in np.minimum(series, most).T)
    if not before:
        return Paired(after)
    return Paired(after, before[0], estimate(series[:, 0] - series[:, 1]))


def best_estimate(series: np.ndarray, chance: float) -> Estimate:
    """The interval of the highest of several figures, (1 + resamples, c), which noise also raises.

    It is the highest lower and upper end, the lower ones widened so that they hold all at once.
    """
    errors = series[1:] - series[0]
    spread = errors.std(0) + 1e-12
    low = (series[0] - np.percentile((errors / spread).max(1), 97) * spread).max()
    best, high = series[0].max(), (series[0] + 1.96 * spread).max()
    return Estimate(
        float(best), (float(min(best, max(low, chance))), float(np.clip(high, chance, 1)))
    )


def change_estimate(
    statistic: Statistic, sides: Sequence[np.ndarray], maybe_none: Sequence[bool]
) -> Estimate:
    """The change in a gap or a maximum, after less before.

    Their bias is largest where there is nothing to find, which resampling what was seen cannot
    show. So the interval also holds for the case that each side which `maybe_none` is so.
    """
    seen = [statistic(side) for side in sides]
    value, errors = float(seen[0][0] - seen[1][0]), [each[1:] - each[0] for each in seen]
    if_none = [
        statistic(side[1:] - side[0]) if none else error
        for side, none, error in zip(sides, maybe_none, errors, strict=True)
    ]
    difference = errors[0] - errors[1]
    ends = np.percentile([difference, -difference, if_none[1] - if_none[0]], [2.5, 97.5], axis=1)
    return Estimate(value, (value + float(min(0, ends.min())), value + float(max(0, ends.max()))))
