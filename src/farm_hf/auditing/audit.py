"""`audit`: every measurement of one representation or model, on rows split here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.attributes import Attribute
from ..data.columns import cells, cut_shares, read_weights, require_aligned
from ..data.groups import Continuous, read_attributes
from ..data.omissions import read_allow_missing
from ..data.splits import cluster_codes
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.scores import read_scored_task
from ..data.vectors import may_be_packed, moderate, read_whole, unpack_bits
from ..errors import InputError
from ..report.report import AuditReport
from .evaluate import RunFacts, evaluate
from .evidence import AuditSettings, Evidence
from .observing import observe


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
    keep: bool = False,
    sample_weight: Any = None,
    min_group: int = 0,
    share_threshold: float | None = None,
    packed_bits: bool = False,
    allow_missing: str | Sequence[str] = (),
) -> AuditReport:
    """Measure how much of `groups` is left in `X`, and how much usefulness was kept.

    Pass only rows that the eraser or model was not fitted on. Probes train on two thirds of them
    and are tested on the rest.

    Args:
        X: Vectors, (n, d), or None to audit `predictions` alone.
        groups: The attribute, (n,), or several as a DataFrame, dict or (n, m) array. A cell may
            be a list of groups. With None, only usefulness is measured.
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
        setup: Facts to show in the report, such as {"method": ..., "model": ...}. An
            entry "keep" also stands for `keep=True`.
        probes: scikit-learn classifiers by name, to run beside ours on standardised features.
        threshold: A score of this or more is the positive class; 0.5 for probabilities.
        positive: The class that counts as being selected, or a list of them, if the labels do not
            say: 1, True and "yes" do.
        keep: Whether `X` comes from an eraser that kept `labels`. Leakage is then judged within
            each label.
        sample_weight: (n,) weights of 0 or more, for the rates and the task's score.
        min_group: A rate from fewer rows is set aside, and fails a limit only if it clearly does.
        share_threshold: Groups and labels that are raters' shares count as 1 from this share up.
        packed_bits: Whether each value of `X` is a byte that holds eight binary coordinates.
        allow_missing: Any of "groups", "labels" and "predictions". Rows that lack those then fail
            no limit; otherwise a limit has to hold whatever their values are.

    Example:
        >>> report = farm_hf.audit(X, {"gender": gender}, labels)
        >>> report.attributes["gender"].after.leakage.balanced_accuracy > 0.9
        True
    """
    require_aligned({
        "X": X, "groups": groups, "labels": labels, "predictions": predictions,
        "original": original, "original_predictions": original_predictions,
        "split_by": split_by, "test_mask": test_mask, "encoder_output": encoder_output,
        "sample_weight": sample_weight,
    })  # fmt: skip
    if X is None and (predictions is None or original is not None):
        raise InputError("There is nothing to audit. Pass X, or predictions without original.")
    if predictions is None and original_predictions is not None:
        raise InputError("original_predictions needs predictions to be compared with.")
    if groups is None and original is None:
        raise InputError("groups is None. Pass the protected attribute, one value for each row.")
    attributes, task = [], None
    if groups is not None:
        attributes = read_attributes(groups, continuous, share_threshold=share_threshold)
    if labels is not None or predictions is not None or threshold is not None:
        labels = labels if regression else cut_shares(labels, share_threshold)
        given = [predictions, original_predictions]
        task = read_scored_task(labels, given, regression, threshold, positive)
    evidence = gather(
        attributes,
        task,
        _read_views(X, original, packed_bits),
        encoder_output,
        random_state=random_state,
        split_by=split_by,
        test_mask=test_mask,
        probe_original=probe_original,
        probes=probes,
        keep=bool(keep or (setup or {}).get("keep")),
        sample_weight=sample_weight,
        min_group=min_group,
        allow_missing=allow_missing,
    )
    run = RunFacts(
        f"farm_hf.audit(..., random_state={evidence.settings.seed})",
        setup=({} if threshold is None else {"threshold": threshold}) | dict(setup or {}),
        plots_rows=True,
    )
    return evaluate(evidence, run)


def gather(
    attributes: list[Attribute],
    task: Task | None,
    views: list[np.ndarray],
    encoder_output: Any = None,
    *,
    random_state: int = 0,
    split_by: Any = None,
    test_mask: Any = None,
    probe_test: np.ndarray | None = None,
    probe_original: bool = True,
    probes: Mapping[str, Any] | None = None,
    keep: bool = False,
    sample_weight: Any = None,
    min_group: int = 0,
    allow_missing: str | Sequence[str] = (),
) -> Evidence:
    """The evidence of rows whose groups and task are read already, under `audit`'s options."""
    rows = len(views[0] if views else attributes[0].codes)
    require_aligned({"the audited data": range(rows), "split_by": split_by, "test_mask": test_mask})
    clusters = np.arange(rows) if split_by is None else cluster_codes(split_by)
    data = Data(attributes, clusters, read_weights(sample_weight, rows), task)
    allowed = read_allow_missing(allow_missing)
    settings = AuditSettings(int(random_state), min_group, keep, probes, probe_original, allowed)
    evidence = observe(
        data,
        views,
        settings,
        probe_test=_read_test_mask(test_mask) if probe_test is None else probe_test,
    )
    if encoder_output is None:
        return evidence
    return replace(evidence, encoder_vectors=moderate(read_whole(encoder_output, "encoder_output")))


def _read_test_mask(test_mask: Any) -> np.ndarray | None:
    if test_mask is None:
        return None
    mask = cells(test_mask, "test_mask")
    if not all(isinstance(value, (bool, np.bool_)) for value in mask):
        raise InputError("test_mask must hold True or False for each row.")
    return mask.astype(bool)


def _read_views(after: Any, before: Any, packed_bits: bool) -> list[np.ndarray]:
    """The original of packed vectors is unpacked only if it is packed too."""
    if after is None:
        return []
    views = [read_whole(after, "X")] + ([] if before is None else [read_whole(before, "original")])
    if not packed_bits:
        return views
    return [unpack_bits(views[0]), *(unpack_bits(x) if may_be_packed(x) else x for x in views[1:])]
