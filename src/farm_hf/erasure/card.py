"""An eraser's card, and the folder that holds an eraser alone."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import file_exists
from transformers.utils import cached_file

from ..errors import InputError
from ..hub.cards import CardKind, lasting_name, model_card, quotation
from ..hub.checks import CHECK_SENTENCE, first_values
from ..models import FaRMDebiasingHead
from ..report.report import AuditReport
from .disclosure import FEWEST_IN_GROUP, FEWEST_ROWS

HEAD = CardKind("head", "erasure/card.md.jinja", "transformers", "feature-extraction")
WITH_ENCODER = CardKind("encoder", HEAD.template, "sentence-transformers", "sentence-similarity")


def eraser_card(head: FaRMDebiasingHead, kind: CardKind = HEAD, **facts: Any) -> str:
    """Write the card of the head alone, or of the head behind its encoder."""
    config, fit = head.config, head.config.fit
    settings = {k: v for k, v in fit.get("settings", {}).items() if k not in fit.get("unused", ())}
    if settings.get("strength") == "auto":
        settings["chosen strength"] = (fit.get("choice") or {}).get("chosen")
    else:
        settings.pop("max_loss", None)
    settings |= fit.get("facts") or {}
    prompts = getattr(config, "prompts", {})
    settings |= {"width": config.hidden_size, "pooling": config.pooling}
    settings |= {
        f"{use} prompt": json.dumps(text, ensure_ascii=False)
        for use, text in prompts.items()
        if text
    }
    vector = torch.arange(config.hidden_size, device=head.device).cos()
    with torch.no_grad(), torch.autocast(head.device.type, enabled=False):
        erased = head(vector[None])[0]
    return model_card(
        kind,
        attributes=fit.get("attributes", []),
        settings=settings | {"fitting rows": fit.get("rows")},
        base_model=config.encoder,
        audit=getattr(config, "audit", None),
        notes=fit.get("notes", []),
        sentence=CHECK_SENTENCE,
        sentence_check=getattr(config, "check", None),
        vector_check={"original": first_values(vector), "erased": first_values(erased)},
        **facts,
    )


def update_card(head: FaRMDebiasingHead, report: AuditReport | None = None) -> None:
    """Give the head a card that is about the head alone, and quotes `report` or its earlier audit.

    A card of that kind stays if there is no report, since its owner may have added to it.
    """
    head.config.encoder = head.config.encoder and lasting_name(head.config.encoder)
    stale = not head.model_card or "library_name: sentence-transformers" in head.model_card
    if report is None and not hasattr(head.config, "audit"):
        report = _report_beside(head) if stale else None
    if report is not None:
        head.config.audit = quotation(report)
    if stale or report is not None:
        head.model_card = eraser_card(head)


def _report_beside(head: FaRMDebiasingHead) -> AuditReport | None:
    """Load the report beside a head, for a config that does not quote its audit."""
    if not head.name_or_path:
        return None
    try:
        path = cached_file(head.name_or_path, "report.json")
    except OSError:
        return None
    return AuditReport.load(path)


def require_shareable(head: FaRMDebiasingHead) -> None:
    """Refuse to save an eraser from whose weights single fitting rows could be read."""
    if head.config.fit.get("exposes_rows"):
        raise InputError(
            "This eraser rests on so few distinct rows that its weights would give them away, so "
            f"it is not saved. Fit on at least {FEWEST_ROWS} distinct rows, with "
            f"{FEWEST_IN_GROUP} in each of two groups. A codebook needs {FEWEST_ROWS} for each of "
            f"two codes, and twins need {FEWEST_IN_GROUP} pairs for each direction."
        )


def save_eraser(
    head: FaRMDebiasingHead, folder: str | PathLike[str], report: AuditReport | None = None
) -> None:
    require_shareable(head)
    update_card(head, report)
    head.save_pretrained(Path(folder))


def push_eraser(
    head: FaRMDebiasingHead, repo_id: str, report: AuditReport | None = None, **options: Any
) -> Any:
    require_shareable(head)
    where = {key: options[key] for key in ("revision", "token") if key in options}
    if file_exists(repo_id, "modules.json", **where):
        raise InputError(
            f"{repo_id} holds a sentence-transformers model, which would go on giving its old "
            "vectors under the new card. Push eraser.with_encoder(model), or choose another name."
        )
    update_card(head, report)
    return head.push_to_hub(repo_id, **options)
