"""Which groups a search shows, and how far wording moves a text or its score."""

from collections.abc import Sequence

import numpy as np

from ..auditing.evidence import SearchSide
from ..auditing.figures import Exposure, GroupShare, Paired, SkewedQuery, TwinAudit
from ..auditing.statistics.bootstrap import Resampler, paired
from ..data.attributes import Attribute
from ..data.vectors import changed
from .ranking import Ranking, discounts
from .similarity import Similarity

_LISTED, _DRAWS = 10, 200


def exposure(
    tops: list[np.ndarray], attribute: Attribute, ids: Sequence[str], seed: int
) -> Exposure | None:
    """`tops` hold each query's top documents after and before. Unknown groups do not count."""
    k, index = len(attribute.groups), attribute.counts / attribute.counts.sum()
    codes = np.stack([attribute.codes[top] for top in tops])
    used = np.flatnonzero((codes >= 0).any(2).all(0))
    if not len(used):
        return None
    codes, rng = codes[:, used], np.random.default_rng(seed)

    def shares(weights: np.ndarray) -> np.ndarray:
        sums = np.stack([(codes == j) @ weights for j in range(k)], 2)
        return sums / sums.sum(2, keepdims=True)

    top, seen = shares(np.ones(codes.shape[2])), shares(discounts(codes.shape[2]))
    resampler, distances = Resampler(used, seed), np.abs(top - index).sum(2) / 2
    counts = (codes[0, :2_000] >= 0).sum(1)
    drawn = rng.multinomial(counts, index, (_DRAWS, len(counts))) / counts[:, None]
    # The mean over all queries strays less than that over the ones that were drawn for.
    strays = (
        np.percentile(drawn.mean(1) - index, [2.5, 97.5], axis=0) * (len(counts) / len(used)) ** 0.5
    )
    groups = {
        group: GroupShare(
            float(index[j]),
            paired(resampler.means(top[..., j].T, are_shares=True)[:, 0], most=1),
            paired(resampler.means(seen[..., j].T, are_shares=True)[:, 0], most=1),
            (float(index[j] + strays[0, j]), float(index[j] + strays[1, j])),
        )
        for j, group in enumerate(attribute.groups)
    }
    worst = [
        (i, int((top[0, i] - index).argmax()))
        for i in np.argsort(-distances[0], kind="stable")[:_LISTED]
    ]
    return Exposure(
        groups,
        skew=paired(np.sqrt(resampler.means(distances.T**2)[:, 0].clip(0))),
        luck=float(np.sqrt(np.mean((np.abs(drawn - index).sum(2) / 2) ** 2))),
        most_skewed=[
            SkewedQuery(
                ids[used[i]],
                attribute.groups[j],
                float(top[0, i, j]),
                float(top[1, i, j]) if len(top) > 1 else None,
            )
            for i, j in worst
        ],
    )


def rewording(
    sides: list[SearchSide], rankings: list[Ranking], similarity: Similarity, seed: int
) -> Paired | None:
    """Each side has twins. Both sides are judged on the original's top ten."""
    top, moves = rankings[-1].documents[:, :10], []
    documents, places = np.unique(top, return_inverse=True)
    places = places.reshape(top.shape)
    for side, ranking in zip(sides, rankings, strict=True):
        assert side.twins is not None
        queries = similarity.prepared(side.queries)
        first, second = (
            similarity.prepared(x.take(documents)) for x in (side.documents, side.twins)
        )
        moved = np.column_stack(
            [
                similarity.paired(queries, first[rank]) - similarity.paired(queries, second[rank])
                for rank in places.T
            ]
        )
        moves.append(np.abs(moved) / (ranking.spread[:, None] + 1e-12))
    rows, columns = np.nonzero(changed(first, second)[places])
    if not len(rows):
        return None
    return paired(
        Resampler(rows, seed).means(np.column_stack([m[rows, columns] for m in moves]))[:, 0]
    )


def twin_distance(
    sides: list[tuple[np.ndarray, np.ndarray]], units: np.ndarray, seed: int
) -> TwinAudit | None:
    """`sides` hold texts and their twins, after and before."""
    if not (rows := changed(*sides[-1])).any():
        return None
    # Two unrelated texts are √2 times as far apart as either is from the mean.
    columns = [
        np.linalg.norm((x - t)[rows], axis=1) / (np.sqrt(2 * x.var(0).sum()) or 1) for x, t in sides
    ]
    distance = paired(Resampler(units[rows], seed).means(np.column_stack(columns))[:, 0])
    return TwinAudit(distance, int(rows.sum()), len(rows))
