"""What the audit of a model with a decision rule adds: its evidence, measures and advice."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ..auditing.evaluate import Measure
from ..auditing.evidence import Evidence
from ..data.reweighting import independence_weights
from ..data.splits import strata
from ..data.tasks.data import Data
from ..data.tasks.scores import with_logits
from ..models import FaRMConstrainedModel
from ..report.wording import Words
from ..running.runner import Outputs
from .constraint import Constraint
from .estimators import Learner, linear_estimator
from .grades import CONTROL_RULES, TARGET_RULES
from .measures import controls, target

ADVICE = Words("decisions/advice.jinja").sentences()


def rule_measures(config: Any, simpler: Mapping[str, np.ndarray] | None = None) -> list[Measure]:
    """The measures of the rule in a model's `config`; none if it has no rule.

    `simpler` has the coded decisions of models to set beside the rule, by their names.
    """
    if (constraint := Constraint.of(config)) is None:
        return []
    return [
        Measure("target", partial(target, constraint), TARGET_RULES, before="gaps"),
        Measure("controls", partial(controls, constraint, simpler or {}), CONTROL_RULES, "trees"),
    ]


@torch.no_grad()
def rule_evidence(
    evidence: Evidence, model: FaRMConstrainedModel, outputs: Outputs, fitting: Data
) -> tuple[Evidence, list[Measure]]:
    """`evidence` with the model's `outputs`, and the measures that set simpler models beside it.

    The model without its rule is the original, unless the evidence has one. A reweighted model
    learns from the rule's `fitting` rows.
    """
    data = evidence.data
    assert data is not None and data.task is not None and outputs.logits is not None
    vectors = torch.from_numpy(outputs.vectors).to(model.device)
    plain = model.plain_logits(vectors).cpu().numpy()
    decisions = outputs.logits.argmax(1), plain.argmax(1)
    task = replace(data.task, predictions=decisions)
    task = with_logits(task, [outputs.logits, plain], model.config)
    if original := data.task.predictions[1:]:
        scores = data.task.scores[1:] and task.scores[:1] + data.task.scores[1:]
        task = replace(task, predictions=decisions[:1] + original, scores=scores)
    simpler = {
        "the model without the rule": decisions[1],
        "reweighting": _reweighted(fitting, outputs.vectors),
    }
    return replace(evidence, data=replace(data, task=task)), rule_measures(model.config, simpler)


def _reweighted(rows: Data, new: np.ndarray) -> np.ndarray:
    """A linear model's decisions for `new` rows, under Kamiran and Calders' weights."""
    assert rows.task is not None and rows.task.labels is not None
    labels, groups = rows.task.labels, strata(rows.attributes)
    own = rows.weights / rows.weights.mean()
    counts = np.zeros((len(rows.task.classes), groups.max() + 1))
    np.add.at(counts, (labels, groups), own)
    weights = own * independence_weights(counts)[labels, groups]
    learner = Learner(linear_estimator(rows.inputs), labels, np.arange(len(counts)), weights)
    return learner.fit(rows.inputs)(new).argmax(1)
