"""`audit`: every measurement of one representation or model, on rows split here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data.attributes import Continuous, read_attributes, require_aligned
from ..data.vectors import Vectors, moderate
from ..errors import InputError
from ..tasks.scores import read_scored_task
from .examination import Examination
from .probes import probe_table
from .record import new_record
from .report.report import AuditReport, Projection


def audit(
    X: Any,
    groups: Any,
    labels: Any = None,
    predictions: Any = None,
    original: Any = None,
    original_predictions: Any = None,
    random_state: int = 0,
    *,
    continuous: Continuous = False,
    regression: bool = False,
    split_by: Any = None,
    test_mask: Any = None,
    encoder_output: Any = None,
    probe_original: bool = True,
    setup: Mapping[str, Any] | None = None,
    probes: Mapping[str, Any] | None = None,
    threshold: float | None = None,
    positive: Any = None,
) -> AuditReport:
    """Measure how much of `groups` is left in `X`, and how much usefulness was kept.

    Pass only rows that the eraser or model was not fitted on. Probes train on two thirds of them
    and are tested on the rest.

    Args:
        X: Vectors, (n, d), or None to audit `predictions` alone.
        groups: The attribute, (n,), or several as a DataFrame, dict or (n, m) array. With None,
            only usefulness is measured.
        labels: The task's labels. Without `predictions`, a linear model is fitted to them.
        predictions: A model's classes, (n,); for a multi-label task (n, c) of 0 and 1. Or its
            scores, one for each row or for each class, which add the AUC by group.
        original: The same rows before erasure, of any width.
        original_predictions: The baseline model's predictions.
        continuous: True, or the names of the attributes that are quantities such as age.
        regression: Whether labels and predictions are quantities.
        split_by: A value for each row, such as its author; equal values stay on one side, and
            are shuffled and resampled together.
        test_mask: (n,) booleans that choose the probes' test rows in place of a random split.
        encoder_output: The same rows in the layer below `X`, whose leakage is reported too.
        probe_original: False uses `original` only for the neighbours kept, in half the time.
        setup: Facts to show in the report, such as {"method": ..., "model": ...}. With
            {"keep": NAME} it judges the vectors as those of an eraser that kept `labels`.
        probes: scikit-learn classifiers by name, to run beside ours on standardised features.
        threshold: A score of this or more is the positive class; 0.5 for probabilities.
        positive: That class, if the labels do not say: 1, True and "yes" do.

    Example:
        >>> report = farm_hf.audit(X, {"gender": gender}, labels)
        >>> report.attributes["gender"].after.leakage.balanced_accuracy > 0.9
        True
    """
    require_aligned({
        "X": X, "groups": groups, "labels": labels, "predictions": predictions,
        "original": original, "original_predictions": original_predictions,
        "split_by": split_by, "test_mask": test_mask, "encoder_output": encoder_output,
    })  # fmt: skip
    if X is None and (predictions is None or original is not None):
        raise InputError("There is nothing to audit. Pass X, or predictions without original.")
    if predictions is None and original_predictions is not None:
        raise InputError("original_predictions needs predictions to be compared with.")
    if groups is None and original is None:
        raise InputError("groups is None. Pass the protected attribute, one value for each row.")
    attributes, task = [] if groups is None else read_attributes(groups, continuous), None
    if labels is not None or predictions is not None or threshold is not None:
        task = read_scored_task(
            labels, [predictions, original_predictions], regression, threshold, positive
        )
    views = [_read(v, name) for name, v in (("X", X), ("original", original)) if v is not None]

    table, seed = probe_table(probes), int(random_state)
    run = Examination(views, attributes, task, seed, split_by, test_mask, probe_original, table)
    found = {attribute.name: run.examine(attribute) for attribute in attributes}
    if views and found and not any(each.after.leakage for each in found.values()):
        raise InputError(
            f"{len(run.test):,} rows are too few to probe: two groups each need three rows to "
            "train on and one to test. Pass more rows; a few hundred give a useful audit."
        )
    crossed = {each.name: run.examine(each) for each in run.intersections()}
    rows = {"audited": len(run.test)}
    if views and found:
        rows |= {"probe_train": int((~run.test).sum()), "probe_test": int(run.test.sum())}
    if (units := len(np.unique(run.units))) < len(run.test):
        rows["independent_units"] = units
    measured = [
        *views,
        *(a.codes for a in attributes),
        *((task.labels, *task.predictions) if task else ()),
    ]
    report = AuditReport(
        attributes=found,
        intersections=crossed,
        usefulness=run.usefulness(found),
        rows=rows,
        setup={
            "seed": seed,
            **({} if threshold is None else {"threshold": threshold}),
            **(setup or {}),
        },
        notes=list(dict.fromkeys(run.notes)),
        record=new_record(
            f"farm_hf.audit(..., random_state={seed})", (a for a in measured if a is not None)
        ),
    )
    if encoder_output is not None:
        below = _read(encoder_output, "encoder_output")
        report.encoder_leakage = {
            name: probing.score(probing.posteriors(below, table))[0][0]
            for name, probing in run.probings.items()
            if name in found
        }
    if views and found:
        report.projection = Projection.of(views, attributes, run.shown)
    return report


def _read(source: Any, name: str) -> np.ndarray:
    vectors = Vectors(source, name)
    return moderate(vectors.take(slice(None), vectors.dtype))
