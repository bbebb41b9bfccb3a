"""`audit`: every measurement of one representation or model, on rows split here."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ..data.attributes import (
    MAX_GROUPS,
    Attribute,
    Continuous,
    cells,
    intersection,
    read_attributes,
    require_aligned,
)
from ..data.splits import hold_out, linked, repeated_vectors, strata, unit_codes
from ..data.vectors import Vectors
from ..errors import InputError, quoted
from ..tasks import Task, read_task
from .measures import geometry, leakage, mdl
from .measures.fairness import measure_gaps
from .measures.leakage import Probing, probe_ready
from .measures.parallel import together
from .measures.usefulness import task_scores
from .probes import probe_table
from .probes.fitting import Probe
from .report.report import AuditReport, Projection
from .results import AttributeAudit, Findings, Usefulness

_TEST_SHARE = 1 / 3
_FEW_ROWS = 5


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
) -> AuditReport:
    """Measure how much of `groups` is left in `X`, and how much usefulness was kept.

    Pass only rows that the eraser or model was not fitted on. Probes train on two thirds of them
    and are tested on the rest.

    Args:
        X: Vectors, (n, d), or None to audit `predictions` alone.
        groups: The attribute, (n,), or several as a DataFrame, dict or (n, m) array.
        labels: The task's labels. Without `predictions`, a linear model is fitted to them.
        predictions: A model's classes, (n,); for a multi-label task (n, c) of 0 and 1.
        original: The same rows before erasure, of any width.
        original_predictions: The baseline model's predictions.
        continuous: True, or the names of the attributes that are quantities such as age.
        regression: Whether labels and predictions are quantities.
        split_by: A value for each row, such as its author; equal values stay on one side.
        test_mask: (n,) booleans that choose the probes' test rows in place of a random split.
        encoder_output: The same rows in the layer below `X`, whose leakage is reported too.
        probe_original: False uses `original` only for the neighbours kept, in half the time.
        setup: Facts to show in the report, such as {"method": ..., "model": ...}.
        probes: scikit-learn classifiers by name, to run beside ours on standardised features.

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
    attributes = read_attributes(groups, continuous)
    task = None
    if labels is not None or predictions is not None:
        task = read_task(labels, [predictions, original_predictions], regression)
    sources = [Vectors(v, name) for name, v in (("X", X), ("original", original)) if v is not None]
    views = [source.take(slice(None), source.dtype) for source in sources]

    table, seed = probe_table(probes), int(random_state)
    run = _Audit(views, attributes, task, seed, split_by, test_mask, probe_original, table)
    found = {attribute.name: run.examine(attribute) for attribute in attributes}
    if views and not any(each.after.leakage for each in found.values()):
        raise InputError(
            f"{len(run.test):,} rows are too few to probe: two groups each need three rows to "
            "train on and one to test. Pass more rows; a few hundred give a useful audit."
        )
    crossed = {each.name: run.examine(each) for each in run.intersections()}
    kept = [each.neighbours_kept for each in found.values() if each.neighbours_kept is not None]
    usefulness = replace(run.usefulness(), neighbours_kept=float(np.mean(kept)) if kept else None)
    rows = {"audited": len(run.test)}
    if views:
        rows |= {"probe_train": int((~run.test).sum()), "probe_test": int(run.test.sum())}
    report = AuditReport(
        attributes=found,
        intersections=crossed,
        usefulness=usefulness,
        rows=rows,
        setup={"seed": run.seed, **(setup or {})},
        notes=list(dict.fromkeys(run.notes)),
    )
    if encoder_output is not None:
        below = Vectors(encoder_output, "encoder_output").take(slice(None))
        report.encoder_leakage = {
            name: probing.score(probing.posteriors(below, table))[0][0]
            for name, probing in run.probings.items()
            if name in found
        }
    if views:
        report.projection = Projection.of(views, attributes, run.shown)
    return report


class _Audit:
    """The rows, split and task that all attributes share. `views` is [after] or [after, before]."""

    def __init__(
        self,
        views: list[np.ndarray],
        attributes: list[Attribute],
        task: Task | None,
        seed: int,
        split_by: Any,
        test_mask: Any,
        probe_original: bool,
        probes: dict[str, Probe],
    ) -> None:
        self.attributes, self.task, self.seed, self.probes = attributes, task, seed, probes
        self.views = views if probe_original else views[:1]
        self.original = views[1] if len(views) == 2 else None
        self.notes = [notice for each in (*attributes, task) if each for notice in each.notices]
        rng, n = np.random.default_rng(seed), len(attributes[0].codes)
        self.units = repeated_vectors(views[-1]) if views else np.arange(n)
        # MDL codes a repeated vector once: a probe that memorises would get its copies free.
        self.distinct = np.unique(self.units, return_index=True)[1]
        if split_by is not None:
            self.units = linked(self.units, unit_codes(split_by))
        if test_mask is None:
            self.test = hold_out(strata(attributes), _TEST_SHARE, rng, self.units)
        else:
            self.test = cells(test_mask, "test_mask")
            if not all(isinstance(value, (bool, np.bool_)) for value in self.test):
                raise InputError("test_mask must hold True or False for each row.")
            self.test = self.test.astype(bool)
        self.shown = rng.permutation(np.flatnonzero(self.test))[: geometry.MAX_ROWS]
        if views and self.test.sum() > geometry.MAX_ROWS:
            self.notes.append(
                f"Geometry is measured on a sample of {geometry.MAX_ROWS:,} test rows."
            )
        self.probings: dict[str, Probing] = {}
        self.scored, self.scored_rows = self._predictions()

    def _predictions(self) -> tuple[Task | None, np.ndarray]:
        """The task on the rows that have a prediction, and which those are."""
        task = self.task
        if task is None:
            return None, np.empty(0, dtype=int)
        complete = task.complete
        if not complete.all():
            self.notes.append(
                f"{(~complete).sum():,} rows lack a label or prediction and are left out of the "
                "task's figures."
            )
        rows = np.flatnonzero(complete if task.predictions else complete & self.test)
        train = np.random.default_rng(self.seed).permutation(np.flatnonzero(complete & ~self.test))
        if not len(rows) or not (task.predictions or len(train)):
            raise InputError("Too few rows have a label and a prediction. Fill in more of them.")
        if task.predictions:
            return task.take(rows), rows
        self.notes.append("The task's figures come from a linear model fitted on the probes' rows.")
        train = train[: leakage.MAX_TRAIN_ROWS]
        fitted = tuple(task.predict(x, train, rows) for x in self.views)
        return replace(task.take(rows), predictions=fitted), rows

    def intersections(self) -> list[Attribute]:
        sets: list[Any] = list(combinations(self.attributes, 2))
        sets += [self.attributes] if len(self.attributes) > 2 else []
        crossed = [intersection(parts) for parts in sets]
        self.notes += [
            f"{each.name} has {len(each.groups):,} groups and is not audited; the limit is "
            f"{MAX_GROUPS}."
            for each in crossed
            if len(each.groups) > MAX_GROUPS
        ]
        return [each for each in crossed if 2 <= len(each.groups) <= MAX_GROUPS]

    def usefulness(self) -> Usefulness:
        scores = task_scores(self.scored, self.seed) if self.scored else Usefulness()
        ranks = [geometry.effective_rank(x[self.shown]) for x in self.views] + [None, None]
        return replace(scores, effective_rank_after=ranks[0], effective_rank_before=ranks[1])

    def examine(self, attribute: Attribute) -> AttributeAudit:
        sides: list[dict[str, Any]] = [{}, {}]
        shared: dict[str, Any] = {"change": {}}
        ready = probe_ready(attribute, self.test) if self.views else attribute.counts >= _FEW_ROWS
        small = [
            g
            for g, ok, n in zip(attribute.groups, ready, attribute.counts, strict=True)
            if n and not ok
        ]
        if small:
            effect = "are left out of the probes" if self.views else "make the gaps unreliable"
            self.notes.append(
                f"In {attribute.name!r}, groups that are too small {effect}: {quoted(small)}."
            )
        if unknown := int((~attribute.known).sum()):
            self.notes.append(
                f"{unknown:,} rows of unknown {attribute.name!r} are left out of its figures."
            )
        if self.views and ready.sum() > 1:
            self._probe(attribute.keep_groups(ready), sides, shared)
        scored = attribute.take(self.scored_rows)
        if self.scored and np.count_nonzero(scored.counts) > 1:
            gaps, change = measure_gaps(
                self.scored.take(scored.known), scored.take(scored.known), self.seed
            )
            shared["change"] |= change
            for side, fairness in zip(sides, gaps, strict=False):
                side["fairness"] = fairness
        elif not self.views and attribute in self.attributes:
            scored.require_groups()
        return AttributeAudit(
            groups=dict(zip(attribute.groups, attribute.counts.tolist(), strict=True)),
            unknown_rows=unknown,
            after=Findings(**sides[0]),
            before=Findings(**sides[1]) if sides[1] else None,
            too_small=small,
            continuous=attribute.values is not None,
            **shared,
        )

    def _probe(
        self, attribute: Attribute, sides: list[dict[str, Any]], shared: dict[str, Any]
    ) -> None:
        probing = Probing.of(attribute, self.test, self.units, self.seed)
        self.probings[attribute.name] = probing
        self._note_sampling(attribute)
        once = attribute.codes[self.distinct]
        lengths = together(
            [partial(mdl.online_code, x[self.distinct], once, self.seed) for x in self.views]
        )
        leaks, change = probing.score(*(probing.posteriors(x, self.probes) for x in self.views))
        if change:
            shared["change"]["balanced_accuracy"] = change
        if self.task and self.task.labels is not None:
            shared["label_leakage"] = probing.from_labels(self.task.label_codes())
        shown = self.shown[attribute.known[self.shown]]
        codes = attribute.codes[shown]
        for side, leak, length, x in zip(sides, leaks, lengths, self.views, strict=False):
            side["leakage"] = leak
            side["mdl"] = length
            if len(shown) > 1:
                side["same_group_neighbours"] = geometry.same_group_neighbours(x[shown], codes)
                side["v_measure"] = geometry.v_measure(x[shown], codes, self.seed)
                shared["mixed_neighbours"] = geometry.mixed_neighbours(codes)
        if self.original is not None and len(shown):
            before, after = self.original[shown], self.views[0][shown]
            shared["neighbours_kept"] = geometry.neighbours_kept(before, after, codes)

    def _note_sampling(self, attribute: Attribute) -> None:
        train, test = (int(attribute.known[side].sum()) for side in (~self.test, self.test))
        limits = {
            f"The {name} probe trains on": (train, p.most_rows) for name, p in self.probes.items()
        }
        limits["Probes are tested on"] = test, leakage.MAX_TEST_ROWS
        limits["MDL codes"] = train + test, mdl.MAX_ROWS
        self.notes += [
            f"{what.replace('_', ' ')} a subsample of {limit:,} rows."
            for what, (rows, limit) in limits.items()
            if rows > limit
        ]
