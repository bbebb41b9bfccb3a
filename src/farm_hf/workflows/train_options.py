"""What `farm-hf train` can be told."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import CallbackParam, Context, Option

from .encoder_options import TrustRemoteCode


def _if_given(context: Context, option: CallbackParam, value: int) -> int | None:
    source = context.get_parameter_source(str(option.name))
    return None if source and source.name == "DEFAULT" else value


@dataclass(frozen=True)
class TrainOptions:
    model: Annotated[str, Option(metavar="NAME", help="The encoder to fine-tune.")]
    method: Annotated[Literal["balanced", "paper"], Option(help="paper is the published loss.")] = (
        "balanced"
    )
    criterion: Annotated[
        Literal["equalized_odds", "parity"] | None,
        Option(help="The gap within each label, or over all rows."),
    ] = None
    farm_lambda: Annotated[
        float | None, Option("--lambda", min=0, help="The rate gap's weight.")
    ] = None
    narrow: Annotated[bool, Option(help="Put a narrow layer before the classifier.")] = True
    lora: Annotated[
        bool, Option("--lora", help="Train LoRA adapters, and merge them at the end.")
    ] = False
    baseline: Annotated[
        bool, Option("--baseline", help="Also train a plain model, to compare with.")
    ] = False
    epochs: Annotated[float, Option(min=0.001)] = 3
    batch_size: Annotated[
        int | None,
        Option(
            min=1,
            callback=_if_given,
            help="Rows in each forward pass. Left out, an update has this many or, for a small "
            "file, fewer, and a CPU takes them a few at a time.",
        ),
    ] = 128
    accumulation: Annotated[int, Option(min=1, help="Forward passes in each update.")] = 1
    learning_rate: Annotated[
        float | None, Option(min=0, help="By default 5e-5, or 5e-4 with LoRA; more in a short run.")
    ] = None
    max_length: Annotated[int, Option(min=4, help="Tokens kept of each text.")] = 128
    trust_remote_code: TrustRemoteCode = False
