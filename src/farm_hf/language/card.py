"""The folder of an erasing adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..hub.cards import card_figures, model_card
from .report import CANNOT_SHOW, AdapterReport


def save_adapter(
    adapter: Any, report: AdapterReport, attributes: Sequence[str], folder: Path
) -> None:
    """PEFT's own two files, and a card that quotes `report` but none of its prompts."""
    adapter.save_pretrained(str(folder), save_embedding_layers=False)
    figures = card_figures(report._findings)
    two_parts = adapter.config.is_encoder_decoder
    card = model_card(
        "erasing adapter",
        attributes=attributes,
        settings={key: value for key, value in report.setup.items() if key != "model"},
        base_model=adapter.name_or_path,
        audit={"verdict": report.findings, "rows": report.rows["texts"], "figures": figures},
        notes=report.notes,
        limits=CANNOT_SHOW,
        loader="AutoModelForSeq2SeqLM" if two_parts else "AutoModelForCausalLM",
    )
    (folder / "README.md").write_text(card, "utf-8")
