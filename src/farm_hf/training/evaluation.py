"""The quick fairness figures of `evaluate()`."""

from typing import Any

import numpy as np

from ..auditing.probed_groups import probe_ready
from ..auditing.probes import PROBES, quick_probes
from ..auditing.probes.scoring import Probing
from ..auditing.statistics.summary_gaps import summary_gaps
from ..data.attributes import Attribute
from ..data.splits import hold_out, linked, repeated_vectors
from ..data.tasks.data import Data
from .outputs import RowOutputs

_QUICK_ROWS = 4_000
# The task's score, and each attribute's gaps.
QuickGaps = tuple[dict[str, float], dict[str, dict[str, float]]]


def quick_metrics(outputs: RowOutputs, gaps: QuickGaps, seed: int) -> dict[str, float]:
    """Each figure for the worst attribute and, if there are several, for each by name."""
    metrics, by_attribute, attributes = dict(gaps[0]), gaps[1], outputs.attributes
    for figures in by_attribute.values():
        metrics |= {key: max(value, metrics.get(key, value)) for key, value in figures.items()}
    x = outputs.representation
    if x is not None and np.isfinite(x).all():
        leaks = {a.name: _quick_leakage(x, a, outputs.examples, seed) for a in attributes}
        probed = [leak for leak in leaks.values() if leak]
        metrics |= max(probed, key=lambda leak: leak["leakage"] - leak["chance"], default={})
        by_attribute = {name: by_attribute.get(name, {}) | leak for name, leak in leaks.items()}
    if len(attributes) > 1:
        for name, figures in by_attribute.items():
            metrics |= {f"{key}_{name}": value for key, value in figures.items()}
    return metrics


def task_gaps(outputs: RowOutputs, config: Any, seed: int) -> QuickGaps:
    logits = outputs.logits
    has_several_targets = outputs.columns.targets.task.gaps == "means" and logits.shape[1] > 1
    if has_several_targets or not np.isfinite(logits).all():
        return {}, {}
    task = outputs.task(config)
    weights = np.ones(len(logits)) if outputs.weights is None else outputs.weights.astype(float)
    data = Data(outputs.attributes, np.arange(len(logits)), weights, task)
    scored, score = task.take(task.complete), {}
    if scored.labels is not None and weights[task.complete].any():
        by_row = scored.row_scores(scored.predictions[0], weights[task.complete])
        score[f"task_{task.metric}"] = float(np.average(by_row, weights=weights[task.complete]))
    gaps = {}
    for attribute in outputs.attributes:
        if found := summary_gaps(data, attribute, seed):
            figures = found[0][0].gaps
            gaps[attribute.name] = {key.removesuffix("_rms"): figures[key].value for key in figures}
    return score, gaps


def _quick_leakage(
    x: np.ndarray, attribute: Attribute, examples: np.ndarray, seed: int
) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(attribute.known))[:_QUICK_ROWS]
    x, attribute = x[rows], attribute.take(rows)
    if np.count_nonzero(attribute.counts) < 2:
        return {}
    clusters = linked(repeated_vectors(x), np.unique(examples[rows], return_inverse=True)[1])
    test = hold_out(attribute.codes, 1 / 3, rng, clusters)
    ready = probe_ready(attribute, test)
    if ready.sum() < 2:
        return {}
    probing = Probing.of(attribute.keep_groups(ready), test, clusters, seed)
    leak = probing.score(probing.posteriors(x, quick_probes(PROBES)))[0][0]
    return {
        "leakage": leak.balanced_accuracy,
        "chance": leak.chance,
        "majority_rate": leak.majority_rate,
    }
