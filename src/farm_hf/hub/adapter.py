"""The folder of an erasing adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..auditing.language.report import LIMITS, AdapterReport
from .cards import model_card


def save_adapter(
    adapter: Any, report: AdapterReport, attributes: Sequence[str], folder: Path
) -> None:
    """PEFT's own two files, and a card that quotes `report` but none of its prompts."""
    adapter.save_pretrained(str(folder), save_embedding_layers=False)
    measures = [
        ("perplexity", "Perplexity", report.perplexity, None),
        ("twin_divergence", "Divergence of twins, bits", report.twin_divergence, None),
        ("agreement", "Swapped words right", report.agreement, None),
        *(
            ("log_odds_spread", "Spread of log odds", odds.spread, "/".join(odds.words))
            for odds in report.odds
        ),
    ]
    figures = [
        [metric, label, round(found.after.value, 4), part]
        for metric, label, found, part in measures
        if found
    ]
    two_parts = adapter.config.is_encoder_decoder
    card = model_card(
        "erasing adapter",
        attributes=attributes,
        settings={key: value for key, value in report.setup.items() if key != "model"},
        base_model=adapter.name_or_path,
        audit={"verdict": report.findings, "rows": report.rows["texts"], "figures": figures},
        notes=report.notes,
        limits=LIMITS,
        loader="AutoModelForSeq2SeqLM" if two_parts else "AutoModelForCausalLM",
    )
    (folder / "README.md").write_text(card, "utf-8")
