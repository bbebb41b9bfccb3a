"""Gaps that sum up all classes in one figure, as the paper has them, and gaps between means."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.attributes import Attribute
from ...data.tasks import Task
from ...data.tasks.data import Data
from ..figures import ClassRates, Estimate, Fairness
from .auc import row_aucs
from .bootstrap import Resampler, Statistic, change_estimate, gap_estimate
from .cells import Cells
from .counting import GroupRates, by_class, false_positives, selections, true_positives

# With fewer rows, a group's rates are uncertain by ten points or more.
_LARGE_GROUP = 100
# A table of many groups and classes gets fewer resamples, so that it holds this many values.
_MOST_VALUES, _FEWEST_RESAMPLES, _MOST_RESAMPLES = 5_000_000, 50, 500


@dataclass(frozen=True)
class _Gap:
    """`statistic` turns `means`, (1 + resamples, groups, ...), into gaps of at most `most`.

    `shuffled` are the gaps of groups dealt out at random; by default, those of the means' noise.
    """

    statistic: Statistic
    means: np.ndarray
    most: float
    shuffled: np.ndarray | None = None

    def reached_by_shuffling(self) -> float:
        noise = self.means[1:] - self.means[0]
        gaps = self.statistic(noise) if self.shuffled is None else self.shuffled
        return float(min(self.most, np.percentile(gaps, 95)))


@dataclass(frozen=True)
class _Grouped:
    """Resamples the rows by group. A row of two groups is listed twice in `rows` and `groups`."""

    names: list[str]
    rows: np.ndarray
    groups: np.ndarray
    resampler: Resampler

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.resampler.means(values, self.groups, len(self.names), self.rows)


def summary_gaps(
    data: Data, attribute: Attribute, seed: int
) -> tuple[list[Fairness], dict[str, Estimate]] | None:
    """The gaps of each model and, for two, the paired change in each; None without two groups."""
    assert data.task is not None
    scored = data.task.complete & attribute.known & (data.weights > 0)
    data, attribute = data.take(scored), attribute.take(scored)
    members = attribute.members()
    present = members.sum(0) > 0
    if present.sum() < 2:
        return None
    task, sizes = data.task, members.sum(0)[present]
    assert task is not None
    names = np.array(attribute.single_groups, dtype=object)[present].tolist()
    cells = len(names) * max(1, len(task.classes))
    resamples = int(np.clip(_MOST_VALUES // cells, _FEWEST_RESAMPLES, _MOST_RESAMPLES))
    resampler = Resampler(data.clusters, seed, data.weights, resamples)
    rows, groups = np.nonzero(members[:, present])
    grouped = _Grouped(names, rows, groups, resampler)
    if task.gaps == "rates":
        sides = _of_classes(by_class(task), attribute, data, grouped, present, seed)
    else:
        sides = _of_quantity(task, grouped)
    if task.labels is not None and task.scores:
        sides = [
            _with_auc(*side, _aucs(task, scores, data.weights, grouped), names)
            for side, scores in zip(sides, task.scores, strict=True)
        ]
    return _finished(sides, dict(zip(names, sizes.tolist(), strict=True)))


def _finished(
    sides: list[tuple[Fairness, dict[str, _Gap]]], sizes: dict[str, int]
) -> tuple[list[Fairness], dict[str, Estimate]]:
    gaps = [each for _, each in sides]
    estimates, change = _estimates(gaps, slice(None))
    results = [
        replace(
            fairness,
            gaps=found,
            rows=sizes,
            shuffled={name: own[name].reached_by_shuffling() for name in found},
        )
        for (fairness, own), found in zip(sides, estimates, strict=True)
    ]
    large = np.array(list(sizes.values())) >= _LARGE_GROUP
    if not 1 < large.sum() < len(large):
        return results, change
    estimates, among = _estimates(gaps, large)
    names = [name for name, size in sizes.items() if size >= _LARGE_GROUP]
    results = [
        replace(fairness, large_groups=names, among_large=found)
        for fairness, found in zip(results, estimates, strict=True)
    ]
    return results, change | {f"{name}_among_large": each for name, each in among.items()}


def _estimates(
    sides: list[dict[str, _Gap]], groups: slice | np.ndarray
) -> tuple[list[dict[str, Estimate]], dict[str, Estimate]]:
    found: list[dict[str, Estimate]] = [{} for _ in sides]
    change = {}
    for name, gap in sides[0].items():
        series = [side[name].means[:, groups] for side in sides]
        if np.isnan(_spread(series[0][:1])).all():
            continue
        for estimates, means in zip(found, series, strict=True):
            estimates[name] = gap_estimate(gap.statistic, means, gap.most)
        if len(sides) == 2:
            maybe_none = [estimates[name].interval[0] == 0 for estimates in found]
            change[name] = change_estimate(gap.statistic, series, maybe_none)
    return found, change


def _spread(rates: np.ndarray) -> np.ndarray:
    """Largest less smallest along axis 1; NaN where fewer than two groups have a rate."""
    spread = np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1)
    return np.where((~np.isnan(rates)).sum(1) > 1, spread, np.nan)


def _rms(spreads: np.ndarray) -> np.ndarray:
    defined = ~np.isnan(spreads)
    return np.sqrt(np.nansum(spreads**2, axis=1) / defined.sum(1).clip(1))


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _of_classes(
    task: Task, attribute: Attribute, data: Data, grouped: _Grouped, present: np.ndarray, seed: int
) -> list[tuple[Fairness, dict[str, _Gap]]]:
    kinds = [selections] + ([] if task.labels is None else [true_positives, false_positives])
    counted = [GroupRates(kind(task), attribute, data) for kind in kinds]
    sides = []
    for model, chosen in enumerate(counted[0].counting.hits):
        selected, *errors = (rates.sides[model] for rates in counted)
        means = grouped.means(chosen[grouped.rows])
        shuffled = selected.shuffled_spreads(selected.rows > 0, seed)
        gaps = {
            "demographic_parity": _Gap(
                lambda rates: _spread(rates).sum(1), means, len(task.classes), shuffled.sum(1)
            ),
            "demographic_parity_difference": _Gap(
                lambda rates: _spread(rates).max(1), means, 1, shuffled.max(1)
            ),
        }
        if errors:
            shuffled = errors[0].shuffled_spreads(errors[0].rows > 0, seed)
            recalls = _recalls(counted[1].counting.eligible, chosen, grouped)
            gaps["tpr_gap_rms"] = _Gap(
                lambda rates: _rms(_spread(rates)), recalls, 1, _rms(shuffled)
            )
        sides.append((_class_rates(task, grouped.names, present, selected, errors), gaps))
    return sides


def _recalls(true: np.ndarray, chosen: np.ndarray, grouped: _Grouped) -> np.ndarray:
    """(1 + resamples, groups, classes)."""
    listing, classes = np.nonzero(true[grouped.rows])
    rows, shape = grouped.rows[listing], (len(grouped.names), true.shape[1])
    cells = np.ravel_multi_index((grouped.groups[listing], classes), shape)
    means = grouped.resampler.means(chosen[rows, classes, None], cells, shape[0] * shape[1], rows)
    return means.reshape(-1, *shape)


def _class_rates(
    task: Task, names: list[str], present: np.ndarray, selected: Cells, errors: list[Cells]
) -> Fairness:
    selection = selected.rate[present]
    tpr, fpr = [each.rate[present] for each in errors] or [np.full_like(selection, np.nan)] * 2
    true_rows = errors[0].rows[present] if errors else np.zeros(selection.shape, dtype=int)
    tpr_gaps, fpr_gaps = _spread(tpr[None])[0], _spread(fpr[None])[0]

    def by_group(column: np.ndarray) -> dict:
        return {g: None if v != v else v for g, v in zip(names, column.tolist(), strict=True)}

    rates = {
        name: ClassRates(
            selection_rate=by_group(selection[:, j]),
            selection_ratio=float(selection[:, j].min() / most) if most else None,
            tpr=by_group(tpr[:, j]),
            fpr=by_group(fpr[:, j]),
            tpr_gap=_number(tpr_gaps[j]),
            fpr_gap=_number(fpr_gaps[j]),
            true_rows=by_group(true_rows[:, j]),
        )
        for j, (name, most) in enumerate(zip(task.classes, selection.max(0), strict=True))
    }
    empty = np.argwhere((true_rows.T == 0) & bool(errors))
    return Fairness({}, rates, undefined=[(task.classes[j], names[g]) for j, g in empty])


def _of_quantity(task: Task, grouped: _Grouped) -> list[tuple[Fairness, dict[str, _Gap]]]:
    sides = []
    for predictions in task.predictions:
        columns = {"mean_prediction": predictions}
        if task.labels is not None:
            columns["mean_absolute_error"] = np.abs(predictions - task.labels)
        means = grouped.means(np.column_stack(list(columns.values()))[grouped.rows])
        by_group = {
            group: dict(zip(columns, row.tolist(), strict=True))
            for group, row in zip(grouped.names, means[0], strict=True)
        }
        gaps = {
            f"{name}_gap": _Gap(_spread, means[..., j], np.inf) for j, name in enumerate(columns)
        }
        sides.append((Fairness({}, by_group=by_group), gaps))
    return sides


def _aucs(task: Task, scores: np.ndarray, weights: np.ndarray, grouped: _Grouped) -> np.ndarray:
    """Each group's AUC, averaged over classes: (1 + resamples, groups)."""
    assert task.labels is not None
    true, parts = task.indicators(task.labels), np.full(len(grouped.rows), np.nan)
    for group in range(len(grouped.names)):
        inside = grouped.groups == group
        rows = grouped.rows[inside]
        columns = zip(scores[rows].T, true[rows].T, strict=True)
        found = [row_aucs(score, positive, weights[rows]) for score, positive in columns]
        if defined := [each for each in found if each is not None]:
            parts[inside] = np.mean(defined, axis=0)
    return grouped.means(parts[:, None])[..., 0]


def _with_auc(
    fairness: Fairness, gaps: dict[str, _Gap], aucs: np.ndarray, names: list[str]
) -> tuple[Fairness, dict[str, _Gap]]:
    by_group = {
        group: {"auc": float(auc)}
        for group, auc in zip(names, aucs[0], strict=True)
        if not np.isnan(auc)
    }
    return replace(fairness, by_group=by_group), gaps | {"auc_gap": _Gap(_spread, aucs, 1)}
