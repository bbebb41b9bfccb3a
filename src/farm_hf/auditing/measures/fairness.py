"""Gaps between groups in a model's predictions."""

from typing import Any

import numpy as np

from ...data.attributes import Attribute, read_attributes, require_aligned
from ...errors import InputError
from ...tasks import Task, read_task
from ..results import ClassRates, Estimate, Fairness
from .bootstrap import estimate, resampled_sums

Series = dict[str, np.ndarray]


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
    task: Task, attribute: Attribute, seed: int
) -> tuple[list[Fairness], dict[str, Estimate]]:
    """The gaps of each set of predictions and, for two sets, the paired change in each gap.

    Every row must be complete and of a known group.
    """
    attribute = attribute.keep_groups(attribute.counts > 0)
    measure = {"rates": _classification, "means": _regression}[task.gaps]
    results, series = zip(*measure(task, attribute, seed), strict=True)
    if len(series) == 1:
        return list(results), {}
    return list(results), {name: estimate(gap - series[1][name]) for name, gap in series[0].items()}


def _spread(rates: np.ndarray) -> np.ndarray:
    """Largest less smallest along axis 1; NaN where fewer than two groups have a rate."""
    spread = np.fmax.reduce(rates, axis=1) - np.fmin.reduce(rates, axis=1)
    return np.where((~np.isnan(rates)).sum(1) > 1, spread, np.nan)


def _ratio(hits: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return hits / np.where(rows > 0, rows, np.nan)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _classification(task: Task, attribute: Attribute, seed: int) -> list[tuple[Fairness, Series]]:
    k, c, codes = len(attribute.groups), len(task.classes), attribute.codes
    chosen = [task.indicators(p) for p in task.predictions]
    selected = resampled_sums(np.hstack(chosen), codes, k, seed)
    true = np.zeros_like(chosen[0]) if task.labels is None else task.indicators(task.labels)
    positives, hits = np.zeros((k, c)), np.zeros((len(selected), k, c, len(chosen)))
    # Resampling within each class's true rows keeps every defined rate defined.
    for j in np.flatnonzero(true.any(0)):
        rows = true[:, j]
        positives[:, j] = np.bincount(codes[rows], minlength=k)
        found = np.column_stack([p[rows, j] for p in chosen])
        hits[:, :, j] = resampled_sums(found, codes[rows], k, seed + 1 + int(j))
    negatives = attribute.counts[:, None] - positives
    out = []
    for i, picks in enumerate(np.split(selected, len(chosen), axis=2)):
        rate, tpr = picks / attribute.counts[:, None], _ratio(hits[..., i], positives)
        fpr = _ratio(picks[0] - hits[0, ..., i], negatives * (task.labels is not None))
        tpr_gaps = _spread(tpr)
        series = {
            "demographic_parity": _spread(rate).sum(1),
            "demographic_parity_difference": _spread(rate).max(1),
        }
        if not np.isnan(tpr_gaps[0]).all():
            series["tpr_gap_rms"] = np.sqrt(np.nanmean(tpr_gaps**2, axis=1))
        by_class = {
            name: ClassRates(
                selection_rate=dict(zip(attribute.groups, rate[0, :, j].tolist(), strict=True)),
                selection_ratio=_number(_ratio(rate[0, :, j].min(), rate[0, :, j].max()).item()),
                tpr=dict(zip(attribute.groups, map(_number, tpr[0, :, j]), strict=True)),
                fpr=dict(zip(attribute.groups, map(_number, fpr[:, j]), strict=True)),
                tpr_gap=_number(tpr_gaps[0, j]),
            )
            for j, name in enumerate(task.classes)
        }
        empty = np.argwhere((positives.T == 0) & (task.labels is not None))
        undefined = [(task.classes[j], attribute.groups[g]) for j, g in empty]
        gaps = {name: estimate(values) for name, values in series.items()}
        out.append((Fairness(gaps, by_class, undefined=undefined), series))
    return out


def _regression(task: Task, attribute: Attribute, seed: int) -> list[tuple[Fairness, Series]]:
    columns = {"mean_prediction": list(task.predictions)}
    if task.labels is not None:
        columns["mean_absolute_error"] = [np.abs(p - task.labels) for p in task.predictions]
    means = {
        name: resampled_sums(np.column_stack(values), attribute.codes, len(attribute.groups), seed)
        / attribute.counts[:, None]
        for name, values in columns.items()
    }
    out = []
    for i in range(len(task.predictions)):
        series = {f"{name}_gap": _spread(mean[..., i]) for name, mean in means.items()}
        by_group = {
            group: {name: float(mean[0, j, i]) for name, mean in means.items()}
            for j, group in enumerate(attribute.groups)
        }
        gaps = {name: estimate(values) for name, values in series.items()}
        out.append((Fairness(gaps, by_group=by_group), series))
    return out
