"""The folder of an erasing adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..hub.cards import CardKind, model_card
from ..report.report import AuditReport

_CARD = CardKind("erasing adapter", "language/card.md.jinja", "peft", "text-generation")


def save_adapter(
    adapter: Any, report: AuditReport, attributes: Sequence[str], notes: Sequence[str], folder: Path
) -> None:
    """Save PEFT's own two files, and a card that quotes `report`."""
    adapter.save_pretrained(str(folder), save_embedding_layers=False)
    two_parts = adapter.config.is_encoder_decoder
    card = model_card(
        _CARD,
        attributes=attributes,
        settings={key: value for key, value in report.setup.items() if key != "model"},
        base_model=adapter.name_or_path,
        report=report,
        notes=notes,
        loader="AutoModelForSeq2SeqLM" if two_parts else "AutoModelForCausalLM",
    )
    (folder / "README.md").write_text(card, "utf-8")
