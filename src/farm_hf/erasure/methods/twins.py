"""Removes the directions between texts and their twins. It needs no attribute."""

from dataclasses import dataclass

import numpy as np
import torch

from ...data.splits import repeated_vectors
from ...data.vectors import changed
from ...errors import InputError, warn
from ..disclosure import FAR_FOR_MEANS, FEWEST_IN_GROUP, outliers
from ..fitting import Fitted, Method, projection_without
from ..job import Job
from ..spectra import leaves_nothing, main_axes, without

_MOST_PAIRS, _MOST_DIRECTIONS, _FOLDS = 20_000, 8, 4
# A direction goes if, on held-out twins, it has this share of their difference, and this many
# times its share of the variance between texts. Others are mostly meaning, and cost relevance.
_LEAST_SHARE, _LEAST_RATIO = 0.01, 2.0
# A twin is unrelated to its text at this share of its mean squared distance from all texts.
# Unrelated pairs differ far more than true ones, so a tenth of them can choose the directions.
_FAR, _MOST_UNRELATED = 0.6, 0.1


@dataclass(frozen=True)
class Twins(Method):
    """Removes `directions` directions; by default held-out twins decide how many."""

    takes = ("twins", "sample_weight")
    directions: int | None = None

    def fit(self, job: Job) -> Fitted:
        assert job.twins is not None
        if self.directions is not None and not (
            isinstance(self.directions, int) and self.directions > 0
        ):
            raise InputError(f"directions is {self.directions!r}; pass a positive integer.")
        rng = job.rng()
        rows = np.sort(rng.permutation(np.flatnonzero(job.weights))[:_MOST_PAIRS])
        x, twins = job.vectors.take(rows, np.float64), job.twins.take(rows, np.float64)
        middles, differences = (x + twins) / 2, x - twins
        if not (differ := changed(x, twins)).any():
            raise InputError(
                "Every twin equals its text, so there is nothing to remove. Check that the texts "
                "hold words of the pairs that were swapped."
            )
        differ[differ] = ~outliers(differences[differ], FAR_FOR_MEANS)
        differences = (differences * np.sqrt(job.weights[rows, None]))[differ]
        # A text and its twin may both be rows, and have to stay in one fold.
        clusters = np.unique(
            repeated_vectors(middles[differ].astype(np.float16)), return_inverse=True
        )[1]
        count = self.directions or _count(
            differences, middles, rng.permutation(clusters.max() + 1)[clusters] % _FOLDS
        )
        directions = main_axes(differences, count)
        if leaves_nothing(directions, np.vstack([x, twins])):
            raise InputError(
                f"Removing {len(directions):,} direction(s) would make all vectors equal, since "
                "the rows vary in no other. Ask for fewer directions, or pass texts that differ "
                "in more than the swapped words."
            )
        _check_pairing(without(directions, x[differ]), without(directions, twins[differ]))
        too_few = clusters.max() + 1 < FEWEST_IN_GROUP * len(directions)
        return projection_without(torch.from_numpy(directions.copy()), exposes_rows=bool(too_few))


def _count(differences: np.ndarray, texts: np.ndarray, folds: np.ndarray) -> int:
    """Cross-validate how many directions are worth removing."""
    texts = texts - texts.mean(0)
    gain, cost = np.zeros((2, _MOST_DIRECTIONS + 1))
    for fold in np.unique(folds):
        axes = main_axes(differences[folds != fold], _MOST_DIRECTIONS)
        gain[: len(axes)] += ((differences[folds == fold] @ axes.T) ** 2).sum(0)
        cost[: len(axes)] += ((texts @ axes.T) ** 2).sum(0) * np.mean(folds == fold)
    gain, cost = gain / (differences**2).sum(), cost / ((texts**2).sum() or 1)
    return max(1, int(np.argmin((gain >= _LEAST_SHARE) & (gain >= _LEAST_RATIO * cost))))


def _check_pairing(texts: np.ndarray, twins: np.ndarray) -> None:
    """Warn of shuffled or empty twins. It takes erased vectors, as true twins may lie far apart."""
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
