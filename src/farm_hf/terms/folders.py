"""Loads a model whose terms are to be tried, and saves a repaired one in the same form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..hub.cards import CardKind, model_card
from ..report.report import AuditReport
from ..running.folders import CLASSIFIERS, require_kind, saved_json
from ..running.loading import load_classifier, load_sentence_model
from ..running.questions import Question
from .models import TextModel, text_model

Dtypes = dict[str, torch.dtype]
_TEMPLATE = "terms/card.md.jinja"
_CARDS = {
    "classifier": CardKind("repaired classifier", _TEMPLATE),
    "reranker": CardKind("repaired reranker", _TEMPLATE, "sentence-transformers", "text-ranking"),
    "encoder": CardKind(
        "repaired encoder", _TEMPLATE, "sentence-transformers", "sentence-similarity"
    ),
}


@dataclass(frozen=True)
class ModelLoader:
    """Loads models alike. `prompts` replace an encoder's own, by "query" and "document"."""

    kind: str | None = None
    device: str | None = None
    trust_remote_code: bool = False
    prompts: Mapping[str, str | None] = field(default_factory=dict)

    def load(self, name: str) -> tuple[TextModel, Dtypes]:
        """The whole model in float32, and the type in which each of its weights is saved."""
        found = require_kind(name, "encoder", "eraser", *CLASSIFIERS)
        if found in CLASSIFIERS and not saved_json(name, "modules.json"):
            if self.kind == "encoder":
                raise InputError(f"--kind is encoder, but {name} ends in a layer that scores.")
            whole, tokenizer = load_classifier(name, self.device, self.trust_remote_code)
        else:
            whole, tokenizer = load_sentence_model(name, self.device, self.trust_remote_code), None
            whole.prompts |= {use: text for use, text in self.prompts.items() if text is not None}
        dtypes = {key: weight.dtype for key, weight in whole.named_parameters()}
        return text_model(whole.float(), tokenizer, self.kind), dtypes


def save_repaired(repaired: TextModel, dtypes: Dtypes, folder: Path) -> None:
    """Round the weights to the original's types, and save the whole model."""
    for key, weight in repaired.runner.model.named_parameters():
        weight.data = weight.data.to(dtypes[key])
    repaired.save(folder)


def save_card(
    repaired: TextModel,
    base_model: str,
    lists: Sequence[str],
    settings: Mapping[str, Any],
    report: AuditReport,
    folder: Path,
) -> None:
    kind = _CARDS[repaired.kind]
    card = model_card(
        kind,
        attributes=lists,
        settings=settings,
        base_model=base_model,
        report=report,
        question=Question.of(repaired.model.config),
    )
    (folder / "README.md").write_text(card, "utf-8")
