"""What the audit of a model with a stated gap adds: its evidence, measures and advice."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..auditing.evaluate import Measure
from ..auditing.evidence import Evidence
from ..data.reweighting import independence_weights
from ..data.splits import strata
from ..data.tasks.data import Data
from ..data.tasks.scores import with_logits
from ..report.wording import Words
from ..running.runner import Outputs
from .constraint import KEY, Constraint
from .estimators import FoldFitter, linear_estimator
from .grades import CALIBRATION_RULES, CONTROL_RULES, TARGET_RULES
from .last_layer import Layer
from .measures import calibration, controls, target

ADVICE = Words("decisions/advice.jinja").sentences()


def rule_measures(config: Any, simpler: Mapping[str, np.ndarray] | None = None) -> list[Measure]:
    """The measures of the stated gap in a model's `config`; none if it has none.

    `simpler` has the coded decisions of models to set beside it, by their names.
    """
    if (constraint := Constraint.of(config)) is None:
        return []
    measures = [
        Measure("target", partial(target, constraint), TARGET_RULES, before="gaps"),
        Measure("controls", partial(controls, constraint, simpler or {}), CONTROL_RULES, "trees"),
        Measure("calibration", calibration, CALIBRATION_RULES, "trees"),
    ]
    return measures if hasattr(config, KEY) else measures[:-1]  # a rule gives no probabilities


def rule_evidence(
    evidence: Evidence, config: Any, outputs: Outputs, plain_layer: Layer, fitting: Data
) -> tuple[Evidence, list[Measure]]:
    """`evidence` with the model's `outputs`, and the measures that set simpler models beside it.

    The model with its `plain_layer` is the original, unless the evidence has one. A reweighted
    model learns from the new layer's `fitting` rows.
    """
    data = evidence.data
    assert data is not None and data.task is not None and outputs.logits is not None
    plain = plain_layer(outputs.vectors)
    decisions = outputs.logits.argmax(1), plain.argmax(1)
    task = replace(data.task, predictions=decisions)
    task = with_logits(task, [outputs.logits, plain], config)
    if original := data.task.predictions[1:]:
        scores = data.task.scores[1:] and task.scores[:1] + data.task.scores[1:]
        task = replace(task, predictions=decisions[:1] + original, scores=scores)
    simpler = {
        "the plain model": decisions[1],
        "reweighting": _reweighted(fitting, outputs.vectors),
    }
    return replace(evidence, data=replace(data, task=task)), rule_measures(config, simpler)


def _reweighted(rows: Data, new: np.ndarray) -> np.ndarray:
    """A linear model's decisions for `new` rows, under Kamiran and Calders' weights."""
    assert rows.task is not None and rows.task.labels is not None
    labels, groups = rows.task.labels, strata(rows.attributes)
    own = rows.weights / rows.weights.mean()
    counts = np.zeros((len(rows.task.classes), groups.max() + 1))
    np.add.at(counts, (labels, groups), own)
    weights = own * independence_weights(counts)[labels, groups]
    learner = FoldFitter(linear_estimator(rows.inputs), labels, np.arange(len(counts)), weights)
    return learner.fit(rows.inputs)(new).argmax(1)
