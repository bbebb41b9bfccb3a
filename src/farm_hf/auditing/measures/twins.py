"""How far apart do a text and its reworded twin lie?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data.vectors import changed
from ..estimates import Paired
from ..evidence import Evidence
from ..statistics.bootstrap import Resampler, paired


@dataclass(frozen=True)
class TwinDistance:
    """The distance between twins, as a share of that between unrelated texts.

    `pairs` of the `rows` held-out texts had a word to swap.
    """

    distance: Paired
    pairs: int
    rows: int


def measure(evidence: Evidence) -> Iterator[TwinDistance]:
    if evidence.data is None or len(evidence.twins) < 2:
        return
    sides = list(zip(evidence.vectors, evidence.twins, strict=True))
    if not (rows := changed(*sides[-1])).any():
        return
    # Two unrelated texts are √2 times as far apart as either is from the mean.
    columns = [
        np.linalg.norm((x - t)[rows], axis=1) / (np.sqrt(2 * x.var(0).sum()) or 1) for x, t in sides
    ]
    resampler = Resampler(evidence.data.clusters[rows], evidence.settings.seed)
    distance = paired(resampler.means(np.column_stack(columns))[:, 0])
    yield TwinDistance(distance, int(rows.sum()), len(rows))
