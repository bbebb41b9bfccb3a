"""What the probes read when they may add up their scores for several rows of one group."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ...data.splits import at_most
from ..statistics.bootstrap import permutation_threshold, shuffles
from .results import Pooled
from .rows import Posteriors, ProbeRows

POOL_SIZE = 10
_FEWEST_POOLS, _MOST_ROWS, _REPEATS, _SHUFFLES = 5, 3_000, 5, 60
# Takes the rows' groups, and gives one or more assignments of each row to a pool, or to -1.
Pooler = Callable[[np.ndarray], list[np.ndarray]]


def read_pooled(
    probing: ProbeRows, run: Posteriors, labels: np.ndarray | None
) -> dict[str, Pooled]:
    """Score pools of "ten_rows" of one group and, if clusters are common, of each "cluster".

    With `labels`, what a row's label says of its group is taken out of its scores first.
    """
    rng, count = np.random.default_rng(probing.seed), len(probing.attribute.groups)
    groups = probing.attribute.codes[probing.test]
    chosen = at_most(np.arange(len(groups)), groups, _MOST_ROWS, rng)
    groups, clusters = groups[chosen], pd.factorize(probing.clusters[probing.test][chosen])[0]
    strata = np.zeros_like(groups) if labels is None else labels[probing.test][chosen] + 1
    scores = np.stack([logp[chosen] for logp in run.values()], 1)
    poolers: dict[str, Pooler] = {
        "ten_rows": lambda codes: [_by_tens(codes, rng) for _ in range(_REPEATS)],
        "cluster": lambda codes: [_by_cluster(codes, clusters)],
    }
    found, shuffled = {}, None
    for name, pool in poolers.items():
        pools = pool(groups)[0]
        firsts = np.unique(pools[pools >= 0], return_index=True)[1]
        if np.bincount(groups[pools >= 0][firsts], minlength=count).min() < _FEWEST_POOLS:
            continue
        if shuffled is None:
            shuffled = shuffles(groups, clusters, strata, rng, _SHUFFLES).astype(int)
        real, *by_shuffling = (_best(scores, each, strata, pool) for each in (groups, *shuffled))
        threshold = permutation_threshold(np.array(by_shuffling), 0.05)
        found[name] = Pooled(real, threshold, len(firsts), float((pools >= 0).sum() / len(firsts)))
    return found


def _by_tens(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = np.lexsort((rng.random(len(groups)), groups))
    sizes = np.bincount(groups)
    place = np.empty(len(groups), dtype=int)
    place[order] = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups[order]]
    is_in_full_pool = place < sizes[groups] // POOL_SIZE * POOL_SIZE
    return np.where(is_in_full_pool, place // POOL_SIZE * len(sizes) + groups, -1)


def _by_cluster(groups: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    _, pools, sizes = np.unique(clusters * (groups.max() + 1) + groups, False, True, True)
    return np.where(sizes[pools] > 1, pools, -1)


def _best(scores: np.ndarray, groups: np.ndarray, strata: np.ndarray, pool: Pooler) -> float:
    """The best probe's balanced accuracy over the pools. `scores` are (rows, probes, groups)."""
    count = scores.shape[2]
    centred = _centred(scores.reshape(len(scores), -1), strata * count + groups, strata)
    accuracies = []
    for pools in pool(groups):
        rows = np.flatnonzero(pools >= 0)
        _, firsts, index = np.unique(pools[rows], True, True)
        sums = _sums(index, centred[rows]).reshape(len(firsts), *scores.shape[1:])
        truth = groups[rows[firsts]]
        sizes = np.bincount(truth, minlength=count)
        hits = sums.argmax(2) == truth[:, None]
        accuracies.append((1 / sizes[truth]) @ hits / max(1, (sizes > 0).sum()))
    return float(np.mean(accuracies, axis=0).max())


def _centred(scores: np.ndarray, cells: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Centre scores between the groups' means, since a sum would multiply any bias of a probe."""
    weights = 1 / np.bincount(cells)[cells, None]
    middles = _sums(strata, scores * weights) / _sums(strata, weights).clip(1)
    return scores - middles[strata]


def _sums(index: np.ndarray, values: np.ndarray) -> np.ndarray:
    shape = index.max(initial=-1) + 1, len(index)
    return csr_array((np.ones(len(index)), (index, np.arange(len(index)))), shape) @ values
