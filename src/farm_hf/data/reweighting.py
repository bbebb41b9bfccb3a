"""Kamiran and Calders' weights, under which label and group are independent."""

import numpy as np

MAX_WEIGHT = 10.0


def independence_weights(counts: np.ndarray) -> np.ndarray:
    """For a table of rows, (..., labels, groups), the count under independence over the real one.

    Each count gains a row, so that an empty cell has a weight too.
    """
    by_label, by_group = counts.sum(-1, keepdims=True), counts.sum(-2, keepdims=True)
    expected = by_label * by_group / counts.sum((-2, -1), keepdims=True).clip(1)
    return ((expected + 1) / (counts + 1)).clip(max=MAX_WEIGHT)
