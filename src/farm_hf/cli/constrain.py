"""`farm-hf constrain`."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from typer import Option

from .console import show_report
from .grouping import grouped
from .naming import with_prompt
from .options import (
    AUDIT_ONLY,
    ENCODER,
    TERM_LIMITS,
    DataGroup,
    DestinationGroup,
    LimitsGroup,
    PromptGroup,
)


@dataclass(frozen=True)
class RuleOptions:
    model: str | None = None
    criterion: Literal["equalized_odds", "tpr", "fpr", "parity"] = "equalized_odds"
    target_gap: float = 0.02
    trust_remote_code: bool = False
    device: str | None = None


_RULE = {
    "model": Option(metavar="NAME", help="For --text: an encoder, or a finished classifier."),
    "criterion": Option(help="The rates to hold equal; equalized_odds is tpr and fpr together."),
    "target_gap": Option(
        min=0, max=1, metavar="SHARE", help="The widest gap between two groups to aim at."
    ),
    "trust_remote_code": ENCODER["trust_remote_code"],
    "device": ENCODER["device"],
}


@grouped(without=(*AUDIT_ONLY, *TERM_LIMITS, "regression", "max_leakage"), required=("label",))
def constrain(
    rows: DataGroup,
    how: Annotated[RuleOptions, _RULE],
    chat: PromptGroup,
    limits: LimitsGroup,
    to: DestinationGroup,
) -> None:
    """Fit a classifier that meets a stated gap.

    It is fitted on half the rows, audited on the others, and saved with its report.
    """
    from .run.constrain import constrain as run

    how = replace(how, model=with_prompt(how.model, chat, rows.encoding))
    show_report(run(rows, how, limits, to), to.output)
