"""`farm-hf train`."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from typer import CallbackParam, Context, Option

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
class TrainOptions:
    model: str
    method: Literal["balanced", "paper"] = "balanced"
    criterion: Literal["equalized_odds", "parity"] | None = None
    farm_lambda: float | None = None
    narrow: bool = True
    lora: bool = False
    baseline: bool = False
    epochs: float = 3
    batch_size: int | None = 128
    accumulation: int = 1
    learning_rate: float | None = None
    max_length: int = 128
    trust_remote_code: bool = False
    target_gap: float | None = None


def _if_given(context: Context, option: CallbackParam, value: int) -> int | None:
    source = context.get_parameter_source(str(option.name))
    return None if source and source.name == "DEFAULT" else value


_TRAINING = {
    "model": Option(metavar="NAME", help="The encoder to fine-tune, or a chat model."),
    "method": Option(help="paper is the published loss."),
    "criterion": Option(help="The gap within each label, or over all rows."),
    "farm_lambda": Option("--lambda", min=0, help="The rate gap's weight."),
    "narrow": Option(help="Keep only a few values of the encoder's output, to hide the attribute."),
    "lora": Option(
        "--lora", help="Train LoRA adapters, and merge them. A chat model's is saved too."
    ),
    "baseline": Option("--baseline", help="Also train a plain model, to compare with."),
    "epochs": Option(min=0.001, help="Passes over the training rows."),
    "batch_size": Option(
        min=1,
        callback=_if_given,
        help="Rows in each forward pass. Left out, an update has this many or, for a small "
        "file, fewer, and a CPU takes them a few at a time.",
    ),
    "accumulation": Option(min=1, help="Forward passes in each update."),
    "learning_rate": Option(min=0, help="By default 5e-5, or 5e-4 with LoRA; more in a short run."),
    "max_length": Option(min=4, help="Tokens kept of each text."),
    "target_gap": Option(
        min=0, max=1, metavar="SHARE", help="Then refit the last layer for this gap."
    ),
    "trust_remote_code": ENCODER["trust_remote_code"],
}


@grouped(without=("vector", *AUDIT_ONLY, *TERM_LIMITS), required=("protected", "text", "label"))
def train(
    rows: DataGroup,
    how: Annotated[TrainOptions, _TRAINING],
    chat: PromptGroup,
    limits: LimitsGroup,
    to: DestinationGroup,
) -> None:
    """Fine-tune a classifier that leans less on an attribute.

    It is trained on 70% of the rows, audited on the others, and saved with its report.
    """
    from .run.train import train as run

    how = replace(how, model=with_prompt(how.model, chat, rows.encoding))
    # A loss is measured against a plain model.
    how = how if limits.max_loss is None else replace(how, baseline=True)
    show_report(run(rows, how, limits, to), to.output)
