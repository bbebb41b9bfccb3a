"""What a report says of an eraser: its settings, its choice of strength and the next steps."""

from typing import Any

from ..auditing.evaluate import Measure, RunFacts
from ..data.splits import Split
from ..hub.cards import public_name
from ..report.grading import Rule, Rules
from ..report.wording import Words
from .budget import StrengthChoice
from .eraser import FaRMEraser
from .methods import method_class

_CHOICE_RULES = Rules(
    StrengthChoice,
    "usefulness",
    Words("erasure/words.jinja"),
    "choice",
    [
        Rule("within_budget", "unmeasured", lambda choice: choice.within_budget, role="detail"),
        Rule("over_budget", "unmeasured", role="detail"),
    ],
    view=lambda choice: {"choice": choice},
)


def keeps_label(eraser: FaRMEraser) -> bool:
    return bool(eraser.head_.config.fit.get("facts", {}).get("label kept"))


def eraser_measures(eraser: FaRMEraser) -> list[Measure]:
    """The measure that reports how "auto" chose the strength, if it did."""
    if not eraser.choice_:
        return []
    choice = StrengthChoice(**eraser.choice_)
    return [Measure("choice", lambda evidence: [choice], [_CHOICE_RULES], before="geometry")]


def eraser_facts(
    eraser: FaRMEraser, split: Split, has_task: bool, label: str | None = None
) -> RunFacts:
    """Describe a fitted eraser. `label` names the column of the audited task."""
    config, is_kept = eraser.head_.config, keeps_label(eraser)
    setup: dict[str, Any] = {
        "method": eraser.method,
        "strength": eraser.strength_,
        "keep": (config.fit.get("keep") or True) if is_kept else None,
        **{name: v for name, v in config.fit.get("facts", {}).items() if name != "label kept"},
        "model": public_name(config.encoder) if config.encoder else "the file's vectors",
    }
    advice = Words("erasure/advice.jinja").sentences(
        method=eraser.method,
        strength=eraser.strength_,
        is_chosen=bool(eraser.choice_),
        has_task=has_task,
        label=label,
        is_kept=is_kept,
        can_keep="keep" in method_class(eraser.method).takes,
    )
    return RunFacts(
        "farm_hf.compare(...)",
        {name: value for name, value in setup.items() if value is not None},
        rows={"fitting": len(split.learning)} if len(split.learning) else {},
        history=eraser.history_,
        advice=advice,
    )
