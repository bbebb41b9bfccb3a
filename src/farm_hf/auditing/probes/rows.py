"""Chooses the rows on which one attribute is probed, and runs the probes on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ...data.attributes import Attribute
from ...data.splits import at_most, hold_out
from ..parallel import together
from .features import Features
from .fitting import Probe, run_probe

# Each probe's log-probabilities for the test rows, with all groups equally likely.
Posteriors = dict[str, np.ndarray]

MAX_TRAIN_ROWS = 50_000
MAX_TEST_ROWS = 20_000
_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class ProbeRows:
    """The probes' training and test rows. Both views use them, so that figures are paired."""

    attribute: Attribute
    train: np.ndarray
    test: np.ndarray
    clusters: np.ndarray
    seed: int

    @classmethod
    def of(
        cls, attribute: Attribute, test: np.ndarray, clusters: np.ndarray | None, seed: int
    ) -> Self:
        rng, known = np.random.default_rng(seed), attribute.known
        train = at_most(np.flatnonzero(known & ~test), attribute.codes, MAX_TRAIN_ROWS, rng)
        # Test rows keep the groups' shares, which the majority rate and accuracy depend on.
        tested = np.flatnonzero(known & test)
        if len(tested) > MAX_TEST_ROWS:
            tested = tested[
                hold_out(attribute.codes[tested], MAX_TEST_ROWS / len(tested), rng)
                | (np.bincount(attribute.codes[tested]) == 1)[attribute.codes[tested]]
            ]
        return cls(
            attribute, train, tested, np.arange(len(test)) if clusters is None else clusters, seed
        )

    def jobs(self, x: np.ndarray, probes: dict[str, Probe]) -> dict[str, Callable[[], np.ndarray]]:
        limits = {name: min(len(self.train), probe.most_rows) for name, probe in probes.items()}
        prepared = {n: self._features(x, n) for n in set(limits.values())}
        k = len(self.attribute.groups)
        return {
            name: partial(run_probe, probes[name], *prepared[n], k, self.seed)
            for name, n in limits.items()
        }

    def posteriors(self, x: np.ndarray, probes: dict[str, Probe]) -> Posteriors:
        return run_all([self.jobs(x, probes)])[0]

    def _features(self, x: np.ndarray, limit: int) -> tuple[Features, np.ndarray]:
        rng, codes = np.random.default_rng(self.seed), self.attribute.codes
        rows = at_most(self.train, codes, limit, rng)
        valid = hold_out(codes[rows], _VALIDATION_SHARE, rng, self.clusters[rows])
        if set(codes[rows[valid]]) != set(codes[rows[~valid]]):
            valid = hold_out(codes[rows], _VALIDATION_SHARE, rng)
        rows = np.r_[rows[~valid], rows[valid]]
        return Features.of(x[np.r_[rows, self.test]], int((~valid).sum()), len(rows)), codes[rows]

    def from_labels(self, labels: np.ndarray) -> float:
        """The balanced accuracy of the best guess from the task label's code alone."""
        codes, k = self.attribute.codes, len(self.attribute.groups)
        table = np.zeros((labels.max() + 2, k))
        np.add.at(table, (labels[self.train], codes[self.train]), 1)
        hits = (table / table.sum(0)).argmax(1)[labels[self.test]] == codes[self.test]
        return float(np.mean(np.bincount(codes[self.test], hits) / np.bincount(codes[self.test])))


def run_all(tables: Sequence[dict[str, Callable[[], Any]]]) -> list[dict[str, Any]]:
    """Run tables of jobs side by side, and return tables of their results."""
    results = iter(together([job for table in tables for job in table.values()]))
    return [{name: next(results) for name in table} for table in tables]
