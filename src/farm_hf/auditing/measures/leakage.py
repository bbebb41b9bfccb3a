"""Runs the probes on one attribute and scores them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import r2_score

from ...data.attributes import Attribute
from ...data.splits import at_most, hold_out
from ..probes.features import Features
from ..probes.fitting import Probe, run_probe
from ..results import Estimate, Leakage, ProbeScore
from .bootstrap import estimate, resampled_sums
from .parallel import together

MAX_TRAIN_ROWS = 50_000
MAX_TEST_ROWS = 20_000
_VALIDATION_SHARE = 0.15


def probe_ready(attribute: Attribute, test: np.ndarray) -> np.ndarray:
    """Which groups have rows enough to fit, validate and test a probe."""
    return (attribute.take(~test).counts >= 3) & (attribute.take(test).counts >= 1)


@dataclass(frozen=True)
class Probing:
    """One choice of rows, so that the figures before and after are paired."""

    attribute: Attribute
    train: np.ndarray
    test: np.ndarray
    units: np.ndarray | None
    seed: int

    @classmethod
    def of(
        cls, attribute: Attribute, test: np.ndarray, units: np.ndarray | None, seed: int
    ) -> "Probing":
        rng, known = np.random.default_rng(seed), attribute.known
        train = at_most(np.flatnonzero(known & ~test), attribute.codes, MAX_TRAIN_ROWS, rng)
        # Test rows keep the groups' shares, which the majority rate and accuracy depend on.
        tested = np.flatnonzero(known & test)
        if len(tested) > MAX_TEST_ROWS:
            tested = tested[
                hold_out(attribute.codes[tested], MAX_TEST_ROWS / len(tested), rng)
                | (np.bincount(attribute.codes[tested]) == 1)[attribute.codes[tested]]
            ]
        return cls(attribute, train, tested, units, seed)

    def posteriors(self, x: np.ndarray, probes: dict[str, Probe]) -> dict[str, np.ndarray]:
        """Each probe's log-probabilities for the test rows, with all groups equally likely."""
        limits = [min(len(self.train), probe.most_rows) for probe in probes.values()]
        prepared, k = {n: self._features(x, n) for n in set(limits)}, len(self.attribute.groups)
        jobs = [
            partial(run_probe, probe, *prepared[limit], k, self.seed)
            for probe, limit in zip(probes.values(), limits, strict=True)
        ]
        return dict(zip(probes, together(jobs), strict=True))

    def _features(self, x: np.ndarray, limit: int) -> tuple[Features, np.ndarray]:
        rng, codes = np.random.default_rng(self.seed), self.attribute.codes
        rows = at_most(self.train, codes, limit, rng)
        units = None if self.units is None else self.units[rows]
        valid = hold_out(codes[rows], _VALIDATION_SHARE, rng, units)
        if set(codes[rows[valid]]) != set(codes[rows[~valid]]):
            valid = hold_out(codes[rows], _VALIDATION_SHARE, rng)
        rows = np.r_[rows[~valid], rows[valid]]
        return Features.of(x[np.r_[rows, self.test]], int((~valid).sum()), len(rows)), codes[rows]

    def score(self, *runs: dict[str, np.ndarray]) -> tuple[list[Leakage], Estimate | None]:
        """The leakage in each run of `posteriors` and, for two, the first minus the second."""
        y, k = self.attribute.codes[self.test], len(self.attribute.groups)
        guesses = np.column_stack([_guesses(run) for run in runs])
        sums = resampled_sums(guesses == y[:, None], y, k, self.seed)
        balanced = (sums / np.bincount(y)[:, None]).mean(1).reshape(len(sums), len(runs), -1)
        leakages = [self._leakage(run, balanced[:, i]) for i, run in enumerate(runs)]
        worst = balanced.max(2)
        return leakages, estimate(worst[:, 0] - worst[:, 1]) if len(runs) == 2 else None

    def _leakage(self, run: dict[str, np.ndarray], balanced: np.ndarray) -> Leakage:
        y, k = self.attribute.codes[self.test], len(self.attribute.groups)
        shares = self.attribute.counts / self.attribute.counts.sum()
        majority = float(np.bincount(y).max() / len(y))
        scores = {}
        for (name, logp), (plain, flipped) in zip(
            run.items(), balanced[0].reshape(-1, 2), strict=True
        ):
            logp = (-logp if flipped > plain else logp) + np.log(shares)
            guess = logp.argmax(1)
            scores[name] = ProbeScore(
                balanced_accuracy=float(max(plain, flipped)),
                accuracy=float(np.mean(guess == y)),
                delta_f1=float(np.mean(guess == y)) - majority,
                flipped=bool(flipped > plain),
                r2=self._r2(logp),
            )
        headline = estimate(balanced.max(1))
        return Leakage(
            worst_probe=max(scores, key=lambda name: scores[name].balanced_accuracy),
            balanced_accuracy=headline.value,
            interval=headline.interval,
            chance=1 / k,
            noise_floor=self._noise_floor(_guesses(run)),
            accuracy=max(score.accuracy for score in scores.values()),
            majority_rate=majority,
            delta_f1=max(score.delta_f1 for score in scores.values()),
            probes=scores,
            train_rows=len(self.train),
            test_rows=len(y),
            r2=max((s.r2 for s in scores.values() if s.r2 is not None), default=None),
        )

    def _r2(self, logp: np.ndarray) -> float | None:
        """For a continuous attribute, the variance that the probe's expected value explains."""
        values, codes = self.attribute.values, self.attribute.codes[self.train]
        if values is None:
            return None
        means = np.bincount(codes, values[self.train]) / np.bincount(codes)
        p = np.exp(logp - logp.max(1, keepdims=True))
        return float(r2_score(values[self.test], p @ means / p.sum(1)))

    def _noise_floor(self, guesses: np.ndarray) -> float:
        """The worst of many probes beats chance by luck; shuffled groups show by how much."""
        rng, y = np.random.default_rng(self.seed), self.attribute.codes[self.test]
        weight = 1 / (np.bincount(y) * len(self.attribute.groups))
        shuffles = (rng.permutation(y) for _ in range(300))
        worst = [(weight[s] @ (guesses == s[:, None])).max() for s in shuffles]
        return float(np.percentile(worst, 95)) + 1e-9

    def from_labels(self, labels: np.ndarray) -> float:
        """The balanced accuracy of the best guess from the task label's code alone."""
        codes, k = self.attribute.codes, len(self.attribute.groups)
        table = np.zeros((labels.max() + 2, k))
        np.add.at(table, (labels[self.train], codes[self.train]), 1)
        hits = (table / table.sum(0)).argmax(1)[labels[self.test]] == codes[self.test]
        return float(np.mean(np.bincount(codes[self.test], hits) / np.bincount(codes[self.test])))


def _guesses(run: dict[str, np.ndarray]) -> np.ndarray:
    """Two columns for each probe: its likeliest group, and its least likely."""
    return np.column_stack(
        [pick(p, axis=1) for p in run.values() for pick in (np.argmax, np.argmin)]
    )
