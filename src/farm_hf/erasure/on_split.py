"""Fits an eraser on the rows of a split, and says what it is."""

from typing import Any

from ..auditing.evaluate import RunFacts
from ..auditing.figures import StrengthChoice
from ..data.splits import Split
from ..hub.cards import public_name
from ..report.next_step import Subject
from .eraser import FaRMEraser
from .methods import method_class


def keeps_label(eraser: FaRMEraser) -> bool:
    return bool(eraser.head_.config.fit.get("facts", {}).get("label kept"))


def eraser_facts(eraser: FaRMEraser, label: str | None, split: Split) -> RunFacts:
    config, is_kept = eraser.head_.config, keeps_label(eraser)
    facts = {k: v for k, v in config.fit.get("facts", {}).items() if k != "label kept"}
    setup: dict[str, Any] = {
        "method": eraser.method,
        "strength": eraser.strength_,
        "keep": (config.fit.get("keep") or True) if is_kept else None,
        **facts,
        "model": public_name(config.encoder) if config.encoder else "the file's vectors",
    }
    choice = StrengthChoice(**eraser.choice_) if eraser.choice_ else None
    subject = Subject(
        "eraser",
        label,
        kept=is_kept,
        can_keep="keep" in method_class(eraser.method).takes,
        gentler=_gentler(eraser, choice),
        by_budget=choice is not None,
    )
    return RunFacts(
        "farm_hf.compare(...)",
        {name: value for name, value in setup.items() if value is not None},
        subject.as_codebook() if eraser.head_.has_codes else subject,
        rows={"fitting": len(split.learning)} if len(split.learning) else {},
        history=eraser.history_,
        choice=choice,
    )


def _gentler(eraser: FaRMEraser, choice: StrengthChoice | None) -> str | None:
    if eraser.strength_ == 0 or eraser.method == "twins":
        return None
    if choice:
        return f"a --strength below {choice.chosen:g}"
    method = "--method weave " if eraser.strength_ is None else ""
    return f"{method}--strength auto, which stays within --max-loss"
