"""Notices twins that do not belong to their texts, such as shuffled or empty ones."""

import numpy as np

from ..data.vectors import changed
from ..errors import warn

# A twin is far from its text at this share of its mean squared distance from all texts.
_FAR = 0.6
# Unrelated pairs differ far more than true ones, so a few of them can choose the directions.
_MOST_UNRELATED = 0.1


def check_vectors(texts: np.ndarray, twins: np.ndarray) -> None:
    """Both are erased already, since a strong attribute may itself set true twins far apart."""
    to_own = ((twins - texts) ** 2).sum(1)
    to_any = ((twins - texts.mean(0)) ** 2).sum(1) + texts.var(0).sum()
    is_unrelated = changed(texts, twins) & (to_own > _FAR * to_any)
    if is_unrelated.mean() > _MOST_UNRELATED:
        warn(
            f"{is_unrelated.sum():,} of {len(is_unrelated):,} twins are no closer to their texts "
            "than unrelated rows are, or hardly so. Erasing by them removes meaning and may leave "
            "the attribute. Check that texts and twins are in the same order, that no twin is "
            "empty, and that both have the same encoder and order of columns."
        )
