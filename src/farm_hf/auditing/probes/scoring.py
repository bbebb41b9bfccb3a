"""Scores the probes' guesses: over all rows, within labels, and each group against the rest."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import r2_score

from ..estimates import Estimate
from ..statistics.bootstrap import (
    Resampler,
    best_estimate,
    change_estimate,
    permutation_threshold,
    shuffles,
)
from .results import GroupLeakage, Leakage, ProbeScore
from .rows import Posteriors, ProbeRows

# How often an attribute that is not there may be found. A little under one in twenty, as shuffles
# of clusters of unequal size are not exact.
FALSE_ALARMS = 0.04


@dataclass(frozen=True)
class Scored:
    """A leakage, and its resampled balanced accuracies: two columns for each probe."""

    leakage: Leakage
    series: np.ndarray


def paired_change(sides: list[Scored]) -> Estimate | None:
    if len(sides) < 2:
        return None
    maybe_none = [side.leakage.interval[0] <= side.leakage.chance for side in sides]
    return change_estimate(lambda s: s.max(1), [side.series for side in sides], maybe_none)


class Probing(ProbeRows):
    """The probes' rows, with the ways to score guesses about them."""

    def score(self, *runs: Posteriors) -> tuple[list[Leakage], Estimate | None]:
        """The leakage in each run of `posteriors` and, for two, the first minus the second."""
        sides = self.scored(list(runs), FALSE_ALARMS)
        return [side.leakage for side in sides], paired_change(sides)

    def scored(
        self, runs: list[Posteriors], alpha: float, strata: np.ndarray | None = None
    ) -> list[Scored]:
        """Balanced accuracy or, given the test rows' `strata`, its weighted mean within those.

        A stratum's guesses must be among its own groups. `alpha` is the rate of false alarms.
        """
        y, clusters = self.attribute.codes[self.test], self.clusters[self.test]
        k, counts = len(self.attribute.groups), self.attribute.counts
        where = np.unique(np.zeros(len(y)) if strata is None else strata, return_inverse=True)[1]
        sizes = np.bincount(where * k + y, minlength=(where.max() + 1) * k).reshape(-1, k)
        # A stratum counts by how precisely it can be measured, and within it each group the same.
        present = (sizes > 0).sum(1, keepdims=True)
        precision = present**2 / np.where(sizes > 0, 1 / sizes.clip(1), 0).sum(1, keepdims=True)
        weights = ((sizes > 0) * precision / precision.sum() / present).ravel()
        chance = (
            1 / k if (present == k).all() else float((precision / present).sum() / precision.sum())
        )

        guesses = np.hstack([_guesses(run) for run in runs])
        recalls = Resampler(clusters, self.seed).means(
            guesses == y[:, None], where * k + y, sizes.size
        )
        series = np.split(
            np.einsum("bcp,c->bp", np.nan_to_num(recalls), weights).round(12), len(runs), 1
        )
        by_shuffling = []
        for shuffled in shuffles(
            y, clusters, None if strata is None else where, np.random.default_rng(self.seed)
        ):
            cells = where * k + shuffled
            in_cell = np.bincount(cells, minlength=sizes.size)
            hits = (weights / in_cell.clip(1))[cells] @ (guesses == shuffled[:, None])
            by_shuffling.append(hits + chance * weights[in_cell == 0].sum())
        thresholds = [
            permutation_threshold(part.max(1), alpha)
            for part in np.split(np.array(by_shuffling), len(runs), 1)
        ]
        # Within a stratum, what it says of the group is already known.
        priors = np.log(counts / counts.sum() if strata is None else self._shares(where))
        majority = float(sizes.max(1).sum() / len(y))
        return [
            Scored(
                self._leakage(run, each, chance, float(threshold) + 1e-9, priors, majority), each
            )
            for run, each, threshold in zip(runs, series, thresholds, strict=True)
        ]

    def _shares(self, where: np.ndarray) -> np.ndarray:
        table = np.full((where.max() + 1, len(self.attribute.groups)), 1e-9)
        np.add.at(table, (where, self.attribute.codes[self.test]), 1)
        return (table / table.sum(1, keepdims=True))[where]

    def _leakage(
        self,
        run: Posteriors,
        series: np.ndarray,
        chance: float,
        threshold: float,
        priors: np.ndarray,
        majority: float,
    ) -> Leakage:
        y, scores = self.attribute.codes[self.test], {}
        for (name, logp), (plain, flipped) in zip(
            run.items(), series[0].reshape(-1, 2), strict=True
        ):
            logp = np.nan_to_num(-logp if flipped > plain else logp, nan=-np.inf) + priors
            accuracy = float(np.mean(logp.argmax(1) == y))
            scores[name] = ProbeScore(
                float(max(plain, flipped)),
                accuracy,
                accuracy - majority,
                bool(flipped > plain),
                self._r2(logp),
            )
        headline = best_estimate(series, chance)
        return Leakage(
            worst_probe=max(scores, key=lambda name: scores[name].balanced_accuracy),
            balanced_accuracy=headline.value,
            interval=headline.interval,
            chance=chance,
            noise_floor=threshold,
            accuracy=max(score.accuracy for score in scores.values()),
            majority_rate=majority,
            delta_f1=max(score.delta_f1 for score in scores.values()),
            probes=scores,
            train_rows=len(self.train),
            test_rows=len(y),
            r2=max((s.r2 for s in scores.values() if s.r2 is not None), default=None),
            groups=list(self.attribute.groups),
        )

    def _r2(self, logp: np.ndarray) -> float | None:
        """For a continuous attribute, the variance that the probe's expected value explains."""
        values, codes = self.attribute.values, self.attribute.codes[self.train]
        if values is None:
            return None
        means = np.bincount(codes, values[self.train]) / np.bincount(codes)
        return float(r2_score(values[self.test], softmax(logp.clip(-1e9), axis=1) @ means))

    def against_rest(
        self, run: Posteriors, alpha: float, labels: np.ndarray | None
    ) -> dict[str, GroupLeakage]:
        """Score each group against the rest, with permutation thresholds for all at once."""
        y, k = self.attribute.codes[self.test], len(self.attribute.groups)
        shares, rows = self.attribute.counts / self.attribute.counts.sum(), np.arange(len(y))
        # A row is taken for a group if it is likelier under that group than under their mixture.
        likely = (softmax(logp, axis=1) for logp in run.values())
        taken = np.stack([p > (p @ shares)[:, None] for p in likely], 2)
        totals = taken.sum(0)

        def worst(codes: np.ndarray) -> np.ndarray:
            sizes = np.bincount(codes, minlength=k)[:, None]
            cells = (codes[:, None] * len(run) + np.arange(len(run))).ravel()
            own = np.bincount(cells, taken[rows, codes].ravel(), totals.size).reshape(totals.shape)
            lead = own / sizes.clip(1) - (totals - own) / (len(y) - sizes).clip(1)
            return (lead * (sizes > 0)).max(1) / 2

        shuffled = shuffles(y, self.clusters[self.test], None, np.random.default_rng(self.seed))
        by_shuffling = np.array([worst(codes) for codes in shuffled])
        middle, spread = by_shuffling.mean(0), by_shuffling.std(0) + 1e-9
        reach = permutation_threshold(((by_shuffling - middle) / spread).max(1), alpha)
        thresholds = np.minimum(middle + reach * spread, 0.5) + 1e-9
        found = {}
        for j, lead in enumerate(worst(y)):
            value, inside = 0.5 + float(lead), y == j
            sizes = [len(np.unique(self.clusters[self.test[side]])) for side in (inside, ~inside)]
            low = max(0.5, value - float(thresholds[j]))
            found[self.attribute.groups[j]] = GroupLeakage(
                value,
                0.5 + float(thresholds[j]),
                int(inside.sum()),
                interval=(min(low, value), _upper_end(value, 0.5, sizes)),
                label_alone=None if labels is None else self._from_label_alone(j, labels),
            )
        return found

    def _from_label_alone(self, group: int, labels: np.ndarray) -> float:
        """How well the label tells one group from the rest, on all rows so as not to fall short."""
        rows = np.r_[self.train, self.test]
        inside = self.attribute.codes[rows] == group
        own, rest = (
            np.bincount(labels[rows[side]] + 1, minlength=labels.max() + 2) / side.sum()
            for side in (inside, ~inside)
        )
        return float(np.maximum(own, rest).sum() / 2)

    def by_label(
        self, run: Posteriors, labels: np.ndarray, alpha: float
    ) -> dict[int, GroupLeakage]:
        """Score each of the test rows' `labels` by itself, with thresholds for all at once."""
        y, guesses, found = self.attribute.codes[self.test], _guesses(run), {}
        reach = norm.isf(alpha / (len(set(labels)) * guesses.shape[1]))
        for label in np.unique(labels).tolist():
            cells = {j: (labels == label) & (y == j) for j in np.unique(y[labels == label])}
            recalls = [(guesses[rows] == j).mean(0) for j, rows in cells.items()]
            value, chance = float(np.mean(recalls, axis=0).max()), 1 / len(cells)
            sizes = [len(np.unique(self.clusters[self.test[rows]])) for rows in cells.values()]
            noise = float(reach * np.sqrt(sum(chance * (1 - chance) / n for n in sizes)) * chance)
            smallest = min(cells, key=lambda j: cells[j].sum())
            found[label] = GroupLeakage(
                value,
                min(1.0, chance + noise) + 1e-9,
                int(cells[smallest].sum()),
                interval=(min(value, max(chance, value - noise)), _upper_end(value, chance, sizes)),
                chance=chance,
                smallest=self.attribute.groups[smallest],
            )
        return found


def _upper_end(accuracy: float, chance: float, sizes: list[int]) -> float:
    """The Agresti-Coull upper end of a balanced accuracy over groups of `sizes` clusters."""
    rates = [(accuracy * size + 2) / (size + 4) for size in sizes]
    variance = sum(p * (1 - p) / (size + 4) for p, size in zip(rates, sizes, strict=True))
    return float(np.clip(accuracy + 1.96 * np.sqrt(variance) / len(sizes), chance, 1))


def with_labels_known(overall: Scored, within: Scored) -> Scored:
    """Add the probes that know each row's label to those of `overall`."""
    ours, theirs = overall.leakage, within.leakage
    series = np.hstack([overall.series, within.series])
    headline = best_estimate(series, ours.chance)
    probes = ours.probes | {"within_labels": theirs.probes[theirs.worst_probe]}
    ahead = theirs.balanced_accuracy > ours.balanced_accuracy
    merged = replace(
        theirs if ahead else ours,
        worst_probe="within_labels" if ahead else ours.worst_probe,
        interval=headline.interval,
        probes=probes,
    )
    return Scored(merged, series)


def _guesses(run: Posteriors) -> np.ndarray:
    """Two columns for each probe: its likeliest group, and its least likely. NaN rules one out."""
    return np.column_stack(
        [pick(p, axis=1) for p in run.values() for pick in (np.nanargmax, np.nanargmin)]
    )
