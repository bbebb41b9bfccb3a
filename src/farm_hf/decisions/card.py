"""The card of a classifier with a decision rule."""

from typing import Any

from ..hub.cards import CardKind, model_card
from ..models import FaRMConstrainedModel
from ..report.report import AuditReport
from .constraint import Constraint

# By a model's main input, its task on the Hub and an input for the card's code.
_TASKS = {
    "vectors": ("tabular-classification", None),
    "input_ids": ("text-classification", "Some text."),
    "pixel_values": ("image-classification", "picture.png"),
    "input_values": ("audio-classification", "recording.wav"),
    "input_features": ("audio-classification", "recording.wav"),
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
    task, example = _TASKS[model.main_input_name]
    return model_card(
        CardKind("constrained classifier", "decisions/card.md.jinja", task=task),
        attributes=constraint.attributes,
        settings=constraint.setup | settings,
        base_model=fit.get("base_model"),
        report=report,
        notes=[] if constraint.status == "met" else [constraint.message],
        metadata=metadata,
        outcome=constraint.message if constraint.status == "met" else None,
        example=example,
        width=len(model.rule.label_weight),
    )
