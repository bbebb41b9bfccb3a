"""Keeps single rows out of an eraser's weights, which people upload.

The weights are made of means and main axes. One row shows through those if it has few others
beside it, outweighs them, or lies far from them.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ..data.vectors import moderate

# The distinct rows that a saved eraser and each of its codes rest on, and that a group or a label
# needs to get a direction of its own.
FEWEST_ROWS, FEWEST_IN_GROUP = 20, 5
# A row that is this many times as far out as nine rows in ten can become a main axis. It has to be
# much farther to dominate a mean.
FAR_FOR_AXES, FAR_FOR_MEANS = 2, 10
# Rows are copies if they agree to this share of the rows' spread, along a few random directions.
_RESOLUTION, _DIRECTIONS = 0.02, 4


def copy_codes(x: np.ndarray) -> np.ndarray:
    """Number the rows from 0 up, so that rows which are equal but for rounding share a number."""
    sketch = moderate(x) @ np.random.default_rng(0).normal(size=(x.shape[1], _DIRECTIONS))
    distinct = np.unique(sketch, axis=0)
    spread = np.median(np.abs(distinct - np.median(distinct, 0))) or 1.0
    cells = np.round(sketch / (_RESOLUTION * spread))
    return np.unique(cells, axis=0, return_inverse=True)[1].ravel()


def distinct_rows(copies: np.ndarray) -> np.ndarray:
    """The first row of each of the `copy_codes`, in order."""
    return np.sort(np.unique(copies, return_index=True)[1])


def without_copies(x: np.ndarray) -> np.ndarray:
    return x[distinct_rows(copy_codes(x))] if len(x) else x


def outliers(x: np.ndarray, far: float) -> np.ndarray:
    """Which rows lie `far` out and alone. Rows that lie far out together may be a group."""
    distinct = distinct_rows(copy_codes(x))
    found = np.zeros(len(x), dtype=bool)
    if len(distinct) < FEWEST_ROWS:
        return found
    x = moderate(x - np.median(x[distinct[:: 1 + len(distinct) // 500]], 0))
    lengths = np.linalg.norm(x, axis=1)
    is_far = lengths > far * np.quantile(lengths[distinct], 0.9, method="lower")
    if is_far.any():
        neighbours = NearestNeighbors(n_neighbors=FEWEST_IN_GROUP).fit(x[distinct])
        found[is_far] = neighbours.kneighbors(x[is_far])[0][:, -1] > lengths[is_far] / 2
    return found


def capped(weights: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Lower `weights` where a row and its copies weigh over three times the tenth heaviest."""
    totals = np.bincount(copies, weights)
    cap = 3 * np.sort(totals)[-10:][0]
    return weights * np.minimum(1, cap / totals[copies])


def effective_rows(weights: np.ndarray, copies: np.ndarray) -> float:
    """Kish's effective sample size, in which copies count as one heavy row."""
    totals = np.bincount(copies, weights)
    return float(totals.sum() ** 2 / (totals @ totals)) if len(weights) else 0.0
