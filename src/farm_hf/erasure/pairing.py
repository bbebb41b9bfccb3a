"""Notices twins that do not belong to their texts, such as shuffled or empty ones."""

from collections.abc import Sequence

import numpy as np

from ..data.vectors import changed
from ..errors import warn
from ..language.tokens import Ids

# A twin is far from its text at this share of its mean squared distance from all texts.
_FAR = 0.6
# Unrelated pairs differ far more than true ones, so a few of them can choose the directions.
_MOST_UNRELATED = 0.1
_COMPARED_TEXTS = 20


def check_vectors(texts: np.ndarray, twins: np.ndarray) -> None:
    """Both are erased already, since a strong attribute may itself set true twins far apart."""
    to_own = ((twins - texts) ** 2).sum(1)
    to_any = ((twins - texts.mean(0)) ** 2).sum(1) + texts.var(0).sum()
    _warn_if_many(changed(texts, twins) & (to_own > _FAR * to_any))


def check_tokens(pairs: Sequence[tuple[Ids, Ids]]) -> None:
    """A twin should have more tokens in common with its text than with the average other one."""
    sets = [(frozenset(text), frozenset(twin)) for text, twin in pairs]
    others = [text for text, _ in sets[:: max(1, len(sets) // _COMPARED_TEXTS)]]

    def is_unrelated(text: frozenset[int], twin: frozenset[int]) -> bool:
        usual = [_overlap(other, twin) for other in others if other not in (text, twin)]
        return bool(usual) and _overlap(text, twin) <= sum(usual) / len(usual)

    _warn_if_many(np.array([is_unrelated(text, twin) for text, twin in sets]))


def _overlap(first: frozenset[int], second: frozenset[int]) -> float:
    return len(first & second) / max(1, len(first | second))


def _warn_if_many(is_unrelated: np.ndarray) -> None:
    if is_unrelated.mean() > _MOST_UNRELATED:
        warn(
            f"{is_unrelated.sum():,} of {len(is_unrelated):,} twins are no closer to their texts "
            "than unrelated rows are, or hardly so. Erasing by them removes meaning and may leave "
            "the attribute. Check that texts and twins are in the same order, and that no twin is "
            "empty; for vectors, also that both have the same encoder and order of columns."
        )
