"""The card of a classifier with a decision rule."""

from typing import Any

from ..hub.cards import model_card
from ..models import FaRMConstrainedModel
from ..report.report import AuditReport
from .constraint import Constraint

# By a model's main input, its task on the Hub.
_TASKS = {
    "vectors": "tabular-classification",
    "input_ids": "text-classification",
    "pixel_values": "image-classification",
    "input_values": "audio-classification",
    "input_features": "audio-classification",
}


def constrained_card(
    model: FaRMConstrainedModel,
    report: AuditReport | None = None,
    metadata: dict[str, Any] | None = None,
) -> str:
    constraint, fit = Constraint.of(model.config), model.config.fit
    assert constraint is not None
    settings = {"positive class": " or ".join(constraint.positive) or None, "rows": fit["rows"]}
    plain = model.config.plain["config"] if model.config.plain else {}
    training = plain.get("farm_training", {}).get("settings", {})
    settings |= {f"fine-tuning: {name}": value for name, value in training.items()}
    return model_card(
        "constrained classifier",
        attributes=constraint.attributes,
        settings=constraint.setup | settings,
        base_model=fit.get("base_model"),
        report=report,
        notes=[] if constraint.status == "met" else [constraint.message],
        metadata=metadata,
        outcome=constraint.message if constraint.status == "met" else None,
        task=_TASKS[model.main_input_name],
    )
