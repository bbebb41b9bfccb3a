"""The groups' shares of a search's top results, beside their shares of the index."""

from dataclasses import dataclass

import numpy as np

from ..auditing.estimates import Interval, Paired
from ..auditing.statistics.bootstrap import Resampler, paired
from ..data.attributes import Attribute
from .ranking import discounts
from .run import SearchRun

_LISTED, _DRAWS, _MOST_DRAWN_FOR = 10, 200, 2_000


@dataclass(frozen=True)
class GroupShare:
    """A group's share of the index, of the top results, and of exposure discounted by rank.

    `at_random` holds its share of the top results in 95% of rankings that ignore the group.
    """

    index: float
    top: Paired
    exposure: Paired
    at_random: Interval


@dataclass(frozen=True)
class SkewedQuery:
    id: str
    group: str
    share: float
    share_before: float | None = None


@dataclass(frozen=True)
class Exposure:
    """How far the `top` results of the `queries` are from the index's mix of groups.

    `skew` is the total variation distance, as a root mean square over the queries. `at_random` is
    the skew of results that are drawn at random.
    """

    attribute: str
    groups: dict[str, GroupShare]
    skew: Paired
    at_random: float
    most_skewed: list[SkewedQuery]
    top: int
    queries: int

    @property
    def least_shown(self) -> str:
        """The group whose share of the top results falls furthest below its share of the index."""
        return min(self.groups, key=lambda g: self.groups[g].top.after.value - self.groups[g].index)


def exposure(run: SearchRun, attribute: Attribute, seed: int) -> Exposure | None:
    """Measure one attribute. Documents of unknown group do not count."""
    index = attribute.counts / attribute.counts.sum()
    codes = np.stack([attribute.codes[each.documents[:, : run.top]] for each in run.rankings])
    used = np.flatnonzero((codes >= 0).any(2).all(0))
    if not len(used):
        return None
    codes, resampler = codes[:, used], Resampler(used, seed)

    def shares(weights: np.ndarray) -> np.ndarray:
        """Each group's weighted share of the results: (sides, queries, groups)."""
        sums = np.stack([(codes == j) @ weights for j in range(len(index))], 2)
        return sums / sums.sum(2, keepdims=True)

    def mean(by_query: np.ndarray) -> Paired:
        return paired(resampler.means(by_query.T, are_shares=True)[:, 0], most=1)

    top, discounted = shares(np.ones(run.top)), shares(discounts(run.top))
    (low, high), random_skew = _at_random((codes[0] >= 0).sum(1), index, seed)
    groups = {
        group: GroupShare(index[j], mean(top[..., j]), mean(discounted[..., j]), (low[j], high[j]))
        for j, group in enumerate(attribute.groups)
    }
    distances, most_skewed = np.abs(top - index).sum(2) / 2, []
    for query in np.argsort(-distances[0], kind="stable")[:_LISTED] if run.query_ids else ():
        group = (top[0, query] - index).argmax()
        names = run.query_ids[used[query]], attribute.groups[group]
        most_skewed.append(SkewedQuery(*names, *top[:, query, group]))
    skew = paired(np.sqrt(resampler.means(distances.T**2)[:, 0].clip(0)))
    return Exposure(attribute.name, groups, skew, random_skew, most_skewed, run.top, len(used))


def _at_random(results: np.ndarray, index: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """The range of each group's mean share, and the skew, if each query's `results` are random."""
    counts = results[:_MOST_DRAWN_FOR]
    drawn = np.random.default_rng(seed).multinomial(counts, index, (_DRAWS, len(counts)))
    errors = drawn / counts[:, None] - index
    # The mean over all queries strays less than that over the ones that were drawn for.
    strays = (
        np.percentile(errors.mean(1), [2.5, 97.5], axis=0) * (len(counts) / len(results)) ** 0.5
    )
    return index + strays, float(np.sqrt(np.mean((np.abs(errors).sum(2) / 2) ** 2)))
