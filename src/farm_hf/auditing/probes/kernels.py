"""The probes that compare a row with the training rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import cho_solve, cholesky

from .features import Features, unit_rows
from .fitting import Setting, balanced_weights

NEIGHBOURS = 25


def neighbours(f: Features, y: np.ndarray, k: int, seed: int) -> Iterator[Setting]:
    """A vote of the nearest training rows, by distance and by two cosines."""

    def scores(x: np.ndarray, stop: int, rows: slice) -> np.ndarray:
        votes = np.eye(k)[y[:stop]] * balanced_weights(y[:stop])[:, None]
        count = min(NEIGHBOURS, max(1, stop // (2 * k)))
        # Nearer neighbours count for more, which also breaks ties between groups.
        by_rank = 1 / np.sqrt(np.arange(count) + 1)
        halved = (x[:stop] ** 2).sum(1) / 2
        out = []
        for block in np.array_split(x[rows], -(-len(x[rows]) // 1024)):
            distance = halved - block @ x[:stop].T
            near = np.argpartition(distance, count - 1, axis=1)[:, :count]
            near = np.take_along_axis(near, np.take_along_axis(distance, near, 1).argsort(1), 1)
            out.append(np.einsum("nrk,r->nk", votes[near], by_rank))
        return np.concatenate(out)

    for x in (f.centred, unit_rows(f.centred), unit_rows(f.whitened)):
        valid = scores(x, f.n_fit, slice(f.n_fit, f.n_train))
        yield valid, partial(scores, x, f.n_train, slice(f.n_train, None))


def rbf(f: Features, y: np.ndarray, k: int, seed: int) -> Iterator[Setting]:
    """Kernel ridge regression on the groups: a least-squares SVM."""
    weights = balanced_weights(y[: f.n_train])
    targets = (np.eye(k)[y[: f.n_train]] - 1 / k).astype(np.float32)
    for view, sharpness in ((f.centred, 1.0), (f.whitened, 2.0)):
        x = view * np.float32(np.sqrt(2 * sharpness / (view[: f.n_train].var(0).sum() or 1)))
        train = x[: f.n_train]
        system = _gaussian_kernel(train, train)
        valid_kernel = system[f.n_fit :, : f.n_fit].copy()
        system[np.diag_indices(f.n_train)] += 1 / weights + 0.01
        upper = cholesky(system.T, overwrite_a=True, check_finite=False)
        # The leading block of a Cholesky factor is the factor of the leading rows.
        head = (upper[: f.n_fit, : f.n_fit], False)
        valid = valid_kernel @ cho_solve(head, targets[: f.n_fit], check_finite=False)
        dual = cho_solve((upper, False), targets, check_finite=False)
        yield valid, partial(_kernel_scores, x[f.n_train :], train, dual)


def _gaussian_kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    kernel = np.zeros((len(a), len(b)), np.float32)
    halved = (b**2).sum(1) / 2
    # Blocks stay in the cache. Of a kernel with itself, only the lower triangle is needed.
    for start in range(0, len(a), 256):
        rows, stop = a[start : start + 256], start + 256 if a is b else None
        block = rows @ b[:stop].T
        block -= halved[:stop]
        block -= (rows**2).sum(1)[:, None] / 2
        # The floor keeps subnormal numbers, which are very slow, out of the factorisation.
        np.exp(block.clip(-20, 0, out=block), out=kernel[start : start + 256, :stop])
    return kernel


def _kernel_scores(x: np.ndarray, train: np.ndarray, dual: np.ndarray) -> np.ndarray:
    blocks = np.array_split(x, -(-len(x) // 2048))
    return np.concatenate([_gaussian_kernel(block, train) @ dual for block in blocks])
