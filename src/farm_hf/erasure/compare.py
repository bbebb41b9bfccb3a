"""Fits several erasers on one split, and audits each as `erase` would."""

import inspect
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..auditing.evaluate import Measure, RunFacts, evaluate
from ..auditing.evidence import AuditSettings, Evidence
from ..auditing.held_out import Transform, held_out_evidence
from ..data.attributes import intersection
from ..data.columns import cells, read_weights, require_aligned
from ..data.groups import Continuous, read_attributes
from ..data.splits import cluster_codes, copies, linked
from ..data.tasks import read_kept
from ..data.tasks.data import Data
from ..data.tasks.scores import read_scored_task
from ..data.vectors import read_whole
from ..errors import InputError
from ..report.report import AuditReport
from .comparison import Comparison
from .eraser import FaRMEraser
from .reporting import eraser_facts, eraser_measures
from .splits import SplitRows, fit_on_split

TEST_SHARE = 0.5
ORIGINAL = "original"
STRENGTHS = (0.0, 0.3, 1.0, 2.0)
CODES = (16, 64)


@dataclass(frozen=True)
class EraserAudit:
    """One eraser, fitted and audited."""

    name: str
    fit_seconds: float
    evidence: Evidence
    report: AuditReport


def standard_erasers(seed: int, device: str | None = None) -> dict[str, Any]:
    """The default method along its range of strengths, two codebooks, and the paper's."""
    common: dict[str, Any] = {"random_state": seed, "device": device}
    curve = {f"weave {s:g}": FaRMEraser(strength=s, **common) for s in STRENGTHS}
    codebooks = {f"codebook {k}": FaRMEraser("codebook", codes=k, **common) for k in CODES}
    return curve | codebooks | {"paper": FaRMEraser("paper", **common)}


def compare(
    erasers: Mapping[str, Any] | None,
    X: Any,
    groups: Any,
    labels: Any = None,
    *,
    random_state: int = 0,
    continuous: Continuous = False,
    regression: bool = False,
    split_by: Any = None,
    fit_mask: Any = None,
    keep: bool = False,
    positive: Any = None,
    sample_weight: Any = None,
    min_group: int = 0,
) -> Comparison:
    """Fit a copy of each eraser on half the rows, and audit them all on the other half.

    `erasers` maps names to scikit-learn transformers; None stands for the default method at four
    strengths, two codebooks and the paper's. One whose `fit` takes `sensitive_features` gets the
    attributes so; any other gets group codes as `y`. `fit_mask` chooses the fitting rows in place
    of the random half. With `keep`, each `FaRMEraser` that can keep `labels` does, and leakage is
    judged within labels. The other arguments are those of `audit`.

    Example:
        >>> result = farm_hf.compare({"linear": farm_hf.FaRMEraser("linear")}, X, gender, labels)
    """
    given = {"X": X, "groups": groups, "labels": labels, "split_by": split_by}
    require_aligned(given | {"fit_mask": fit_mask, "sample_weight": sample_weight})
    if keep and labels is None:
        raise InputError("keep=True needs labels.")
    kept = read_kept(labels, regression) if keep else None
    regression = regression or (kept is not None and kept.gaps == "means")
    task = None if labels is None else read_scored_task(labels, [], regression, None, positive)
    x, attributes = read_whole(X), read_attributes(groups, continuous)
    clusters = copies(x, attributes)
    if split_by is not None:
        clusters = linked(clusters, cluster_codes(split_by))
    data = Data(attributes, clusters, read_weights(sample_weight, len(x)), task, x)

    test = TEST_SHARE if fit_mask is None else ~cells(fit_mask, "fit_mask").astype(bool)
    split = data.split(random_state, test, kept)
    if fit_mask is not None:  # the user's choice of test rows stands, even if some are copies
        split = replace(split, test=np.flatnonzero(test))
    evidence_of = partial(
        held_out_evidence, data, split, AuditSettings(random_state, min_group, keep)
    )
    erasers = standard_erasers(random_state) if erasers is None else erasers
    reports, seconds = {}, {}
    for audit in audit_erasers(erasers, SplitRows(data, split, kept), evidence_of):
        reports[audit.name], seconds[audit.name] = audit.report, audit.fit_seconds
    return Comparison.of(reports, seconds, within_labels=keep)


def audit_erasers(
    erasers: Mapping[str, Any],
    rows: SplitRows,
    evidence_of: Callable[[Transform], Evidence],
    measures_of: Callable[[Transform], Sequence[Measure]] = lambda transform: (),
) -> Iterator[EraserAudit]:
    """Audit the original vectors, and then fit and audit each eraser in turn."""
    if ORIGINAL in erasers:
        raise InputError(
            f"The name {ORIGINAL!r} is taken by the row without an eraser. Choose another."
        )
    for name, unfitted in {ORIGINAL: None, **erasers}.items():
        start = time.perf_counter()
        eraser = None if unfitted is None else _fit_any(unfitted, rows)
        seconds = time.perf_counter() - start
        transform = np.asarray if eraser is None else eraser.transform
        facts = RunFacts("farm_hf.compare(...)", rows={"fitting": len(rows.split.learning)})
        measures = [*measures_of(transform)]
        if isinstance(eraser, FaRMEraser):
            facts = eraser_facts(eraser, rows.split, rows.data.task is not None)
            measures += eraser_measures(eraser)
        evidence = evidence_of(transform)
        report = evaluate(evidence, replace(facts, setup=facts.setup | {"method": name}), measures)
        yield EraserAudit(name, seconds, evidence, report)


def _fit_any(unfitted: Any, rows: SplitRows) -> Any:
    """Fit a copy of any transformer, giving it the attributes in the form that it takes."""
    if isinstance(unfitted, FaRMEraser):
        return fit_on_split(unfitted, rows)
    if not isinstance(unfitted, Pipeline):
        return _fit_foreign(clone(unfitted, safe=False), rows.data.take(rows.split.learning))
    steps = []
    for name, step in unfitted.steps:
        if step not in (None, "passthrough"):
            step = _fit_any(step, rows)
            data = replace(rows.data, inputs=np.asarray(step.transform(rows.data.inputs)))
            rows = SplitRows(data, rows.split, rows.kept)
        steps.append((name, step))
    return Pipeline(steps)


def _fit_foreign(transformer: Any, data: Data) -> Any:
    attributes = [part for attribute in data.attributes for part in attribute.partitions()]
    joint = intersection(attributes)
    known, accepted = joint.known, inspect.signature(transformer.fit).parameters
    assert data.inputs is not None
    is_weighted = "sample_weight" in accepted and np.ptp(data.weights) > 0
    weights = {"sample_weight": data.weights[known]} if is_weighted else {}
    if "sensitive_features" not in accepted:
        transformer.fit(data.inputs[known], joint.codes[known], **weights)
        return transformer
    columns = np.column_stack([a.codes if a.values is None else a.values for a in attributes])
    groups = columns[:, 0] if len(attributes) == 1 else columns
    transformer.fit(data.inputs[known], sensitive_features=groups[known], **weights)
    return transformer
