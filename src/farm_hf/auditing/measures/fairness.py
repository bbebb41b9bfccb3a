"""Gaps between groups in a model's predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from ...data.attributes import Attribute, read_attributes, require_aligned
from ...errors import InputError
from ...tasks import Task, read_task
from ..results import ClassRates, Estimate, Fairness
from .bootstrap import Resampler, Statistic, change_estimate, gap_estimate

# A gap: its statistic, the resampled means of each group that it takes, and its largest value.
Gap = tuple[Statistic, np.ndarray, float]
# With fewer rows, a group's rates are uncertain by ten points or more.
_LARGE_GROUP = 100


def demographic_parity(predictions: Any, *, groups: Any) -> dict[str, Any]:
    """The paper's demographic parity: over all classes, the sum of the spread in selection rate.

    For two classes it is twice `demographic_parity_difference`, which is fairlearn's figure.

    Example:
        >>> farm_hf.demographic_parity([1, 1, 0, 1], groups=list("aabb"))["demographic_parity"]
        1.0
    """
    fairness, left_out = _measure(None, predictions, groups)
    return {
        **{name: gap.value for name, gap in fairness.gaps.items()},
        "selection_rate": {name: rates.selection_rate for name, rates in fairness.by_class.items()},
        "unknown_rows": left_out,
    }


def tpr_gap(labels: Any, predictions: Any, *, groups: Any) -> dict[str, Any]:
    """Each class's spread in true positive rate between groups, and their root mean square.

    That is the paper's equation 5.

    Example:
        >>> farm_hf.tpr_gap([1, 1, 1, 1], [1, 1, 0, 1], groups=list("aabb"))["gap_rms"]
        0.5
    """
    fairness, left_out = _measure(labels, predictions, groups)
    if "tpr_gap_rms" not in fairness.gaps:
        raise InputError("No class has true rows in two groups, so no TPR gap is defined.")
    return {
        "gap_rms": fairness.gaps["tpr_gap_rms"].value,
        "gap_by_class": {name: rates.tpr_gap for name, rates in fairness.by_class.items()},
        "tpr": {name: rates.tpr for name, rates in fairness.by_class.items()},
        "undefined": [list(cell) for cell in fairness.undefined],
        "unknown_rows": left_out,
    }


def _measure(labels: Any, predictions: Any, groups: Any) -> tuple[Fairness, int]:
    require_aligned({"labels": labels, "predictions": predictions, "groups": groups})
    attributes = read_attributes(groups)
    if len(attributes) > 1:
        raise InputError(f"groups has {len(attributes)} columns; pass one, or use audit().")
    task = read_task(labels, [predictions])
    rows = task.complete & attributes[0].known
    attributes[0].take(rows).require_groups()
    return measure_gaps(task.take(rows), attributes[0].take(rows), 0)[0][0], int((~rows).sum())


def measure_gaps(
    task: Task, attribute: Attribute, seed: int, units: np.ndarray | None = None
) -> tuple[list[Fairness], dict[str, Estimate]]:
    """The gaps of each set of predictions and, for two sets, the paired change in each gap.

    Every row must be complete and of a known group.
    """
    attribute = attribute.keep_groups(attribute.counts > 0)
    resampler = Resampler(np.arange(len(attribute.codes)) if units is None else units, seed)
    measure = {"rates": _classification, "means": _regression}[task.gaps]
    results, gaps = (list(part) for part in zip(*measure(task, attribute, resampler), strict=True))
    for i, scores in enumerate(task.scores if task.labels is not None else ()):
        aucs = _aucs(task, scores, attribute, resampler)
        gaps[i]["auc_gap"] = _spread, aucs, 1
        known = {
            g: {"auc": a} for g, a in zip(attribute.groups, aucs[0].tolist(), strict=True) if a == a
        }
        results[i] = replace(results[i], by_group=known)
    estimates, change = _estimates(gaps, slice(None))
    rows, large = (
        dict(zip(attribute.groups, attribute.counts.tolist(), strict=True)),
        attribute.counts >= _LARGE_GROUP,
    )
    results = [replace(r, gaps=e, rows=rows) for r, e in zip(results, estimates, strict=True)]
    if 1 < large.sum() < len(large):
        estimates, among = _estimates(gaps, large)
        names = list(attribute.keep_groups(large).groups)
        results = [
            replace(r, large_groups=names, among_large=e)
            for r, e in zip(results, estimates, strict=True)
        ]
        change |= {f"{name}_among_large": each for name, each in among.items()}
    return results, change


def _estimates(
    sides: list[dict[str, Gap]], groups: Any
) -> tuple[list[dict[str, Estimate]], dict[str, Estimate]]:
    found: list[dict[str, Estimate]] = [{} for _ in sides]
    change = {}
    for name, (statistic, _, most) in sides[0].items():
        series = [side[name][1][:, groups] for side in sides]
        if not np.isnan(_spread(series[0][:1])).all():
            for estimates, means in zip(found, series, strict=True):
                estimates[name] = gap_estimate(statistic, means, most)
            if len(sides) == 2:
                maybe_none = [estimates[name].interval[0] == 0 for estimates in found]
                change[name] = change_estimate(statistic, series, maybe_none)
    return found, change


def _spread(rates: np.ndarray) -> np.ndarray:
    """Largest less smallest along axis 1; NaN where fewer than two groups have a rate."""
    spread = np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1)
    return np.where((~np.isnan(rates)).sum(1) > 1, spread, np.nan)


def _ratio(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return hits / np.where(rows > 0, rows, np.nan)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _classification(
    task: Task, attribute: Attribute, resampler: Resampler
) -> list[tuple[Fairness, dict[str, Gap]]]:
    groups, codes, k, c = (
        attribute.groups,
        attribute.codes,
        len(attribute.groups),
        len(task.classes),
    )
    chosen = [task.indicators(p) for p in task.predictions]
    selected = np.split(resampler.means(np.hstack(chosen), codes, k), len(chosen), axis=2)
    true = np.zeros_like(chosen[0]) if task.labels is None else task.indicators(task.labels)
    rows, classes = np.nonzero(true)
    cells, hits = codes[rows] * c + classes, np.column_stack([p[rows, classes] for p in chosen])
    positives = np.bincount(cells, minlength=k * c).reshape(k, c)
    negatives = (attribute.counts[:, None] - positives) * (task.labels is not None)
    recalled = resampler.means(hits, cells, k * c, rows).reshape(-1, k, c, len(chosen))
    out = []
    for i, rate in enumerate(selected):
        tpr = recalled[..., i]
        wrong = rate[0] * attribute.counts[:, None] - np.nan_to_num(tpr[0]) * positives
        fpr = _ratio(wrong.round(), negatives)
        gaps: dict[str, Gap] = {
            "demographic_parity": (lambda r: _spread(r).sum(1), rate, c),
            "demographic_parity_difference": (lambda r: _spread(r).max(1), rate, 1),
            "tpr_gap_rms": (lambda r: np.sqrt(np.nanmean(_spread(r) ** 2, axis=1)), tpr, 1),
        }
        by_class = {
            name: ClassRates(
                selection_rate=dict(zip(groups, rate[0, :, j].tolist(), strict=True)),
                selection_ratio=_number(_ratio(rate[0, :, j].min(), rate[0, :, j].max()).item()),
                tpr=dict(zip(groups, map(_number, tpr[0, :, j]), strict=True)),
                fpr=dict(zip(groups, map(_number, fpr[:, j]), strict=True)),
                tpr_gap=_number(_spread(tpr[:1, :, j])[0]),
                fpr_gap=_number(_spread(fpr[None, :, j])[0]),
                true_rows=dict(zip(groups, positives[:, j].tolist(), strict=True)),
            )
            for j, name in enumerate(task.classes)
        }
        empty = np.argwhere((positives.T == 0) & (task.labels is not None))
        out.append(
            (
                Fairness({}, by_class, undefined=[(task.classes[j], groups[g]) for j, g in empty]),
                gaps,
            )
        )
    return out


def _regression(
    task: Task, attribute: Attribute, resampler: Resampler
) -> list[tuple[Fairness, dict[str, Gap]]]:
    out = []
    for predictions in task.predictions:
        columns = {"mean_prediction": predictions}
        if task.labels is not None:
            columns["mean_absolute_error"] = np.abs(predictions - task.labels)
        means = resampler.means(
            np.column_stack(list(columns.values())), attribute.codes, len(attribute.groups)
        )
        by_group = {
            g: dict(zip(columns, row.tolist(), strict=True))
            for g, row in zip(attribute.groups, means[0], strict=True)
        }
        gaps: dict[str, Gap] = {
            f"{name}_gap": (_spread, means[..., j], np.inf) for j, name in enumerate(columns)
        }
        out.append((Fairness({}, by_group=by_group), gaps))
    return out


def _aucs(task: Task, scores: np.ndarray, attribute: Attribute, resampler: Resampler) -> np.ndarray:
    """Each group's AUC, averaged over classes, as the mean of its rows' influences (DeLong)."""
    assert task.labels is not None
    true, parts = task.indicators(task.labels), np.full(len(scores), np.nan)
    for group in range(len(attribute.groups)):
        rows, by_class = attribute.codes == group, []
        for score, positive in zip(scores[rows].T, true[rows].T, strict=True):
            if 0 < (share := positive.mean()) < 1:
                # Each row's share of the other side's rows that it is rightly ranked against.
                passed = rankdata(score)
                for side in (positive, ~positive):
                    passed[side] = (passed[side] - rankdata(score[side])) / (~side).sum()
                right = np.where(positive, passed, 1 - passed)
                auc = right[positive].mean()
                by_class.append(auc + (right - auc) / np.where(positive, share, 1 - share))
        parts[rows] = np.mean(by_class, axis=0) if by_class else np.nan
    return resampler.means(parts[:, None], attribute.codes, len(attribute.groups))[..., 0]
