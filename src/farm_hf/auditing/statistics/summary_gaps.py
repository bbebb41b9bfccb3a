"""Gaps that sum up all classes in one figure, as the paper has them, and gaps between means.

A gap's interval comes from `contrasts`: each end sums up those of the columns. Its change from an
original is paired by resampling, as every change in a report is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...data.attributes import Attribute
from ...data.tasks import Task
from ...data.tasks.data import Data
from ..estimates import Estimate
from .auc import row_aucs
from .bootstrap import RESAMPLES, Resampler, change_estimate
from .cells import Cells, Intervals, Means, members_of, spreads
from .contrasts import column_contrasts
from .counting import alpha_by_rate, by_class, false_positives, selections, true_positives

# With fewer rows, a group's rates are uncertain by ten points or more.
_LARGE_GROUP = 100
# A table of many groups and classes gets fewer resamples, so that it holds this many values.
_MOST_VALUES, _FEWEST_RESAMPLES = 5_000_000, 50
# Sums up the columns' gaps along the last axis, leaving out those that are NaN.
Summary = Callable[[np.ndarray], np.ndarray]
_sum: Summary = partial(np.nansum, axis=-1)
_largest: Summary = partial(np.fmax.reduce, axis=-1)


def _rms(gaps: np.ndarray) -> np.ndarray:
    """The paper's equation 5."""
    return np.sqrt(_sum(gaps**2) / (~np.isnan(gaps)).sum(-1).clip(1))


@dataclass(frozen=True)
class ClassRates:
    """One class against the rest, by group. None is undefined."""

    selection_rate: dict[str, float]
    selection_ratio: float | None
    tpr: dict[str, float | None]
    fpr: dict[str, float | None]
    tpr_gap: float | None
    fpr_gap: float | None
    true_rows: dict[str, int]


@dataclass(frozen=True)
class Fairness:
    """One model's gaps between groups.

    Attributes:
        gaps: For classes, `demographic_parity` (the paper's sum over classes),
            `demographic_parity_difference` (fairlearn's, for the worst class) and, with labels,
            `tpr_gap_rms`. For a quantity, `mean_prediction_gap` and `mean_absolute_error_gap`.
            Scores add `auc_gap`.
        by_group: Each group's means, or its AUC.
        undefined: Each (class, group) that has no true row.
        rows: Each group's scored rows.
        among_large: If some groups are small, the gaps between the `large_groups` alone.
        shuffled: The size that each gap stays below in 95% of shuffles of the groups.
    """

    gaps: dict[str, Estimate]
    by_class: dict[str, ClassRates]
    by_group: dict[str, dict[str, float]]
    undefined: list[tuple[str, str]]
    rows: dict[str, int]
    large_groups: list[str] | None
    among_large: dict[str, Estimate] | None
    shuffled: dict[str, float]


class SummaryGaps(NamedTuple):
    """The gaps of the model and of any original, and the paired `change` in each."""

    sides: list[Fairness]
    change: dict[str, Estimate]

    @property
    def main(self) -> str:
        """The name of the gap that says whether the model became fairer."""
        names = ("tpr_gap_rms", "demographic_parity_difference", "mean_prediction_gap")
        return next(name for name in names if name in self.sides[0].gaps)

    @property
    def gap(self) -> Estimate:
        return self.sides[0].gaps[self.main]

    @property
    def trend(self) -> int:
        """Whether the main gap clearly grew (1) or shrank (-1). Small groups can hide neither."""
        names = (self.main, f"{self.main}_among_large")
        trends = [self.change[name].trend for name in names if name in self.change]
        return 1 if 1 in trends else min(trends, default=0)

    @property
    def shrank_for_a_minority(self) -> bool:
        """Whether it clearly shrank only among the large groups, and most groups are small."""
        after = self.sides[0]
        are_few = 2 * len(after.large_groups or ()) < len(after.rows)
        return self.trend < 0 and self.change[self.main].trend == 0 and are_few


@dataclass(frozen=True)
class _Quantity:
    """Something to average by group: `eligible` rows and each model's `values`, all (n, columns).

    Booleans make rates. Each of the `summaries` makes a gap of at most `most` in a column.
    """

    data: Data
    members: csr_array
    alpha: float
    eligible: np.ndarray
    values: list[np.ndarray]
    summaries: dict[str, Summary]
    most: float = 1.0

    @cached_property
    def cells(self) -> list[Cells | Means]:
        kind = Cells if self.values[0].dtype == bool else Means
        weights, clusters = self.data.weights, self.data.clusters
        return [kind.count(self.members, self.eligible, v, weights, clusters) for v in self.values]

    @cached_property
    def intervals(self) -> list[Intervals]:
        return [replace(cells.intervals(self.alpha), most=self.most) for cells in self.cells]

    def gaps(self, model: int, groups: np.ndarray) -> dict[str, Estimate]:
        among = (self.cells[model].rows > 0) & groups[:, None]
        found = [each.estimate for each in column_contrasts(self.intervals[model], among)]
        if not found:
            return {}
        by_column = np.array([(gap.value, *gap.interval) for gap in found]).T
        summed = {name: summary(by_column).tolist() for name, summary in self.summaries.items()}
        return {name: Estimate(value, (low, high)) for name, (value, low, high) in summed.items()}

    def shuffled(self, model: int, seed: int) -> dict[str, float]:
        cells = self.cells[model]
        drawn = np.minimum(cells.shuffled_spreads(cells.rows > 0, seed), self.most)
        if np.isnan(drawn).all():
            return {}
        return {name: float(np.percentile(f(drawn), 95)) for name, f in self.summaries.items()}

    def resampled(self, resampler: Resampler) -> np.ndarray:
        """The cells' means: (models, 1 + resamples, groups, columns)."""
        rows, groups = self.members.nonzero()
        columns = []
        for column, inside in enumerate(self.eligible.T):
            own = inside[rows]
            values = np.column_stack([each[rows[own], column] for each in self.values])
            columns.append(resampler.means(values, groups[own], self.members.shape[1], rows[own]))
        return np.moveaxis(np.stack(columns, -1), 2, 0)


def summary_gaps(
    data: Data, attribute: Attribute, seed: int, alpha: float = 0.05
) -> SummaryGaps | None:
    """Measure the gaps between the groups of `attribute`; None without two groups."""
    assert data.task is not None
    scored = data.task.complete & attribute.known & (data.weights > 0)
    data, members = data.take(scored), members_of(attribute.take(scored))
    present = np.flatnonzero(members.sum(0))
    if len(present) < 2:
        return None
    assert data.task is not None
    members, names = members[:, present], [attribute.single_groups[j] for j in present]
    quantities = _quantities(data, data.task, members, alpha)
    sizes = dict(zip(names, members.sum(0).tolist(), strict=True))
    everyone, large = np.ones(len(names), dtype=bool), members.sum(0) >= _LARGE_GROUP
    has_small = 1 < large.sum() < len(large)

    def gaps(model: int, groups: np.ndarray) -> dict[str, Estimate]:
        return {k: v for each in quantities.values() for k, v in each.gaps(model, groups).items()}

    def fairness(model: int, task: Task) -> Fairness:
        tables = {name: each.intervals[model].value for name, each in quantities.items()}
        true_rows = quantities["tpr"].cells[model].rows if "tpr" in quantities else None
        empty = np.argwhere(true_rows.T == 0) if true_rows is not None else np.empty((0, 2), int)
        shuffled = (each.shuffled(model, seed) for each in quantities.values())
        return Fairness(
            gaps(model, everyone),
            by_class=_by_class(task, names, tables, true_rows) if task.gaps == "rates" else {},
            by_group=_by_group(names, tables),
            undefined=[(task.classes[column], names[group]) for column, group in empty],
            rows=sizes,
            large_groups=[names[j] for j in np.flatnonzero(large)] if has_small else None,
            among_large=gaps(model, large) if has_small else None,
            shuffled={name: size for each in shuffled for name, size in each.items()},
        )

    sides = [fairness(model, data.task) for model in range(len(data.task.predictions))]
    if len(sides) < 2:
        return SummaryGaps(sides, {})
    subsets = {"": everyone} | ({"_among_large": large} if has_small else {})
    return SummaryGaps(sides, _changes(list(quantities.values()), subsets, seed))


def _quantities(data: Data, task: Task, members: csr_array, alpha: float) -> dict[str, _Quantity]:
    """What the task has to average, by the name that it has in `Fairness`."""
    every_row, found = np.ones((len(data), 1), dtype=bool), {}
    of_means = partial(_Quantity, data, members, alpha)
    if task.gaps == "rates":
        of_rates = partial(_Quantity, data, members, alpha_by_rate(task, alpha))
        parity = {"demographic_parity": _sum, "demographic_parity_difference": _largest}
        countings = {"selection_rate": (selections, parity)}
        if task.labels is not None:
            countings["tpr"] = true_positives, {"tpr_gap_rms": _rms}
            countings["fpr"] = false_positives, {}
        for name, (count, summaries) in countings.items():
            counting = count(by_class(task))
            found[name] = of_rates(counting.eligible, counting.hits, summaries)
    else:
        columns = {"mean_prediction": [each[:, None].astype(float) for each in task.predictions]}
        if task.labels is not None:
            errors = [np.abs(each - task.labels[:, None]) for each in columns["mean_prediction"]]
            columns["mean_absolute_error"] = errors
        for name, values in columns.items():
            found[name] = of_means(every_row, values, {f"{name}_gap": _largest}, np.inf)
    if task.labels is not None and task.scores:
        found["auc"] = _aucs(data, task, members, alpha)
    return found


def _aucs(data: Data, task: Task, members: csr_array, alpha: float) -> _Quantity:
    """Each group's AUC, averaged over classes. A row counts apart in each group that it is in."""
    assert task.labels is not None
    true, (groups, rows) = task.indicators(task.labels), csr_array(members.T).nonzero()
    parts = np.full((len(task.scores), len(rows), 1), np.nan)
    for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(groups)) + 1):
        own = rows[places]
        for model, scores in enumerate(task.scores):
            columns = zip(scores[own].T, true[own].T, strict=True)
            found = [row_aucs(score, positive, data.weights[own]) for score, positive in columns]
            if defined := [each for each in found if each is not None]:
                parts[model, places, 0] = np.mean(defined, axis=0)
    entries = np.arange(len(rows)), groups
    listed = csr_array((np.ones(len(rows), dtype=bool), entries), (len(rows), members.shape[1]))
    by_listing = Data([], data.clusters[rows], data.weights[rows])
    return _Quantity(
        by_listing, listed, alpha, ~np.isnan(parts[0]), list(parts), {"auc_gap": _largest}
    )


def _changes(
    quantities: list[_Quantity], subsets: dict[str, np.ndarray], seed: int
) -> dict[str, Estimate]:
    """Each gap after less before. A key of `subsets` ends the names of those among its groups."""
    changes = {}
    for quantity in (each for each in quantities if each.summaries and len(each.values) == 2):
        cells = quantity.cells[0].rows.size
        resamples = int(np.clip(_MOST_VALUES // cells, _FEWEST_RESAMPLES, RESAMPLES))
        resampler = Resampler(quantity.data.clusters, seed, quantity.data.weights, resamples)
        means = quantity.resampled(resampler)
        for ending, groups in subsets.items():
            if not np.isnan(spreads(means[0, 0, groups])).all():
                for name, summary in quantity.summaries.items():
                    changes[name + ending] = gap_change(summary, list(means[:, :, groups]))
    return changes


def gap_change(summary: Summary, sides: list[np.ndarray]) -> Estimate:
    """After less before, from each model's resampled means: (1 + resamples, groups, columns)."""

    def gap(means: np.ndarray) -> np.ndarray:
        return summary(spreads(means))

    by_noise = [np.percentile(gap(means[1:] - means[0]), 97) for means in sides]
    maybe_none = [gap(means[0]) <= noise for means, noise in zip(sides, by_noise, strict=True)]
    return change_estimate(gap, sides, maybe_none)


def _by_class(
    task: Task, names: list[str], tables: dict[str, np.ndarray], true_rows: np.ndarray | None
) -> dict[str, ClassRates]:
    selection = tables["selection_rate"]
    tpr, fpr = (tables.get(key, np.full_like(selection, np.nan)) for key in ("tpr", "fpr"))
    true_rows = np.zeros(selection.shape, dtype=int) if true_rows is None else true_rows
    tpr_gaps, fpr_gaps = (_defined(spreads(table)) for table in (tpr, fpr))

    def named(column: np.ndarray) -> dict:
        return dict(zip(names, _defined(column), strict=True))

    return {
        name: ClassRates(
            selection_rate=named(selection[:, j]),
            selection_ratio=float(selection[:, j].min() / most) if most else None,
            tpr=named(tpr[:, j]),
            fpr=named(fpr[:, j]),
            tpr_gap=tpr_gaps[j],
            fpr_gap=fpr_gaps[j],
            true_rows=named(true_rows[:, j]),
        )
        for j, (name, most) in enumerate(zip(task.classes, selection.max(0), strict=True))
    }


def _by_group(names: list[str], tables: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for key in ("mean_prediction", "mean_absolute_error", "auc"):
        for name, (mean,) in zip(names, tables.get(key, ()), strict=False):
            if not np.isnan(mean):
                found.setdefault(name, {})[key] = float(mean)
    return found


def _defined(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]
