"""Calibrates the scores of the label and of the profile into the probability of each pair."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse import coo_array
from scipy.special import log_softmax

from ..data.attributes import UNKNOWN
from .estimators import generator

# In rows: how much evidence it takes to move an offset, or a slope between label and profile.
_OFFSET_PRIOR, _SLOPE_PRIOR = 0.2, 10.0
# The fit reads about this many scores. More rows than that would hardly move it.
_MOST_VALUES = 200_000
_BLOCK_VALUES = 2**20
_RIPPLE_FREQUENCY = 40.0


@dataclass(frozen=True)
class Calibration:
    """A joint model, in which the logit of label k with profile c is u[k] + v[c] + offsets[k, c].

    u and v, side by side, are the two models' scores times `mixing`. `sharpness` is an inverse
    temperature for the label's scores alone, and so changes none of the plain model's decisions.
    `information` is how much the scores tell of a row's profile beyond its label, in nats.
    """

    sharpness: float
    mixing: np.ndarray
    offsets: np.ndarray
    information: float

    def labels(self, of_label: np.ndarray, ripple: float = 0.0) -> np.ndarray:
        """Each label's probability, plus a wave of the height `ripple` along its logit.

        If one group's rows are easier to classify, no threshold gives it both of the other's rates.
        The exact solution then draws lots, and the wave does their work without chance.
        """
        logits = self.sharpness * of_label
        wave = ripple * np.sin(_RIPPLE_FREQUENCY * logits) if ripple else 0
        return (_softmax(logits) + wave).astype(np.float32)

    def joint(
        self, of_label: np.ndarray, of_groups: np.ndarray, given: np.ndarray | None = None
    ) -> np.ndarray:
        """The probability of each label with each profile, flattened: (rows, labels × profiles).

        `given` has each row's profile, which rules out the others.
        """
        joint = np.empty((len(of_label), self.offsets.size), np.float32)
        scores = np.hstack([of_label, _by_profile(of_groups, self.offsets.shape[1])])
        step = max(1, _BLOCK_VALUES // self.offsets.size)
        for start in range(0, len(joint), step):
            rows = slice(start, start + step)
            u, v = np.split(scores[rows] @ self.mixing, [len(self.offsets)], 1)
            logits = u[:, :, None] + v[:, None, :] + self.offsets
            if given is not None:
                is_possible = given[rows, None, None] == np.arange(logits.shape[2])
                logits = np.where(is_possible, logits, -np.inf)
            joint[rows] = _softmax(logits.reshape(len(logits), -1))
        return joint


def _by_profile(of_groups: np.ndarray, count: int) -> np.ndarray:
    """A score for each profile, which is the mean over labels if they have their own."""
    return of_groups.reshape(len(of_groups), -1, count).mean(1)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """A softmax in float32, without the tiny values that would be denormal, and so slow."""
    odds = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -30), dtype=np.float32)
    return odds / odds.sum(1, keepdims=True)


def calibrate(
    of_label: np.ndarray,
    of_groups: np.ndarray,
    count: int,
    labels: np.ndarray,
    profiles: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> Calibration:
    """Calibrate for `count` profiles, on the scores of rows that neither model was fitted on."""
    most = _MOST_VALUES // (of_label.shape[1] + count)
    rows = generator(seed).permutation(np.flatnonzero(profiles != UNKNOWN))[:most]
    of_label, of_profile = of_label[rows], _by_profile(of_groups[rows], count)
    labels, weights = labels[rows], weights[rows] / weights[rows].mean()
    mixing, offsets = _fit_joint(of_label, of_profile, labels, profiles[rows], weights)
    guesses = np.hstack([of_label, of_profile]) @ mixing[:, len(offsets) :] + offsets[labels]
    information = _information(guesses, labels, profiles[rows], weights)
    return Calibration(sharpness(of_label, labels, weights), mixing, offsets, information)


def _information(
    logits: np.ndarray, labels: np.ndarray, profiles: np.ndarray, weights: np.ndarray
) -> float:
    """The mean log likelihood of the profiles, less that under each label's own shares of them."""
    seen = coo_array((weights, (labels, profiles))).toarray()
    by_label = seen[labels, profiles] / seen.sum(1)[labels]
    logs = log_softmax(logits, axis=1)[np.arange(len(labels)), profiles]
    return float(np.average(logs - np.log(by_label), weights=weights))


def sharpness(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The factor under which the softmax of `scores` is best calibrated. It changes no decision."""
    lags = (scores - scores.max(1, keepdims=True)).T.astype(np.float32, order="C")
    size, own = lags.std() or 1, weights @ lags[labels, np.arange(len(labels))]

    def loss(log_factor: float) -> float:
        factor = np.float32(np.exp(log_factor) / size)
        return weights @ np.log(np.exp((factor * lags).clip(-30)).sum(0)) - factor * own

    found = minimize_scalar(loss, bounds=(-3, 4), method="bounded", options={"xatol": 0.01})
    return float(np.exp(found.x) / size)


def _fit_joint(
    of_label: np.ndarray,
    of_profile: np.ndarray,
    labels: np.ndarray,
    profiles: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The mixing and offsets of the highest likelihood.

    Each model's scores get one slope for its own part, and a table of slopes for the other's.
    """
    k, c = of_label.shape[1], of_profile.shape[1]
    # Scores of unit size make the problem well conditioned.
    sizes = np.repeat([of_label.std() or 1, of_profile.std() or 1], [k, c])
    scores = np.hstack([of_label, of_profile]) / sizes
    seen = np.zeros((k, c))
    np.add.at(seen, (labels, profiles), weights)
    seen_moments = scores.T @ (
        np.hstack([np.eye(k)[labels], np.eye(c)[profiles]]) * weights[:, None]
    )
    prior = np.r_[
        _OFFSET_PRIOR, _OFFSET_PRIOR, np.repeat([_SLOPE_PRIOR] * 2 + [_OFFSET_PRIOR], k * c)
    ]
    step = np.r_[1, 1, np.full(3 * k * c, np.sqrt(k * c))]

    def unpacked(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        to_profile, to_label, offsets = theta[2:].reshape(3, k, c)
        blocks = [[theta[0] * np.eye(k), to_profile], [to_label.T, theta[1] * np.eye(c)]]
        return np.block(blocks), offsets

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        theta = scaled * step
        mixing, offsets = unpacked(theta)
        log_totals, marginals, expected = _expectations(scores @ mixing, offsets, weights)
        value = weights @ log_totals - (seen_moments * mixing).sum() - (seen * offsets).sum()
        slopes = scores.T @ marginals - seen_moments
        own = slopes[:k, :k].trace(), slopes[k:, k:].trace()
        gradient = np.r_[own, np.ravel([slopes[:k, k:], slopes[k:, :k].T, expected - seen])]
        value, gradient = value + prior @ theta**2 / 2, gradient + prior * theta
        return value / len(labels), gradient * step / len(labels)

    start = np.r_[min(sizes[0], 3), min(sizes[-1], 3), np.zeros(3 * k * c)]
    options = {"maxiter": 100, "ftol": 1e-7}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    mixing, offsets = unpacked(found.x * step)
    return mixing / sizes[:, None], offsets


def _expectations(
    mixed: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log normaliser and weighted marginals, and the expected weight of each pair.

    The exponential is a product of three factors, so no (rows, labels, profiles) table is made.
    """
    u, v = np.split(mixed, [len(offsets)], axis=1)
    tops = u.max(1, keepdims=True), v.max(1, keepdims=True), offsets.max()
    u, v, pairs = (np.exp(part - top) for part, top in zip((u, v, offsets), tops, strict=True))
    by_profile = u @ pairs * v
    totals = by_profile.sum(1, keepdims=True) + 1e-300
    scale = weights[:, None] / totals
    marginals = np.hstack([v @ pairs.T * u, by_profile]) * scale
    return (np.log(totals) + sum(tops)).ravel(), marginals, (u * scale).T @ v * pairs
