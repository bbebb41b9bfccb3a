"""Makes a Hub model of a linear rule and the classifier below it."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from ..data.tasks.data import Data
from ..errors import InputError, warn
from ..hub.cards import hub_name
from ..models import FaRMConstrainedConfig, FaRMConstrainedModel
from ..models.modeling_farm import AUTO_CLASSES
from ..running.sites import Site
from .card import constrained_card
from .constraint import Constraint, CurvePoint
from .criteria import Aim
from .linear import LinearRuleFit, fit_linear_rule


@dataclass(frozen=True)
class Base:
    """A classifier, which the constrained model takes over, or none for vectors.

    `logits` are a finished classifier's for the fitting rows. Without them its last layer is new.
    """

    classifier: Any = None
    logits: np.ndarray | None = None


def constrained_model(base: Base, rows: Data, aim: Aim, seed: int) -> FaRMConstrainedModel:
    """Solve a rule for `base`, on `rows` whose inputs are the vectors that its last layer reads."""
    task, vectors = rows.task, rows.inputs
    assert task is not None and task.labels is not None and vectors is not None
    plain = None if base.classifier is None else _description(base, vectors)
    aim = replace(aim, positive=[task.classes[j] for j in task.positive] or None)
    found = fit_linear_rule(
        vectors,
        task.labels,
        rows.attributes,
        classes=task.classes,
        logits=base.logits,
        weights=rows.weights,
        clusters=rows.clusters,
        seed=seed,
        **asdict(aim),
    )
    if found.outcome.status != "met":
        warn(found.outcome.message)
    arrays = {name: torch.from_numpy(array) for name, array in asdict(found.rule).items()}
    config = FaRMConstrainedConfig(
        plain,
        {name: list(array.shape) for name, array in arrays.items()},
        {
            "constraint": asdict(_constraint(found, aim, rows)),
            "rows": len(rows),
            "base_model": hub_name(getattr(base.classifier, "name_or_path", None)),
        },
        id2label=dict(enumerate(task.classes)),
        label2id={name: j for j, name in enumerate(task.classes)},
        problem_type=task.problem_type,
        pad_token_id=plain and plain["config"].get("pad_token_id"),
    )
    model = FaRMConstrainedModel(config, base.classifier)
    model.rule.load_state_dict(arrays)
    model.rule.to(getattr(base.classifier, "device", "cpu"))
    model.model_card = constrained_card(model)
    return model.eval()


def _description(base: Base, vectors: np.ndarray) -> dict[str, Any]:
    """What the saved model builds its classifier from."""
    model, config = base.classifier, base.classifier.config.to_dict()
    if isinstance(model, FaRMConstrainedModel):
        raise InputError("The model has a decision rule already. Pass the classifier without it.")
    is_known = type(model).__module__.startswith("transformers.") or "farm_format_version" in config
    if not is_known:
        raise InputError(
            f"{type(model).__name__} is no class of transformers or farm-hf, so a saved model "
            "could not build it again. Pass its vectors to FaRMClassifier or `farm-hf constrain`."
        )
    site = Site.classifier(model)
    if base.logits is not None:
        _require_logits_of(site.module(model), vectors, base.logits)
    unwanted = ("_name_or_path", "auto_map", "farm_data", "transformers_version")
    return {
        "config": {key: value for key, value in config.items() if key not in unwanted},
        "auto_class": AUTO_CLASSES[model.main_input_name],
        "last_layer": site.path,
        "reads_logits": base.logits is not None,
    }


@torch.no_grad()
def _require_logits_of(layer: Any, vectors: np.ndarray, logits: np.ndarray) -> None:
    """Refuse a last layer that does not give the logits, since the rule replaces its output."""
    own = layer(torch.from_numpy(vectors).to(layer.weight)).float().cpu().numpy()
    if not np.abs(own - logits).max() <= 0.05 * np.abs(logits).max():  # allows half precision
        raise InputError(
            "The classifier's logits are not those of its last layer, so a rule cannot take their "
            "place. Pass its vectors to FaRMClassifier or `farm-hf constrain`."
        )


def _constraint(found: LinearRuleFit, aim: Aim, rows: Data) -> Constraint:
    curve = [
        CurvePoint(float(row.expected_gap), float(row.accuracy), bool(row.chosen))
        for row in found.curve.itertuples()
    ]
    names, outcome = [attribute.name for attribute in rows.attributes], found.outcome
    return Constraint(
        aim.criterion,
        float(aim.target_gap),
        aim.positive or [],
        names,
        outcome.status,
        outcome.message,
        curve,
    )
