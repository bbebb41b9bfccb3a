"""The quick fairness figures of `evaluate()`, and the evidence for a model's full audit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..auditing.audit import gather
from ..auditing.evidence import Evidence
from ..auditing.probes import PROBES
from ..auditing.probes.rows import probe_ready
from ..auditing.probes.scoring import Probing
from ..auditing.statistics.summary_gaps import summary_gaps
from ..data.attributes import Attribute
from ..data.columns import cells, require_aligned
from ..data.splits import hold_out, linked, repeated_vectors
from ..data.tasks import Task, read_task
from ..data.tasks.data import Data
from ..data.tasks.positive import with_positive
from ..data.tasks.scores import with_logits
from ..data.vectors import read_whole
from .columns import Coding
from .outputs import GatheredOutputs

_QUICK_PROBES = ("linear", "quadratic", "nearest_neighbours")
_QUICK_ROWS = 4_000
# The task's score, and each attribute's gaps.
QuickGaps = tuple[dict[str, float], dict[str, dict[str, float]]]


def evidence_of(
    sides: list[GatheredOutputs], codings: Sequence[Coding], config: Any, options: dict[str, Any]
) -> Evidence:
    """`sides` are the model's outputs and any baseline's. `options` go by example."""
    ours, options = sides[0], dict(options)
    task = with_logits(_task(sides, config), [side["logits"] for side in sides], config)
    task = with_positive(task, options.pop("positive", None))
    if ours.targets.per_token:
        given = {key: options.get(key) for key in ("split_by", "test_mask", "sample_weight")}
        require_aligned({"the data set": range(ours.count), **given})
        options["split_by"] = ours.examples
        options |= {k: cells(v, k)[ours.examples] for k, v in given.items() if v is not None}
    # Only of a long stream has the coding not seen every row.
    if len(codings[0].attribute.codes) == ours.count:
        attributes = [coding.attribute.take(ours.examples) for coding in codings]
    else:
        attributes = ours.attributes(codings)
    views = [read_whole(side["representation"], "the protected layer") for side in sides]
    return gather(attributes, task, views, ours["encoded"], **options)


def _task(sides: list[GatheredOutputs], config: Any) -> Task:
    kind, labels = sides[0].targets.task, sides[0]["labels"]
    decided = [kind.decisions(side["logits"], labels, config) for side in sides]
    predictions = [each for _, each in decided]
    return read_task(decided[0][0], predictions, kind.gaps == "means", same_names=True)


def quick_metrics(
    outputs: GatheredOutputs,
    attributes: Sequence[Attribute],
    gaps: QuickGaps,
    probe: bool,
    seed: int,
) -> dict[str, float]:
    """Each figure for the worst attribute and, if there are several, for each by name."""
    metrics, by_attribute = dict(gaps[0]), gaps[1]
    for figures in by_attribute.values():
        metrics |= {key: max(value, metrics.get(key, value)) for key, value in figures.items()}
    x = outputs["representation"]
    if probe and np.isfinite(x).all():
        leaks = {a.name: _quick_leakage(x, a, outputs.examples, seed) for a in attributes}
        probed = [leak for leak in leaks.values() if leak]
        metrics |= max(probed, key=lambda leak: leak["leakage"] - leak["chance"], default={})
        by_attribute = {name: by_attribute.get(name, {}) | leak for name, leak in leaks.items()}
    if len(attributes) > 1:
        for name, figures in by_attribute.items():
            metrics |= {f"{key}_{name}": value for key, value in figures.items()}
    return metrics


def task_gaps(
    outputs: GatheredOutputs, attributes: Sequence[Attribute], config: Any, seed: int
) -> QuickGaps:
    logits = outputs["logits"]
    has_several_targets = outputs.targets.task.gaps == "means" and logits.shape[1] > 1
    if has_several_targets or not np.isfinite(logits).all():
        return {}, {}
    task = _task([outputs], config)
    data = Data(list(attributes), np.arange(len(logits)), np.ones(len(logits)), task)
    scored, score = task.take(task.complete), {}
    if scored.labels is not None and len(scored.labels):
        by_row = scored.row_scores(scored.predictions[0], data.weights[task.complete])
        score[f"task_{task.metric}"] = float(by_row.mean())
    gaps = {}
    for attribute in attributes:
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
    probes = {name: probe for name, probe in PROBES.items() if name in _QUICK_PROBES}
    leak = probing.score(probing.posteriors(x, probes))[0][0]
    return {
        "leakage": leak.balanced_accuracy,
        "chance": leak.chance,
        "majority_rate": leak.majority_rate,
    }
