"""The few coordinates in which a codebook assigns rows to codes."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..rows import FittingRows

# With more directions, the rule balances the fitting rows' noise and not the groups.
_RANK = 64
# What a kept label counts for, where all main directions together count 1.
_LABEL_WEIGHT = 0.75


@dataclass(frozen=True)
class Space:
    """The coordinates that the rule reads, `x @ axes`, and the `targets` that codes should tell.

    The targets are those coordinates, centred, with a kept label in place of its prediction.
    """

    axes: np.ndarray
    targets: np.ndarray


def clear_differences(rows: FittingRows) -> Tensor:
    """Those directions between the groups' means that stand above noise, (r, d).

    In narrow vectors the others would take much of the meaning, and balancing sees to them.
    """
    contrasts = torch.linalg.svd(rows.unexpected().cpu() * rows.weights.cpu()[:, None], False)
    independent = contrasts.U[:, 1e-3 * contrasts.S[0] < contrasts.S]
    x = rows.x.cpu()
    _, sizes, directions = torch.linalg.svd((independent.T @ x).double() @ rows.between.T, False)
    # The largest singular value to expect of so many contrasts of noise.
    spread = (x.double() @ rows.between.T @ directions.T).std(0)
    noise = x.var(0).sum().sqrt() + (1 + independent.shape[1] ** 0.5) * spread
    return directions[sizes > noise] @ rows.between


def code_space(rows: FittingRows, removed: Tensor, emphasis: float, seed: int) -> Space:
    """The main directions that are not `removed`, and their prediction of a kept label."""
    x, weights, between = (t.cpu().numpy() for t in (rows.x, rows.weights, removed.float()))
    erased = x - x @ between.T @ between
    _, spreads, directions = randomized_svd(
        erased * np.sqrt(weights[:, None]), min(_RANK, *x.shape), random_state=seed
    )
    axes = directions.T * (spreads / (spreads[0] or 1)) ** emphasis
    axes = axes / _size(erased @ axes, weights)
    targets = erased @ axes
    if rows.targets is not None:
        label_axes, labels = _label_part(erased, rows)
        axes, targets = np.hstack([axes, label_axes]), np.hstack([targets, labels])
    axes = axes - between.T @ (between @ axes)
    return Space(axes, targets - np.average(targets, 0, weights))


def _label_part(erased: np.ndarray, rows: FittingRows) -> tuple[np.ndarray, np.ndarray]:
    """A ridge regression's axes, and the labels. An unknown label is taken to be as predicted."""
    assert rows.targets is not None
    labels, weights, known = rows.targets.cpu().numpy(), rows.weights.cpu().numpy(), rows.labelled
    ridge = RidgeCV(known.sum() * np.logspace(-3, 1, 5))
    ridge.fit(erased[known], labels[known], weights[known])
    labels = np.where(known[:, None], labels, ridge.predict(erased).reshape(labels.shape))
    scale = _LABEL_WEIGHT**0.5 / _size(labels - np.average(labels, 0, weights), weights)
    return scale * ridge.coef_.reshape(labels.shape[1], -1).T, scale * labels


def _size(x: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(np.average(np.square(x).sum(1), weights=weights))) or 1.0
