"""Can someone who holds the original vectors tell which erased row is which?

Whoever can do that learns all that the originals say, the attribute included.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge

from ...data.splits import value_codes
from ..evidence import Evidence
from ..probes.features import unit_rows

_FEWEST_ROWS, _MOST_CANDIDATES, _MOST_PAIRS = 10, 2_000, 2_000
# The penalty of the learned map, as a share of a coordinate's sum of squares.
_RIDGE = 0.01


@dataclass(frozen=True)
class Matching:
    """The shares of `rows` erased rows that can be matched to their originals among as many.

    Attributes:
        by_similarity: By the nearest original, if the two have one width.
        by_learned_map: After undoing the eraser by a linear map from so many known `pairs`.
        with_eraser: By someone who can erase the originals too.
        share: The higher of the first two.
    """

    rows: int
    pairs: int
    by_similarity: float | None
    by_learned_map: float
    with_eraser: float
    share: float


def measure(evidence: Evidence) -> Iterator[Matching]:
    if evidence.data is None or not evidence.is_of_an_eraser:
        return
    erased, original = evidence.vectors
    rows = evidence.shown[:_MOST_CANDIDATES]
    rows = rows[np.unique(value_codes(original[rows]), return_index=True)[1]]  # no copies
    rng = np.random.default_rng(evidence.settings.seed)
    pairs = rng.permutation(np.flatnonzero(~evidence.tested))[:_MOST_PAIRS]
    if min(len(rows), len(pairs)) < _FEWEST_ROWS:
        return
    is_same_width = erased.shape[1] == original.shape[1]
    by_similarity = _matched(erased[rows], original[rows]) if is_same_width else None
    by_map = _matched(_mapped_back(erased[pairs], original[pairs], erased[rows]), original[rows])
    with_eraser = float((value_codes(erased[rows]).max() + 1) / len(rows))
    share = max(by_similarity or 0.0, by_map)
    yield Matching(len(rows), len(pairs), by_similarity, by_map, with_eraser, share)


def _mapped_back(erased: np.ndarray, original: np.ndarray, new: np.ndarray) -> np.ndarray:
    squares = float(erased.var(0, dtype=np.float64).mean() * len(erased)) or 1.0
    ridge = Ridge(_RIDGE * squares).fit(erased.astype(np.float64), original)
    return ridge.predict(new).reshape(len(new), -1)


def _matched(guesses: np.ndarray, originals: np.ndarray) -> float:
    """The share of rows whose own original is the nearest, by cosine after centring."""
    left, right = (unit_rows(x - x.mean(0, dtype=np.float64)) for x in (guesses, originals))
    return float(np.mean((left @ right.T).argmax(1) == np.arange(len(left))))
