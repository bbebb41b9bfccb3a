"""Notices vectors that have the right width, but not the shape of the fitting rows."""

import numpy as np
import torch

from ..data.vectors import Vectors
from ..errors import warn
from ..models import FaRMDebiasingHead
from .disclosure import FAR_FOR_AXES, outliers
from .spectra import main_axes

_CHECKED_ROWS = 96


def describe(head: FaRMDebiasingHead, sample: np.ndarray) -> None:
    """Record the rows' mean and main axes, and the distances from those that new rows keep to.

    `sample` holds distinct rows.
    """
    sample = sample[~outliers(sample, FAR_FOR_AXES)]
    first, second = sample[::2].astype(np.float64), sample[1::2] if len(sample) > 1 else sample
    mean, count = first.mean(0), min(len(head.input_axes), len(first) // 10)
    axes = main_axes(first - mean, count)
    head.input_mean.copy_(torch.from_numpy(mean))
    head.input_axes[: len(axes)] = torch.from_numpy(axes.copy())
    near, far = np.quantile(_distances(head, second), [0.01, 0.99])
    head.config.fit |= {"near": float(f"{0.7 * near:.3g}"), "far": float(f"{1.05 * far:.3g}")}


def _distances(head: FaRMDebiasingHead, x: np.ndarray) -> np.ndarray:
    mean, axes = (b.cpu().double().numpy() for b in (head.input_mean, head.input_axes))
    centred = x - mean
    return np.sqrt(np.maximum((centred**2).sum(1) - ((centred @ axes.T) ** 2).sum(1), 0))


def warn_if_foreign(head: FaRMDebiasingHead, vectors: Vectors) -> None:
    if "far" not in (limits := head.config.fit):
        return
    rows = np.unique(np.linspace(0, len(vectors) - 1, _CHECKED_ROWS).astype(int))
    distances = _distances(head, vectors.take(rows, np.float64))
    # A few rows may be odd by chance.
    margin, share = (1.0, 1 / 3) if len(rows) >= 16 else (1.25, 1 / 2)
    odd = np.mean(
        (distances > margin * limits["far"]) | (distances < limits.get("near", 0) / margin)
    )
    if odd > share:
        warn(
            f"{'Most' if odd > 0.5 else 'Many'} of these vectors lie far from the rows that the "
            "eraser was fitted on, so its audit does not hold for them. Check that they come from "
            "the same encoder, with the same pooling and normalisation, and the same kind of text."
        )
