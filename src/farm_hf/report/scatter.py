"""The t-SNE picture of a sample of test rows. It is drawn on demand, and never saved as numbers."""

from dataclasses import dataclass

import numpy as np

from ..data.attributes import Attribute


@dataclass(frozen=True)
class Projection:
    """The sample's vectors, after and then before, and its groups."""

    views: list[np.ndarray]
    attributes: list[Attribute]
    seed: int

    def points(self) -> list[list[list[float]]]:
        """Return each view's rows as points in the unit square."""
        planes = [embed(x, self.seed) for x in self.views]
        return [((xy - xy.min(0)) / np.ptp(xy, axis=0).clip(1e-12)).tolist() for xy in planes]


def embed(x: np.ndarray, seed: int) -> np.ndarray:
    """Lay the rows of `x` out in a plane."""
    from sklearn.manifold import TSNE  # slow to load, and predictions have no picture

    if len(x) < 5 or x.shape[1] < 2 or not np.ptp(x, axis=0).any():
        return np.column_stack([x[:, 0], x[:, -1]])
    x = x - x.mean(0, dtype=np.float64)
    tsne = TSNE(perplexity=min(30, (len(x) - 1) / 3), max_iter=500, random_state=seed)
    return tsne.fit_transform(x / x.std())
