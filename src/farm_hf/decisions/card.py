"""The card of a classifier that meets a stated gap."""

from typing import Any

from ..hub.cards import CardKind, hub_name, model_card
from ..report.report import AuditReport
from ..running.questions import Question
from ..running.sentence_classifier import SentenceClassifier
from .constraint import KEY, Constraint

# By a model's main input, its task on the Hub and an input for the card's code.
_TASKS = {
    "vectors": ("tabular-classification", None),
    "input_ids": ("text-classification", "Some text."),
    "pixel_values": ("image-classification", "picture.png"),
    "input_values": ("audio-classification", "recording.wav"),
    "input_features": ("audio-classification", "recording.wav"),
}


def constrained_card(
    model: Any, report: AuditReport | None = None, metadata: dict[str, Any] | None = None
) -> str:
    config, constraint = model.config, Constraint.of(model.config)
    assert constraint is not None
    training = getattr(config, "farm_training", {}).get("settings", {})
    settings = {
        "criterion": constraint.criterion,
        "target_gap": constraint.target_gap,
        "positive class": " or ".join(constraint.positive) or None,
        "rows": constraint.rows,
        **{f"fine-tuning: {name}": value for name, value in training.items()},
    }
    task, example = _TASKS[model.main_input_name]
    library = "sentence-transformers" if isinstance(model, SentenceClassifier) else "transformers"
    return model_card(
        CardKind("constrained classifier", "decisions/card.md.jinja", library, task),
        attributes=constraint.attributes,
        settings=settings,
        base_model=hub_name(model.name_or_path),
        report=report,
        notes=[] if constraint.status == "met" else [constraint.message],
        metadata=metadata,
        outcome=constraint.message if constraint.status == "met" else None,
        example=example,
        library=library,
        config=config,
        question=Question.of(config),
        has_probabilities=hasattr(config, KEY),
        remote_code=hasattr(model, "model_card") or hasattr(config, "auto_map"),
    )
