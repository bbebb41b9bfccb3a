"""The similarities that a sentence-transformers model can declare. Higher is closer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances

_Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Similarity:
    """A similarity of `prepared` vectors: `table` for all pairs of rows, `paired` row by row."""

    table: _Scores
    paired: _Scores
    prepared: Callable[[np.ndarray], np.ndarray] = np.asarray

    def rounding(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """How far float32 may move each `paired` score.

        That depends on the size of the terms, which may cancel to a score near 0. With opposite
        signs throughout, none cancels, in a product or in a distance.
        """
        return 1e-6 * np.abs(self.paired(np.abs(x), -np.abs(y)))


def _products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x @ y.T


def _paired_products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x * y).sum(1)


def _of_length_one(x: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("nd,nd->n", x, x, dtype=float))
    return x / np.where(lengths > 0, lengths, 1).astype(x.dtype)[:, None]


def _nearness(metric: str, order: int) -> Similarity:
    return Similarity(
        lambda x, y: -pairwise_distances(x, y, metric).astype(np.float32),
        lambda x, y: -np.linalg.norm(x - y, order, axis=1),
    )


SIMILARITIES = {
    "cosine": Similarity(_products, _paired_products, _of_length_one),
    "dot": Similarity(_products, _paired_products),
    "euclidean": _nearness("euclidean", 2),
    "manhattan": _nearness("manhattan", 1),
}
