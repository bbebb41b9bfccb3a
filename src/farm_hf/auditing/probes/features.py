"""The scalings under which probes see a representation."""

from dataclasses import dataclass

import numpy as np

# Directions weaker than this share of the strongest one's variance are float32 rounding.
_RANK_FLOOR = 1e-11


@dataclass(frozen=True)
class Features:
    """Scalings of rows in the order fit, validation, test. Each is taken from the first two.

    An attribute that was shrunk and not removed comes back in `whitened`. `coordinates` are the
    standardised columns; `scaled` is the same, but like `centred` it is rotated onto fewer axes if
    there are fewer rows than columns. `lengths` are the distances from 0 and from the mean.
    """

    centred: np.ndarray
    scaled: np.ndarray
    whitened: np.ndarray
    coordinates: np.ndarray
    lengths: np.ndarray
    n_fit: int
    n_train: int

    @classmethod
    def of(cls, x: np.ndarray, n_fit: int, n_train: int) -> "Features":
        centred = x - x[:n_train].mean(0, dtype=np.float64)
        lengths = np.sqrt(
            np.column_stack([np.einsum("nd,nd->n", v, v, dtype=float) for v in (x, centred)])
        )
        lengths = (lengths - lengths[:n_train].mean(0)) / (lengths[:n_train].std(0) + 1e-30)
        spread = centred[:n_train].std(0)
        constant = np.ptp(x[:n_train], axis=0) == 0
        centred[:, constant] = 0
        coordinates = centred / np.where(constant, 1, spread)
        centred /= np.sqrt(np.mean(spread**2)) or 1
        scaled = _narrowed(coordinates)
        variances, axes = np.linalg.eigh(scaled[:n_train].T @ scaled[:n_train] / n_train)
        # With few rows the weakest directions are badly estimated, and swamp the others.
        keep = np.flatnonzero(variances > variances[-1] * _RANK_FLOOR)[-max(1, n_fit // 2) :]
        whitened = scaled @ (axes[:, keep] / np.sqrt(variances[keep])) if len(keep) else scaled
        views = (_narrowed(centred), scaled, whitened, coordinates, lengths)
        return cls(*(view.astype(np.float32) for view in views), n_fit=n_fit, n_train=n_train)  # type: ignore[misc, arg-type]


def _narrowed(x: np.ndarray) -> np.ndarray:
    """Express few wide rows in a basis of their own span, which keeps every distance."""
    return np.asarray(np.linalg.qr(x.T, mode="r")).T if len(x) < x.shape[1] else x


def unit_rows(x: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(x, axis=1, keepdims=True)
    return x / np.where(lengths > 0, lengths, 1)
