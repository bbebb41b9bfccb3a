"""How much of a representation's shape is kept, and how far its groups stay apart."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import v_measure_score

from ..probes.features import unit_rows

NEIGHBOURS = 10


def _directions(x: np.ndarray) -> np.ndarray:
    return unit_rows(x - x.mean(0, dtype=np.float64)).astype(np.float32)


def _nearest(directions: np.ndarray, count: int) -> np.ndarray:
    distance = -(directions @ directions.T)
    np.fill_diagonal(distance, np.inf)
    return np.argpartition(distance, count - 1, axis=1)[:, :count]


def neighbours_kept(before: np.ndarray, after: np.ndarray, codes: np.ndarray) -> float | None:
    """The share of each row's 10 nearest neighbours in its own group that stay so.

    Nearness is cosine after centring. Only the row's own group counts, because good erasure has
    to bring the other groups closer. Groups too small to lose a neighbour are left out.
    """
    before, after = _directions(before), _directions(after)
    kept = []
    for j in np.flatnonzero(np.bincount(codes) > 2 * NEIGHBOURS):
        old, new = (_nearest(x[codes == j], NEIGHBOURS) for x in (before, after))
        kept.append((old[:, :, None] == new[:, None, :]).any(2).mean(1))
    return float(np.concatenate(kept).mean()) if kept else None


def same_group_neighbours(x: np.ndarray, codes: np.ndarray) -> float:
    """The share of each row's 10 nearest neighbours that are of its own group."""
    near = _nearest(_directions(x), min(NEIGHBOURS, len(x) - 1))
    return float(np.mean(codes[near] == codes[:, None]))


def mixed_neighbours(codes: np.ndarray) -> float:
    """What `same_group_neighbours` is when nearness has nothing to do with the group."""
    counts = np.bincount(codes)
    return float((counts * (counts - 1)).sum() / (len(codes) * (len(codes) - 1)))


def effective_rank(x: np.ndarray) -> float:
    """exp of the entropy of the centred singular values (Roy and Vetterli 2007); 0 if constant."""
    centred = x - x.mean(0, dtype=np.float64)
    gram = centred @ centred.T if len(x) < x.shape[1] else centred.T @ centred
    singular = np.sqrt(np.linalg.eigvalsh(gram).clip(0))
    singular = singular[singular > singular[-1] * 1e-6]
    if not len(singular):
        return 0.0
    shares = singular / singular.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def near_copies(x: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    """The share of `test` rows that lie far nearer to one of `train` than to its 20th nearest."""
    # In few dimensions that happens by itself.
    if len(train) < 60 or effective_rank(x[test]) < 8:
        return 0.0
    centred = _directions(x[np.r_[test, train]])
    squares = np.partition(2 - 2 * centred[: len(test)] @ centred[len(test) :].T, (0, 19), axis=1)
    return float(np.mean(squares[:, 0] < 0.3**2 * squares[:, 19]))


def v_measure(x: np.ndarray, codes: np.ndarray, seed: int) -> float:
    """How well k-means, with one cluster for each group, finds the groups: from 0 to 1."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        clusters = KMeans(len(set(codes)), n_init=2, random_state=seed).fit_predict(x)
    return float(v_measure_score(codes, clusters))
