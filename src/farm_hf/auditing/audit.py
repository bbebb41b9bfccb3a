"""`audit`: every measurement of one representation or model, on rows split here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.attributes import Attribute
from ..data.columns import cut_shares, read_weights, require_aligned
from ..data.groups import Continuous, read_attributes
from ..data.omissions import read_allow_missing
from ..data.splits import cluster_codes
from ..data.tasks import Task
from ..data.tasks.data import Data
from ..data.tasks.scores import read_scored_task
from ..data.vectors import may_be_packed, read_whole, unpack_bits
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
        setup: Facts to show in the report, such as {"method": ..., "model": ...}.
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
        allow_missing: The omissions to accept, such as "groups", "labels" or "predictions".
            Otherwise a limit has to hold whatever the missing values are.

    Example:
        >>> report = farm_hf.audit(X, {"gender": gender}, labels)
        >>> report.attributes["gender"].after.leakage.balanced_accuracy > 0.9
        True
    """
    require_aligned({
        "X": X, "groups": groups, "labels": labels, "predictions": predictions,
        "original": original, "original_predictions": original_predictions,
        "split_by": split_by, "sample_weight": sample_weight,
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
        random_state=random_state,
        split_by=split_by,
        probes=probes,
        keep=bool(keep),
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
    *,
    random_state: int = 0,
    split_by: Any = None,
    probe_test: np.ndarray | None = None,
    probes: Mapping[str, Any] | None = None,
    keep: bool = False,
    sample_weight: Any = None,
    min_group: int = 0,
    allow_missing: str | Sequence[str] = (),
) -> Evidence:
    """Make the evidence of groups and a task that are read already, under `audit`'s options.

    `probe_test` marks the probes' test rows, in place of a random split.
    """
    rows = len(views[0] if views else attributes[0].codes)
    require_aligned({"the audited data": range(rows), "split_by": split_by})
    clusters = np.arange(rows) if split_by is None else cluster_codes(split_by)
    data = Data(attributes, clusters, read_weights(sample_weight, rows), task)
    allowed = read_allow_missing(allow_missing)
    settings = AuditSettings(int(random_state), min_group, keep, probes, allowed)
    return observe(data, views, settings, probe_test=probe_test)


def _read_views(after: Any, before: Any, packed_bits: bool) -> list[np.ndarray]:
    """Read the vectors. The original of packed ones is unpacked only if it is packed too."""
    if after is None:
        return []
    views = [read_whole(after, "X")] + ([] if before is None else [read_whole(before, "original")])
    if not packed_bits:
        return views
    return [unpack_bits(views[0]), *(unpack_bits(x) if may_be_packed(x) else x for x in views[1:])]
