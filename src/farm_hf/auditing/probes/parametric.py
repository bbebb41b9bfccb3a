"""The probes that fit weights: linear, quadratic, and two MLPs."""

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.neural_network import MLPClassifier

from ...data.tasks.learners import logistic
from .features import Features
from .fitting import Setting, balanced_weights, calibrate, log_probabilities


def network(seed: int, rows: int) -> MLPClassifier:
    """The MLP of the probes and of the online code, to be trained by `partial_fit`."""
    return MLPClassifier(
        (128,),
        alpha=0.02,
        batch_size=min(rows, 256, max(32, rows // 16)),
        learning_rate_init=0.002,
        random_state=np.random.RandomState(seed),
    )


def linear(f: Features, y: np.ndarray, k: int, seed: int) -> Iterator[Setting]:
    """Logistic regression, under three penalties."""

    def scores(x: np.ndarray, c: float, stop: int, rows: slice) -> np.ndarray:
        return log_probabilities(logistic(x[:stop], y[:stop], c, balanced=True), x[rows])

    for x, c in ((f.centred, 0.001), (f.centred, 0.02), (f.whitened, 1.0)):
        valid = scores(x, c, f.n_fit, slice(f.n_fit, f.n_train))
        yield valid, partial(scores, x, c, f.n_train, slice(f.n_train, None))


def mlp(view: str, f: Features, y: np.ndarray, k: int, seed: int) -> Iterator[Setting]:
    """An MLP on one `view` of the features, stopped early by the validation rows."""
    x, fit, valid = getattr(f, view), slice(f.n_fit), slice(f.n_fit, f.n_train)
    weights, classes = balanced_weights(y[fit]), np.arange(k)
    model = network(seed, f.n_fit)
    best, best_loss, waited = None, np.inf, 0
    for epoch in range(200):
        model.partial_fit(x[fit], y[fit], weights, classes=classes)
        if epoch % 2 == 0:
            continue
        scores = log_probabilities(model, x[valid])
        loss = calibrate(scores, y[valid])[0]
        waited = 0 if loss < best_loss - 1e-3 else waited + 2
        if loss < best_loss:
            best, best_loss = (scores, copy.deepcopy(model)), loss
        # A network is slow to find a signal that is not linear, so it gets time to start.
        if waited >= 10 and epoch >= 20:
            break
    assert best is not None
    yield best[0], partial(log_probabilities, best[1], x[f.n_train :])


def quadratic(f: Features, y: np.ndarray, k: int, seed: int) -> Iterator[Setting]:
    """A Gaussian for each group, its covariance shrunk towards the pooled one."""
    x, shrinkages = f.whitened, (0.001, 0.3, 0.6, 0.85, 0.97)

    def scores(stop: int, rows: slice, shrink: tuple[float, ...]) -> np.ndarray:
        out = np.empty((len(shrink), len(x[rows]), k))
        for j in range(k):
            own = x[:stop][y[:stop] == j]
            mean = own.mean(0)
            variances, axes = np.linalg.eigh((own - mean).T @ (own - mean) / len(own))
            squares = ((x[rows] - mean) @ axes) ** 2
            for i, s in enumerate(shrink):
                spread = (1 - s) * np.maximum(variances, 0) + s
                out[i, :, j] = -0.5 * (squares @ (1 / spread) + np.log(spread).sum())
        return out

    def test(shrink: float) -> np.ndarray:
        return scores(f.n_train, slice(f.n_train, None), (shrink,))[0]

    valid = scores(f.n_fit, slice(f.n_fit, f.n_train), shrinkages)
    for shrink, table in zip(shrinkages, valid, strict=True):
        yield table, partial(test, shrink)
