"""Minimum description length by the online code (Voita and Titov 2020)."""

from typing import Any

import numpy as np
from scipy.special import gammaln, log_softmax, logsumexp
from sklearn import config_context

from ...data.columns import require_aligned
from ...data.groups import read_attributes
from ...data.tasks.learners import logistic
from ...data.vectors import moderate, read_whole
from ...errors import InputError
from .features import Features
from .fitting import log_probabilities
from .parametric import network
from .results import MDL

BLOCK_ENDS = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0)
MAX_ROWS = 20_000
_TEMPERATURES = (0.1, 0.25, 0.5, 1.0, 2.0)


def mdl(embeddings: Any, *, groups: Any, random_state: int = 0) -> MDL:
    """The bits needed to send `groups`, (n,), to someone who has `embeddings`, (n, d).

    More bits mean less leakage. A compression near 1 means that the vectors were of no help.
    Rows of unknown group are left out, and at most 20,000 are coded.

    Example:
        >>> farm_hf.mdl(X, groups=gender).compression > 2
        True
    """
    require_aligned({"embeddings": embeddings, "groups": groups})
    attributes = read_attributes(groups)
    if len(attributes) > 1:
        raise InputError(f"groups has {len(attributes)} columns; mdl takes one at a time.")
    x = moderate(read_whole(embeddings, "embeddings"))
    return online_code(x, attributes[0].codes, random_state)


def online_code(x: np.ndarray, codes: np.ndarray, seed: int) -> MDL:
    """Code each block with probes that have seen only earlier rows.

    The code is a Bayesian mixture of a linear probe and an MLP, each at several temperatures.
    A probe fitted on ten rows is wildly overconfident, and alone would cost more than no probe.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(codes >= 0))[:MAX_ROWS]
    y = np.unique(codes[rows], return_inverse=True)[1]
    n, k = len(y), y.max() + 1
    ends = sorted({max(1, round(share * n)) for share in BLOCK_ENDS})
    nats = prior_nats = 0.0
    for start, stop in zip([0, *ends], ends, strict=False):
        seen, block = np.bincount(y[:start], minlength=k) + 0.5, y[start:stop]
        # The Krichevsky-Trofimov code: each row by the shares of the groups before it.
        by_shares = (gammaln(seen + np.bincount(block, minlength=k)) - gammaln(seen)).sum()
        by_shares -= gammaln(seen.sum() + len(block)) - gammaln(seen.sum())
        likelihoods = [by_shares]
        if start >= 8 and len(set(y[:start])) > 1:
            prior = np.log(seen / seen.sum())
            for logp in _predictions(x[rows[:stop]], y[:start], k, seed):
                for t in _TEMPERATURES:
                    tempered = log_softmax(prior + t * (logp - prior), axis=1)
                    likelihoods.append(tempered[np.arange(len(block)), block].sum())
        # Half of the mixture's weight is on the shares, so noise costs at most a bit a block.
        weights = np.r_[len(likelihoods) - 1 or 1, np.ones(len(likelihoods) - 1)]
        nats -= logsumexp(likelihoods, b=weights / weights.sum())
        prior_nats -= by_shares
    bits, prior_bits = float(nats / np.log(2)), float(prior_nats / np.log(2))
    return MDL(bits, prior_bits, float(n * np.log2(k)), prior_bits / bits, n)


def _predictions(x: np.ndarray, y: np.ndarray, k: int, seed: int) -> list[np.ndarray]:
    """Log-probabilities for the rows of `x` beyond those that `y` labels."""
    n = len(y)
    features = Features.of(x, n, n)
    out = []
    with config_context(assume_finite=True):
        for view in (features.scaled, features.whitened):
            linear = logistic(view[:n], y, 0.02 if view is features.scaled else 1.0, False)
            logp = np.full((len(x) - n, k), np.log(0.5 / n))
            logp[:, linear.classes_] = log_probabilities(linear, view[n:])
            out.append(logp)
        model = network(seed, n)
        for epoch in range(1, 21):
            model.partial_fit(features.scaled[:n], y, classes=np.arange(k))
            if epoch in (5, 20):
                out.append(log_probabilities(model, features.scaled[n:]))
    return out
