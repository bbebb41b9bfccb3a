"""Can someone who holds the original vectors tell which erased row is which?

Whoever can do that learns all that the originals say, the attribute included.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import Ridge

from ...data.splits import value_codes
from ...report.wording import rate
from ..evidence import Evidence
from ..figures import Matching
from ..findings import Details, Figure, Finding
from ..probes.features import unit_rows

_FEWEST_ROWS, _MOST_CANDIDATES, _MOST_PAIRS = 10, 2_000, 2_000
# The penalty of the learned map, as a share of a coordinate's sum of squares.
_RIDGE = 0.01


def measure(evidence: Evidence) -> Iterator[Finding | Details]:
    if evidence.data is None or len(evidence.vectors) < 2:
        return
    erased, original = evidence.vectors
    rows = evidence.shown[:_MOST_CANDIDATES]
    rows = rows[np.unique(value_codes(original[rows]), return_index=True)[1]]  # no copies
    rng = np.random.default_rng(evidence.settings.seed)
    pairs = rng.permutation(np.flatnonzero(~evidence.tested))[:_MOST_PAIRS]
    if min(len(rows), len(pairs)) < _FEWEST_ROWS:
        return
    is_same_width = erased.shape[1] == original.shape[1]
    mapped = _mapped_back(erased[pairs], original[pairs], erased[rows])
    found = Matching(
        rows=len(rows),
        by_similarity=_matched(erased[rows], original[rows]) if is_same_width else None,
        by_learned_map=_matched(mapped, original[rows]),
        with_eraser=float((value_codes(erased[rows]).max() + 1) / len(rows)),
    )
    yield Details({"matching": found})
    yield _finding(found, len(pairs), evidence.is_of_an_eraser)


def _mapped_back(erased: np.ndarray, original: np.ndarray, new: np.ndarray) -> np.ndarray:
    squares = float(erased.var(0, dtype=np.float64).mean() * len(erased)) or 1.0
    ridge = Ridge(_RIDGE * squares).fit(erased.astype(np.float64), original)
    return ridge.predict(new).reshape(len(new), -1)


def _matched(guesses: np.ndarray, originals: np.ndarray) -> float:
    """The share of rows whose own original is the nearest, by cosine after centring."""
    left, right = (unit_rows(x - x.mean(0, dtype=np.float64)) for x in (guesses, originals))
    return float(np.mean((left @ right.T).argmax(1) == np.arange(len(left))))


def _finding(found: Matching, pairs: int, is_answer: bool) -> Finding:
    """It informs, and decides nothing: an eraser that keeps meaning keeps rows apart."""
    chance = f"chance is 1 in {found.rows:,}"
    ways = {
        "Matched by similarity alone": found.by_similarity,
        f"Matched by a linear map from {pairs:,} known pairs": found.by_learned_map,
        "Matched by running the same model on the originals": found.with_eraser,
    }
    figures = [Figure.of("Rows matched to their originals", found.share, name="matched")]
    figures += [Figure.of(way, s, beside=chance) for way, s in ways.items() if s is not None]
    return Finding(
        "matching",
        "leakage",
        "unmeasured",
        f"Someone who has the originals can match {rate(found.share)} of the rows to them",
        f"That is among {found.rows:,} candidates, and {rate(found.with_eraser)} if they have "
        "this model too. A matched row gives away all that its original does.",
        figures=figures,
        role="answer" if is_answer else "detail",
    )
